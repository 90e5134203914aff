"""TLS to a real ZooKeeper: what it hides, who may use it, and how a cluster moves to it."""

import calendar
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest
from kazoo.exceptions import NoAuthError

from harness import (BUILD, REPOSITORY, Cluster, SecureZooKeeper, is_alive, spec, stays,
                     wait_equal, wait_until)
from harness.certificates import Authority
from harness.processes import children_named
from harness.scheduler import acl_schemes
from harness.storm_stand_in import StandInStorm
from harness.wiretap import Wiretap

SECRET = "topofs:correct-horse"
# ZooKeeper's request for a new session.
HELLO = struct.pack(">iiqiqi16s?", 45, 0, 0, 3000, 0, 16, b"", False)


def helper_of(daemon):
    [pid] = children_named(daemon.pid, "topofs-tls")
    return pid


def seconds_of(text):
    return calendar.timegm(time.strptime(text, "%Y-%m-%dT%H:%M:%SZ"))


def run_web(cluster, **settings):
    mount = cluster.add_mount(**settings)
    node = cluster.add_supervisor(**settings)
    mount.submit("web", spec(workers=2))
    mount.wait("web", "healthy")
    return mount, node


def test_the_tree_says_what_is_encrypted_and_until_when(tls_cluster):
    authority = tls_cluster.zookeeper.authority
    own, first, later = (authority.issue(ends=seconds) for seconds in (9000, 5000, 7000))
    mount = tls_cluster.add_mount(**authority.daemon_settings(own))
    nodes = [tls_cluster.add_supervisor(**authority.daemon_settings(one)) for one in (first, later)]

    def expiries():
        return {of: int(value) for of, value in re.findall(
            r'^topofs_certificate_expiry_timestamp_seconds{of="(\w+)"} (\d+)$',
            mount.read("metrics"), re.M)}

    for file, identity in ("cluster", own), ("supervisors/node1/info", first):
        info = mount.pairs(file)
        assert (info["tls"], seconds_of(info["cert-expires"])) == ("on", identity.expires)
    fixed = {"mount": own.expires, "server": tls_cluster.zookeeper.identity.expires}
    assert expiries() == {**fixed, "supervisors": first.expires}
    assert (mount / "metrics").stat().st_size == len(mount.read("metrics"))
    subprocess.run(["promtool", "check", "metrics"], input=mount.read("metrics"), text=True,
                   check=True)
    nodes[0].stop()
    wait_equal(expiries, {**fixed, "supervisors": later.expires})


def test_without_tls_no_process_loads_it(web):
    [node] = web.cluster.supervisors
    for info in web.cluster_info(), web.pairs("supervisors/node1/info"):
        assert (info["tls"], info["cert-expires"]) == ("off", "-")
    assert "certificate" not in web.read("metrics")
    for pid in web.pid, node.pid, *node.keeper_pids():
        assert not re.search("libssl|libcrypto|libgnutls", Path(f"/proc/{pid}/maps").read_text())
        assert not children_named(pid, "topofs-tls")


@pytest.mark.parametrize("is_secure", [True, False], ids=["tls", "plain"])
def test_what_crosses_the_wire(zookeeper, secure_zookeeper, is_secure):
    server = secure_zookeeper if is_secure else zookeeper
    with Wiretap(server.port) as wire, Cluster(server) as cluster:
        cluster.use_secret(SECRET)
        if is_secure:
            cluster.use_tls(server.authority.daemon_settings())
        cluster.source = wire.address + cluster.root
        mount = cluster.add_mount()
        cluster.add_supervisor()
        mount.submit("web", spec("./run", env={"TOKEN": "a-variable"}),
                     {"run": "#!/bin/sh\n# a-file\necho a-$((6 * 7))-log; exec sleep 1000\n"})
        wait_until(lambda: "a-42-log" in mount.read("topologies/web/logs/0"))
        for text in SECRET, "a-variable", "a-file", "a-42-log", cluster.root:
            assert wire.saw(text) != is_secure, text


def test_large_records_pass_whole(tls_cluster):
    mount = tls_cluster.add_mount()
    node = tls_cluster.add_supervisor()
    contents = [os.urandom(500_000) for _ in range(4)]
    for number, content in enumerate(contents):
        mount.submit(f"t{number}", spec(), {"data": content})
    for number, content in enumerate(contents):
        mount.wait(f"t{number}", "healthy")
        [pid] = node.worker_pids(f"t{number}")
        assert Path(f"/proc/{pid}/cwd/data").read_bytes() == content


def test_a_certificate_does_not_stand_in_for_the_secret(tls_cluster):
    server = tls_cluster.zookeeper
    identity = server.authority.issue()
    tls_cluster.use_secret(SECRET)
    run_web(tls_cluster, **server.authority.daemon_settings(identity))

    schemes = acl_schemes(tls_cluster.client(), tls_cluster.root)
    assert set().union(*schemes.values()) == {"digest"}
    holder = server.connect(identity=identity)
    try:
        with pytest.raises(NoAuthError):
            holder.get(tls_cluster.root)
    finally:
        holder.stop()
        holder.close()


def listening_ports(pid):
    lines = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    return [int(line.split()[3].rpartition(":")[2]) for line in lines if f"pid={pid}," in line]


def answer_to_hello(port):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        try:
            connection.sendall(HELLO)
            return connection.recv(4)
        except ConnectionError:
            return b""


def test_no_other_process_can_borrow_the_certificate(zookeeper, tls_cluster):
    assert answer_to_hello(zookeeper.port), "the request itself must be one that gets an answer"
    mount, node = run_web(tls_cluster)
    for daemon in mount, node:
        [port] = listening_ports(daemon.pid)
        assert answer_to_hello(port) == b""
        assert listening_ports(helper_of(daemon)) == []
    assert mount.control("deactivate web").startswith("ok")
    assert "stale" not in mount.log()


@pytest.mark.root
def test_a_supervisor_warns_if_its_workers_can_read_the_key(tls_cluster):
    settings = tls_cluster.zookeeper.authority.daemon_settings()
    key = settings["zk_tls_key"]
    tls_cluster.add_mount()
    node = tls_cluster.add_supervisor(**settings)
    assert "zk-tls-key" not in node.log()
    node.restart(run_as="root")
    wait_until(lambda: f"as root, who can read the zk-tls-key {key}: run the" in node.log())
    subprocess.run(f"chgrp $(id -g nobody) {key}; chmod 640 {key}", shell=True, check=True)
    node.restart(run_as=None)
    wait_until(lambda: f"as nobody, who can read the zk-tls-key {key}: chown root" in node.log())


@pytest.mark.root
def test_files_that_other_users_control_are_warned_of(tls_cluster):
    settings = tls_cluster.zookeeper.authority.daemon_settings()
    settings["zk_tls_ca"] = Path(shutil.copy(settings["zk_tls_ca"], tls_cluster.folder))
    settings["zk_tls_ca"].chmod(0o666)
    shutil.chown(settings["zk_tls_key"], "nobody")
    log = tls_cluster.add_mount(**settings).log()
    assert "another user owns the zk-tls-key" in log and "every user can add a CA" in log


def test_a_signal_to_all_of_a_daemons_processes_still_ends_its_session(tls_cluster):
    mount = tls_cluster.add_mount(session_timeout=60)
    os.kill(helper_of(mount), signal.SIGTERM)
    mount.stop()
    assert "has died" not in mount.log()
    assert not tls_cluster.client().exists(f"{tls_cluster.root}/elected")


def test_a_helper_that_dies_is_started_again_and_ends_with_its_daemon(tls_cluster):
    mount, node = run_web(tls_cluster)
    pids = node.worker_pids()
    for daemon in mount, node:
        os.kill(helper_of(daemon), signal.SIGKILL)
        wait_until(lambda: "topofs-tls has died" in daemon.log())
    wait_until(lambda: mount.control("scale web 3"))
    wait_until(lambda: len(node.worker_pids()) == 3)
    assert set(pids) < set(node.worker_pids())
    helper = helper_of(node)
    node.kill()
    wait_until(lambda: not is_alive(helper))


def test_each_server_is_verified_by_its_own_name_and_a_bad_one_is_passed_over(tls_cluster):
    port = tls_cluster.zookeeper.port
    with Wiretap(port) as first, Wiretap(port) as second, Wiretap(port) as misnamed:
        tls_cluster.source = (f"{first.address},localhost:{misnamed.port},{second.address}"
                              + tls_cluster.root)
        mount = tls_cluster.add_mount()
        warning = f"warning: the certificate of localhost:{misnamed.port} is not for localhost"

        def cut_until_warned():
            wait_equal(lambda: mount.cluster_info()["connection"], "connected")
            first.cut()
            second.cut()
            return warning in mount.log()

        wait_until(cut_until_warned)
        node = tls_cluster.add_supervisor()
        wait_until(lambda: mount.submit("web", spec()))
        mount.wait("web", "healthy")
        pids = node.worker_pids()
        first.close()
        wait_until(lambda: mount.control("scale web 2"))
        wait_until(lambda: len(node.worker_pids()) == 2)
        assert set(pids) < set(node.worker_pids())
        assert mount.log().count(warning) == 1
        assert max(map(len, misnamed.seen)) < 2000, "nothing but a handshake went there"


def as_saved(path, folder):
    """With a byte order mark, CRLF, indentation, blank lines and a remark."""
    lines = path.read_text().splitlines()
    saved = folder / f"saved {path.name}"
    saved.touch(0o600)
    saved.write_text("\ufeff" + "".join(f"  {line} \r\n\r\n" for line in lines) + "# renewed")
    return saved


def test_files_as_people_have_them(tls_cluster):
    authority = tls_cluster.zookeeper.authority
    folder = tls_cluster.folder
    settings = authority.daemon_settings()
    tls_cluster.add_mount(**{key: as_saved(path, folder) for key, path in settings.items()})

    bundle = folder / "bundle.pem"
    bundle.write_text(Authority(folder).ca.read_text() + authority.ca.read_text())
    chained = Authority(folder, parent=authority).issue().both
    tls_cluster.add_mount(zk_tls_ca=bundle, zk_tls_cert=chained, zk_tls_key=chained)


def test_a_storm_mount(tls_cluster):
    with StandInStorm(tls_cluster) as storm:
        mount = storm.add_mount()
        assert mount.status("words") == "active"
        assert mount.cluster_info()["tls"] == "on"
        assert 'expiry_timestamp_seconds{of="mount"}' in mount.read("metrics")


# With another digestAlg, a daemon with a certificate must still make nodes that all can read.
@pytest.mark.parametrize("digest", ["SHA1", "SHA-256"])
def test_a_cluster_moves_to_tls_one_daemon_at_a_time(digest):
    server = SecureZooKeeper(plain_too=True)
    server.settings["DigestAuthenticationProvider.digestAlg"] = digest
    with server, Cluster(server) as cluster:
        cluster.use_secret()
        secure_source, cluster.source = cluster.source, server.plain_address + cluster.root
        mounts = [cluster.add_mount(heartbeat_timeout=30) for _ in range(2)]
        nodes = [cluster.add_supervisor() for _ in range(2)]
        mounts[0].submit("web", spec(workers=4))
        mounts[0].wait("web", "healthy")
        pids = [node.worker_pids("web") for node in nodes]

        for number, daemon in enumerate([mounts[0], nodes[0], mounts[1], nodes[1]]):
            daemon.use_source(secure_source)
            daemon.restart(**server.authority.daemon_settings())
            wait_until(lambda: mounts[0].submit(f"t{number}", spec()))
            for mount in mounts:
                mount.wait(f"t{number}", "healthy")

        def links():
            return {mounts[1].pairs(f"supervisors/{node.id}/info")["tls"] for node in nodes}

        # A supervisor that has yet to join would take the server's end for a plain port, and exit.
        wait_equal(links, {"on"})
        server.close_plain_port()
        server.restart()
        wait_until(lambda: mounts[1].submit("last", spec()))
        mounts[1].wait("last", "healthy")
        assert links() == {"on"}
        stays(lambda: [node.worker_pids("web") for node in nodes] == pids, 0.5)


def test_under_another_digest_a_new_root_is_refused_whole_and_an_empty_one_works():
    server = SecureZooKeeper()
    server.settings["DigestAuthenticationProvider.digestAlg"] = "SHA-256"
    with server, Cluster(server) as cluster:
        cluster.use_secret()
        cluster.use_tls(server.authority.daemon_settings())
        cluster.expect_error("access is denied")
        for source in cluster.source, f"{cluster.source}/below":
            refused = cluster.add_mount(wait=False, source=source)
            assert refused.wait_exit() == 1 and "digestAlg is not SHA1" in refused.log()
        client = cluster.client()
        client.create(cluster.root)
        run_web(cluster)
        assert [acl.id.scheme for acl in client.get_acls(cluster.root)[0]] == ["digest"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_example_makes_certificates_that_work(host):
    server = SecureZooKeeper()
    script = REPOSITORY / "examples/three-hosts/make-certificates"
    subprocess.run([script, host, "::1", "long." * 20 + "example"], cwd=server.folder, check=True,
                   capture_output=True)
    made = server.folder / host
    server.settings.update({"ssl.keyStore.location": made / "zookeeper.pem"})
    with server.authority.ca.open("a") as trusted:
        trusted.write((made / "ca.pem").read_text())
    with server, Cluster(server) as cluster:
        cluster.add_mount(source=f"{host}:{server.port}", zk_tls_ca=made / "ca.pem",
                          zk_tls_cert=made / "cert.pem", zk_tls_key=made / "key.pem")


def test_the_helper_is_not_for_people():
    done = subprocess.run([BUILD / "topofs-tls", "--help"], capture_output=True, text=True)
    assert done.returncode == 2 and "is for topofs" in done.stderr
