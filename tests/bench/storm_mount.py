"""A Storm mount against Storm's own client, on a real Nimbus with one real worker."""

import json
import os
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

from apache_storm import JVM_SECONDS, QUICK, Storm
from harness import wait_until

import rig
from figures import Figure, at_most, beats, noted

STORM = Path(os.environ["TOPOFS_STORM"])
JAR_BYTES = 20_000_000
ROUNDS = 15


def read_components(storm, mount):
    id = storm.submit("words", workers=1, ackers=1)
    components = mount / "topologies/words/components"
    wait_until(lambda: "acked=-" not in components.read_text(), timeout=JVM_SECONDS)
    request = json.dumps({"method": "page", "port": storm.nimbuses[0].port, "id": id})
    ask = f"echo {shlex.quote(request)} | {shlex.join(storm.java('Client', 'asker', {}))}"
    ours, theirs = map(Figure.of, rig.meter(
        ROUNDS, ["run", "cat", components], ["run", "sh", "-c", f"{ask} 2>&1 | grep -q capacity"],
        pause_ms=20, warm_up=1))
    mount.control("kill words 0")
    return beats(100, "`cat components`", ours, "a JVM that asks for the topology's page", theirs)


def make_entry(storm):
    folder = storm.cluster.make_folder("app")
    jar = shutil.copy(storm.jar, folder / "app.jar")
    with zipfile.ZipFile(jar, "a") as archive:
        archive.writestr("padding", os.urandom(JAR_BYTES))
    (folder / "topology.ini").write_text("jar = app.jar\nmain = JarMain\nargs = submit=app\n")
    return folder


def submit(storm, mount):
    folder = make_entry(storm)
    conf = storm.home / "conf/asker.yaml"
    java = ["java", "-client", f"-Dstorm.home={storm.home}", f"-Dstorm.conf.file={conf}",
            "-cp", f"{storm.home}/lib-worker/*:{folder}/app.jar"]
    main = [*java, f"-Dstorm.jar={folder}/app.jar", "JarMain", "submit=app"]
    # The storm script asks a JVM for each of these before it starts the main.
    lookups = [[*java, "org.apache.storm.command.ConfigValue", key]
               for key in ("storm.log.dir", "java.library.path")]
    ours = [["sh", "-c", f"cp -r {folder} {mount.path}/inbox/ && "
                         f"echo submit app > {mount.path}/control"]]

    def trial(commands):
        seconds = sum(rig.timed(lambda: subprocess.run(command, check=True, capture_output=True))
                      for command in commands)
        mount.control("kill app 0")
        mount.wait("app", "removed")
        return seconds

    rounds = [[trial(way) for way in (ours, [*lookups, main], [main])] for _ in range(ROUNDS + 1)]
    ours, script, alone = map(Figure.of, zip(*rounds[1:]))
    work = f"`cp` and `submit` of a jar of {JAR_BYTES // 10**6} MB"
    return [at_most(1, work, ours, "the three JVMs of `storm jar`", script),
            noted(f"the same, {ours.value / alone.value:.2f} × the last of those alone", ours,
                  f"its main: {alone}")]


def run(result):
    if not STORM.exists():
        result.add(noted("a Storm mount", "not measured", "Apache Storm: not installed"))
        return
    with rig.plain_cluster() as cluster:
        storm = Storm(cluster, QUICK)
        storm.add_nimbus()
        supervisor = storm.add_supervisor()
        mount = storm.add_mount(**rig.PLAIN_MOUNT)
        result.add(read_components(storm, mount))
        # No worker starts from here on, since its JVM would take the cores.
        supervisor.stop()
        wait_until(lambda: not storm.children("supervisors"), timeout=JVM_SECONDS)
        result.add(*submit(storm, mount))
    result.peers.append(f"Apache Storm {STORM.name.partition('-')[2]}")
