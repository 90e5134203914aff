"""Real mounts, supervisors and ZooKeeper servers for the end-to-end tests.

    def test_kill(cluster):
        mount = cluster.add_mount()
        node = cluster.add_supervisor("node1")
        mount.submit("web", spec(workers=2))
        mount.wait("web", "healthy")
        mount.control("kill web 0")
        wait_until(lambda: not node.worker_pids())
"""

from .cluster import ORDINARY_USER, Cluster
from .daemons import Mount, Supervisor
from .errors import fails_with
from .formats import crashing, parse_logfmt, parse_pairs, spec
from .inotify import Inotify
from .places import BUILD, REPOSITORY, PortBlock, checked_environment
from .processes import is_alive, is_mounted, waits_for_mount
from .waiting import DEADLINE, in_background, stays, wait_equal, wait_until
from .zookeeper import SecureZooKeeper, ZooKeeper

__all__ = [
    "BUILD", "DEADLINE", "ORDINARY_USER", "REPOSITORY", "Cluster", "Mount", "PortBlock",
    "Supervisor", "ZooKeeper", "checked_environment", "in_background", "is_alive", "is_mounted",
    "parse_logfmt", "parse_pairs", "spec", "stays", "wait_equal", "wait_until",
    "Inotify", "fails_with", "waits_for_mount", "SecureZooKeeper", "crashing",
]
