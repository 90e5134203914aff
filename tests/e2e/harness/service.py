"""A checked topology `web`, whose versions pass their check when the test says."""

import os

from .formats import spec
from .scheduler import run_healthy, wait_at_rest

# It notes the time of its stop signal, in a file that is named for its pid.
WORKER = """trap 'date +%s.%N > "$GATE/stopped.$$"; exit' TERM; sleep 1000 & wait"""


class Service:
    def __init__(self, cluster, slots=(4, 4), **keys):
        self.cluster = cluster
        self.keys = {"workers": 2, "check_interval": 0.05, "check_timeout": 10, **keys}
        self.mount = cluster.add_mount()
        self.nodes = [cluster.add_supervisor(slots=count) for count in slots]
        self.let_pass("one")
        self.first_pids = run_healthy(self.mount, "web", self.ini("one"))
        wait_at_rest(self.mount, cluster.client(), "web")

    def ini(self, release, **keys):
        return spec(WORKER, heartbeat='exec test -e "$GATE/passes" || { echo closed; exit 1; }',
                    env={"GATE": self.cluster.make_folder(release)}, **{**self.keys, **keys})

    def apply(self, release, **keys):
        return self.mount.apply("web", self.ini(release, **keys))

    def let_pass(self, release):
        (self.cluster.make_folder(release) / "passes").touch()

    def let_miss(self, release):
        (self.cluster.make_folder(release) / "passes").unlink()

    def stopped_at(self, release, pid):
        return float((self.cluster.make_folder(release) / f"stopped.{pid}").read_text())

    def processes(self):
        """The number and the release of each worker's process, such as "0:one"."""
        return sorted(f"{variables['TOPOFS_WORKER']}:{os.path.basename(variables['GATE'])}"
                      for node in self.nodes for variables in node.workers("web").values())

    def endpoints(self):
        return self.mount.read("topologies/web/endpoints").split()

    def rollouts(self):
        return [version["rollout"] for version in self.mount.records("topologies/web/versions")]
