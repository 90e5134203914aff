"""examples/git-sync keeps a cluster equal to a folder in git."""

import shlex
import shutil

import pytest

from harness import REPOSITORY, crashing, spec, wait_equal
from harness.scheduler import pids, run_healthy


class Checkout:
    def __init__(self, mount):
        self.mount = mount
        self.folder = mount.cluster.make_folder("our repo") / "$(topologies) *"
        self.folder.mkdir()
        mount.cluster.run("git init -q", cwd=self.folder.parent)
        self.commit({"README.md": "Not a topology.\n", "notes/todo.txt": "Nor is this.\n"})

    def commit(self, files):
        """None removes a file or a folder."""
        for name, text in files.items():
            path = self.folder / name
            if text is None:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
                continue
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)
        self.mount.cluster.run("git add -A && git -c user.name=t -c user.email=t commit -qm -",
                               cwd=self.folder)

    def sync(self, *options, folder=None, label="ops", status=0):
        command = [REPOSITORY / "examples/git-sync", *options, self.mount.path,
                   folder or self.folder, label]
        done = self.mount.cluster.run(shlex.join(map(str, command)), check=False)
        assert (done.returncode, self.mount.list("inbox")) == (status, []), done
        return done.stdout + done.stderr

    def commands(self):
        return [(event["event"], event["topology"]) for event in self.mount.records("audit")
                if event.get("reason", "").startswith("git-sync ")]


@pytest.fixture
def checkout(mount):
    return Checkout(mount)


def test_it_applies_what_is_there_and_kills_only_its_own(mount, checkout):
    run_healthy(mount, "by-hand", spec())
    checkout.commit({"nap.ini": spec(message_timeout=0).replace("\n", "\r\n").rstrip(),
                     "web/topology.ini": spec("./run"), "web/run": "#!/bin/sh\nexec sleep 1000\n"})
    (checkout.folder / "uncommitted.ini").write_text(spec())

    dry_run = checkout.sync("--dry-run")
    assert dry_run.count("worker=0 action=start") == 2 and mount.list("topologies") == ["by-hand"]
    assert checkout.sync().startswith(dry_run)
    assert mount.list("topologies") == ["by-hand", "nap", "web"]
    (checkout.folder / "uncommitted.ini").unlink()
    mount.wait("web", "deployed")
    first = pids(mount, "web")
    assert checkout.sync() == ""

    checkout.commit({"nap.ini": None, "web/topology.ini": spec("./run", workers=2)})
    assert checkout.sync(folder=checkout.folder / "notes", label="op") == ""
    checkout.sync()
    mount.wait("web", "deployed")
    assert mount.list("topologies") == ["by-hand", "web"] and pids(mount, "web")[:-1] == first

    checkout.commit({"web/run": "#!/bin/sh\nexec sleep 2000\n"})
    checkout.sync()
    checkout.commit({"web": None})
    checkout.sync()
    assert checkout.sync() == "" and mount.status("web") == "killed"
    assert checkout.commands() == [("apply", "nap"), ("apply", "web"), ("apply", "web"),
                                   ("kill", "nap"), ("apply", "web"), ("kill", "web")]


def test_a_version_that_was_rolled_back_is_not_tried_again(mount, checkout):
    checkout.commit({"web.ini": spec(auto_rollback="on")})
    checkout.sync()
    mount.wait("web", "deployed")
    checkout.commit({"web.ini": crashing(auto_rollback="on")})
    checkout.sync()
    wait_equal(lambda: [mount.info("web")[key] for key in ("version", "rollout")], ["3", "done"])

    checkout.commit({"other.ini": spec()})
    assert "this version of web was rolled back" in checkout.sync(status=1)
    assert mount.info("web")["version"] == "3" and "other" in mount.list("topologies")

    checkout.commit({"web.ini": crashing("exit 2")})
    checkout.sync()
    wait_equal(lambda: mount.info("web")["rollout"], "failed")
    assert "the rollout of web has failed" in checkout.sync(status=1)

    checkout.commit({"web.ini": spec("sleep 2000", auto_rollback="on")})
    checkout.sync()
    mount.wait("web", "deployed")
    assert mount.info("web")["version"] == "5"


def test_one_bad_file_changes_nothing(mount, checkout):
    checkout.commit({"old.ini": spec()})
    checkout.sync()
    checkout.commit({"old.ini": None, "new.ini": spec()})

    for name, text, complaint in [
            ("typo.ini", spec(worker=2), 'unknown key "worker"'),
            ("new/topology.ini", spec(), "both new.ini and new/"),
            ("x\nkill old 0\n.ini", spec(), r"$'x\nkill old 0\n' is no name"),
            ("$(touch ran) *.ini", spec(), "'$(touch ran) *' is no name"),
            ("--inactive/topology.ini", spec(), "'--inactive' is no name")]:
        checkout.commit({name: text})
        assert complaint in checkout.sync(status=1)
        checkout.commit({name: None})
    (checkout.folder / "link.ini").symlink_to("new.ini")
    checkout.commit({})
    assert "is a link" in checkout.sync(status=1)
    (checkout.folder / "empty").mkdir()
    assert "no such folder" in checkout.sync(folder=checkout.folder / "empty", status=1)

    assert checkout.commands() == [("apply", "old")]
    assert list(checkout.folder.parent.rglob("ran")) == []
