"""Limits under real systemd and cgroup v2. ZooKeeper and the mount stay outside the guest."""

import pytest

from guest import HOST, PATIENCE, Guest
from harness import Cluster, ZooKeeper, spec, wait_equal, wait_until

pytestmark = pytest.mark.timeout(3 * PATIENCE)

CGROUP = "/sys/fs/cgroup/system.slice/topofs-workers.service"
# On SIGUSR1 a child takes memory without end, and the main process takes none.
LEAKY = "trap 'tail /dev/zero &' USR1; while :; do sleep 1000 & wait; done"
BUSY = "while :; do :; done"


@pytest.fixture(scope="module")
def stage():
    with ZooKeeper() as zookeeper, Cluster(zookeeper) as cluster:
        mount = cluster.add_mount(heartbeat_timeout=60, launch_timeout=PATIENCE)
        with Guest(cluster.make_folder("guest", 0o700)) as guest:
            guest.run("dpkg -i /topofs.deb && mkdir /etc/topofs && cd /etc/topofs && "
                      f"echo SOURCE={cluster.source.replace('127.0.0.1', HOST)} > environment && "
                      "printf '[supervisor]\\nid = guest\\nhost = 127.0.0.1\\n' > topofs.ini && "
                      "systemctl start topofs-supervisor")
            wait_equal(lambda: mount.pairs("supervisors/guest/info")["limits"], "on", PATIENCE)
            yield mount, guest


def start(mount, name, command, **keys):
    assert "warning" not in mount.submit(name, spec(command, ready_after=2, **keys))
    return wait_running(mount, name, restarts=0)


def wait_running(mount, name, restarts):
    def beat():
        [line] = mount.heartbeat(name)
        return line["state"], line["restarts"]

    wait_equal(beat, ("running", str(restarts)), PATIENCE)
    return mount.heartbeat(name)[0]["pid"]


def exits(mount, name):
    return [error["exit"] for error in mount.errors(name)]


def test_a_worker_that_passes_its_memory_ends_alone(stage):
    """kubernetes#78973 and nomad#12735."""
    mount, guest = stage
    neighbour = start(mount, "neighbour", "sleep 100000", memory="32M")
    start(mount, "leaky", LEAKY, memory="32M")
    mount.control("signal leaky USR1")
    pid = wait_running(mount, "leaky", restarts=1)
    guest.run(f"kill -9 {pid}")
    wait_running(mount, "leaky", restarts=2)
    assert exits(mount, "leaky") == ["oom", "SIGKILL"]
    assert wait_running(mount, "neighbour", restarts=0) == neighbour

    for name in ("leaky", "neighbour"):
        mount.control(f"kill {name} 0")
    wait_equal(lambda: guest.run(f"cd {CGROUP} && echo */"), "holder/ keepers/", PATIENCE)


def test_limits_outlast_a_restart_of_the_supervisor(stage):
    mount, guest = stage
    pid = start(mount, "lasting", LEAKY, memory="32M")
    guest.run("systemctl daemon-reload && systemctl daemon-reexec && "
              "systemctl restart topofs-supervisor && ! systemctl restart topofs-workers")
    assert "left-over" not in guest.run("journalctl -u topofs-supervisor | cat")
    assert wait_running(mount, "lasting", restarts=0) == pid
    wait_until(lambda: mount.control("signal lasting USR1"), timeout=PATIENCE)
    wait_running(mount, "lasting", restarts=1)
    assert exits(mount, "lasting") == ["oom"]
    mount.control("kill lasting 0")


def test_shares_follow_cpu(stage):
    """The guest has one core. The kernel's own counts are compared, over the same time."""
    mount, _ = stage
    start(mount, "small", BUSY, cpu=0.2)
    start(mount, "large", BUSY, cpu=0.6)

    def seconds():
        lines = mount.records("supervisors/guest/usage")
        return all(line["cpu-secs"] != "-" for line in lines) and {
            line["topology"]: float(line["cpu-secs"]) for line in lines}

    def used_since(before):
        now = seconds()
        return now and now["small"] - before["small"] > 2 and {
            name: now[name] - before[name] for name in ("small", "large")}

    before = wait_until(seconds, timeout=PATIENCE)
    used = wait_until(lambda: used_since(before), timeout=PATIENCE)
    assert used["large"] / used["small"] == pytest.approx(3, rel=0.15)
    for name in ("small", "large"):
        mount.control(f"kill {name} 0")
