"""The checker passes a small good history, and objects to each way of spoiling it."""

import copy

import checker
import faults
import history
import pytest

EVENTS = """\
seq=1 topology=- event=leader host=mount1 term=1
seq=2 topology=ant event=submit from=- to=active user=root host=mount1 reason="a"
seq=3 topology=ant event=rebalance from=active to=rebalancing wait=3 user=root host=mount1 reason=b
seq=4 topology=ant event=do-rebalance from=rebalancing to=active
seq=5 topology=bee event=apply from=- to=active user=root host=mount1 reason=d
seq=- topology=- event=resync
seq=6 topology=bee event=kill from=active to=killed wait=30 user=root host=mount1 reason=e
seq=7 topology=bee event=kill from=killed to=killed wait=2 user=root host=mount1 reason=f
seq=8 topology=bee event=remove from=killed to=-
seq=9 topology=- event=leader host=mount2 term=2
"""
COMMANDS = [
    # tag, verb, name, result, began, the seq seen afterwards
    ("a", "submit", "ant", "ok", 10, 2),
    ("b", "rebalance", "ant", "ok", 11, 3),
    ("c", "scale", "ant", "EBUSY", 12, 3),
    ("d", "apply", "bee", "ETIMEDOUT", 15, 5),
    ("e", "kill", "bee", "ok", 16, 6),
    ("f", "kill", "bee", "ok", 17, 7),
    ("g", "activate", "ant", "ECONNABORTED", 20, 8),
    ("h", "activate", "ant", "EROFS", 21, 9),
]
TREE = {
    "seq": 9, "slots-free": 1, "supervisors": {"node1": "up"},
    "topologies": {"ant": {
        "info": {"id": "ant-2", "status": "active", "health": "healthy", "workers-running": "1",
                 "rollout": "none"},
        "assignment": [{"worker": "0", "supervisor": "node1", "port": "7700",
                        "executors": "shard:0-5,shard:6-11"}],
        "release": "a"}},
}
FILES = {"lib/data": "-rw-r----- 1f", "release": "-> a"}
WORKER = {"id": "ant-2", "worker": "0", "supervisor": "node1", "port": "7700", "release": "a",
          "tasks": "0 1 2 3 4 5 6 7 8 9 10 11", "status": "active", "files": FILES}
# The worker runs the last, and a rollback would restore the second.
VERSIONS = {"ant-2": [
    {"release": release, "rollout": rollout, "sha256": f"sum-{release}", "object": name}
    for release, rollout, name in [("x", "done", "x.tar"), ("y", "done", None),
                                   ("z", "failed", None), ("a", "done", "a.tar")]]}
REQUESTS = [
    # method, object, host, began, status, the bytes moved of 10
    ("PUT", "x.tar", "mount1", 5, 201, 10),
    ("PUT", "a.tar", "mount1", 10, 201, 10),
    ("GET", "a.tar", "node1", 11, 200, 5),
    ("PUT", "g.tar", "mount1", 20, None, 5),
    ("DELETE", "g.tar", "mount2", 23, 204, 0),
]
FAULTS = [{"kind": kind, "victim": victim, "object": f"{tag}.tar", "command": tag, "struck": struck,
           "outcome": "deployed"}
          for kind, victim, tag, struck in [("kill-fetching-supervisor", "node1", "a", 11.05),
                                            ("kill-uploading-mount", "mount1", "g", 20.05)]]
REMAINS = {
    "versions": VERSIONS,
    "store": {"objects": ["a.tar", "other.tar", "x.tar"], "foreign": "other.tar",
              "records": ["a.tar", "x.tar"], "uploads": []},
    "kept": {"node1": ["supervisor/parts/sum-a", "supervisor/parts/sum-y", "topologies/ant-2/7700"],
             "node2": []},
    "transfers": [],
}


class Sample(history.History):
    def __init__(self):
        super().__init__(
            commands=[{"tag": tag, "verb": verb, "name": name, "line": verb, "host": "mount1",
                       "result": result, "began": began, "ended": began + 0.1, "seen": seen,
                       "seen_by": began + 0.2}
                      for tag, verb, name, result, began, seen in COMMANDS],
            views={name: copy.deepcopy(history.parse_view(EVENTS)) for name in ("old", "new")},
            faults=copy.deepcopy(FAULTS),
            requests=[{"method": method, "object": name, "host": host, "began": began,
                       "ended": began + 0.1, "status": status, "moved": moved, "size": 10}
                      for method, name, host, began, status, moved in REQUESTS],
            samples=[{"began": 25, "versions": VERSIONS,
                      "fetch-errors": [{"output": "cannot connect"}]}],
            ending={"trees": {name: copy.deepcopy(TREE) for name in ("old", "new")},
                    "workers": [dict(WORKER)], "views": ["old", "new"], "fresh": "new",
                    **copy.deepcopy(REMAINS)})
        self.command("a", files=FILES)

    def command(self, tag, **changes):
        next(command for command in self.commands if command["tag"] == tag).update(changes)

    def event(self, seq, views=("old", "new"), **changes):
        for name in views:
            self.views[name][seq - 1].update(changes)

    def drop(self, seq, views=("old", "new")):
        for name in views:
            del self.views[name][seq - 1]

    def worker(self, **changes):
        self.ending["workers"][0].update(changes)

    def store(self, key):
        return self.ending["store"][key]

    def keep(self, host, path):
        self.ending["kept"][host].append(path)

    def ant(self, edit):
        for tree in self.ending["trees"].values():
            edit(tree["topologies"]["ant"])


SPOILS = {
    "mounts_agree": {
        "where another has": lambda past: past.event(9, ["old"], host="mount3"),
        "out of order": lambda past: past.views["old"].reverse(),
        "repeats events": lambda past: past.views["old"].append(past.views["old"][-1]),
        "skips the commands with seq [5]": lambda past: past.drop(5, ["old"]),
    },
    "no_event_is_missing": {"between seq 3 and 5": lambda past: past.drop(4)},
    "commands_run_once": {
        "h was acknowledged, and is in events 0": lambda past: past.command("h", result="ok"),
        "e was acknowledged, and is in events 2": lambda past: past.event(7, reason="e"),
        "a was refused, and is in events 1": lambda past: past.command("a", result="EROFS"),
        "d was in doubt, and is in events 2": lambda past: past.event(6, reason="d"),
        "failed with EIO": lambda past: past.command("g", result="EIO"),
        "nobody sent z": lambda past: past.event(5, reason="z"),
        "a was `submit` on mount1, not": lambda past: past.event(2, host="mount2"),
    },
    "commands_keep_their_order": {
        "f follows a command": lambda past: past.command("f", began=15.5, ended=15.6),
        "before its own mount showed it": lambda past: past.command("e", seen=5),
    },
    "events_follow_the_state_machine": {
        "bee was active before": lambda past: past.event(6, **{"from": "inactive"}),
        "no such transition": lambda past: past.event(7, event="activate", to="active"),
        "active before the rebalance": lambda past: past.event(4, to="inactive"),
    },
    "terms_rise": {"term 1 follows term 1": lambda past: past.event(9, term="1")},
    "nothing_comes_early": {
        "1.800 s early": lambda past: past.command("c", seen=4),
        "0.800 s early": lambda past: past.event(7, wait="4"),
        "25.800 s early": lambda past: past.event(7, wait="60"),
    },
    "refusals_have_grounds": {
        "EBUSY while ant was ['active']": lambda past: past.command("h", result="EBUSY"),
        "EEXIST while bee was ['-']": lambda past: past.command("h", result="EEXIST", name="bee"),
    },
    "cluster_converges": {
        "did not reach its end": lambda past: setattr(past, "ending", None),
        "new shows": lambda past: past.ending["trees"]["new"].update(seq=8),
        "node1 is lost": lambda past: past.ending["trees"]["old"]["supervisors"].update(
            node1="lost"),
        "no process runs": lambda past: past.ending["workers"].clear(),
        "a stray process": lambda past: past.worker(id="bee-5"),
        "'0 1', 'active')": lambda past: past.worker(tasks="0 1"),
        "11', 'inactive')": lambda past: past.worker(status="inactive"),
        "2 workers share": lambda past: past.ending["workers"].append(WORKER),
        "should run the release a": lambda past: past.worker(release="d"),
        "still changing": lambda past: past.ant(lambda ant: ant["info"].update(rollout="running")),
        "ant is down": lambda past: past.ant(lambda ant: ant["info"].update(health="down")),
        "runs 1 of its 0": lambda past: past.ant(lambda ant: ant["assignment"].clear()),
        "placed the tasks [0, 1, 1]": lambda past: past.ant(
            lambda ant: ant["assignment"][0].update(executors="shard:0-1,shard:1-1")),
        "the events lead to": lambda past: past.drop(8),
        "does not end with the last event": lambda past: past.drop(9, ["old"]),
        "a fresh mount lacks": lambda past: past.drop(2, ["new"]),
    },
    "cut_transfers_are_retried": {
        "kill-uploading-mount never struck": lambda past: past.faults.pop(),
        "kill-fetching-supervisor never struck": lambda past: past.faults.pop(0),
        "g ended in refusal": lambda past: past.faults[1].update(outcome="refusal"),
        "a ended in ECANCELED": lambda past: past.faults[0].update(outcome="ECANCELED"),
    },
    "no_object_in_use_is_missing": {
        "a.tar, which was never uploaded whole": lambda past: past.requests[1].update(moved=5),
        "mount2 deleted x.tar": lambda past: past.requests[4].update(object="x.tar"),
        "a fetch failed": lambda past: past.samples[0]["fetch-errors"].append(
            {"output": "store: it has no object a.tar"}),
    },
    "store_holds_what_versions_name": {
        "the store lacks x.tar": lambda past: past.store("objects").remove("x.tar"),
        "the store lacks other.tar": lambda past: past.store("objects").remove("other.tar"),
        "the store still has g.tar": lambda past: past.store("objects").append("g.tar"),
        "lacks the record of a.tar": lambda past: past.store("records").remove("a.tar"),
        "still has the record of g.tar": lambda past: past.store("records").append("g.tar"),
        "still has the upload of g.tar": lambda past: past.store("uploads").append("g.tar"),
    },
    "workers_have_their_files": {
        "has {}, and its release a": lambda past: past.worker(files={}),
        "'-> d'": lambda past: past.worker(files={**FILES, "release": "-> d"}),
        "its release d has {}": lambda past: past.worker(release="d"),
    },
    "hosts_keep_nothing_unneeded": {
        "parts/sum-x": lambda past: past.keep("node1", "supervisor/parts/sum-x"),
        "parts/sum-z": lambda past: past.keep("node1", "supervisor/parts/sum-z"),
        "node2 still has supervisor": lambda past: past.keep("node2", "supervisor/parts/sum-a"),
        "scratch/1": lambda past: past.keep("node1", "supervisor/scratch/1"),
        "ant-2/7701": lambda past: past.keep("node1", "topologies/ant-2/7701"),
        "mount1 still runs": lambda past: past.ending["transfers"].append("mount1"),
    },
}


def test_a_good_history_passes():
    assert checker.check(Sample()) == {}


def test_a_mount_may_lack_what_the_journal_has_dropped():
    past = Sample()
    past.drop(4, ["new"])
    assert checker.check(past) == {}


def test_every_rule_is_spoiled():
    assert list(SPOILS) == [rule.__name__ for rule in checker.RULES]


@pytest.mark.parametrize("rule, words", [(rule, key) for rule in SPOILS for key in SPOILS[rule]])
def test_a_spoiled_history_fails(rule, words):
    past = Sample()
    SPOILS[rule][words](past)
    assert words in "\n".join(checker.check(past).get(rule, []))


MISSES = {
    "too early": lambda past: past.faults[1].update(struck=19.9),
    "too late": lambda past: past.faults[1].update(struck=20.2),
    "another host": lambda past: past.faults[1].update(victim="mount2"),
    "nothing had moved": lambda past: past.requests[3].update(moved=0),
    "all had moved": lambda past: past.requests[3].update(moved=10),
    "the mount had given up": lambda past: past.command("g", result="EROFS"),
}


@pytest.mark.parametrize("miss", MISSES)
def test_a_kill_that_misses_its_transfer_does_not_count(miss):
    past = Sample()
    MISSES[miss](past)
    assert checker.check(past) == {"cut_transfers_are_retried": [
        "kill-uploading-mount never struck while a transfer was under way"]}


def test_an_object_may_go_once_no_version_names_it():
    past = Sample()
    past.samples[0]["began"] = 22
    past.requests[4]["object"] = "x.tar"
    assert checker.check(past) == {}


def test_a_seed_fixes_the_schedule():
    def plan(seed):
        return [(kind.name, round.seconds) for round in faults.schedule(seed, 30, faults.KINDS)
                for kind in round.kinds]

    assert plan(1) == plan(1) != plan(2)
    assert len(plan(1)) == 30
    assert {name for name, _ in plan(1)} == {kind.name for kind in faults.KINDS}
