"""The key `uses`: a worker's copies of other topologies' endpoints."""

from pathlib import Path

import pytest

from harness import spec, stays, wait_equal, wait_until
from harness.proxy import CALLS, Proxy
from harness.scheduler import all_alive, read_record, run_healthy
from harness.service import Service

SYSTEM_ERROR = -1
# It fails at once unless both files are there.
CLIENT = 'cat "$TOPOFS_ENDPOINTS/web" "$TOPOFS_ENDPOINTS/cache" || exit; exec sleep 1000'


def start_client(mount, node, command=CLIENT):
    """Returns its pids, and its folder of copies."""
    started = run_healthy(mount, "client", spec(command, uses="web cache"))
    assert mount.errors("client") == []
    [variables] = wait_until(lambda: node.workers("client")).values()
    return started, Path(variables["TOPOFS_ENDPOINTS"])


def identity(file):
    """Changes whenever the file is written."""
    return file.stat().st_ino, file.stat().st_ctime_ns


def test_the_copies_follow_the_endpoints(cluster):
    web = Service(cluster, slots=(4,))
    mount, client = web.mount, cluster.client()
    started, copies = start_client(mount, web.nodes[0])
    listed = mount.read("topologies/web/endpoints")
    assert len(listed.split()) == 2 and listed in mount.read("topologies/client/logs/0")
    assert {file.name: file.read_text() for file in copies.iterdir()} == {"web": listed,
                                                                          "cache": ""}

    def writes():
        return [client.exists(f"{cluster.root}/{node}").mzxid
                for node in ("endpoints/web", "orders/node1")], identity(copies / "web")

    before = writes()
    stays(lambda: writes() == before, 0.5, "ten checks that pass write nothing")

    with (copies / "web").open() as opened:
        web.let_miss("one")
        wait_equal((copies / "web").read_text, "")
        assert opened.read() == listed
    web.let_pass("one")
    wait_equal((copies / "web").read_text, listed)

    run_healthy(mount, "cache", spec())
    wait_equal((copies / "cache").read_text, mount.read("topologies/cache/endpoints"))
    assert (copies / "cache").read_text()
    mount.control("kill cache 0")
    wait_equal((copies / "cache").read_text, "")
    assert all_alive(started)
    mount.control("kill client 0")
    wait_equal(lambda: client.get_children(f"{cluster.root}/endpoints"), [])


def test_no_restart_or_failover_empties_a_copy(cluster):
    mount, home = cluster.add_mount(heartbeat_timeout=60), cluster.add_supervisor(slots=1)
    _, copies = start_client(mount, home)
    away = cluster.add_supervisor(slots=1)
    run_healthy(mount, "web", spec())
    wait_until((copies / "web").read_text)
    before = identity(copies / "web")

    # A leader that starts now has no report of web's worker, which serves all the same.
    away.stop()
    mount.restart()
    home.restart()
    client = cluster.client()
    wait_until(lambda: read_record(client, f"{cluster.root}/endpoints/web")["endpoints"][0].get(
        "unheard"))
    # Once this change has arrived, the supervisor has read both lists.
    cluster.add_supervisor(slots=1)
    run_healthy(mount, "cache", spec())
    wait_until((copies / "cache").read_text)
    assert identity(copies / "web") == before

    away.start()
    home.stop()
    mount.control("deactivate cache")
    assert (copies / "cache").read_text()
    home.start()
    wait_equal((copies / "cache").read_text, "")
    assert identity(copies / "web") == before


def test_a_host_that_cannot_read_the_lists_keeps_its_copies_and_catches_up(cluster):
    mount = cluster.add_mount()
    with Proxy(cluster.zookeeper) as proxy:
        node = cluster.add_supervisor(source=proxy.address + cluster.root)
        run_healthy(mount, "web", spec())
        _, copies = start_client(mount, node)
        before, reads = identity(copies / "web"), []

        def refuse(call):
            """The first read is of the orders."""
            if call != CALLS["get"]:
                return None
            reads.append(call)
            return SYSTEM_ERROR if len(reads) > 1 else None

        proxy.refuse = refuse
        mount.control("deactivate web")
        wait_until(lambda: len(reads) >= 3)
        stays(lambda: identity(copies / "web") == before, 0.2)
        proxy.refuse = lambda call: None
        wait_equal((copies / "web").read_text, "")
        assert mount.errors("client") == []
        node.stop()


def test_a_list_that_is_deleted_or_damaged_is_written_again(cluster):
    mount, node, client = cluster.add_mount(), cluster.add_supervisor(), cluster.client()
    run_healthy(mount, "web", spec())
    started, copies = start_client(mount, node)
    path = f"{cluster.root}/endpoints/web"
    right, before = client.get(path)[0], identity(copies / "web")

    client.delete(path)
    wait_until(lambda: client.exists(path))
    node.stop()
    client.set(path, b"{")
    node.start()
    wait_equal(lambda: client.get(path)[0], right)
    assert identity(copies / "web") == before and all_alive(started)
    mount.wait("client", "healthy")


@pytest.mark.root
def test_the_workers_user_can_read_the_copies_and_not_change_them(cluster):
    mount, node = cluster.add_mount(), cluster.add_supervisor(run_as="daemon")
    changes = ("echo >> web", "rm -f web", "ln -s x web.new", "mv ../endpoints ../moved",
               "ln -s x ../endpoints.new")
    tries = "".join(f"({change}) && exit; " for change in changes)
    start_client(mount, node, f'cd "$TOPOFS_ENDPOINTS" || exit; {tries}{CLIENT}')
    wait_equal(lambda: mount.read("topologies/client/logs/0").count("Permission denied"),
               len(changes))
