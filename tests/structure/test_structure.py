"""The rules of docs/architecture.md that a build can show: who calls whom, and what is pure."""

import collections
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# The folders that each folder may call and include, besides itself and src/base.
MAY_USE = {
    "src/base": "",
    "src/spec": "",
    "src/tls": "",
    "src/zk": "tls",
    "src/local": "",
    "src/transfer": "spec",
    "src/model": "spec",
    "src/view": "spec model",
    "src/records": "spec model",
    "src/core": "spec model records",
    "src/store": "spec model records zk",
    "src/native": "spec model records zk store core transfer",
    "src/storm": "spec model zk transfer",
    "src/keeper": "spec model records store",
    "src/supervisor": "spec model records zk store view keeper transfer",
    "mountd": "spec model view local native storm transfer",
}
PURE = ("src/spec/", "src/model/", "src/view/", "src/records/", "src/core/",
        "src/keeper/worker.c", "src/keeper/run_deadlines.c", "src/keeper/check_series.c",
        "src/supervisor/start_wait.c")
IMPURE_CALL = re.compile(
    r"(clock_(steady|wall|boot|gettime)|(log|files|process|mailbox|zk|pthread|g_file|g_random)_.*"
    r"|g_get_(real|monotonic)_time|(__)?(open|read|write|fopen|poll|kill|fork|time|getenv).{0,4})")


def sources(pattern):
    return [path.relative_to(ROOT) for top in ("include", "src", "mountd")
            for path in sorted((ROOT / top).rglob(pattern))]


def folder_of(path):
    parts = Path(path).parts
    if parts[0] == "include":
        return f"src/{parts[2]}"
    return "mountd" if parts[0] == "mountd" else f"src/{parts[1]}"


def may_use(user, used):
    user, used = folder_of(user), folder_of(used)
    return used in (user, "src/base") or used.removeprefix("src/") in MAY_USE[user].split()


@pytest.fixture(scope="module")
def symbols():
    """For each source file, the symbols that its object defines and those that it uses."""
    build = Path(os.environ.get("TOPOFS_BUILD", ROOT / "build"))
    objects = {str(source.with_suffix(".o")): str(source) for source in sources("*.c")}
    listing = subprocess.check_output(
        ["nm", "--extern-only", "--portability", "--print-file-name", *objects],
        cwd=build, text=True)
    found = {source: (set(), set()) for source in objects.values()}
    for file, name, kind, *_ in map(str.split, listing.splitlines()):
        defined, used = found[objects[file.removesuffix(":")]]
        (used if kind == "U" else defined).add(name)
    return found


@pytest.fixture(scope="module")
def calls(symbols):
    """For each source file, the others whose functions or tables it uses."""
    home = {name: source for source, (defined, _) in symbols.items() for name in defined}
    return {source: {home[name] for name in used if name in home}
            for source, (_, used) in symbols.items()}


def circles(graph):
    """The largest sets of files in which each reaches every other."""
    def reach(start):
        seen, queue = {start}, [start]
        while queue:
            new = graph[queue.pop()] - seen
            seen |= new
            queue += new
        return seen

    reached = {node: reach(node) for node in graph}
    return {tuple(sorted(other for other in reached[node] if node in reached[other]))
            for node in graph}


def test_circles_are_found():
    graph = {"a": {"b"}, "b": {"c"}, "c": {"a", "d"}, "d": set()}
    assert circles(graph) == {("a", "b", "c"), ("d",)}


def test_no_circle_has_more_than_two_files(calls):
    assert any(calls.values())
    large = [circle for circle in circles(calls) if len(circle) > 2]
    assert not large, "\n".join(
        f"{caller} -> {' '.join(sorted(calls[caller] & set(circle)))}"
        for circle in large for caller in circle)


def test_calls_between_folders_go_one_way(calls):
    assert [f"{caller} calls {callee}" for caller in calls for callee in calls[caller]
            if not may_use(caller, callee)] == []


def test_includes_between_folders_go_one_way():
    wrong = []
    for source in sources("*.[ch]"):
        for name in re.findall(r'^#include "(.*)"', (ROOT / source).read_text(), re.M):
            is_shared = name.startswith("topofs/")
            header = f"include/{name}" if is_shared else os.path.normpath(source.parent / name)
            if not (may_use(source, header) if is_shared
                    else folder_of(source) == folder_of(header)):
                wrong.append(f"{source} includes {name}")
    assert wrong == []


def test_pure_code_has_no_io_clock_or_thread(symbols):
    assert any(IMPURE_CALL.fullmatch(name) for name in symbols["src/base/log.c"][1])
    assert [f"{source} calls {name}" for source, (_, used) in symbols.items()
            if source.startswith(PURE) for name in used if IMPURE_CALL.fullmatch(name)] == []


def test_the_core_handles_no_file_as_bytes(symbols):
    assert [f"{source} calls {name}" for source, (_, used) in symbols.items()
            if source.startswith("src/core/") for name in used
            if name.startswith(("g_bytes_", "g_checksum_", "bundle_"))] == []


def test_no_two_structs_have_one_name():
    homes = collections.defaultdict(list)
    for source in sources("*.[ch]"):
        for name in re.findall(r"^(?:struct|enum) (\w+) {", (ROOT / source).read_text(), re.M):
            homes[name].append(str(source))
    assert homes["topology"]
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
