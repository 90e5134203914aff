"""A real ZooKeeper server on loopback."""

import shutil
import signal
import socket
import subprocess

from kazoo.client import KazooClient

from .certificates import Authority, trusting_context
from .places import PortBlock, make_folder
from .processes import is_stopped
from .waiting import DEADLINE, wait_until

JAR = "/usr/share/java/zookeeper.jar"
NETTY_JARS = ":".join(f"/usr/share/java/netty-{part}.jar" for part in ("codec", "resolver"))
SHELL_JARS = f"{JAR}:/usr/share/java/commons-cli.jar"
QUICK_JAVA = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


class ZooKeeper:
    """Runs within a `with`. Unless `as_deployed`, it starts quickly and does without fsync."""

    JARS = JAR

    def __init__(self, as_deployed=False, heap="1000m"):
        # As deployed, it has the collector and the compiler that Java chooses for a server.
        self._java_options = [f"-Xmx{heap}"] if as_deployed else QUICK_JAVA
        self.folder = make_folder()
        self._ports = PortBlock(2)
        self.port = self._ports.ports[0]
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        self._data = self.folder / "data"
        self.settings = {
            "dataDir": self._data, "clientPortAddress": "127.0.0.1", "clientPort": self.port,
            "tickTime": 100, "maxSessionTimeout": 120000, "maxClientCnxns": 0,
            "preAllocSize": 1024, "forceSync": "yes" if as_deployed else "no",
            "admin.enableServer": "false", "4lw.commands.whitelist": "*",
        }

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self._ports.release()
        shutil.rmtree(self.folder)

    def start(self, **properties):
        """`properties` are the server's own, without "zookeeper.", for this run."""
        flags = [f"-Dzookeeper.{key}={value}" for key, value in properties.items()]
        (self.folder / "zoo.cfg").write_text(
            "".join(f"{key}={value}\n" for key, value in self.settings.items()))
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "java", *self._java_options, *flags,
                 "-XX:-UsePerfData", "-cp", self.JARS,
                 "org.apache.zookeeper.server.ZooKeeperServerMain", self.folder / "zoo.cfg"],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)

        def serves():
            assert self.process.poll() is None, f"ZooKeeper did not start:\n{log.read_text()}"
            return "Mode:" in self.ask("srvr")

        wait_until(serves, "ZooKeeper's start", 2 * DEADLINE)

    def stop(self):
        """kill -9: from now on its port refuses connections."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self, **properties):
        self.stop()
        self.start(**properties)

    def freeze(self):
        """SIGSTOP: connections stay open, and nothing answers."""
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: is_stopped(self.process.pid))

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def wipe(self):
        """Starts again with no data."""
        self.stop()
        shutil.rmtree(self._data)
        self.start()

    def back_up(self):
        """Copies the data for `restore`, with a pause too short to end a session."""
        self.freeze()
        shutil.copytree(self._data, self.folder / "backup", dirs_exist_ok=True)
        self.thaw()

    def restore(self):
        """Starts again with the data of the last `back_up`."""
        self.stop()
        shutil.rmtree(self._data)
        shutil.copytree(self.folder / "backup", self._data)
        self.start()

    def _open(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=2)

    def ask(self, word):
        """The answer to a four-letter word, such as mntr or wchs."""
        with self._open() as connection:
            connection.sendall(word.encode())
            return connection.makefile().read()

    def shell(self, *words):
        """Runs one command of zkCli.sh."""
        subprocess.run(["java", *QUICK_JAVA, "-XX:-UsePerfData", "-cp", SHELL_JARS,
                        "org.apache.zookeeper.ZooKeeperMain", "-server", self.address, *words],
                       check=True, stdin=subprocess.DEVNULL, capture_output=True, timeout=DEADLINE)

    def connect(self, secret=None, **options):
        """A started kazoo client, which the caller stops and closes."""
        client = KazooClient(self.address, timeout=DEADLINE,
                             auth_data=[("digest", secret)] if secret else None, **options)
        client.start(DEADLINE)
        return client


class SecureZooKeeper(ZooKeeper):
    """Its `port` takes only mutual TLS, with certificates from `authority`.

    It has no other, unless it is given `plain_too`. Its own certificate is for 127.0.0.1.
    """

    JARS = f"{JAR}:{NETTY_JARS}"

    def __init__(self, as_deployed=False, plain_too=False):
        super().__init__(as_deployed)
        self.authority = Authority(self.folder)
        self._own = self.authority.issue()
        self.plain_address = f"127.0.0.1:{self._ports.ports[1]}"
        self.settings.update(secureClientPortAddress="127.0.0.1", secureClientPort=self.port,
                             clientPort=self._ports.ports[1])
        if not plain_too:
            self.close_plain_port()
        self.present(self.authority.issue("127.0.0.1"))

    def close_plain_port(self):
        """From its next start."""
        del self.settings["clientPort"], self.settings["clientPortAddress"]

    def present(self, identity):
        """From its next start."""
        self.identity = identity
        self.settings.update(self.authority.server_settings(identity))

    def _open(self):
        return trusting_context(self._own.cert, self._own.key).wrap_socket(super()._open())

    def connect(self, secret=None, identity=None):
        identity = identity or self._own
        return super().connect(secret, use_ssl=True, verify_certs=False,
                               certfile=str(identity.cert), keyfile=str(identity.key))
