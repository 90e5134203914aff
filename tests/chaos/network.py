"""Hosts in network namespaces, each wired to this process's own, which routes between them."""

import itertools
import socket
import subprocess
from pathlib import Path

# Reserved for documentation, and so nobody's.
SUBNET = "192.0.2"
ROUTER = f"{SUBNET}.254"


def _ip(commands, prefix=()):
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Host:
    """`prefix` runs a command on it."""

    def __init__(self, folder, name, number):
        self.name = name
        self.address = f"{SUBNET}.{number}"
        network, names = folder / f"{name}.net", folder / f"{name}.uts"
        self.namespace = network
        network.touch()
        names.touch()
        namespaces = [f"--net={network}", f"--uts={names}"]
        subprocess.run(["unshare", *namespaces, "hostname", name], check=True)
        self.prefix = ["nsenter", *namespaces]
        _ip([f"link add name {name} up type veth peer name eth0 netns {network}",
             f"address add {ROUTER} peer {self.address} dev {name}"])
        _ip(["link set lo up", "link set eth0 up",
             f"address add {self.address} peer {ROUTER} dev eth0",
             f"route add {SUBNET}.0/24 via {ROUTER}"], self.prefix)


class Network:
    """The router itself reaches every host, whatever is cut."""

    def __init__(self, folder, names):
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise SystemExit("this must have a network namespace to itself: run `make chaos`")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        _ip(["link set lo up"])
        self.hosts = {name: Host(folder, name, number) for number, name in enumerate(names, 1)}

    def drop(self, senders, receivers):
        """Loses packets one way, in silence. Returns the function that mends it."""
        rules = [f"from {self.hosts[sender].address} to {self.hosts[receiver].address} blackhole"
                 for sender, receiver in itertools.product(senders, receivers)]
        _ip(f"rule add {rule}" for rule in rules)
        return lambda: _ip(f"rule delete {rule}" for rule in rules)

    def others(self, names):
        return [name for name in self.hosts if name not in names]
