"""The README and docs/: their shell examples run, and their links lead somewhere."""

import os
import re
import shutil

import pytest

from harness import ORDINARY_USER, REPOSITORY

PAGES = {str(path.relative_to(REPOSITORY)): path.read_text()
         for path in sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])}
EXAMPLES = {name: "".join(re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S))
            for name, text in PAGES.items()}
# It needs several supervisors, and test_runbook.py runs it.
del EXAMPLES["docs/runbook.md"]

MOUNT = "mkdir ~/cluster; topofs ~/cluster; cd ~/cluster\n"
# The examples use the default ports. Root can keep them from the rest of the machine.
OWN_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@pytest.mark.parametrize("page", [name for name, script in EXAMPLES.items() if script])
def test_examples_run(cluster, page):
    shutil.copytree(REPOSITORY / "examples", cluster.folder / "examples")
    mounts_itself = re.search(r"\btopofs ~/cluster", EXAMPLES[page])
    script = "set -ex\n" + ("" if mounts_itself else MOUNT) + EXAMPLES[page]
    cluster.run(script, user=ORDINARY_USER, fuse=True, timeout=100,
                prefix=OWN_NETWORK if os.geteuid() == 0 else ())


def anchors(text):
    prose = re.sub(r"^```.*?^```", "", text, flags=re.M | re.S)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose, re.M)}


def test_links_lead_somewhere():
    broken = []
    for name, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
            path = (REPOSITORY / name).parent / target if target else REPOSITORY / name
            if not path.exists() or (anchor and anchor not in anchors(path.read_text())):
                broken.append(f"{name}: {target}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if name != "README.md" and name not in PAGES["README.md"]] == []


def test_the_code_that_architecture_names_exists():
    page = PAGES["docs/architecture.md"]
    paths = re.findall(r"`((?:src|include|mountd|tests)/[\w/.]*)`", page)
    assert [path for path in paths
            if "FOLDER" not in path and not (REPOSITORY / path).exists()] == []
    steps = re.findall(r"^\| `(\S+\.c)` \| (.*?) \|", page, re.M)
    assert steps
    assert [(path, name) for path, names in steps for name in re.findall(r"\w+", names)
            if not re.search(rf"^\w.*\b{name}\(", (REPOSITORY / path).read_text(), re.M)] == []
