"""Real file watchers and everyday tools, unmodified, on a mount."""

import itertools
import os

import pytest
from harness import spec, wait_until

STATUS = "topologies/web/status"

WATCHERS = {
    "inotifywait": "inotifywait -m -r -q -e close_write --format %w%f topologies",
    "entr": f"echo {STATUS} | entr -n -p echo /_",
    "fswatch": "fswatch -r -l 0.1 --event Updated topologies",
    "node": "node -e \"fs.watch('topologies/web', (_, name) => console.log('web/' + name))\"",
    "watchdog": """/usr/bin/python3 -uc "
from watchdog.events import FileSystemEventHandler
from watchdog.observers import Observer
handler = FileSystemEventHandler()
handler.on_modified = lambda event: print(event.src_path)
observer = Observer()
observer.schedule(handler, 'topologies', recursive=True)
observer.start()
observer.join()" """,
}


def start(cluster, script, cwd):
    """Returns a function that reads the output so far."""
    output = cluster.folder / "output"
    with output.open("w") as file:
        cluster.spawn(script, cwd=cwd, stdout=file)
    return output.read_text


@pytest.mark.parametrize("tool", WATCHERS)
def test_a_watcher_hears_a_change_made_on_another_mount(cluster, web, tool):
    output = start(cluster, WATCHERS[tool], cluster.add_mount(ro=True).path)
    verbs = itertools.cycle(["deactivate", "activate"])

    def hears():
        # Again and again, since not every tool says when it has begun to watch.
        web.control(f"{next(verbs)} web")
        return "web/status" in output()

    wait_until(hears)
    assert "web/spec" not in output()


def test_a_recursive_watcher_follows_into_a_new_topology(cluster, mount):
    output = start(cluster, "inotifywait -m -r --format '%w%f %e' topologies 2>&1", mount.path)
    wait_until(lambda: "established" in output())
    mount.submit("web", spec())
    wait_until(lambda: "topologies/web/heartbeat MODIFY" in output())
    mount.control("kill web 0")
    wait_until(lambda: "topologies/web DELETE,ISDIR" in output())


def test_tail_follows_events_across_a_rotation(cluster, web):
    output = start(cluster, "tail -s 0.02 -F events", web / "topologies/web")
    wait_until(lambda: "event=health" in output())
    for number in range(40):
        web.control(f"activate web --reason {number}-{'.' * 4000}")
        wait_until(lambda: f'reason="{number}-' in output())
    assert "events.1" in web.list("topologies/web") and output().count("event=activate") == 40


@pytest.mark.parametrize("script, wanted", [
    ("ls -lR", "info.json"),
    ("find . -mmin -5 -name status", "./topologies/web/status"),
    ("df --output=fstype,size .", "fuse.topofs"),
    ("du -a", "topologies/web/spec"),
    ("tree", "heartbeat"),
    ("grep -r sleep .", "./topologies/web/spec:command = sleep 1000"),
    ("grep . topologies/*/status supervisors/*/status", "supervisors/node1/status:up"),
    ("cp -r . ~/copy && cat ~/copy/topologies/web/status && rm -r ~/copy", "active"),
    ("tail -n1 index", "web"),
    ("wc -l < topologies/web/assignment", "2"),
    ("read status < topologies/web/status && echo is $status", "is active"),
    ("compgen -f topologies/web/he", "topologies/web/heartbeat"),
    ("echo q | script -qec 'less -F index' /dev/null", "healthy"),
    ("script -qec 'watch -n 0.1 -g cat topologies/web/heartbeat' /dev/null", "state=running"),
])
def test_everyday_tools_work_and_change_nothing(cluster, web, script, wanted):
    commands = [event for event in web.events() if "user" in event]
    result = cluster.run(script, cwd=web.path, env={"TERM": "xterm"})
    assert wanted in result.stdout and result.stderr == ""
    assert [event for event in web.events() if "user" in event] == commands


@pytest.mark.parametrize("script", [
    "sed -i s/1000/2000/ web.ini",
    "script -qec \"vim -u NONE -i NONE -N -c 'set wb|%s/1000/2000/|wq' web.ini\" /dev/null",
])
def test_editors_work_in_the_inbox(cluster, mount, script):
    mount.stage("web", spec())
    os.chmod(mount / "inbox/web.ini", 0o640)
    assert cluster.run(script, cwd=mount / "inbox", env={"TERM": "dumb"}).stderr == ""
    assert mount.list("inbox") == ["web.ini"]
    assert os.stat(mount / "inbox/web.ini").st_mode & 0o777 == 0o640
    mount.control("submit web")
    assert mount.read("topologies/web/spec") == spec("sleep 2000")
