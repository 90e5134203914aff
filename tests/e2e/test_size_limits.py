"""The limits of a cluster, and the largest records that ZooKeeper is given."""

import json
import random

from harness import spec, wait_equal
from harness.scheduler import catch_up, walk


def test_the_longest_names_leave_every_node_far_from_1_mb(lone_cluster):
    cluster, draw = lone_cluster, random.Random(19)
    leader, standby = (cluster.add_mount(heartbeat_timeout="1h") for _ in range(2))
    client = cluster.client()
    for _ in range(20):
        host = ".".join(draw.randbytes(31).hex() for _ in range(4))
        report = {"clock": 1, "instance": host, "format": 2, "host": host, "slots": "7000-7099"}
        client.create(f"{cluster.root}/reports/{draw.randbytes(32).hex()}",
                      json.dumps(report).encode(), ephemeral=True)
    wait_equal(lambda: len(leader.list("supervisors")), 20)

    name = "n" * 64
    leader.submit(name, spec(workers=1000, executors={f"c{n:031}": 1000 for n in range(10)}))
    # Each worker is placed again, and none is ever reported as stopped.
    leader.control(f"rebalance {name} 0 -n 999")
    wait_equal(lambda: len(standby.assignment(name)), 999)
    catch_up(standby, leader)
    assert standby.assignment(name) == leader.assignment(name)
    assert not standby.events(event="resync")
    stats = [client.exists(path) for path in walk(client, cluster.root)]
    assert max(stat.dataLength for stat in stats if stat) < 256 << 10
    assert cluster.add_mount().assignment(name) == leader.assignment(name)


def test_a_supervisor_past_the_limit_is_refused_and_a_member_is_not(lone_cluster):
    cluster = lone_cluster
    mount, member = cluster.add_mount(), cluster.add_supervisor()
    mount.wait_supervisor(member.id, "up")
    member.stop()
    mount.stop()
    client = cluster.client()
    for first in range(1, 10000, 1111):
        transaction = client.transaction()
        for number in range(first, first + 1111):
            transaction.create(f"{cluster.root}/supervisors/s{number}")
        transaction.commit()
    client.delete(f"{cluster.root}/orders/{member.id}")

    result = cluster.run(f"topofs-supervisor {cluster.source} -o id=late,slots={cluster.slots(1)},"
                         f"state-dir={cluster.folder / 'late'}", check=False)
    assert result.returncode == 1 and "has reached the limit of 10000 supervisors" in result.stderr
    member.start()
    wait_equal(lambda: client.get_children(f"{cluster.root}/reports"), [member.id])
