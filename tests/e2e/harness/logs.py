"""Workers that write numbered lines on cue, and followers of their logs."""

import re

from .waiting import wait_until

TAILS = {f"{name} {flag}": f"{tail} {flag}" for flag in ("-f", "-F")
         for name, tail in [("gnu", "tail -s 0.01"), ("busybox", "busybox tail")]}
MARKER = re.compile(r"--- topofs .* ---")
MISSING = re.compile(r"--- topofs mount: some output (is|may be) missing here: .* ---")


class Talker:
    """A worker's `command`, which copies to its output what the test says."""

    def __init__(self, cluster, name="talk", on_stop=":"):
        self._folder = cluster.make_folder(name)
        self.command = (f'cd {self._folder}; trap "{on_stop}; exit" TERM; while :; do '
                        'if [ -e next ]; then cat next; rm next; else sleep 0.02; fi; done')
        self.count = 0

    def say(self, text):
        """Returns once the worker has written it."""
        (self._folder / "draft").write_bytes(text if isinstance(text, bytes) else text.encode())
        (self._folder / "draft").chmod(0o644)
        (self._folder / "draft").rename(self._folder / "next")
        wait_until(lambda: not (self._folder / "next").exists())

    def say_lines(self, count):
        """Each has 100 bytes."""
        self.say("".join(f"<{self.count + n:097}>\n" for n in range(count)))
        self.count += count


def numbers_in(text):
    return [int(number) for number in re.findall(r"^<(\d{97})>$", text, re.M)]


def count_gaps(text):
    """Checks that the numbered lines rise, and that a marker stands for any that are missing."""
    gaps, expected, is_marked = 0, 0, False
    for line in text.splitlines():
        is_marked |= bool(MISSING.fullmatch(line))
        for number in numbers_in(line):
            assert number == expected or (is_marked and number > expected), (expected, number)
            gaps += number > expected
            expected, is_marked = number + 1, False
    return gaps


class Follower:
    """Runs one of TAILS from the first line of the logs, with its errors in its output."""

    def __init__(self, mount, tail="gnu -f", logs="topologies/talk/logs/0"):
        self._file = mount.cluster.folder / f"{mount.name} {tail}"
        with self._file.open("w") as output:
            self.process = mount.cluster.spawn(f"exec {TAILS[tail]} -n +1 {logs}", cwd=mount.path,
                                               stdout=output, stderr=output)
        self.wait_for("started version")

    def text(self):
        return self._file.read_text()

    def wait_for(self, text):
        wait_until(lambda: text in self.text(), f"{text!r} in {self._file}")

    def wait_for_all(self, talker):
        self.wait_for(f"<{talker.count - 1:097}>\n")

    def assert_has_each_line_once(self, talker):
        self.wait_for_all(talker)
        assert numbers_in(self.text()) == list(range(talker.count))
        assert not MISSING.search(self.text()) and "tail:" not in self.text()
