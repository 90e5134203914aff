"""ZooKeeper servers that form a quorum, one on each of some hosts."""

import signal
import socket
import subprocess

from harness.certificates import Authority
from kazoo.client import KazooClient

PORT = 2181
SECURE_PORT = 2281


def server_mode(address, tls=None):
    """"leader", "follower", or None while it does not serve. `tls` is an SSLContext."""
    try:
        plain = socket.create_connection((address, SECURE_PORT if tls else PORT), timeout=0.5)
        with plain, tls.wrap_socket(plain) if tls else plain as connection:
            connection.sendall(b"srvr")
            answer = connection.makefile().read()
    except OSError:
        return None
    return next((mode for mode in ("leader", "follower") if f"Mode: {mode}" in answer), None)


class Server:
    def __init__(self, folder, hosts, number, jars, authority):
        self._jars = jars
        self._host = hosts[number]
        self.name = self._host.name
        self.process = None
        data = folder / f"{self.name}.data"
        data.mkdir()
        (data / "myid").write_text(f"{number}\n")
        settings = {
            "dataDir": data, "clientPort": PORT, "tickTime": 100, "initLimit": 50, "syncLimit": 12,
            "maxSessionTimeout": 60000, "maxClientCnxns": 0, "preAllocSize": 1024,
            "forceSync": "no", "admin.enableServer": "false", "cnxTimeout": 500,
            "snapCount": 4000, "fastleader.maxNotificationInterval": 500,
            **{f"server.{n}": f"{host.address}:2888:3888" for n, host in hosts.items()},
        }
        if authority:
            settings.update(authority.server_settings(authority.issue(self._host.address)),
                            secureClientPort=SECURE_PORT)
        self._settings = folder / f"{self.name}.cfg"
        self._settings.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        # Java looks up the name of every peer, and no name server is in reach.
        self._names = folder / f"{self.name}.hosts"
        self._names.write_text("".join(f"{host.address} {host.name}\n" for host in hosts.values()))
        self.log_file = folder / f"{self.name}.log"

    def start(self):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*self._host.prefix, "java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData",
                 "-XX:TieredStopAtLevel=1", f"-Djdk.net.hosts.file={self._names}",
                 "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", self._jars / "*",
                 "org.apache.zookeeper.server.quorum.QuorumPeerMain", self._settings],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def mode(self):
        return server_mode(self._host.address)


class Ensemble:
    """What the harness's Cluster needs of a ZooKeeper.

    With `tls`, the daemons' `address` takes only mutual TLS, and each certificate names one server.
    The checks keep a plain port of their own.
    """

    def __init__(self, folder, hosts, jars, tls):
        numbered = dict(enumerate(hosts, 1))
        self.authority = Authority(folder) if tls else None
        self.servers = [Server(folder, numbered, number, jars, self.authority)
                        for number in numbered]
        self.address = ",".join(f"{host.address}:{SECURE_PORT if tls else PORT}" for host in hosts)
        self._plain_address = ",".join(f"{host.address}:{PORT}" for host in hosts)

    def serves(self):
        return all(server.mode() for server in self.servers)

    def connect(self, secret):
        client = KazooClient(self._plain_address, timeout=5, auth_data=[("digest", secret)],
                             connection_retry={"max_tries": -1, "max_delay": 0.3})
        client.start(60)
        return client
