"""Fixtures, the C test programs, the limit on a test's time, and the run's last line."""

import faulthandler
import logging
import os
import signal
import subprocess
import sys
import threading

import pytest

pytest.register_assert_rewrite("harness")

from harness import BUILD, REPOSITORY, Cluster, ZooKeeper, checked_environment, spec  # noqa: E402
from harness import SecureZooKeeper  # noqa: E402
from harness.stores import NO_S3_SERVER, find_rclone  # noqa: E402

TEST_SECONDS = 120
HUNG = pytest.StashKey[str]()

# kazoo logs each try to reach a server that a test has stopped on purpose.
logging.getLogger("kazoo").setLevel(logging.CRITICAL)

# As under nohup, or after `&`. A daemon would inherit an ignored signal, but inherits no handler.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def zookeeper():
    """The server that this process's tests share. None of them may disturb it."""
    with ZooKeeper() as server:
        yield server


@pytest.fixture
def cluster(zookeeper):
    """An empty cluster under a root of its own on the shared server."""
    with Cluster(zookeeper) as made:
        yield made


@pytest.fixture(scope="session")
def secure_zookeeper():
    """Likewise, one that takes only mutual TLS."""
    with SecureZooKeeper() as server:
        yield server


@pytest.fixture
def tls_cluster(secure_zookeeper):
    """An empty cluster on that server. Its daemons get a certificate."""
    with Cluster(secure_zookeeper) as made:
        made.use_tls(secure_zookeeper.authority.daemon_settings())
        yield made


@pytest.fixture(scope="module")
def shared_cluster(zookeeper):
    """One cluster for a file's tests, which must not depend on each other."""
    with Cluster(zookeeper) as made:
        yield made


@pytest.fixture
def lone_cluster():
    """A cluster whose `zookeeper` the test may stop, freeze, wipe or restore."""
    with ZooKeeper() as server, Cluster(server) as made:
        yield made


@pytest.fixture
def mount(cluster):
    """The leading mount of `cluster`, which has one supervisor, node1."""
    leader = cluster.add_mount()
    cluster.add_supervisor()
    return leader


@pytest.fixture
def web(mount):
    """The same mount, once a topology "web" of two workers is healthy."""
    mount.submit("web", spec(workers=2))
    mount.wait("web", "healthy")
    return mount


class CProgram(pytest.File):
    """The g_test program that the Makefile builds from a test_*.c."""

    def collect(self):
        program = BUILD / self.path.relative_to(REPOSITORY).with_suffix("")
        if not program.exists():
            raise self.CollectError(f"{program} is not built: run `make test-programs`")
        listing = subprocess.run([program, "-l"], capture_output=True, text=True, check=True)
        cases = [line for line in listing.stdout.splitlines() if line.startswith("/")]
        if not cases:
            raise self.CollectError(f"{program} has no tests")
        for case in cases:
            yield CCase.from_parent(self, name=case, program=program)


class CCase(pytest.Item):
    def __init__(self, *, program, **arguments):
        super().__init__(**arguments)
        self.program = program

    def runtest(self):
        done = subprocess.run(
            [self.program, "-p", self.name], cwd=REPOSITORY, env=checked_environment(),
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        if done.returncode != 0 or "\nok " not in done.stdout or "# SKIP" in done.stdout:
            pytest.fail(f"{self.program} -p {self.name}: status {done.returncode}\n{done.stdout}",
                        pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name


def pytest_collect_file(file_path, parent):
    if file_path.match("test_*.c"):
        return CProgram.from_parent(parent, path=file_path)
    return None


def pytest_collection_modifyitems(config, items):
    for marker, can_run in (("root", os.geteuid() == 0), ("s3", find_rclone())):
        if not can_run:
            config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(marker)])
            items[:] = [item for item in items if not item.get_closest_marker(marker)]


@pytest.hookimpl(hookwrapper=True)
def limit_time(item):
    marker = item.get_closest_marker("timeout")
    seconds = marker.args[0] if marker else TEST_SECONDS

    def give_up():
        item.stash[HUNG] = f"hung for {seconds} s"
        faulthandler.dump_traceback(sys.__stderr__)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)
        # No signal frees a thread from a mount that does not answer, but the daemon's death does.
        for hung in list(Cluster.open):
            hung.kill_everything()

    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(item.stash[HUNG]))
    watchdog = threading.Timer(seconds, give_up)
    watchdog.daemon = True
    watchdog.start()
    yield
    watchdog.cancel()


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = limit_time


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    # The alarm's exception is lost if it is raised while another is on its way through pytest.
    if report.passed and HUNG in item.stash:
        report.outcome, report.longrepr = "failed", item.stash[HUNG]
    if report.failed:
        for running in Cluster.open:
            report.sections.extend(running.logs())


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if hasattr(config, "workerinput") or not reporter or config.option.collectonly:
        return

    def tests(*outcomes):
        return {report.nodeid for key in outcomes for report in reporter.stats.get(key, [])}

    failed = tests("failed", "error")
    if os.geteuid() != 0:
        reporter.write_line("The tests that need root were left out: `sudo make test` runs them.")
    if not find_rclone():
        reporter.write_line(f"The tests of S3 were left out. {NO_S3_SERVER}")
    reporter.write_line(f"{len(tests('passed') - failed)} passed, {len(failed)} failed")
