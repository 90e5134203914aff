"""Each way in which TLS can be set up wrongly names the file or the server, and the mend."""

import os
import shutil
import subprocess

import pytest

from harness import BUILD, Cluster, SecureZooKeeper, spec, wait_until
from harness.certificates import DAY, Authority
from harness.wiretap import Wiretap

# Far longer than a test may take, so each refusal is shown to come without that wait.
PATIENT = {"command_timeout": 1000}


def assert_all_refuse(cluster, *words, **settings):
    """A mount, a Storm mount and a supervisor each exit with an error that has all the words."""
    cluster.expect_error("")
    for daemon in (cluster.add_mount(wait=False, **PATIENT, **settings),
                   cluster.add_mount(wait=False, storm=True, **PATIENT, **settings),
                   cluster.add_supervisor(wait=False, **settings)):
        assert daemon.wait_exit() == 1
        error = daemon.log().splitlines()[-1]
        assert ": error: " in error and all(str(word) in error for word in words), daemon.log()


def test_a_wrong_ca(tls_cluster):
    other = Authority(tls_cluster.folder).ca
    assert_all_refuse(tls_cluster, f"{tls_cluster.zookeeper.address} is not from a CA in {other}",
                      "set zk-tls-ca to", zk_tls_ca=other)


def test_a_wrong_name(tls_cluster):
    server = f"localhost:{tls_cluster.zookeeper.port}"
    assert_all_refuse(tls_cluster, f"{server} is not for localhost, but for IP Address:127.0.0.1",
                      "subjectAltName", source=server)


def test_a_plain_port_is_never_spoken_to_in_plain_text(zookeeper, tls_cluster):
    tls_cluster.use_secret("topofs:correct-horse")
    with Wiretap(zookeeper.port) as wire:
        assert_all_refuse(tls_cluster, f"{wire.address} does not answer in TLS",
                          "secureClientPort", source=wire.address)
        assert {bytes(stream[:2]) for stream in wire.seen} == {b"\x16\x03", b""}
        assert not wire.saw("correct-horse")


@pytest.mark.parametrize("protocol", ["TLSv1.2", "TLSv1.3"])
def test_a_server_that_refuses_our_certificate(protocol):
    server = SecureZooKeeper()
    server.settings.update({"ssl.protocol": protocol, "ssl.enabledProtocols": protocol,
                            "ssl.ciphersuites": "TLS_AES_128_GCM_SHA256,"
                                                "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"})
    with server, Cluster(server) as cluster:
        cluster.use_tls(server.authority.daemon_settings())
        cluster.add_mount().stop()
        stranger = Authority(cluster.folder).issue()
        assert_all_refuse(cluster, f"{server.address} refuses the zk-tls-cert {stranger.cert}",
                          "ssl.trustStore", zk_tls_cert=stranger.cert, zk_tls_key=stranger.key)
        assert_all_refuse(cluster, f"{server.address} wants a certificate", "set zk-tls-cert",
                          zk_tls_cert=None, zk_tls_key=None)


def test_a_server_whose_certificate_is_bad_and_then_mended():
    server = SecureZooKeeper()
    server.settings["ssl.clientAuth"] = "none"
    with server, Cluster(server) as cluster:
        cluster.use_tls({"zk_tls_ca": server.authority.ca})
        mount = cluster.add_mount()
        node = cluster.add_supervisor()
        mount.submit("web", spec())
        mount.wait("web", "healthy")
        pids = node.worker_pids()
        assert (mount.cluster_info()["tls"], mount.cluster_info()["cert-expires"]) == ("on", "-")

        for identity, cause in [
                (server.authority.issue("127.0.0.1", begins=-2 * DAY, ends=-DAY), "has expired"),
                (server.authority.issue("127.0.0.2"), "is not for 127.0.0.1")]:
            server.present(identity)
            server.restart()
            assert_all_refuse(cluster, f"the certificate of {server.address}", cause)
            wait_until(lambda: cause in mount.cluster_info()["reason"] and cause in node.log())

        server.present(server.authority.issue("127.0.0.1"))
        server.restart()
        mount.wait("web", "healthy")
        assert node.worker_pids() == pids


def test_a_server_that_stops_at_tls_1_1(tls_cluster):
    identity = tls_cluster.zookeeper.authority.issue("127.0.0.1")
    address = f"127.0.0.1:{tls_cluster.ports(1)[0]}"
    tls_cluster.spawn(f"exec openssl s_server -www -quiet -accept {address} -cert {identity.both} "
                      "-tls1_1 -cipher DEFAULT@SECLEVEL=0", stderr=subprocess.DEVNULL)
    assert_all_refuse(tls_cluster, f"cannot agree on TLS 1.2 or later with {address}",
                      "ssl.enabledProtocols", source=address)


def test_a_certificate_out_of_its_dates(tls_cluster):
    authority = tls_cluster.zookeeper.authority
    old = authority.issue(begins=-2 * DAY, ends=-DAY)
    assert_all_refuse(tls_cluster, f"zk-tls-cert {old.cert} expired at 20", "renew it",
                      **authority.daemon_settings(old))
    early = authority.issue(begins=DAY)
    assert_all_refuse(tls_cluster, f"{early.cert} is valid only from 20", "clock",
                      **authority.daemon_settings(early))


def test_a_key_that_does_not_match(tls_cluster):
    one, other = (tls_cluster.zookeeper.authority.issue() for _ in range(2))
    assert_all_refuse(tls_cluster, f"{other.key} is not the key of", one.cert, "use the pair",
                      zk_tls_cert=one.cert, zk_tls_key=other.key)


@pytest.mark.parametrize("mode", [0o644, 0o604, 0o620, 0o640], ids=oct)
def test_a_key_that_others_can_read(tls_cluster, mode):
    settings = tls_cluster.zookeeper.authority.daemon_settings()
    key = settings["zk_tls_key"]
    key.chmod(mode)
    # Only root may share a key with a group.
    if mode == 0o640 and os.geteuid() == 0:
        shutil.chown(key, "nobody")
    assert_all_refuse(tls_cluster, f"other users can read or change the zk-tls-key {key}",
                      "chmod 600", **settings)


@pytest.mark.parametrize("setting, script, words", [
    ("ca", "true", "No such file"),
    ("ca", "touch bad", "has no line -----BEGIN CERTIFICATE-----"),
    ("ca", "mkdir bad", "is not a file"),
    ("ca", "truncate -s 2M bad", "at most 1 MiB"),
    ("ca", '{ cat "$GOOD"; head -3 "$GOOD"; } > bad', "damaged or cut short"),
    ("cert", 'openssl x509 -in "$GOOD" -outform der -out bad', "name a PEM file"),
    ("cert", 'iconv -t utf-16 "$GOOD" > bad', "in ASCII"),
    ("key", "mkfifo bad", "is not a file"),
    ("key", 'openssl pkey -in "$GOOD" -aes128 -passout pass:word -out bad', "passphrase"),
])
def test_a_file_that_is_not_what_it_should_be(tls_cluster, setting, script, words):
    settings = tls_cluster.zookeeper.authority.daemon_settings()
    tls_cluster.run(f"umask 077; {script}", env={"GOOD": str(settings[f"zk_tls_{setting}"])})
    bad = settings[f"zk_tls_{setting}"] = tls_cluster.folder / "bad"
    assert_all_refuse(tls_cluster, f"the zk-tls-{setting} {bad}", words, **settings)


@pytest.mark.parametrize("missing", ["ca", "cert", "key"])
def test_half_of_the_settings(tls_cluster, missing):
    assert_all_refuse(tls_cluster, f" zk-tls-{missing} too", **{f"zk_tls_{missing}": None})


def test_check_looks_at_the_files(tls_cluster):
    one, other = (tls_cluster.zookeeper.authority.issue() for _ in range(2))
    check = (f"topofs-supervisor --check -o state-dir=state,zk-tls-cert={one.cert},"
             f"zk-tls-ca={tls_cluster.zookeeper.authority.ca},zk-tls-key=")
    tls_cluster.run(f"{check}{one.key}")
    done = tls_cluster.run(f"{check}{other.key}", check=False)
    assert done.returncode == 1 and "is not the key of" in done.stderr


def test_a_private_cluster_has_no_tls(tls_cluster):
    tls_cluster.expect_error("a private cluster stays on loopback, and has no TLS")
    mount = tls_cluster.add_private(wait=False, zk_tls_ca=tls_cluster.zookeeper.authority.ca)
    assert mount.wait_exit() == 1 and "has no TLS" in mount.log()


def test_a_missing_helper_is_named(tls_cluster):
    alone = tls_cluster.make_folder("alone")
    shutil.copy(BUILD / "topofs", alone)
    tls_cluster.environment["PATH"] = str(alone)
    tls_cluster.expect_error("zk-tls-ca needs the program topofs-tls")
    mount = tls_cluster.add_mount(wait=False, build=alone)
    assert mount.wait_exit() == 1 and f"topofs-tls in {alone} or on PATH" in mount.log()
