"""Certificates that are renewed, well or badly, under daemons that are running."""

import contextlib
import shutil
import threading
import time

import pytest
from kazoo.security import make_acl

from harness import in_background, spec, wait_equal, wait_until
from harness.certificates import DAY, Authority
from harness.wiretap import Wiretap


class Site:
    """A mount and a supervisor that share their files, and a topology's workers."""

    def __init__(self, cluster, wire):
        self.authority = cluster.zookeeper.authority
        self.wire = wire
        self.folder = cluster.folder
        self.files = {f"zk_tls_{name}": self.folder / f"{name}.pem"
                      for name in ("ca", "cert", "key")}
        self.first = self.authority.issue()
        self.install(self.first, self.authority.ca)
        cluster.use_tls(self.files)
        cluster.source = wire.address + cluster.root
        self.mount = cluster.add_mount(heartbeat_timeout=30)
        self.node = cluster.add_supervisor()
        self.mount.submit("web", spec(workers=2))
        self.mount.wait("web", "healthy")
        self.pids = self.node.worker_pids("web")
        self._probes = 0

    def install(self, identity=None, ca=None, key=None):
        sources = {"ca": ca, "cert": identity and identity.cert,
                   "key": key or identity and identity.key}
        for name, source in sources.items():
            if source:
                shutil.copy(source, self.files[f"zk_tls_{name}"])

    def infos(self):
        return self.mount.cluster_info(), self.mount.pairs("supervisors/node1/info")

    def wait_for_expiry(self, identity):
        text = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(identity.expires))
        wait_equal(lambda: [info["cert-expires"] for info in self.infos()], [text, text])

    def wait_for_warning(self, words):
        wait_until(lambda: words in self.mount.log() and words in self.node.log()
                   and words in self.infos()[1]["reason"])

    def reconnect(self):
        """Returns once both daemons have shown that their new connections work."""
        self.wire.cut()
        self._probes += 1
        name = f"probe{self._probes}"
        wait_until(lambda: name in self.mount.list("topologies") or self.mount.submit(name, spec()))
        self.mount.wait(name, "healthy")

    def assert_undisturbed(self):
        assert self.node.worker_pids("web") == self.pids
        assert not self.mount.events(event="supervisor-lost")


@pytest.fixture
def site(tls_cluster):
    with Wiretap(tls_cluster.zookeeper.port) as wire:
        made = Site(tls_cluster, wire)
        yield made
        made.assert_undisturbed()


@contextlib.contextmanager
def commands_flowing(mount):
    """Gives a function that waits until more commands have gone through."""
    done = []
    ended = threading.Event()

    def write():
        while not ended.is_set():
            with contextlib.suppress(OSError):
                done.append(mount.control(("deactivate web", "activate web")[len(done) % 2]))

    def wait_for_more():
        wanted = len(done) + 20
        wait_until(lambda: len(done) >= wanted)

    writer = in_background(write)
    try:
        yield wait_for_more
    finally:
        ended.set()
        writer.result()


def test_a_certificate_is_renewed_under_load(site):
    with commands_flowing(site.mount) as wait_for_more:
        wait_for_more()
        renewed = site.authority.issue(ends=9 * DAY)
        site.install(renewed)
        site.wait_for_expiry(renewed)
        wait_for_more()

        # A daemon reads the root whenever it connects, and now only the renewed certificate may.
        cluster = site.mount.cluster
        cluster.client().set_acls(cluster.root, [make_acl("x509", renewed.subject, all=True)])
        site.reconnect()
        wait_for_more()
    assert "zk-tls" not in site.infos()[1]["reason"]


def test_files_that_do_not_load_change_nothing(site):
    other = site.authority.issue(ends=9 * DAY)
    empty = site.folder / "empty"
    empty.touch()
    for harm, words in [
            (lambda: site.install(key=other.key), "is not the key of"),
            (lambda: site.install(site.authority.issue(begins=-2 * DAY, ends=-DAY)), "expired at"),
            (site.files["zk_tls_key"].unlink, "No such file"),
            (lambda: site.install(site.first, ca=empty), "has no line")]:
        harm()
        site.wait_for_warning(words)
        site.reconnect()
        site.wait_for_expiry(site.first)
    assert "what was loaded before stays in use" in site.mount.log()

    site.install(other, ca=site.authority.ca)
    site.wait_for_expiry(other)
    wait_until(lambda: "zk-tls" not in site.infos()[1]["reason"])


def test_a_renewal_that_the_server_refuses_gives_way_to_the_one_before(site):
    site.install(Authority(site.folder).issue(ends=9 * DAY))
    for _ in range(2):
        site.wait_for_warning("ZooKeeper refuses the renewed zk-tls-cert")
        site.wait_for_expiry(site.first)
        site.reconnect()


def test_a_ca_that_is_withdrawn_is_warned_of_and_then_obeyed(site):
    site.install(ca=Authority(site.folder).ca)
    site.wait_for_warning(f"would fail: the certificate of {site.wire.address} is not from a CA")
    site.wire.cut()
    wait_until(lambda: "is not from a CA in" in site.mount.cluster_info()["reason"])
    site.install(ca=site.authority.ca)
    site.reconnect()


def test_a_certificate_that_expires_in_use_is_named(tls_cluster):
    brief = tls_cluster.zookeeper.authority.issue(ends=12)
    with Wiretap(tls_cluster.zookeeper.port) as wire:
        mount = tls_cluster.add_mount(source=wire.address + tls_cluster.root,
                                      zk_tls_cert=brief.cert, zk_tls_key=brief.key)
        wait_until(lambda: f"{brief.cert} expired at" in mount.log())
        assert mount.cluster_info()["connection"] == "connected"
        # Java takes a certificate throughout its last second.
        wait_until(lambda: time.time() > brief.expires + 1)
        wire.cut()
        wait_until(lambda: "which expired at" in mount.cluster_info()["reason"])
