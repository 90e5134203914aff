"""What a Storm mount fetches on request: `config` from Nimbus, and logs from the logviewer."""

import errno
import subprocess

import pytest

from harness import ORDINARY_USER, wait_until
from harness.logviewer import Logviewer
from harness.storm_stand_in import WORDS, StandInStorm, expect_refusal
from harness.storm_wire import Struct, recorded, reply_frame, storm_base

ODD_LINE = "<script>&lt;é€😀 \"q\" 'a' </pre>\x1b[0m\t&#65;\r\n".encode()


@pytest.fixture
def storm(cluster):
    with StandInStorm(cluster) as made, Logviewer(cluster.make_folder("logs")) as made.viewer:
        yield made


def log_file(storm, id=WORDS):
    file = storm.cluster.folder / f"logs/{id}/6700/worker.log"
    file.parent.mkdir(parents=True)
    return file


def worker_on_6700(mount, name="words"):
    number, = (one["worker"] for one in mount.assignment(name) if one["port"] == "6700")
    return mount / f"topologies/{name}/logs/{number}"


def test_a_log_comes_byte_for_byte_whatever_its_topology_is_called(storm):
    id = "a+b %41&c=é-2-1"
    storm.put(f"storms/{id}", storm_base(id[:-4]))
    storm.put(f"assignments/{id}", recorded("words.assignment"))
    mount = storm.add_mount(logviewer_port=storm.viewer.port)
    log = worker_on_6700(mount, "a%2Bb%20%2541%26c%3D%C3%A9")
    assert log.read_bytes() == b""
    log_file(storm, id).write_bytes(ODD_LINE)
    assert log.read_bytes() == ODD_LINE


def test_tail_follows_a_long_log_without_a_gap_or_a_repeat(storm):
    lines = [f"{number} €€€€€€€€€€€€€€€€€€€€\n".encode() for number in range(3000)]
    file = log_file(storm)
    file.write_bytes(b"".join(lines[:2000]))
    mount = storm.add_mount(logviewer_port=storm.viewer.port)
    tail = storm.cluster.spawn(f"exec tail -n 1 -f {worker_on_6700(mount)}", text=False,
                               stdout=subprocess.PIPE)
    assert tail.stdout.readline() == lines[1999]
    for batch in lines[2000:2001], lines[2001:2500], lines[2500:]:
        with file.open("ab") as log:
            log.write(b"".join(batch))
        assert [tail.stdout.readline() for _ in batch] == batch
    tail.terminate()


def test_a_missing_or_foreign_logviewer_is_named_once(storm):
    log_file(storm).touch()
    storm.viewer.page = b"<html>It works!</html>"
    for port, words in ((storm.cluster.ports(1)[0], "Connection refused"),
                        (storm.viewer.port, "not a page of Storm's logviewer")):
        mount = storm.add_mount(logviewer_port=port)
        for _ in range(2):
            expect_refusal(worker_on_6700(mount).read_bytes, errno.EHOSTUNREACH, "")
        assert mount.log().count(words) == 1 and "logviewer-port" in mount.log()


def test_config_is_sorted_text(storm):
    conf = '{"b\\nc":"http:\\/\\/u:p@h\\u001b","a":{"y":0.05,"x":[null]},"z":12345678901234567890}'
    nimbus = storm.add_nimbus()
    nimbus.answers["getTopologyConf"] = lambda: reply_frame("getTopologyConf", {0: conf})
    mount = storm.add_mount()
    assert storm.cluster.run("cp topologies/words/config ~/ && cat ~/config",
                             cwd=mount.path).stdout == (
        'a {"x": [null], "y": 0.05}\nb\\nc "http://u:p@h\\u001B"\nz 12345678901234567890\n')
    assert "u:p@h" not in mount.log()


@pytest.mark.parametrize("result, number", [({2: Struct({1: "not yours"})}, errno.EACCES),
                                            ({1: Struct({1: "gone"})}, errno.ENOENT),
                                            ({0: "[1]"}, errno.EHOSTUNREACH)])
def test_config_fails_with_the_cause_in_the_log(storm, result, number):
    storm.add_nimbus().answers["getTopologyConf"] = lambda: reply_frame("getTopologyConf", result)
    mount = storm.add_mount()
    expect_refusal(lambda: mount.read("topologies/words/config"), number, "")
    wait_until(lambda: "cannot read a topology's config" in mount.log())


@pytest.mark.root
def test_only_operators_read_config_and_logs(storm):
    mount = storm.add_mount(allow_other=True)
    tried = storm.cluster.run("cat components config logs/0", cwd=mount / "topologies/words",
                              user=ORDINARY_USER, check=False)
    assert "component=source" in tried.stdout and tried.stderr.count("Permission denied") == 2
