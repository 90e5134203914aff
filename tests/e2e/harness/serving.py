"""examples/nginx behind examples/haproxy, and wrk's load on the two."""

import contextlib
import errno
import json
import re
import signal
import subprocess
from collections import Counter
from http.client import HTTPConnection

import pytest

from .places import REPOSITORY
from .scheduler import all_alive, hosts, pids, role, wait_dead
from .waiting import wait_equal, wait_until

EXAMPLES = REPOSITORY / "examples"

# The proxy needs some milliseconds of it. The rest is for a machine that is overloaded.
STOP_DELAY = 1.5
LOSSLESS_KEYS = ("heartbeat", "launch-timeout", "max-surge", "max-unavailable", "stop-delay",
                 "stop-signal", "auto-rollback")

# /slow outlasts STOP_DELAY, so some requests are still in flight when the stop signal comes.
LOCATIONS = """
    access_log {log} path;
    location = /quick {{ return {status} "quick"; }}
    location = /slow {{ limit_rate 1k; }}
    location = / {{ return {status} "check"; }}
"""
SLOW_BODY = "x" * 2500

# The pause bounds the load, even when every request fails at once.
WRK_SCRIPT = """
function delay() return 10 end
function done(summary)
    local e = summary.errors
    print(string.format('{"requests": %d, "socket": %d, "status": %d}', summary.requests,
                        e.connect + e.read + e.write + e.timeout, e.status))
end
"""


def get(endpoint, path="/"):
    """The status code and the text."""
    with contextlib.closing(HTTPConnection(endpoint, timeout=10)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def endpoints(mount, name):
    return mount.read(f"topologies/{name}/endpoints").split()


def with_keys(ini, keys):
    """A topology file with these keys set, or left out if they are None."""
    for key, value in keys.items():
        ini = re.sub(rf"^{key} = .*\n", "", ini, flags=re.M)
        if value is not None:
            ini = ini.replace("[topology]\n", f"[topology]\n{key} = {value}\n")
    return ini


def start_proxy(mount):
    """Returns its endpoint."""
    mount.cluster.run(f"cp -r {EXAMPLES}/haproxy inbox/ && echo submit haproxy > control",
                      cwd=mount.path)
    mount.wait("haproxy", "healthy")
    return endpoints(mount, "haproxy")[0]


class Service:
    """The topology "web" on two supervisors, with the proxy on node1 and a mount in reserve.

    Each method that changes it returns once the workers that it replaces are gone.
    """

    def __init__(self, cluster, keys):
        self.cluster = cluster
        self._keys = {"stop-delay": STOP_DELAY, "stable-after": 0.2, "max-surge": 2, **keys}
        self._logs = cluster.make_folder("requests")
        self._release = 0
        self._leader, self.mount = cluster.add_mount(), cluster.add_mount()
        cluster.add_supervisor()
        self.proxy = start_proxy(self.mount)
        cluster.add_supervisor()
        self.apply()
        self.mount.wait("web", "deployed")
        wait_equal(lambda: get(self.proxy), (200, "check"))

    def apply(self, status=200, keys=()):
        self._release += 1
        example = EXAMPLES / "nginx"
        locations = LOCATIONS.format(log=self._logs / str(self._release), status=status)
        conf = (example / "nginx.conf").read_text()
        conf = conf.replace("access_log off;", "log_format path $uri;")
        ini = with_keys((example / "topology.ini").read_text(), {**self._keys, **dict(keys)})
        self.mount.apply("web", ini, {
            "serve": (example / "serve").read_text(), "site/slow": SLOW_BODY,
            "nginx.conf": conf.replace("root site;", "root site;" + locations)})

    def served(self):
        """How often the last release has answered each path."""
        log = self._logs / str(self._release)
        return Counter(log.read_text().split() if log.exists() else [])

    @contextlib.contextmanager
    def load(self, most_seconds):
        """Gives a Counter, which has wrk's totals once the block has ended."""
        script = self.cluster.folder / "wrk.lua"
        script.write_text(WRK_SCRIPT)
        clients = [self.cluster.spawn(
            f"exec wrk -t 1 -c 4 -d {most_seconds} --timeout 30 -s {script} "
            f"http://{self.proxy}{path}", stdout=subprocess.PIPE) for path in ("/slow", "/quick")]
        totals = Counter()
        self._wait_for_traffic()
        yield totals
        self._wait_for_traffic()
        for client in clients:
            assert client.poll() is None, "the load ended before the test did"
            client.send_signal(signal.SIGINT)
        for client in clients:
            totals.update(json.loads(client.communicate()[0].splitlines()[-1]))

    def _wait_for_traffic(self):
        def quick_requests():
            return sum(log.read_text().count("/quick") for log in self._logs.iterdir())

        before = quick_requests()
        wait_until(lambda: quick_requests() > before + 10)

    @contextlib.contextmanager
    def _replacing_all(self):
        old = pids(self.mount, "web")
        yield
        self.mount.wait("web", "deployed")
        wait_dead(old)

    def deploy(self):
        with self._replacing_all():
            self.apply()
        wait_until(lambda: self.served()["/quick"])

    def restart(self):
        with self._replacing_all():
            self.mount.control("restart web")

    def deploy_and_kill_leader(self):
        """The kill comes as the first old worker leaves `endpoints`. The others wait their turn."""
        old = set(endpoints(self.mount, "web"))
        with self._replacing_all():
            self.apply(keys={"max-surge": 1})
            wait_until(lambda: old - set(endpoints(self.mount, "web")))
            assert role(self._leader) == "leader"
            self._leader.kill()
            assert self.mount.info("web")["rollout"] == "running"
        assert role(self.mount) == "leader"
        wait_until(lambda: self.served()["/quick"])

    def revive_leader(self):
        """It comes back as the standby."""
        self._leader, self.mount = self.mount, self._leader.start()

    def drain(self):
        old = pids(self.mount, "web")
        assert "node2" in hosts(self.mount, "web")
        self.mount.control("drain node2")
        self.mount.wait_supervisor("node2", "drained")
        assert "node2" not in hosts(self.mount, "web") and not all_alive(old)
        self.mount.control("resume node2")

    def scale(self, count):
        self.mount.control(f"scale web {count}")
        self.mount.wait("web", "healthy")
        # Keepers, since nginx overwrites the variables that mark a worker. One is the proxy's.
        nodes = self.cluster.supervisors
        wait_equal(lambda: sum(len(node.keeper_pids()) for node in nodes), count + 1)
        assert len(endpoints(self.mount, "web")) == count

    def deploy_bad_version(self):
        """It answers 500. On a busy machine it may take a second try to start in time to do so."""
        good = pids(self.mount, "web")

        def was_asked():
            self.apply(status=500, keys={"launch-timeout": 1})
            with pytest.raises(OSError) as failure:
                self.mount.wait("web", "deployed")
            assert failure.value.errno == errno.ECANCELED
            wait_equal(lambda: self.mount.info("web")["rollout"], "done")
            return self.served()

        assert list(wait_until(was_asked)) == ["/"], "it was sent more than checks"
        *_, bad, restored = self.mount.records("topologies/web/versions")
        assert (bad["rollout"], restored["user"]) == ("failed", "auto-rollback")
        assert pids(self.mount, "web") == good


def assert_none_failed(totals):
    __tracebackhide__ = True
    print(f"wrk: {dict(totals)}")
    assert totals["requests"] > 0 and (totals["socket"], totals["status"]) == (0, 0), totals
