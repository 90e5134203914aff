"""`metrics`, as Prometheus reads it."""

import errno
import os
import signal

from harness import fails_with, wait_equal


def samples(mount):
    return {name: float(value) for name, value in
            (line.rsplit(" ", 1) for line in mount.read("metrics").splitlines() if line[0] != "#")}


def check_with_promtool(mount):
    result = mount.cluster.run("promtool check metrics < metrics", cwd=mount.path)
    assert result.stdout + result.stderr == ""


def test_an_empty_cluster_passes_promtool(cluster):
    check_with_promtool(cluster.add_mount())


def test_metrics_follow_the_cluster(cluster, web):
    web.control("deactivate web")
    with fails_with(errno.ENOENT):
        web.control("kill nothing")
    with fails_with(errno.EINVAL):
        web.control('nonsense"}')
    found = samples(web)
    assert found.items() >= {
        "topofs_connected": 1, "topofs_leader": 1, "topofs_has_leader": 1, "topofs_topologies": 1,
        'topofs_supervisors{status="up"}': 1, "topofs_slots": 8, "topofs_slots_free": 6,
        'topofs_topology_status{topology="web",status="active"}': 0,
        'topofs_topology_status{topology="web",status="inactive"}': 1,
        'topofs_topology_health{topology="web",health="healthy"}': 1,
        'topofs_workers_wanted{topology="web"}': 2, 'topofs_workers_running{topology="web"}': 2,
        'topofs_workers_unready{topology="web"}': 0, 'topofs_workers_surging{topology="web"}': 0,
        'topofs_endpoints{topology="web"}': 0,
        'topofs_topology_rollout{topology="web",rollout="none"}': 1,
        'topofs_commands_total{verb="deactivate",outcome="ok"}': 1,
        'topofs_commands_total{verb="kill",outcome="ENOENT"}': 1,
        'topofs_commands_total{verb="unparsed",outcome="EINVAL"}': 1,
    }.items()
    assert found["topofs_commit_seconds_count"] >= 2 and found["topofs_commit_seconds_sum"] > 0
    check_with_promtool(web)

    os.kill(cluster.supervisors[0].worker_pids()[0], signal.SIGKILL)
    wait_equal(lambda: samples(web)['topofs_worker_restarts{topology="web"}'], 1)
    assert samples(cluster.add_mount())["topofs_leader"] == 0
