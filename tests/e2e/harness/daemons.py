"""The two programs, run in the foreground. In settings, "_" stands for "-"."""

import json
import os
import signal
import subprocess
from concurrent import futures

from .formats import parse_logfmt, parse_pairs
from .places import BUILD
from .processes import (is_mounted, is_stopped, keepers_under, launched_workers_under,
                        switches_of, waits_for_mount)
from .waiting import DEADLINE, in_background, wait_until


def options(settings):
    """True is a bare switch. None and False leave a setting out."""
    words = []
    for key, value in settings.items():
        name = key if key == "allow_other" else key.replace("_", "-")
        if value is not None and value is not False:
            escaped = str(value).replace(",", "\\,")
            words += ["-o", name if value is True else f"{name}={escaped}"]
    return words


class Daemon:
    """`prefix` is a command that execs the daemon, such as `ip netns exec NAME`."""

    def __init__(self, cluster, name, program, arguments, settings, prefix):
        self.cluster = cluster
        self.name = name
        self.settings = {"state_dir": cluster.folder / f"{name}.state", **settings}
        self.state_dir = self.settings["state_dir"]
        self.log_file = cluster.folder / f"{name}.log"
        self.process = None
        self.build = BUILD
        self._program = program
        self._arguments = arguments
        self._prefix = prefix
        self._exit_seen = False

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def log(self):
        return self.log_file.read_text(errors="replace")

    def start(self, wait=True, build=None, **settings):
        """Starts it, again if need be, with these changes to its settings.

        `build` is the folder of its program from now on, such as another release's.
        """
        assert not self.running and not self.crash(), self.crash()
        self.settings.update(settings)
        self.build = build or self.build
        self._exit_seen = False
        command = [*self._prefix, self.build / self._program, *self._arguments]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, *options(self.settings)], env=self.cluster.environment,
                cwd=self.cluster.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if wait:
            self.wait_ready()
        return self

    def use_source(self, source):
        """From its next start."""
        self._arguments[0] = source

    def wait_ready(self):
        def ready():
            assert self.running, f"{self.name} exited with {self.wait_exit()}:\n{self.log()}"
            return self._is_ready()

        wait_until(ready, f"the start of {self.name}")

    def wait_exit(self, timeout=DEADLINE):
        """Its status, which is then the test's to judge."""
        status = self.process.wait(timeout)
        self._exit_seen = True
        return status

    def crash(self):
        """Describes an exit that the test neither caused nor looked at."""
        if self.process is None or self._exit_seen or not self.process.poll():
            return None
        return f"{self.name} exited with {self.process.returncode}"

    def send_signal(self, number):
        self.process.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        status = self.wait_exit()
        assert status == 0, f"{self.name} exited with {status}:\n{self.log()}"

    def kill(self):
        """kill -9."""
        assert not self.crash(), self.crash()
        self.process.kill()
        self.wait_exit()

    def restart(self, wait=True, build=None, **settings):
        """Stops it cleanly, unless it has ended, and starts it."""
        if self.running:
            self.stop()
        return self.start(wait, build, **settings)

    def freeze(self):
        """SIGSTOP."""
        self.send_signal(signal.SIGSTOP)
        wait_until(lambda: is_stopped(self.pid))

    def thaw(self):
        self.send_signal(signal.SIGCONT)

    def workers(self, topology=None):
        """The variables of each worker's main process under its state-dir, by pid."""
        found = launched_workers_under(self.state_dir)
        return {pid: variables for pid, variables in found.items()
                if topology in (None, variables["TOPOFS_TOPOLOGY"])}

    def worker_pids(self, topology=None):
        return sorted(self.workers(topology))

    def keeper_pids(self):
        return sorted(keepers_under(self.state_dir))


class Supervisor(Daemon):
    """`stop()` leaves its workers running, and `stop(signal.SIGUSR1)` stops them."""

    def __init__(self, cluster, name, source, settings, prefix=()):
        super().__init__(cluster, name, "topofs-supervisor", [source], settings, prefix)
        self.id = settings["id"]

    def _is_ready(self):
        """Every mount that runs shows it. With no mount there is nothing to wait for."""
        mounts = [mount for mount in self.cluster.mounts
                  if mount.running and not is_stopped(mount.pid) and is_mounted(mount.path)]
        return all(mount.read(f"supervisors/{self.id}/status") != "lost\n" for mount in mounts)


class Mount(Daemon):
    """Paths are relative to the mountpoint, `path`. Without a source it is a private cluster."""

    def __init__(self, cluster, name, source, settings, prefix=()):
        self.path = cluster.folder / name
        self.path.mkdir()
        arguments = [*([source] if source else []), self.path, "-f"]
        super().__init__(cluster, name, "topofs", arguments, settings, prefix)
        self._private = not source and not settings.get("storm")

    def __truediv__(self, relative):
        return self.path / relative

    def _is_ready(self):
        if not is_mounted(self.path):
            return False
        state = self.cluster_info()
        may_lead = state["role"] != "observer"
        return (state["connection"] == "connected" and (state["leader"] != "-" or not may_lead)
                and (state["slots"] != "0" or not self._private))

    def wait_parked(self, pid):
        """Waits until the daemon has taken a process's request, and is keeping it waiting."""
        def parked():
            before = switches_of(pid)
            waiting = waits_for_mount(pid)
            # Requests are served in order, and an answer would show in the count of switches.
            self.read("cluster")
            return waiting and waits_for_mount(pid) and switches_of(pid) == before

        wait_until(parked)

    def unmount(self):
        subprocess.run(["fusermount3", "-u", self.path], check=True)
        status = self.wait_exit()
        assert status == 0, f"{self.name} exited with {status}:\n{self.log()}"

    def read(self, relative):
        return (self / relative).read_bytes().decode()

    def list(self, relative):
        return sorted(os.listdir(self / relative))

    def pairs(self, relative):
        return parse_pairs(self.read(relative))

    def records(self, relative):
        return parse_logfmt(self.read(relative))

    def json(self, relative):
        return json.loads(self.read(relative))

    def cluster_info(self):
        return self.pairs("cluster")

    def info(self, name):
        return self.pairs(f"topologies/{name}/info")

    def status(self, name):
        return self.read(f"topologies/{name}/status").strip()

    def health(self, name):
        return self.read(f"topologies/{name}/health").strip()

    def assignment(self, name):
        return self.records(f"topologies/{name}/assignment")

    def heartbeat(self, name):
        return self.records(f"topologies/{name}/heartbeat")

    def errors(self, name):
        return self.records(f"topologies/{name}/errors")

    def events(self, **wanted):
        """The cluster's events that have these fields: events(topology="web", event="kill")."""
        return [event for event in self.records("events")
                if all(event.get(key) == str(value) for key, value in wanted.items())]

    def control(self, command, folder="."):
        """Writes to `folder`'s control. Returns the outcome, or raises OSError with it."""
        fd = os.open(self / folder / "control", os.O_RDWR)
        try:
            try:
                os.write(fd, os.fsencode(command) + b"\n")
            except OSError as error:
                raise OSError(error.errno, self._own_outcome(fd) or error.strerror) from None
            return self._own_outcome(fd)
        finally:
            os.close(fd)

    @staticmethod
    def _own_outcome(fd):
        try:
            return os.pread(fd, 1 << 16, 0).decode().strip()
        except OSError:
            return ""

    def outcome(self, folder="."):
        return self.read(f"{folder}/control").strip()

    def stage(self, entry, ini, files=None):
        """Fills the inbox. `files` maps paths to text or bytes; those that start "#!" can run."""
        if files is None:
            (self / f"inbox/{entry}.ini").write_bytes(os.fsencode(ini))
            return
        for relative, content in {"topology.ini": ini, **files}.items():
            path = self / f"inbox/{entry}/{relative}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(content))
            if os.fsencode(content).startswith(b"#!"):
                path.chmod(0o755)

    def submit(self, name, ini, files=None, arguments=""):
        self.stage(name, ini, files)
        return self.control(f"submit {name} {arguments}".strip())

    def apply(self, name, ini, files=None, arguments=""):
        self.stage(name, ini, files)
        return self.control(f"apply {name} {arguments}".strip())

    def wait(self, name, condition, timeout=DEADLINE, kind="topologies"):
        """Reads the file under wait/. Returns its word, or raises its OSError."""
        __tracebackhide__ = True
        word = in_background(self.read, f"wait/{kind}/{name}/{condition}")
        if not futures.wait([word], timeout).done:
            raise AssertionError(f"waited {timeout} s for {name} to be {condition}:\n"
                                 + self.read(f"{kind}/{name}/info"))
        return word.result().strip()

    def wait_supervisor(self, supervisor_id, status, timeout=DEADLINE):
        return self.wait(supervisor_id, status, timeout, kind="supervisors")
