"""A test's daemons, scripts and files, all of which end with it."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import uuid

from . import processes
from .daemons import Mount, Supervisor
from .places import BUILD, PortBlock, checked_environment, make_folder
from .waiting import DEADLINE

ORDINARY_USER = "nobody" if os.geteuid() == 0 else pwd.getpwuid(os.geteuid()).pw_name

MOUNT_DEFAULTS = {
    "session_timeout": 3, "monitor_interval": 0.2, "heartbeat_timeout": 3, "launch_timeout": 15,
    "cleanup_interval": 0.2, "command_timeout": 10,
}
SUPERVISOR_DEFAULTS = {"session_timeout": 3, "heartbeat_interval": 0.25, "host": "127.0.0.1"}

FAULT = re.compile(r"^topofs[\w-]*: error: .*|.*(?:Sanitizer|runtime error:|-CRITICAL).*", re.M)
# A poker or a keeper that is already exiting when it is killed.
KILLED_IN_LEAK_CHECK = re.compile(r"^==\d+==Unable to get registers from thread \d+\.\n", re.M)
# ZooKeeper's client never frees a watch event that it queues while its session is being closed.
KNOWN_LEAKS = "leak:^zookeeper_process$\n"

# Where no udev runs, /dev/fuse is root's alone. This mends that in one mount namespace.
OPEN_FUSE = """mount -t tmpfs none "$0" && mknod -m 666 "$0/fuse" c 10 229 &&
    mount --bind "$0/fuse" /dev/fuse && exec "$@" """


def require_fuse():
    try:
        os.close(os.open("/dev/fuse", os.O_RDWR))
    except OSError as error:
        raise AssertionError(
            f"this test needs FUSE, but /dev/fuse says: {error.strerror}. Run `modprobe fuse`, "
            "or give a container `--device /dev/fuse --cap-add SYS_ADMIN`") from None


class Cluster:
    """Used in a `with`, whose end fails if a daemon logged an error, crashed or leaked."""

    open = []

    def __init__(self, zookeeper):
        self.zookeeper = zookeeper
        self.folder = make_folder()
        self.root = f"/test-{uuid.uuid4().hex[:12]}"
        self.source = zookeeper.address + self.root
        self.mounts = []
        self.supervisors = []
        self._reports = self.make_folder("reports", 0o1777)
        (self.folder / "leaks").write_text(KNOWN_LEAKS)
        (self.folder / "leaks").chmod(0o644)
        self.environment = {
            "LSAN_OPTIONS": f"suppressions={self.folder}/leaks print_suppressions=0",
            **checked_environment(self._reports),
            "TOPOFS_TEST_FOLDER": str(self.folder),
            "PATH": f"{BUILD}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.make_folder("home")),
        }
        self._secret = None
        self._shared_settings = {}
        self._expected_errors = []
        self._port_blocks = []
        self._clients = []

    def __enter__(self):
        Cluster.open.append(self)
        return self

    def __exit__(self, *_):
        try:
            faults = self._stop_daemons()
        finally:
            Cluster.open.remove(self)
            self.kill_everything()
            processes.detach_under(self.folder)
        faults += self._logged_faults()
        if faults:
            faults += [f"---- {title}\n{text}" for title, text in self.logs()]
        self._release()
        if faults:
            raise AssertionError("\n".join(faults))

    def add_mount(self, wait=True, source=None, prefix=(), build=BUILD, **settings):
        settings = {**MOUNT_DEFAULTS, **self._shared_settings, **settings}
        source = self.source if source is None else source
        return self._start_mount(source, settings, prefix, wait, build)

    def add_private(self, wait=True, slots=8, prefix=(), build=BUILD, **settings):
        """A mount with no source, which runs a ZooKeeper and a supervisor itself."""
        settings = {**MOUNT_DEFAULTS, **SUPERVISOR_DEFAULTS, "slots": self.slots(slots), **settings}
        return self._start_mount(None, settings, prefix, wait, build)

    def _start_mount(self, source, settings, prefix, wait, build):
        require_fuse()
        self.mounts.append(Mount(self, f"mount{len(self.mounts) + 1}", source, settings, prefix))
        return self.mounts[-1].start(wait, build)

    def add_supervisor(self, id=None, wait=True, slots=8, source=None, prefix=(), build=BUILD,
                       **settings):
        """`slots` is a number of free ports, or the setting's text."""
        number = len(self.supervisors) + 1
        settings = {**SUPERVISOR_DEFAULTS, **self._shared_settings, "id": id or f"node{number}",
                    "slots": self.slots(slots), **settings}
        self.supervisors.append(
            Supervisor(self, f"supervisor{number}", source or self.source, settings, prefix))
        return self.supervisors[-1].start(wait, build)

    def use_secret(self, secret="topofs:correct-horse"):
        """Gives the daemons and clients that follow this secret, and returns its file."""
        path = self.folder / "secret"
        path.touch(0o600)
        path.write_text(secret + "\n")
        self._secret = secret
        self._shared_settings["secret_file"] = path
        return path

    def use_tls(self, settings):
        """Gives the daemons that follow these zk-tls settings."""
        self._shared_settings.update(settings)

    def expect_error(self, pattern):
        """Lets the daemons log errors in which this regular expression is found."""
        self._expected_errors.append(pattern)

    def client(self, anonymous=False):
        """A new kazoo client. Its paths are absolute: ours start with `root`."""
        self._clients.append(self.zookeeper.connect(None if anonymous else self._secret))
        return self._clients[-1]

    def ports(self, count):
        """A range of free ports that are this test's alone."""
        self._port_blocks.append(PortBlock(count))
        return self._port_blocks[-1].ports

    def slots(self, count):
        if isinstance(count, str):
            return count
        ports = self.ports(count)
        return f"{ports[0]}-{ports[-1]}"

    def make_folder(self, name, mode=0o777):
        """A folder in which, by default, workers and every other user may write."""
        path = self.folder / name
        path.mkdir(exist_ok=True)
        path.chmod(mode)
        return path

    def spawn(self, script, shell="bash", cwd=None, user=None, groups=(), fuse=False, env=None,
              prefix=(), **streams):
        """Starts a script, with the programs on its PATH, and returns its Popen.

        `user` may have supplementary `groups`. With `fuse` that user can mount, in a mount
        namespace that only this script sees. `prefix` is a command that execs all the rest.
        """
        command = [shell, "-c", script]
        environment = dict(self.environment)
        if cwd:
            # Not Popen's cwd: the user must get there, and not with this process held in vfork.
            command = ["env", "-C", cwd, *command]
        if user and pwd.getpwnam(user).pw_uid != os.geteuid():
            command = [*self._become(user, groups, fuse, environment), *command]
        return subprocess.Popen([*prefix, *command], env={**environment, **(env or {})},
                                cwd=self.folder,
                                **{"stdin": subprocess.DEVNULL, "text": True, **streams})

    def run(self, script, check=True, timeout=2 * DEADLINE, **how):
        """Runs a script as `spawn` does, and returns a CompletedProcess with its output."""
        __tracebackhide__ = True
        # Files, not pipes, which a daemon that the script leaves behind could hold open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = self.spawn(script, stdout=out, stderr=err, **how)
            try:
                status = process.wait(timeout)
            except subprocess.TimeoutExpired:
                status = None
            output = [os.pread(file.fileno(), 1 << 26, 0).decode(errors="replace")
                      for file in (out, err)]
        if status is None or (check and status != 0):
            ending = f"ran for {timeout} s" if status is None else f"exited with {status}"
            raise AssertionError(f"the script {ending}:\n{script}\n---- stdout\n{output[0]}"
                                 f"---- stderr\n{output[1]}")
        return subprocess.CompletedProcess(script, status, *output)

    def _become(self, user, groups, fuse, environment):
        assert os.geteuid() == 0, f"only root can be {user}: mark this test `root`"
        account = pwd.getpwnam(user)
        home = self.make_folder(f"home-{user}", 0o755)
        os.chown(home, account.pw_uid, account.pw_gid)
        # The build may be where this user cannot reach it.
        programs = self.make_folder("bin", 0o755)
        for program in BUILD.glob("topofs*"):
            if program.is_file() and not (programs / program.name).exists():
                shutil.copy(program, programs)
                (programs / program.name).chmod(0o755)
        environment.update(HOME=str(home), USER=user, LOGNAME=user,
                           PATH=f"{programs}:/usr/bin:/bin")
        membership = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
        become = ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", membership]
        if not fuse:
            return become
        return ["unshare", "--mount", "sh", "-c", OPEN_FUSE, self.make_folder("dev"), *become]

    def pids(self):
        """Every live process that came from this cluster."""
        return processes.started_under(self.folder)

    def kill_everything(self):
        processes.kill_under(self.folder)

    def logs(self):
        return [(f"log of {daemon.name}", daemon.log()[-8000:])
                for daemon in self.mounts + self.supervisors if daemon.process]

    def _stop_daemons(self):
        """Cleanly, since a leak shows only at an exit."""
        daemons = self.supervisors + self.mounts
        running = [daemon for daemon in daemons if daemon.running]
        for daemon in running:
            # First: a late SIGCONT would cancel the stop for which the leak check at exit waits.
            daemon.thaw()
            daemon.send_signal(signal.SIGTERM)
        faults = []
        for daemon in running:
            try:
                daemon.process.wait(DEADLINE)
            except subprocess.TimeoutExpired:
                faults.append(f"{daemon.name} did not stop within {DEADLINE} s of SIGTERM")
        return faults + [daemon.crash() for daemon in daemons if daemon.crash()]

    def _logged_faults(self):
        faults = [f"{daemon.name} logged: {line}"
                  for daemon in self.mounts + self.supervisors if daemon.process
                  for line in FAULT.findall(daemon.log())
                  if not any(re.search(pattern, line) for pattern in self._expected_errors)]
        reports = [KILLED_IN_LEAK_CHECK.sub("", report.read_text())
                   for report in self._reports.iterdir()]
        return faults + [report for report in reports if report]

    def _release(self):
        for client in self._clients:
            client.stop()
            client.close()
        for block in self._port_blocks:
            block.release()
        for daemon in self.mounts + self.supervisors:
            if daemon.process:
                daemon.process.wait()
        # Workers may leave folders that their owner cannot write.
        subprocess.run(["chmod", "-R", "u+rwX", self.folder], capture_output=True)
        shutil.rmtree(self.folder)
