"""Runs examples/three-hosts as it stands, and takes away the host of ZooKeeper's leader."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

from ensemble import server_mode
from harness import REPOSITORY, Cluster, wait_equal, wait_until
from harness.certificates import trusting_context
from network import Network

EXAMPLE = REPOSITORY / "examples/three-hosts"
NAMES = ["node1", "node2", "node3"]
PATIENCE = 120
# What the units do, but that three hosts share one filesystem here.
HOST = """. /etc/topofs/environment; cd "$(hostname)"; mount --bind srv /srv
    mount --bind . /etc/topofs/tls
    java -Xmx512m -XX:-UsePerfData -cp "$JARS/*" \\
        org.apache.zookeeper.server.quorum.QuorumPeerMain /etc/topofs/zoo.cfg > zookeeper.log 2>&1 &
    exec topofs-supervisor "$SOURCE" -c /etc/topofs/topofs.ini -o state-dir="$PWD/state" """
MOUNT = """. /etc/topofs/environment; cd "$(hostname)"
    exec topofs -f "$SOURCE" mount -c /etc/topofs/topofs.ini \\
        -o zk-tls-ca=ca.pem,zk-tls-cert=cert.pem,zk-tls-key=key.pem"""


def install(cluster, hosts):
    """In this mount namespace alone."""
    cluster.run("""set -e; mkdir layers; mount -t tmpfs none layers; mkdir layers/up layers/work
        mount -t overlay none /etc -o lowerdir=/etc,upperdir=layers/up,workdir=layers/work""")
    shutil.copytree(EXAMPLE, "/etc/topofs", dirs_exist_ok=True)
    secret = Path("/etc/topofs/secret")
    secret.touch(0o600)
    secret.write_text("topofs:correct-horse\n")
    Path("/etc/topofs/tls").mkdir()
    cluster.run(f"/etc/topofs/make-certificates {' '.join(NAMES)}; chmod 755 node?")
    Path("/etc/hosts").write_text("".join(f"{host.address} {host.name}\n" for host in hosts))
    for number, host in enumerate(hosts, 1):
        data = cluster.folder / host.name / "srv/zookeeper"
        data.mkdir(parents=True)
        (data / "myid").write_text(f"{number}\n")
        (cluster.folder / host.name / "mount").mkdir()


def run(cluster, jars):
    network = Network(cluster.folder, NAMES)
    hosts = network.hosts.values()
    install(cluster, hosts)
    tls = trusting_context(cluster.folder / "node1/cert.pem", cluster.folder / "node1/key.pem")
    for host in hosts:
        cluster.spawn(HOST, prefix=[*host.prefix, "unshare", "--mount"], env={"JARS": jars})
    wait_equal(lambda: sorted(server_mode(host.address, tls) or "" for host in hosts),
               ["follower", "follower", "leader"], PATIENCE)
    for host in hosts:
        cluster.spawn(MOUNT, prefix=host.prefix)

    [lost] = [host.name for host in hosts if server_mode(host.address, tls) == "leader"]
    others = network.others([lost])
    mount = cluster.folder / others[0] / "mount"

    def placed():
        lines = (mount / "topologies/web/assignment").read_text().splitlines()
        return (mount / "topologies/web/health").read_text(), {line.split()[1] for line in lines}

    wait_until(lambda: len(list((mount / "supervisors").iterdir())) == 3, timeout=PATIENCE)
    for path in [mount / "cluster", *mount.glob("supervisors/*/info")]:
        assert "\ntls on\n" in path.read_text(), path
    assert not any(server_mode(host.address) for host in hosts), "a plain port is open"
    (mount / "inbox/web.ini").write_text("command = sleep 1000\nworkers = 3\n")
    (mount / "control").write_text("submit web\n")
    wait_equal(placed, ("healthy\n", {f"supervisor={name}" for name in NAMES}), PATIENCE)
    network.drop([lost], others)
    network.drop(others, [lost])
    wait_equal(placed, ("healthy\n", {f"supervisor={name}" for name in others}), PATIENCE)
    print(f"The three-host example outlasts the loss of {lost}.")


if __name__ == "__main__":
    with Cluster(SimpleNamespace(address="")) as made:
        run(made, str(Path(sys.argv[1]).resolve()))
