"""Nimbuses that want SASL, and a ZooKeeper that the mount cannot read."""

import errno
import signal

import pytest
from kazoo.security import make_digest_acl

from apache_storm import JVM_SECONDS, Storm
from harness import wait_equal, wait_until
from harness.storm_stand_in import refuse
from kdc import REALM, Kdc

pytestmark = pytest.mark.timeout(3 * JVM_SECONDS)

AUTH = "org.apache.storm.security.auth"


def secured_storm(cluster, transport, jaas, **settings):
    (cluster.folder / "jaas.conf").write_text(jaas)
    storm = Storm(cluster)
    # A login file would also make Storm use SASL with ZooKeeper, if it had a section for that.
    storm.add_nimbus({"storm.thrift.transport": f"{AUTH}.{transport}",
                      "java.security.auth.login.config": str(cluster.folder / "jaas.conf"),
                      **settings})
    storm.add_slots("node", 8)
    return storm


def secret_file(cluster, secret):
    path = cluster.folder / secret.replace(":", "-")
    path.write_text(secret + "\n")
    path.chmod(0o600)
    return path


def expect_a_whole_day(storm, mount, name):
    storm.stage(mount, name, f"submit={name}")
    mount.control(f"submit {name}")
    wait_equal(lambda: [worker["executors"] for worker in mount.assignment(name)],
               ["sink:1-1,sink:2-2,source:3-3"])
    assert mount.info(name)["owner"] == "operator"
    assert mount.control(f"deactivate {name}").endswith("now inactive")
    assert f'topology.name "{name}"' in mount.read(f"topologies/{name}/config")


def refusal_to_mount(storm, **settings):
    storm.cluster.expect_error("Nimbus at")
    mount = storm.add_nimbus_mount(wait=False, **settings)
    assert mount.wait_exit() != 0
    return mount.log()


def test_digest_md5(cluster):
    storm = secured_storm(cluster, "digest.DigestSaslTransportPlugin", """
        StormServer { org.apache.storm.shade.org.apache.zookeeper.server.auth.DigestLoginModule
                      required user_operator="correct:horse" user_guest="guest"; };""", **{
        "nimbus.authorizer": f"{AUTH}.authorizer.SimpleACLAuthorizer"})
    right, wrong, guest = (secret_file(cluster, secret) for secret in (
        "operator:correct:horse", "operator:battery", "guest:guest"))
    expect_a_whole_day(storm, storm.add_mount(nimbus_secret_file=right), "words")

    refuse(storm.add_mount(), "kill words", errno.EACCES, "secured with SASL: mount with nimbus-")
    mistyped = storm.add_mount(nimbus_secret_file=wrong)
    refuse(mistyped, "kill words", errno.EACCES, "refuses the user operator or its password")
    assert "battery" not in mistyped.log() + mistyped.outcome()
    assert "correct nimbus-secret-file" in refusal_to_mount(storm, nimbus_secret_file=wrong)

    stranger = storm.add_nimbus_mount(nimbus_secret_file=guest)
    assert (stranger.status("words"), stranger.health("words")) == ("inactive", "unknown")
    assert stranger.info("words")["reason"].startswith("denied: ")
    refuse(stranger, "kill words", errno.EACCES, "denies")
    with pytest.raises(PermissionError):
        stranger.read("topologies/words/config")

    # This Nimbus has no identity in ZooKeeper, so we close a folder that only the mount lists.
    cluster.client().set_acls(f"{cluster.root}/assignments", [make_digest_acl("a", "b", all=True)])
    shut_out = storm.add_mount(nimbus=f"127.0.0.1:{storm.nimbuses[0].port}",
                               nimbus_secret_file=right)
    assert "cannot show workers-wanted" in shut_out.cluster_info()["reason"]
    assert shut_out.control("activate words").endswith("now active")


def test_kerberos(cluster):
    kdc = Kdc(cluster)
    cluster.environment["JAVA_TOOL_OPTIONS"] = f"-Djava.security.krb5.conf={kdc.conf}"
    storm = secured_storm(cluster, "kerberos.KerberosSaslTransportPlugin", f"""
        StormServer {{ com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true
                       keyTab="{kdc.nimbus_keytab}" storeKey=true
                       principal="nimbus/localhost@{REALM}"; }};""", **{
        "storm.local.hostname": "localhost",
        "storm.principal.tolocal": f"{AUTH}.KerberosPrincipalToLocal"})
    mount = storm.add_mount(nimbus_kerberos="nimbus")
    expect_a_whole_day(storm, mount, "words")
    seed = f"localhost:{storm.nimbuses[0].port}"
    alone = storm.add_nimbus_mount(nimbus=seed, nimbus_kerberos="nimbus")
    assert alone.control("activate words").endswith("now active")

    kdc.kinit("2s")
    wait_until(lambda: "expired" in alone.cluster_info()["reason"])
    refuse(mount, "deactivate words", errno.EACCES, "Kerberos ticket.*expired.*run kinit")
    kdc.kinit()
    assert "not found in Kerberos database" in refusal_to_mount(storm, nimbus=seed,
                                                                nimbus_kerberos="storm")
    wait_equal(lambda: alone.cluster_info()["connection"], "connected")
    assert mount.control("deactivate words").endswith("now inactive")
    alone.unmount()

    hasty = storm.add_mount(nimbus_kerberos="absent", command_timeout=1)
    kdc.process.send_signal(signal.SIGSTOP)
    refuse(hasty, "activate words", errno.EROFS, "KDC has not answered in time")
