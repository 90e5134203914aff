"""`journald = on`. Each supervisor has a mount namespace in which /run is the test's folder."""

import json
import os
import re
import socket
import struct

import pytest

from harness import DEADLINE, spec, wait_until
from harness.logs import MARKER, Talker, numbers_in
from harness.scheduler import run_healthy

pytestmark = pytest.mark.root

LONGEST_LINE = 48 * 1024


class Host:
    def __init__(self, cluster, journald="on"):
        run = cluster.make_folder("run")
        self.folder = run / "systemd/journal"
        self.folder.mkdir(parents=True)
        self.prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /run && exec "$@"', run]
        self.mount = cluster.add_mount()
        cluster.add_supervisor(prefix=self.prefix)
        self.talker = Talker(cluster, on_stop="printf unfinished")
        self._ini = spec(self.talker.command, journald=journald)

    def run(self):
        run_healthy(self.mount, "talk", self._ini)

    def listen(self):
        (self.folder / "socket").unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        folder = os.open(self.folder, os.O_PATH)
        # The folder's own path may be too long for a socket.
        listener.bind(f"/proc/self/fd/{folder}/socket")
        os.close(folder)
        listener.settimeout(DEADLINE)
        return listener


def messages_until(listener, pattern):
    messages = []
    while not messages or not re.search(pattern, messages[-1]):
        rest = listener.recv(1 << 17).split(b"\nMESSAGE\n", 1)[1]
        assert struct.unpack("<Q", rest[:8]) == (len(rest) - 9,)
        messages.append(rest[8:-1].decode())
    return messages


def test_the_real_journald_gets_each_line_with_its_fields(cluster):
    host = Host(cluster)
    # It gets none of this machine's journals, settings or kernel log.
    cluster.spawn("""for folder in /var/log /etc/systemd; do mount -t tmpfs none $folder; done
        printf '[Journal]\\nStorage=volatile\\nReadKMsg=no\\nAudit=\\nForwardToWall=no\\n' \\
            > /etc/systemd/journald.conf
        echo 0123456789abcdef0123456789abcdef > /run/machine-id
        mount --bind /run/machine-id /etc/machine-id
        exec unshare --net /lib/systemd/systemd-journald""", shell="sh", prefix=host.prefix)
    wait_until((host.folder / "socket").exists)
    host.run()
    host.talker.say(b"plain\n\xff\0\rPRIORITY=0\n" + (LONGEST_LINE + 5) * b"x" + b"\n")
    host.talker.say_lines(500)

    def shown():
        return cluster.run("journalctl -q -a -o json -D run/log/journal TOPOFS_TOPOLOGY=talk",
                           check=False).stdout

    # A keeper that ends waits only half a second for a journald that is behind.
    wait_until(lambda: shown().count("\n") >= 505)
    host.mount.control("kill talk 0")
    wait_until(lambda: "stopped, exit" in shown())
    found = [json.loads(line) for line in shown().splitlines()]
    assert {(entry["SYSLOG_IDENTIFIER"], entry["TOPOFS_WORKER"], entry["TOPOFS_VERSION"],
             entry["PRIORITY"]) for entry in found} == {("talk", "0", "1", "6")}
    messages = [entry["MESSAGE"] for entry in found]
    assert messages[1:5] == ["plain", list(b"\xff\0\rPRIORITY=0"), LONGEST_LINE * "x", "xxxxx"]
    assert numbers_in("\n".join(messages[5:])) == list(range(500))
    assert MARKER.fullmatch(messages[0]) and messages[-2] == "unfinished"


def test_a_journald_that_is_absent_restarted_or_full_never_blocks_the_worker(cluster):
    host = Host(cluster)
    host.run()
    host.talker.say("absent\n")
    with host.listen() as listener:
        assert messages_until(listener, "absent")[1:] == ["absent"]
    host.talker.say("restarted\n")
    with host.listen() as listener:
        assert messages_until(listener, "restarted") == ["restarted"]

        host.talker.say_lines(30000)
        wait_until(lambda: 29999 in numbers_in(host.mount.read("topologies/talk/logs/0")))
        *lines, count = messages_until(listener, "bytes are missing")
        assert numbers_in("\n".join(lines)) == list(range(len(lines)))
        assert f" {100 * (30000 - len(lines))} bytes" in count
        host.talker.say("again\n")
        assert messages_until(listener, "again") == ["again"]


def test_sending_resumes_although_no_write_ends_a_line(cluster):
    host = Host(cluster)
    with host.listen() as listener:
        host.run()
        host.talker.say_lines(30000)
        host.talker.say("cut")
        wait_until(lambda: host.mount.read("topologies/talk/logs/0").endswith("cut"))
        messages_until(listener, "bytes are missing")
        host.talker.say(" off\nwhole\nunfini")
        count, line = messages_until(listener, "whole")
        assert " 5 bytes" in count and line == "whole"


def test_nothing_is_sent_by_default(cluster):
    host = Host(cluster, journald="off")
    with host.listen() as listener:
        host.run()
        host.talker.say("private\n")
        host.mount.control("kill talk 0")
        wait_until(lambda: not cluster.supervisors[0].keeper_pids())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.recv(1)
