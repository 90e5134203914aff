"""A pytest plugin that runs release 1's end-to-end tests with the exceptions in exceptions.toml.

Those tests bring their own harness and conftest.py, so this imports nothing of today's.
"""

import json
import tomllib
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
LISTED = tomllib.loads((HERE / "exceptions.toml").read_text())
KINDS = ("corrected result", "lifted limit", "internals")
PASSES = "It passes: take it out of exceptions.toml."


def names_of(item):
    """A list may name a file, a test, or one case of a test."""
    if isinstance(item, ListCheck):
        return set()
    file = item.path.name
    return {file, f"{file}::{item.originalname}", f"{file}::{item.name}"}


def entries_for(item, section):
    return [entry for entry in LISTED[section] if names_of(item) & set(entry["tests"])]


def exists_today(name):
    file, test = name.split("::")
    path = HERE.parent / "e2e" / file
    return path.exists() and f"def {test}(" in path.read_text()


def mistakes_in_list(items):
    collected = set().union(*map(names_of, items))
    for entries in LISTED.values():
        for entry in entries:
            yield from (f"release 1 has no {name}" for name in entry["tests"]
                        if name not in collected)
            if not entry.get("reason"):
                yield f"{entry['tests']} has no reason"
    for entry in LISTED["exception"] + LISTED["added_wait"]:
        if entry.get("kind") not in KINDS:
            yield f"the kind of {entry['tests']} is not one of {KINDS}"
        yield from (f"today's tests have no {name}" for name in entry.get("covered_by", ())
                    if not exists_today(name))


class ListCheck(pytest.Item):
    """A test of its own, since xdist garbles an error that is raised during collection."""

    mistakes = ()

    def runtest(self):
        if self.mistakes:
            pytest.fail("\n".join(self.mistakes), pytrace=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(session, config, items):
    # Before -k or the `root` marker leave any out.
    check = ListCheck.from_parent(session, name="exceptions.toml", nodeid="exceptions.toml")
    check.mistakes = list(mistakes_in_list(items))
    left_out = [item for item in items if entries_for(item, "left_out")]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
    yield
    items.append(check)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Not a fixture, since those that a file's tests share would be made before it."""
    if hasattr(getattr(item, "module", None), "REPOSITORY"):
        own = item.path.parents[2]
        item.module.REPOSITORY = HERE.parents[1] if entries_for(item, "todays_tree") else own


def until_first_version_is_done(module, monkeypatch):
    run_healthy = module.run_healthy

    def run_to_rest(mount, name, *arguments):
        pids = run_healthy(mount, name, *arguments)
        client = mount.cluster.client()
        path = f"{mount.cluster.root}/topologies/{mount.info(name)['id']}"
        module.wait_until(
            lambda: json.loads(client.get(path)[0])["versions"][0]["rollout"] == "done")
        return pids

    monkeypatch.setattr(module, "run_healthy", run_to_rest)


def until_damage_is_repaired(module, monkeypatch):
    damage = module.Site.damage

    def damage_and_wait(site, *arguments):
        damage(site, *arguments)
        module.wait_until(lambda: site.observer.events(event="repair"))

    monkeypatch.setattr(module.Site, "damage", damage_and_wait)


WAITS = {"the first version is done": until_first_version_is_done,
         "the damage is repaired": until_damage_is_repaired}


@pytest.fixture(autouse=True, scope="session")
def wait_for_execs():
    """Their harness finds a worker by its variables, which it lacks from its fork to its exec."""
    from harness import daemons, processes, wait_until

    def is_any_forked(folder):
        keepers = processes.keepers_under(folder)
        return any(processes._proc(child, "comm") == b"topofs-keeper\n"
                   and processes.is_alive(child)
                   for child in processes.all_pids() if processes.parent_of(child) in keepers)

    def launched_workers_under(folder):
        wait_until(lambda: not is_any_forked(folder))
        return processes.workers_under(folder)

    daemons.workers_under = launched_workers_under


@pytest.fixture(autouse=True)
def added_waits(request, monkeypatch):
    for entry in entries_for(request.node, "added_wait"):
        WAITS[entry["until"]](request.module, monkeypatch)


def failure_of(item, error):
    """The statements of the test's file that failed, and the exception."""
    statements = [str(frame.statement) for frame in error.traceback if frame.path == item.path]
    return "\n".join([*statements, error.exconly()])


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    for entry in entries_for(item, "exception") if call.when == "call" else ():
        if report.passed:
            report.outcome, report.longrepr = "failed", PASSES
        elif call.excinfo and entry["fails_at"] in failure_of(item, call.excinfo):
            report.outcome, report.wasxfail = "skipped", entry["kind"]
        else:
            report.sections.append(("exceptions.toml", f"It may fail only at {entry['fails_at']}"))
