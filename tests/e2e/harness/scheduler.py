"""Questions that the scheduler's tests ask of a mount, of ZooKeeper and of the workers."""

import errno
import contextlib
import json
import signal

import pytest
from kazoo.exceptions import NoNodeError

from .processes import is_alive, launched, send
from .waiting import wait_equal, wait_until


def run_healthy(mount, name, ini, files=None, arguments=""):
    """Submits, waits, and returns the workers' pids."""
    mount.submit(name, ini, files, arguments)
    mount.wait(name, "healthy")
    return pids(mount, name)


def pids(mount, name):
    """By worker, as the mount shows them."""
    return [launched(int(beat["pid"])) for beat in mount.heartbeat(name)]


def all_alive(some_pids):
    return all(map(is_alive, some_pids))


def wait_dead(some_pids):
    wait_until(lambda: not any(map(is_alive, some_pids)))


def hosts(mount, name):
    """Each worker's supervisor."""
    return [worker["supervisor"] for worker in mount.assignment(name)]


def wait_healthy_on(mount, name, supervisor_ids):
    wait_equal(lambda: sorted(hosts(mount, name)), sorted(supervisor_ids))
    mount.wait(name, "healthy")


def role(mount):
    return mount.cluster_info()["role"]


def wait_connection(mount, word):
    wait_equal(lambda: mount.cluster_info()["connection"], word)


def catch_up(mount, other):
    """Waits until `mount` has all that `other` has now."""
    seq = int(other.cluster_info()["seq"])
    wait_until(lambda: int(mount.cluster_info()["seq"]) >= seq)


def refusal(mount, command, folder="."):
    """The name of the errno with which a command fails, and its outcome."""
    __tracebackhide__ = True
    with pytest.raises(OSError) as failure:
        mount.control(command, folder)
    return errno.errorcode[failure.value.errno], failure.value.strerror


def type_interruptibly(mount, command):
    """Returns the writer's Popen. Tests that run in the background inherit an ignored SIGINT."""
    return mount.cluster.spawn(f"exec env --default-signal=INT echo {command} > control",
                               cwd=mount.path)


def power_off(supervisor):
    """Ends a supervisor, its keepers and its workers, with no chance to tell anyone."""
    supervisor.kill()
    # What a worker has started counts as a worker once its parent is dead.
    while doomed := supervisor.keeper_pids() + supervisor.worker_pids():
        for pid in doomed:
            send(pid, signal.SIGKILL)
        wait_dead(doomed)


def report_1000_slots(cluster, host="far"):
    """Reports for a supervisor "simulated", which runs nothing."""
    report = {"clock": 1, "instance": "simulated", "format": 2, "host": host, "slots": "7000-7999"}
    cluster.client().create(f"{cluster.root}/reports/simulated", json.dumps(report).encode(),
                            ephemeral=True)


def walk(client, path):
    """The path and all that lie under it."""
    try:
        children = client.get_children(path)
    except NoNodeError:
        return []
    return [path] + [found for child in children for found in walk(client, f"{path}/{child}")]


def read_nodes(client, path, read):
    """What `read` gives for each path of `walk`, but for the nodes that are deleted meanwhile."""
    found = {}
    for node in walk(client, path):
        with contextlib.suppress(NoNodeError):
            found[node] = read(node)
    return found


def acl_schemes(client, path):
    """The schemes of the access lists of the path and of all that lie under it."""
    return {node: {acl.id.scheme for acl in acls}
            for node, (acls, _) in read_nodes(client, path, client.get_acls).items()}


def read_record(client, path):
    return json.loads(client.get(path)[0])


def _patch_list(items, edits):
    ranks = edits.get("drop", []) + [item["port"] for item in edits.get("set", [])]
    kept = [item for item in items if item["port"] not in ranks]
    return sorted(kept + edits.get("set", []), key=lambda item: item["port"])


def read_chained(client, root, node):
    """A supervisor's orders or its report, as docs/zookeeper.md says to put them together."""
    def read():
        head = read_record(client, f"{root}/{node}")
        if "chain" not in head:
            return head
        record, *patches = (read_record(client, f"{root}/parts-of-{node}.{head['chain']}.{part:03}")
                            for part in range(head["part"] + 1))
        for patch in patches:
            workers = _patch_list(record.get("workers", []), patch.pop("workers", {}))
            record = {**record, **patch, "workers": workers}
        return {key: value for key, value in record.items() if value is not None}

    def read_unless_ended():
        with contextlib.suppress(NoNodeError):
            return read()

    return wait_until(read_unless_ended)


def wait_at_rest(mount, client, name):
    """Waits for the last of a submit's commits, which marks its version as done."""
    path = f"{mount.cluster.root}/topologies/{mount.info(name)['id']}"

    def at_rest():
        record = read_record(client, path)
        return (record["health"], record["versions"][0]["rollout"]) == ("healthy", "done")

    wait_until(at_rest)
