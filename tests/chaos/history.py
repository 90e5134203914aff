"""What a run leaves in its folder: all that the driver tells the checker.

    commands/WRITER     a line of JSON for each command written, with its result and its times
    events/N-MOUNT      that mount's `events`, as it was before a kill or at the end
    faults              a line of JSON for each fault
    requests            a line of JSON for each request that the store has served
    samples             a line of JSON after each round: the kept versions, and the failed fetches
    ending              JSON: what each mount showed at last, the workers that were running, and
                        what was left in the store and on the hosts
"""

import functools
import json
from dataclasses import dataclass, field

from harness import parse_logfmt


@dataclass
class History:
    commands: list = field(default_factory=list)
    views: dict = field(default_factory=dict)
    faults: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    samples: list = field(default_factory=list)
    ending: dict = None


@functools.lru_cache(maxsize=None)
def _event(line):
    """Cached, since most lines are in most views."""
    [event] = parse_logfmt(line + "\n")
    return event if event["event"] == "resync" else {**event, "seq": int(event["seq"])}


def parse_view(text):
    """Without `resync`, which is one mount's own remark."""
    return [event for event in map(_event, text.splitlines()) if event["event"] != "resync"]


def _json_lines(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def load(folder):
    ending = folder / "ending"
    return History(
        commands=[command for path in sorted(folder.glob("commands/*"))
                  for command in _json_lines(path)],
        views={path.name: parse_view(path.read_text()) for path in sorted(folder.glob("events/*"))},
        faults=_json_lines(folder / "faults"),
        requests=_json_lines(folder / "requests"),
        samples=_json_lines(folder / "samples"),
        ending=json.loads(ending.read_text()) if ending.exists() else None)
