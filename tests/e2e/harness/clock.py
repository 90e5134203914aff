"""A wall clock that a test sets, for the daemons that start behind `prefix`: see wall_clock.c."""

import time
from datetime import datetime

from . import BUILD


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Clock:
    def __init__(self, cluster, start):
        self._file = cluster.folder / "clock"
        options = cluster.environment.get("ASAN_OPTIONS", "")
        self.prefix = ["env", f"LD_PRELOAD={BUILD}/tests/e2e/wall_clock.so",
                       f"ASAN_OPTIONS={options}:verify_asan_link_order=0",
                       f"WALL_CLOCK={self._file}"]
        self._offset = 0
        self.set(start)

    def now(self):
        return time.time() + self._offset

    def set(self, text):
        """Takes a time as topofs writes it. The clock runs on from there."""
        self.step(seconds(text) - self.now())

    def step(self, change):
        self._offset += change
        draft = self._file.with_suffix(".new")
        draft.write_text(str(round(self._offset * 1e6)))
        draft.rename(self._file)
