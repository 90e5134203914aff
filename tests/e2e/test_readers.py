"""Every common reader gets one whole snapshot of every kind of file, and every cat can wait."""

import contextlib
import errno
import os
import re
import signal
import subprocess
import threading

import pytest

from harness import DEADLINE, fails_with, in_background, spec, wait_until
from harness.processes import is_stopped
from harness.scheduler import power_off, run_healthy

pytestmark = pytest.mark.xdist_group("readers")

CATS = {"gnu": "cat", "busybox": "busybox cat", "uutils": "coreutils cat"}
# Each prints the file "$f", and may use the scratch file "$t".
READERS = {
    **{f"{name} {tool}": f"{prefix} {tool} {words}"
       for name, prefix in [("gnu", ""), ("busybox", "busybox"), ("uutils", "coreutils")]
       for tool, words in [("cat", '"$f"'), ("cp", '"$f" "$t" && cat "$t"'),
                           ("tail", '-n 99999 "$f"'), ("head", '-n 99999 "$f"')]},
    "gnu tail -c": 'tail -c 9999999 "$f"',
    "cat to a file": 'busybox cat "$f" > "$t" && cat "$t"',
    "diff": '{ diff --line-format=%L /dev/null "$f" || test $? = 1; }',
    "grep": '{ grep "" "$f" || test $? = 1; }',
    # As on any filesystem, tar says when a log has grown, and has copied what there was.
    "tar": '{ tar -cf "$t" "$f" 2> "$t.said" || grep -q "events: file changed" "$t.said"; }'
           ' && tar -xOf "$t"',
    "rsync": 'rsync -q "$f" "$t" && cat "$t"',
}
# These two read each file that a line of their input names, to save their slow starts.
PYTHON = """/usr/bin/python3 -c '
import shutil, sys
for name in sys.stdin.read().split():
    shutil.copyfile(name, sys.argv[1]); print(open(sys.argv[1]).read(), end="\\0")' "$t" """
NODE = """node -e '
const [scratch, way] = process.argv.slice(1);
const ways = {
    copy: async name => {
        fs.rmSync(scratch, {force: true});
        await fs.promises.copyFile(name, scratch);
        return fs.readFileSync(scratch); },
    read: name => fs.promises.readFile(name),
    sync: name => fs.readFileSync(name)};
(async () => { for (const name of fs.readFileSync(0, "utf8").trim().split("\\n"))
    fs.writeFileSync(1, await ways[way](name) + "\\0"); })()' "$t" """
SCRIPTS = {
    **{name: f"while read -r f; do rm -f \"$t\"; {script} || exit; printf '\\0'; done"
       for name, script in READERS.items()},
    "python": PYTHON,
    **{f"node {way}": NODE + way for way in ("copy", "read", "sync")},
}
COUNTERS = {"gnu": "wc", "busybox": "busybox wc", "uutils": "coreutils wc"}

LOG = "".join(f"{number}\n" for number in range(1, 4001))
# What one whole snapshot of each looks like, whatever the churn has done to `busy`.
WHOLE = {
    "topologies/busy/status": "(in)?active\n",
    "topologies/busy/assignment": r"worker=0 .* executors=a:0-599\n|"
                                  r"(worker=[01] .* executors=a:\d+-\d+\n){2}",
    "topologies/busy/info": r"id .*\n(.*\n){18}last-success -\n",
    "topologies/busy/events": r"(time=\S+ seq=\d+ topology=busy event=\S+ .*\n)+",
    "topologies/busy/control": r"ok: (\w+ busy: now (in)?active \(.*\)|scale busy: .*)\n",
    "topologies/calm/logs/0": r"--- topofs .* ---\n" + LOG,
    "topologies/calm/errors": "",
    "index": r"NAME .*\nbusy +(in)?active .* \d+\w+\ncalm .* \d+\w+\n(x\d+ .* \d+\w+\n){150}",
    "wait/topologies/calm/healthy": "healthy\n",
    "wait/topologies/none/removed": "absent\n",
}


def read_with(cluster, mount, reader, names):
    done = cluster.run(f"""t=$(mktemp -d -p ~)/copy
        printf '%s\\n' {' '.join(names)} | {{ {SCRIPTS[reader]}; }}""", cwd=mount.path, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split("\0")[:-1]


@pytest.fixture(scope="module")
def site(shared_cluster):
    mount = shared_cluster.add_mount(heartbeat_timeout=DEADLINE)
    shared_cluster.add_supervisor(slots=3)
    mount.submit("calm", spec("seq 4000; exec sleep 1000"))
    mount.submit("busy", spec(workers=2, executors={"a": 1}, tasks={"a": 600}))
    mount.control("rebalance 0 -e a=2", "topologies/busy")
    mount.wait("busy", "healthy")
    # With no slots. They make `index` longer than one of tail's blocks.
    for number in range(150):
        mount.submit(f"x{number:032}", spec())
    mount.control("deactivate", "topologies/busy")
    wait_until(lambda: LOG in mount.read("topologies/calm/logs/0"))
    return mount


@contextlib.contextmanager
def churn(mount):
    """Each command changes the length of several files."""
    stop = threading.Event()

    def run():
        while not stop.is_set():
            for command in ("activate", "deactivate"):
                mount.control(command, "topologies/busy")

    running = in_background(run)
    try:
        yield
    finally:
        stop.set()
        running.result(DEADLINE)


def assert_whole(names, texts):
    assert len(texts) == len(names)
    for name, text in zip(names, texts):
        assert re.fullmatch(WHOLE[name], text), (name, text[:200], text[-200:])


@pytest.mark.parametrize("reader", SCRIPTS)
def test_a_reader_gets_the_whole_file_at_rest(shared_cluster, site, reader):
    assert_whole(WHOLE, read_with(shared_cluster, site, reader, WHOLE))


@pytest.mark.parametrize("reader", sorted(set(SCRIPTS) - {"rsync"}))
def test_a_reader_gets_one_snapshot_under_churn(shared_cluster, site, reader):
    names = 4 * list(WHOLE)
    with churn(site):
        texts = read_with(shared_cluster, site, reader, names)
    assert_whole(names, texts)


@pytest.mark.parametrize("wc", COUNTERS.values(), ids=COUNTERS)
def test_wc_counts_one_snapshot(shared_cluster, site, wc):
    def count(flag, name, times=1):
        script = f"for i in $(seq {times}); do {wc} {flag} {name}; {wc} {flag} < {name}; done"
        lines = shared_cluster.run(script, cwd=site.path).stdout.splitlines()
        return {int(line.split()[0]) for line in lines}

    for name in sorted(set(WHOLE) - {"index"}):
        text = site.read(name)
        assert (count("-l", name), count("-c", name)) == ({text.count("\n")}, {len(text)}), name
    with churn(site):
        assert count("-c", "topologies/busy/status", 40) <= {len("active\n"), len("inactive\n")}
        assert count("-l", "index", 10) == {153}


def test_every_size_is_true(web):
    web.control("deactivate", "topologies/web")
    files = [path for path in web.path.rglob("*") if path.is_file()]
    assert len(files) > 20
    for path in files:
        # Some hold an age or a count that moves, and a log's size is that of its last read.
        wait_until(lambda: len(path.read_bytes()) == path.stat().st_size, f"the size of {path}")


def test_git_can_map_spec_and_events(cluster, mount):
    for ini in (spec(), spec(env={"LONGER": 9000 * "x"}), spec(workers=2)):
        mount.apply("web", ini)
        (cluster.folder / "copy").write_text(ini)
        cluster.run(f"git diff --no-index --exit-code copy {mount.path}/topologies/web/spec")
        assert cluster.run(f"busybox cat {mount.path}/topologies/web/spec").stdout == ini
    done = cluster.run("git diff --no-index /dev/null events", cwd=mount.path, check=False)
    assert done.returncode == 1 and "event=apply" in done.stdout


@pytest.mark.parametrize("tool", ["cat", "head", "busybox head", "coreutils head"])
def test_a_descriptor_s_own_outcome_can_be_read_from_the_shell(cluster, mount, tool):
    mount.submit("web", spec())
    done = cluster.run(f"""exec 3<> control; for n in 1 2 3 4; do
        echo "activate web{80 * ' '}" >&3; {tool} <&3; done""", cwd=mount.path)
    assert re.fullmatch("(ok: activate web: .*\n){4}", done.stdout)


def test_node_reads_one_file_many_times_at_once(shared_cluster, site):
    script = """const run = async () => { for (let i = 0; i < 200; i++)
            fs.writeFileSync(1, await fs.promises.readFile("topologies/busy/status")); };
        for (let i = 0; i < 8; i++) run();"""
    with churn(site):
        lines = shared_cluster.run(f"node -e '{script}'", cwd=site.path).stdout.splitlines()
    assert set(lines) == {"active", "inactive"} and len(lines) == 1600


@pytest.mark.parametrize("cat", CATS.values(), ids=CATS)
def test_a_file_that_was_empty_is_read_when_it_is_not(cluster, mount, cat):
    def read(name):
        return cluster.run(f"{cat} topologies/web/{name}", cwd=mount.path).stdout

    [pid] = run_healthy(mount, "web", spec())
    assert read("errors") == "" and read("control").startswith("activate")
    os.kill(pid, signal.SIGKILL)
    with fails_with(errno.EINVAL):
        mount.control("dance", "topologies/web")
    assert read("control").startswith("error: ")
    assert "exit=SIGKILL" in wait_until(lambda: read("errors"))


@pytest.mark.parametrize("cat", CATS.values(), ids=CATS)
@pytest.mark.parametrize("output", ["", "> ~/out"], ids=["pipe", "file"])
def test_every_cat_waits_and_fails_when_the_wait_does(cluster, web, cat, output):
    def start(condition):
        reader = cluster.spawn(f"exec {cat} wait/topologies/web/{condition} {output}", cwd=web.path,
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        web.wait_parked(reader.pid)
        return reader

    reader = start("inactive")
    web.control("deactivate web")
    printed, said = reader.communicate(timeout=DEADLINE)
    printed = (cluster.folder / "home/out").read_text() if output else printed
    assert (reader.returncode, printed, said) == (0, "inactive\n", "")

    web.control("activate web")
    web.apply("web", spec("exec sleep 999", heartbeat="notify"))
    reader = start("deployed")
    web.control("rollback web 1")
    printed, said = reader.communicate(timeout=DEADLINE)
    assert (reader.returncode, printed) == (1, "") and "cancel" in said

    reader = start("inactive")
    reader.terminate()
    reader.communicate(timeout=DEADLINE)
    assert reader.returncode == -signal.SIGTERM


@pytest.mark.parametrize("cat", CATS.values(), ids=CATS)
def test_every_cat_fails_on_the_log_of_a_host_that_is_down(cluster, cat):
    mount = cluster.add_mount(command_timeout=1, heartbeat_timeout=DEADLINE)
    node = cluster.add_supervisor()
    run_healthy(mount, "web", spec())
    power_off(node)
    done = cluster.run(f"{cat} topologies/web/logs/0", cwd=mount.path, check=False)
    assert (done.returncode, done.stdout) == (1, "") and "No route to host" in done.stderr


@pytest.mark.parametrize("tool, status", [("cat", 0), ("sed -n p", 4)])
def test_after_ctrl_z_a_wait_goes_on_or_fails_but_never_passes(cluster, web, tool, status):
    reader = cluster.spawn(f"exec {tool} wait/topologies/web/inactive", cwd=web.path,
                           stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    web.wait_parked(reader.pid)
    reader.send_signal(signal.SIGSTOP)
    wait_until(lambda: is_stopped(reader.pid))
    reader.send_signal(signal.SIGCONT)
    if status == 0:
        web.wait_parked(reader.pid)
        web.control("deactivate web")
    assert reader.communicate(timeout=DEADLINE)[0] == ("" if status else "inactive\n")
    assert reader.returncode == status


def test_handles_share_a_snapshot_and_one_user_s_are_capped(cluster):
    mount = cluster.add_mount(heartbeat_timeout=DEADLINE)
    path = mount / "audit"
    mount.submit("web", spec())
    mount.control("\n".join(250 * [f"activate web --reason {4000 * '.'}"]))
    fitting = (128 << 20) // path.stat().st_size
    assert 100 < fitting < 150

    with contextlib.ExitStack() as handles:
        for _ in range(3 * fitting):
            handles.enter_context(path.open())
        # Each of these holds a text that no other has.
        with fails_with(errno.EMFILE):
            for opened in range(2 * fitting):
                mount.control("activate web")
                handles.enter_context(path.open())
        assert abs(opened - fitting) < 4
    wait_until(path.read_text)
