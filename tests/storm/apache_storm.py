"""Real Apache Storm daemons, for tests and benchmarks. `make storm` fetches them.

    with ZooKeeper() as server, Cluster(server) as cluster:
        storm = Storm(cluster)
        storm.add_nimbus()
        storm.add_supervisor()
        storm.submit("words")
        subprocess.run(storm.command("ListTopologies"))

Run it behind the Makefile's WITH_STORM. Every JVM ends with the cluster.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from harness import processes, wait_until
from harness.storm_wire import supervisor_info

JVM_SECONDS = 120
SMALL_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]

# Storm's periods, shortened so that a test waits seconds.
QUICK = {
    "nimbus.monitor.freq.secs": 1,
    "nimbus.code.sync.freq.secs": 1,
    "supervisor.monitor.frequency.secs": 1,
    "supervisor.worker.shutdown.sleep.secs": 1,
    "executor.metrics.frequency.secs": 2,
    "task.refresh.poll.secs": 1,
    "worker.log.level.reset.poll.secs": 1,
    "storm.zookeeper.session.timeout": 10000,
    # No worker ever starts in a slot of add_slots.
    "nimbus.task.launch.secs": 3600,
    # Idle executors otherwise wake a thousand times a second.
    "topology.bolt.wait.progressive.level2.count": 0,
    "topology.bolt.wait.progressive.level3.sleep.millis": 50,
    "topology.worker.childopts": " ".join(SMALL_JVM),
    "topology.worker.logwriter.childopts": " ".join(["-Xmx32m", *SMALL_JVM]),
}

# Name, executors and tasks. The first is the spout.
COMPONENTS = [("source", 1, 1), ("my bolt", 2, 4)]


class Refused(Exception):
    """What Storm's own client threw."""


class Jvm:
    def __init__(self, storm, name, main, settings, **streams):
        self.name = name
        self.log_file = storm.home / f"logs/{name}.log"
        self._storm = storm
        self._main = main
        self._settings = settings
        self._streams = streams
        self.start()

    def start(self, settings=None):
        """Starts it, again if need be, with these changes to its settings."""
        command = self._storm.java(self._main, self.name, {**self._settings, **(settings or {})})
        # Storm names files after topologies, and Java encodes those names by the locale.
        environment = {**self._storm.cluster.environment, "LC_ALL": "C.UTF-8"}
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                command, env=environment, cwd=self.log_file.parent, text=True,
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **self._streams})

    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_until(self, probe, what):
        def holds():
            assert self.process.poll() is None, f"{self.name} exited:\n{self.log()[-8000:]}"
            return probe()

        wait_until(holds, f"{self.name} {what}", JVM_SECONDS)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: processes.is_stopped(self.process.pid))

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class Nimbus(Jvm):
    def __init__(self, storm, number, port, settings):
        # Storm tells its Nimbuses apart by host alone.
        self.host = f"127.0.0.{number}"
        self.port = port
        settings = {"storm.local.hostname": self.host, "nimbus.thrift.port": port, **settings}
        super().__init__(storm, f"nimbus{number}", "org.apache.storm.daemon.nimbus.Nimbus",
                         settings)

    def wait_listening(self, port=None):
        def listens():
            socket.create_connection((self.host, port or self.port)).close()
            return True

        self.wait_until(listens, "to listen")


class Storm:
    """A cluster under `cluster`'s root. With `settings={}` it keeps Storm's default periods."""

    def __init__(self, cluster, settings=None):
        assert [name for _, name in socket.if_nameindex() if is_up(name)] == ["lo"], \
            "Storm listens on every interface: run this behind tests/storm/loopback-only"
        self.cluster = cluster
        self.home = cluster.make_folder("storm", 0o755)
        self.nimbuses = []
        self._client = None
        self._zookeeper = cluster.client()
        self._port = cluster.ports(1)[0]
        self._settings = {
            "storm.zookeeper.servers": ["127.0.0.1"],
            "storm.zookeeper.port": cluster.zookeeper.port,
            "storm.zookeeper.root": cluster.root,
            "storm.local.hostname": "127.0.0.1",
            "nimbus.seeds": ["127.0.0.1"],
            "nimbus.thrift.port": self._port,
            "worker.childopts": "-Xmx%HEAP-MEM%m",
            **(QUICK if settings is None else settings),
        }
        fetched = Path(os.environ["TOPOFS_STORM"])
        self.jar = fetched / "topofs-tests.jar"
        for folder in "bin", "conf", "logs", "log4j2":
            (self.home / folder).mkdir()
        for folder in "lib", "lib-worker":
            (self.home / folder).symlink_to(fetched / "lib")
        for name in "log4j2.xml", "worker.xml":
            shutil.copy(Path(__file__).with_name(name), self.home / "log4j2")
        # A supervisor restarts a worker through this script, which is in no jar.
        (self.home / "bin/flight.bash").write_text('#!/bin/sh\n[ "$2" = kill ] && kill -9 "$1"\n')
        (self.home / "bin/flight.bash").chmod(0o755)

    def java(self, main, name, settings):
        """The command line of a JVM with these settings beside the cluster's."""
        conf = self.home / f"conf/{name}.yaml"
        local = {"storm.local.dir": str(self.home / name)}
        conf.write_text(json.dumps({**self._settings, **local, **settings}))
        return ["java", "-Xmx512m", *SMALL_JVM, "-cp", f"{self.home}/lib/*:{self.jar}",
                f"-Dstorm.home={self.home}", f"-Dstorm.log.dir={self.home}/logs",
                f"-Dstorm.conf.file={conf}", f"-Dstorm.jar={self.jar}",
                f"-Dlog4j.configurationFile={self.home}/log4j2/log4j2.xml", main]

    def command(self, name, *arguments):
        """What the storm script runs in the end: `storm list` is "ListTopologies"."""
        return [*self.java(f"org.apache.storm.command.{name}", "command", {}), *arguments]

    def add_nimbus(self, settings=None):
        port = self.cluster.ports(1)[0] if self.nimbuses else self._port
        nimbus = Nimbus(self, len(self.nimbuses) + 1, port, settings or {})
        self.nimbuses.append(nimbus)
        nimbus.wait_listening()
        nimbus.wait_until(lambda: self.children("leader-lock"), "to find a leader")
        return nimbus

    def add_supervisor(self, slots=4, ports=None):
        """A real one. The first of `ports` is its own, and its `id` is Storm's choice."""
        known = self.children("supervisors")
        own_port, *ports = ports or self.cluster.ports(slots + 1)
        supervisor = Jvm(self, f"supervisor{own_port}",
                         "org.apache.storm.daemon.supervisor.Supervisor",
                         {"supervisor.thrift.port": own_port, "supervisor.slots.ports": ports})
        supervisor.wait_until(lambda: self.children("supervisors") - known, "to register")
        supervisor.id, = self.children("supervisors") - known
        return supervisor

    def add_slots(self, supervisor_id, slots):
        """A supervisor's node alone: Nimbus places workers there, and no JVM starts."""
        own_port, *ports = self.cluster.ports(slots + 1)
        self._zookeeper.create(f"{self.cluster.root}/supervisors/{supervisor_id}",
                               supervisor_info(supervisor_id, ports, own_port), ephemeral=True)

    def remove_slots(self, supervisor_id):
        self._zookeeper.delete(f"{self.cluster.root}/supervisors/{supervisor_id}")

    def add_mount(self, **settings):
        patient = {"heartbeat_timeout": None, "launch_timeout": None, "command_timeout": None,
                   "session_timeout": 20}
        return self.cluster.add_mount(storm=True,
                                      **{"storm_home": self.home, **patient, **settings})

    def add_nimbus_mount(self, **settings):
        """One that has no ZooKeeper."""
        seeds = " ".join(f"{nimbus.host}:{nimbus.port}" for nimbus in self.nimbuses)
        return self.add_mount(**{"source": "", "nimbus": seeds, **settings})

    def stage(self, mount, name, args):
        """Puts the tests' jar into the inbox, with these steps for JarMain."""
        mount.stage(name, f"jar = app.jar\nmain = JarMain\nargs = {args}\n",
                    {"app.jar": self.jar.read_bytes()})

    def children(self, folder):
        path = f"{self.cluster.root}/{folder}"
        return set(self._zookeeper.exists(path) and self._zookeeper.get_children(path) or ())

    def call(self, method, port=None, **arguments):
        """Through Storm's own client: see Client.java."""
        if not self._client:
            self._client = Jvm(self, "client", "Client", {}, stdin=subprocess.PIPE,
                               stdout=subprocess.PIPE)
        request = {"method": method, "port": port or self._port, **arguments}
        print(json.dumps(request), file=self._client.process.stdin, flush=True)
        line = self._client.process.stdout.readline()
        assert line, f"the client exited:\n{self._client.log()[-8000:]}"
        answer = json.loads(line)
        if "error" in answer:
            raise Refused(answer["error"])
        return answer["result"]

    def submit(self, name, components=COMPONENTS, workers=2, inactive=False, fault="none",
               message_timeout=300, ackers=0, conf=None):
        """Returns its id."""
        conf = {"topology.workers": workers, "topology.acker.executors": ackers,
                "topology.message.timeout.secs": message_timeout, **(conf or {})}
        self.call("submit", name=name, components=components, conf=conf, inactive=inactive,
                  fault=fault)
        return self.id_of(name)

    def id_of(self, name):
        found, = (id for id in self.children("storms") if id.rsplit("-", 2)[0] == name)
        return found

    def worker_pids(self, topology_id):
        def is_worker(pid):
            words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            return topology_id in words and "org.apache.storm.LogWriter" not in words

        return wait_until(lambda: [[pid for pid in self.cluster.pids() if is_worker(pid)]])[0]


def is_up(interface):
    """A new namespace may hold the kernel's tunnel devices, all down."""
    shown = subprocess.run(["ip", "-o", "link", "show", "up", "dev", interface],
                           capture_output=True, check=True)
    return bool(shown.stdout)
