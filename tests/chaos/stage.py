"""The nine hosts and their daemons, and what can be seen of them."""

import contextlib
import itertools
import re
import subprocess
import sys
from pathlib import Path

import programs
from harness import in_background, is_mounted, wait_until
from store import Store

SERVERS = ["zk1", "zk2", "zk3"]
MOUNTS = ["mount1", "mount2", "mount3"]
NODES = ["node1", "node2", "node3"]

# Short, so that a fault of a second or two outlasts them.
MOUNT_SETTINGS = {"session_timeout": 1.5, "heartbeat_timeout": 1.5, "command_timeout": 2,
                  "cleanup_interval": 0.5, "store_retention": 1}
NODE_SETTINGS = {"session_timeout": 1.5, "slots": "7700-7705", "memory": "1G"}
# For what must happen with no fault in force, however busy the machine.
PATIENCE = 90

GAVE_UP = "cannot mount .* within "
LASTING_INFO = ("id", "status", "health", "workers-running", "version", "rollout")


def release_of(spec):
    return re.search(r"RELEASE = ([\w-]+)", spec)[1]


class Stage:
    """`folder` is the history's."""

    def __init__(self, cluster, network, folder):
        self.cluster = cluster
        self.network = network
        self.ensemble = cluster.zookeeper
        self.store = Store(network, folder / "requests")
        self._folder = folder
        self._shipments = itertools.count(1)
        cluster.use_secret()
        if self.ensemble.authority:
            cluster.use_tls(self.ensemble.authority.daemon_settings())
        cluster.expect_error(GAVE_UP)
        for server in self.ensemble.servers:
            server.start()
        wait_until(self.ensemble.serves, timeout=PATIENCE)
        self.client = cluster.client()

        self.daemons = {server.name: server for server in self.ensemble.servers}
        for name in MOUNTS:
            self.daemons[name] = self.add_mount(name)
        for name in NODES:
            self.daemons[name] = self.add_node(name)
        self.recover()

    def prefix(self, host):
        return self.network.hosts[host].prefix

    def add_node(self, name, **settings):
        return self.cluster.add_supervisor(
            name, wait=False, prefix=self.prefix(name), host=self.network.hosts[name].address,
            store=self.store.url, **NODE_SETTINGS, **settings)

    def add_mount(self, host, **settings):
        return self.cluster.add_mount(wait=False, prefix=self.prefix(host),
                                      store=self.store.url, **{**MOUNT_SETTINGS, **settings})

    def start_writer(self, mount, name, *arguments):
        with (self._folder / "commands" / name).open("w") as output:
            return subprocess.Popen([sys.executable, Path(__file__).with_name("writer.py"),
                                     self.daemons[mount].path, name, *arguments],
                                    stdin=subprocess.PIPE, stdout=output)

    def ship(self, mount, topology):
        """Starts a submit of a huge folder, or later an apply. Returns its tag and its writer."""
        tag = f"{topology}-{next(self._shipments)}"
        verb = "apply" if topology in self.daemons[mount].list("topologies") else "submit"
        return tag, self.start_writer(mount, tag, verb, topology)

    def _start_what_is_down(self):
        """As a service manager would. Only a mount that found no ZooKeeper may exit by itself."""
        for name, daemon in self.daemons.items():
            if daemon.running:
                continue
            if name in SERVERS:
                daemon.start()
                continue
            if daemon.crash() and re.search(GAVE_UP, daemon.log().splitlines()[-1]):
                daemon.wait_exit()
            daemon.start(wait=False)

    def _link(self, name):
        mount = self.daemons[name]
        with contextlib.suppress(OSError):
            return is_mounted(mount.path) and mount.cluster_info()
        return None

    def _mounts_have_a_leader(self):
        links = {name: self._link(name) for name in MOUNTS}
        if not all(link and link["connection"] == "connected" for link in links.values()):
            return False
        leaders = [name for name, link in links.items() if link["role"] == "leader"]
        return len(leaders) == 1 and all([link["leader"]] == leaders for link in links.values())

    def recover(self):
        """Waits for the cluster to take commands again, with no help but restarts.

        A server may still be starting, and so the next fault may strike as it joins.
        """
        def recovered():
            self._start_what_is_down()
            return self._mounts_have_a_leader()

        # In a thread, because a mount that hangs would hang its reader.
        in_background(wait_until, recovered, "three mounts with one leader",
                      PATIENCE).result(2 * PATIENCE)

    def leader_of(self, names):
        """None among supervisors, or in an election."""
        if names is SERVERS:
            return next((name for name in names if self.daemons[name].mode() == "leader"), None)
        if names is MOUNTS:
            return next((name for name in names if self._link(name)["role"] == "leader"), None)
        return None

    def observe(self, mounts):
        return {"trees": {mount.name: self._tree(mount) for mount in mounts},
                "workers": [self._worker(name, pid, variables) for name in NODES
                            for pid, variables in self.daemons[name].workers().items()]}

    @staticmethod
    def _tree(mount):
        cluster = mount.cluster_info()
        infos = {name: mount.info(name) for name in mount.list("topologies")}
        return {
            "seq": int(cluster["seq"]),
            "slots-free": int(cluster["slots-free"]),
            "supervisors": {name: mount.read(f"supervisors/{name}/status").strip()
                            for name in NODES},
            "topologies": {name: {"info": {key: info[key] for key in LASTING_INFO},
                                  "assignment": mount.assignment(name),
                                  "release": release_of(mount.read(f"topologies/{name}/spec"))}
                           for name, info in infos.items()},
        }

    @staticmethod
    def _worker(node, pid, variables):
        return {"supervisor": node, "id": variables["TOPOFS_ID"],
                "worker": variables["TOPOFS_WORKER"], "port": variables["TOPOFS_PORT"],
                "tasks": variables["TOPOFS_TASKS_shard"], "release": variables["RELEASE"],
                "files": programs.describe(Path(f"/proc/{pid}/cwd")),
                "status": Path(variables["TOPOFS_STATUS_FILE"]).read_text().strip()}
