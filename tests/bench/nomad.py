"""One Nomad agent, as server and client, with its data on disk. Jobs go through its HTTP API."""

import http.client
import json
import shutil
import socket
import subprocess
from pathlib import Path

from harness import wait_until

import rig

PROGRAM = shutil.which("nomad")
# Without this list, it asks the clouds' metadata addresses about its host.
NO_PROBES = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
TOTAL_CPU = 100000


def version():
    return subprocess.check_output([PROGRAM, "version"], text=True).splitlines()[0]


def _require_loopback_alone():
    up = subprocess.check_output(["ip", "-json", "link", "show", "up"])
    assert [link["ifname"] for link in json.loads(up) if link] == ["lo"], \
        "Nomad runs only in a network namespace with loopback alone: use `make bench`"


def _configuration(folder, http_port, rpc_port, serf_port):
    return {
        "data_dir": str(folder / "data"),
        "bind_addr": "127.0.0.1",
        "ports": {"http": http_port, "rpc": rpc_port, "serf": serf_port},
        "advertise": dict.fromkeys(["http", "rpc", "serf"], "127.0.0.1"),
        "disable_update_check": True,
        "log_level": "warn",
        "consul": {"auto_advertise": False, "server_auto_join": False, "client_auto_join": False},
        "server": {"enabled": True, "bootstrap_expect": 1},
        "client": {"enabled": True, "network_interface": "lo", "cpu_total_compute": TOTAL_CPU,
                   "gc_max_allocs": 1000, "options": {"fingerprint.denylist": NO_PROBES}},
        "plugin": {"raw_exec": {"config": {"enabled": True}}},
    }


def _job(name, script):
    task = {"Name": "worker", "Driver": "raw_exec", "Resources": {"CPU": 1, "MemoryMB": 10},
            "Config": {"command": "/bin/sh", "args": ["-c", script]}}
    # By default a restart waits for 15 s. Durations are nanoseconds.
    at_once = {"Attempts": 100, "Interval": 10**12, "Delay": 0, "Mode": "delay"}
    group = {"Name": "workers", "Count": 1, "Tasks": [task], "RestartPolicy": at_once}
    return {"Job": {"ID": name, "Datacenters": ["*"], "Type": "service", "TaskGroups": [group]}}


def _checked_job(name, script, count, release, check_seconds):
    """The script listens on $PORT. Every wait of an update is the least that Nomad takes."""
    job = _job(name, script.replace("$PORT", "$NOMAD_PORT_http"))
    group, = job["Job"]["TaskGroups"]
    check = {"Type": "http", "Path": "/", "Interval": round(check_seconds * 1e9), "Timeout": 10**9}
    group.update(
        Count=count, Networks=[{"DynamicPorts": [{"Label": "http"}]}],
        Services=[{"Name": name, "Provider": "nomad", "PortLabel": "http", "Checks": [check]}],
        Update={"MaxParallel": 1, "HealthCheck": "checks", "MinHealthyTime": 0, "Stagger": 1})
    group["Tasks"][0]["Env"] = {"RELEASE": str(release)}
    return job


def _batch_job(name, script, count, slots):
    """Each task reserves so much of the client's CPU that `slots` of them run at once."""
    job = _job(name, script)
    job["Job"]["Type"] = "batch"
    group, = job["Job"]["TaskGroups"]
    group["Count"] = count
    group["Tasks"][0]["Resources"]["CPU"] = TOTAL_CPU // slots
    return job


class Nomad:
    """Used in a `with`, within the cluster's."""

    least_check_seconds = 1

    def __init__(self, cluster):
        _require_loopback_alone()
        folder = cluster.make_folder("nomad", 0o755)
        ports = cluster.ports(3)
        self._port = ports[0]
        self._jobs = set()
        self._index = None
        configuration = folder / "agent.json"
        configuration.write_text(json.dumps(_configuration(folder, *ports)))
        with (folder / "log").open("w") as log:
            self.agent = rig.start(cluster, PROGRAM, "agent", "-config", configuration,
                                   stdout=log, stderr=log)

        def is_ready():
            assert self.agent.poll() is None, f"Nomad exited:\n{(folder / 'log').read_text()}"
            return [node for node in self._call("GET", "nodes") if node["Status"] == "ready"]

        wait_until(is_ready, "Nomad's start", rig.PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Collected, its jobs leave no cgroup or mount behind."""
        for name in list(self._jobs):
            self.kill(name)
        self.wait_idle()
        self.agent.terminate()
        self.agent.wait()

    def _call(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=rig.PATIENCE)
        connection.connect()
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        connection.request(method, f"/v1/{path}", body and json.dumps(body))
        response = connection.getresponse()
        text = response.read()
        self._index = response.getheader("X-Nomad-Index")
        connection.close()
        if response.status != 200:
            raise OSError(f"{method} {path}: {text.decode()}")
        return json.loads(text or "null")

    def follow_command(self, name):
        return [PROGRAM, "alloc", "logs", f"-address=http://127.0.0.1:{self._port}", "-f",
                "-stdout", "-job", name]

    def submit(self, name, script):
        self._jobs.add(name)
        self._call("PUT", "jobs", _job(name, script))

    def deploy(self, name, script, count, release, check_seconds):
        """Submits or replaces checked workers, one at a time, and waits until that is done."""
        self._jobs.add(name)
        job = _checked_job(name, script, count, release, check_seconds)
        index = self._call("PUT", "jobs", job)["JobModifyIndex"]

        def is_done():
            deployment = self._call("GET", f"job/{name}/deployment")
            return (deployment and deployment["JobSpecModifyIndex"] == index
                    and deployment["Status"] == "successful")

        wait_until(is_done, f"Nomad's deployment of {name}", rig.PATIENCE)

    def run_job(self, name, script, count, slots):
        """Submits a batch job, and follows it with blocking queries until its tasks are done."""
        self._jobs.add(name)
        self._call("PUT", "jobs", _batch_job(name, script, count, slots))
        counts = self._call("GET", f"job/{name}/summary")["Summary"]["workers"]
        while counts["Complete"] < count:
            assert counts["Failed"] == 0, counts
            summary = self._call("GET", f"job/{name}/summary?index={self._index}&wait=60s")
            counts = summary["Summary"]["workers"]

    def kill(self, name):
        self._jobs.remove(name)
        self._call("DELETE", f"job/{name}?purge=true")

    def wait_running(self, name):
        wait_until(lambda: any(placed["ClientStatus"] == "running"
                               for placed in self._call("GET", f"job/{name}/allocations")),
                   timeout=rig.PATIENCE)

    def helper_pids(self):
        """Each task has an executor and a log collector."""
        return [pid for pid in rig.children(self.agent.pid)
                if Path(f"/proc/{pid}/cmdline").read_bytes()]

    def wait_idle(self):
        def is_idle():
            self._call("PUT", "client/gc")
            return not self.helper_pids()

        wait_until(is_idle, "the end of Nomad's tasks", rig.PATIENCE)
