"""checker.py FOLDER: judges a run from its history alone.

Each rule yields a sentence for each violation. The state machine is written out here again, from
the manual, so that it shares no fault with the product.
"""

import bisect
import collections
import itertools
import math
import re
import sys
from pathlib import Path

import history
import shipping_rules

REFUSALS = {"EINVAL", "ENOENT", "EEXIST", "EBUSY", "ENOSPC", "EROFS", "EINTR"}
# The last two are the kernel's, for a daemon that has died.
DOUBTS = {"ETIMEDOUT", "ENOTCONN", "ECONNABORTED"}
# A fresh mount shows at least this many commands.
AUDIT_EVENTS = 40000
# The daemon counts whole milliseconds.
CLOCK_STEP = 0.001

ABSENT = "-"
STEADY = ("active", "inactive")
STAYS = {(status, status) for status in STEADY}
BORN = {(ABSENT, status) for status in STEADY}
TRANSITIONS = {
    "submit": BORN,
    "apply": BORN | STAYS,
    "activate": {(status, "active") for status in STEADY},
    "deactivate": {(status, "inactive") for status in STEADY},
    "rebalance": {(status, "rebalancing") for status in STEADY},
    "do-rebalance": {("rebalancing", status) for status in STEADY},
    "kill": {(status, "killed") for status in (*STEADY, "rebalancing", "killed")},
    "remove": {("killed", ABSENT)},
    "rollback": STAYS, "scale": STAYS, "restart": STAYS,
}
GROUNDS = {"EBUSY": {"rebalancing", "killed"}, "EEXIST": {*STEADY, "rebalancing", "killed"}}


def fate(command):
    if command["result"] == "ok":
        return "acknowledged"
    return "refused" if command["result"] in REFUSALS else "in doubt"


def is_command(event):
    return "user" in event


class Run:
    """A history, with its views merged into one log."""

    def __init__(self, past):
        self.commands, self.views, self.ending = past.commands, past.views, past.ending
        self.faults, self.requests, self.samples = past.faults, past.requests, past.samples
        self.by_seq = {event["seq"]: event for view in self.views.values() for event in view}
        self.log = [self.by_seq[seq] for seq in sorted(self.by_seq)]
        self.by_tag = collections.defaultdict(list)
        for event in filter(is_command, self.log):
            self.by_tag[event.get("reason")].append(event)
        self.ran = sorted(((command, event) for command in self.commands
                           for event in self.by_tag.get(command["tag"], [])),
                          key=lambda pair: pair[1]["seq"])
        self.transitions = [event for event in self.log if event["event"] in TRANSITIONS]


def mounts_agree(run):
    """Only events that are not commands may be missing from a view: the journal is short."""
    commands = [event["seq"] for event in run.log if is_command(event)]
    for name, view in run.views.items():
        seqs = [event["seq"] for event in view]
        if seqs != sorted(set(seqs)):
            yield f"{name} repeats events, or has them out of order"
        for event in view:
            if event != run.by_seq[event["seq"]]:
                yield f"{name} has {event} where another has {run.by_seq[event['seq']]}"
        if seqs:
            within = commands[bisect.bisect(commands, seqs[0]):bisect.bisect(commands, seqs[-1])]
            if skipped := sorted(set(within) - set(seqs)):
                yield f"{name} skips the commands with seq {skipped}"


def no_event_is_missing(run):
    for before, after in itertools.pairwise([0, *sorted(run.by_seq)]):
        if after != before + 1:
            yield f"no mount showed the events between seq {before} and {after}"


def commands_run_once(run):
    allowed = {"acknowledged": {1}, "refused": {0}, "in doubt": {0, 1}}
    for command in run.commands:
        count = len(run.by_tag.get(command["tag"], []))
        if count not in allowed[fate(command)]:
            yield f"{command['tag']} was {fate(command)}, and is in events {count} times"
        if command["result"] not in {"ok", *REFUSALS, *DOUBTS}:
            yield f"{command['tag']} failed with {command['result']}, which no command may"
    for tag in run.by_tag.keys() - {command["tag"] for command in run.commands}:
        yield f"nobody sent {tag}"
    for command, event in run.ran:
        shown = event["event"], event.get("supervisor", event["topology"]), event["host"]
        if shown != (command["verb"], command["name"], command["host"]):
            yield f"{command['tag']} was `{command['line']}` on {command['host']}, not {event}"


def commands_keep_their_order(run):
    latest_start = -math.inf
    for command, event in run.ran:
        if fate(command) == "acknowledged":
            if command["ended"] < latest_start:
                yield f"{command['tag']} follows a command that began after it had ended"
            if command.get("seen", math.inf) < event["seq"]:
                yield f"{command['tag']} was acknowledged before its own mount showed it"
        latest_start = max(latest_start, command["began"])


def events_follow_the_state_machine(run):
    status, resumes = {}, {}
    for event in run.transitions:
        name, move = event["topology"], (event["from"], event["to"])
        if move[0] != status.get(name, ABSENT):
            yield f"{name} was {status.get(name, ABSENT)} before {event}"
        if move not in TRANSITIONS[event["event"]]:
            yield f"there is no such transition as {event}"
        if event["event"] == "rebalance":
            resumes[name] = move[0]
        if event["event"] == "do-rebalance" and move[1] != resumes.get(name):
            yield f"{name} was {resumes.get(name)} before the rebalance that ends in {event}"
        status[name] = move[1]


def terms_rise(run):
    leaders = [event for event in run.log if event["event"] == "leader"]
    for before, after in itertools.pairwise(leaders):
        if int(after["term"]) != int(before["term"]) + 1:
            yield f"term {after['term']} follows term {before['term']}"


def _running_best(best, pairs, default):
    """A function from a key to the `best` value of the pairs whose keys are at most that."""
    pairs = sorted(pairs)
    keys = [key for key, _ in pairs]
    values = list(itertools.accumulate((value for _, value in pairs), best, initial=default))
    return lambda key: values[bisect.bisect(keys, key)]


def nothing_comes_early(run):
    """An event's own time is in whole seconds, so this goes by when a writer first saw its seq."""
    first_seen = _running_best(min, [(-command["seen"], command["seen_by"])
                                     for command in run.commands if "seen" in command], math.inf)
    began = {event["seq"]: command["began"] for command, event in run.ran}
    due = {}
    for event in run.transitions:
        name = event["topology"]
        if event["event"] in ("kill", "rebalance"):
            asked = began.get(event["seq"], -math.inf) + float(event["wait"])
            due[name] = min(asked, due.get(name, asked)) if event["from"] == "killed" else asked
        elif event["event"] in ("remove", "do-rebalance"):
            early = due.get(name, -math.inf) - first_seen(-event["seq"])
            if early > CLOCK_STEP:
                yield f"{event} came at least {early:.3f} s early"


def refusals_have_grounds(run):
    """At some moment of the write, the topology had a status that calls for the refusal."""
    known_at = _running_best(max, [(command["seen_by"], command["seen"])
                                   for command in run.commands if "seen" in command], 0)
    unsent_at = _running_best(min, [(-command["began"], event["seq"])
                                    for command, event in run.ran], math.inf)
    seqs, statuses = collections.defaultdict(list), collections.defaultdict(lambda: [ABSENT])
    for event in run.transitions:
        seqs[event["topology"]].append(event["seq"])
        statuses[event["topology"]].append(event["to"])
    for command in run.commands:
        if command["result"] in GROUNDS:
            name = command["name"]
            first = bisect.bisect(seqs[name], known_at(command["began"]))
            last = bisect.bisect_left(seqs[name], unsent_at(-command["ended"]))
            had = statuses[name][first:last + 1]
            if not GROUNDS[command["result"]].intersection(had):
                yield f"{command['tag']} got {command['result']} while {name} was {had}"


def _tasks(placement):
    return [task for first, last in re.findall(r"shard:(\d+)-(\d+)", placement["executors"])
            for task in range(int(first), int(last) + 1)]


def _topology_is_settled(name, topology, slots_free):
    info, assignment = topology["info"], topology["assignment"]
    if info["status"] not in STEADY or info["rollout"] == "running":
        yield f"{name} is still changing: {info}"
    if int(info["workers-running"]) != len(assignment):
        yield f"{name} runs {info['workers-running']} of its {len(assignment)} workers"
    if slots_free and info["health"] != "healthy":
        yield f"{name} is {info['health']}, with {slots_free} slots free"
    tasks = sorted(task for placement in assignment for task in _tasks(placement))
    if tasks != list(range(12)) and (assignment or slots_free):
        yield f"{name} has placed the tasks {tasks}"


def _workers_are_as_assigned(topologies, workers):
    wanted = collections.Counter(
        (topology["info"]["id"], placement["worker"], placement["supervisor"], placement["port"],
         " ".join(map(str, _tasks(placement))), topology["info"]["status"])
        for topology in topologies.values() for placement in topology["assignment"])
    found = collections.Counter(
        tuple(worker[key] for key in ("id", "worker", "supervisor", "port", "tasks", "status"))
        for worker in workers)
    yield from (f"no process runs {worker}" for worker in wanted - found)
    yield from (f"a stray process runs {worker}" for worker in found - wanted)

    slots = collections.Counter((worker["supervisor"], worker["port"]) for worker in workers)
    yield from (f"{count} workers share {slot}" for slot, count in slots.items() if count > 1)
    releases = {topology["info"]["id"]: topology["release"] for topology in topologies.values()
                if topology["info"]["rollout"] != "failed"}
    for worker in workers:
        if worker["release"] != releases.get(worker["id"], worker["release"]):
            yield f"{worker} should run the release {releases[worker['id']]}"


def unsettled(ending):
    """Why this is not yet a cluster at rest."""
    (first, tree), *others = ending["trees"].items()
    for name, other in others:
        if other != tree:
            yield f"{name} shows {other}, and {first} shows {tree}"
    for name, status in tree["supervisors"].items():
        if status == "lost" or (status == "draining" and tree["slots-free"]):
            yield f"{name} is {status}"
    for name, topology in tree["topologies"].items():
        yield from _topology_is_settled(name, topology, tree["slots-free"])
    yield from _workers_are_as_assigned(tree["topologies"], ending["workers"])


def cluster_converges(run):
    if not run.ending:
        yield "the run did not reach its end"
        return
    yield from unsettled(run.ending)
    told = {event["topology"]: event["to"] for event in run.transitions}
    told = {name: status for name, status in told.items() if status != ABSENT}
    for name, tree in run.ending["trees"].items():
        shown = {key: topology["info"]["status"] for key, topology in tree["topologies"].items()}
        if shown != told:
            yield f"{name} shows {shown}, and the events lead to {told}"
    for name in run.ending["views"]:
        if [event["seq"] for event in run.views[name][-1:]] != [run.log[-1]["seq"]]:
            yield f"{name} does not end with the last event"
    kept = [event["seq"] for event in run.log if is_command(event)][-AUDIT_EVENTS:]
    if lost := sorted(set(kept) - {event["seq"] for event in run.views[run.ending["fresh"]]}):
        yield f"a fresh mount lacks the commands with seq {lost}"


RULES = [mounts_agree, no_event_is_missing, commands_run_once, commands_keep_their_order,
         events_follow_the_state_machine, terms_rise, nothing_comes_early, refusals_have_grounds,
         cluster_converges, *shipping_rules.RULES]


def check(past, rules=RULES):
    """The violations, by the name of their rule."""
    run = Run(past)
    return {rule.__name__: found for rule in rules if (found := list(rule(run)))}


def _tally(words):
    counts = sorted(collections.Counter(words).items())
    return ", ".join(f"{word} {count}" for word, count in counts) or "none"


def report(past, violations):
    run = Run(past)
    print(f"{len(past.faults)} faults: {_tally(fault['kind'] for fault in past.faults)}")
    for kind in ("acknowledged", "refused", "in doubt"):
        commands = [command for command in past.commands if fate(command) == kind]
        ran = sum(command["tag"] in run.by_tag for command in commands)
        detail = _tally(c["verb" if kind == "acknowledged" else "result"] for c in commands)
        print(f"{len(commands)} commands {kind}, of which {ran} ran: {detail}")
    own = _tally(event["event"] for event in run.log if not is_command(event))
    print(f"{len(run.log)} events in {len(past.views)} views; beside the commands: {own}")
    print(shipping_rules.summary(run))
    for rule, found in violations.items():
        print(f"{rule.replace('_', ' ')}: broken {len(found)} times", *found[:3], sep="\n    ")
    print(f"{sum(map(len, violations.values()))} violations")


def main(folder):
    past = history.load(Path(folder))
    violations = check(past)
    report(past, violations)
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
