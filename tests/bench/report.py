"""The results as Markdown, and the plot beside it."""

import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path

import plot

HEADER = ["Work", "topofs", "Against", "Ratio", "Target", "Result"]
BEGIN = "<!-- `make bench-docs` writes from here -->\n"
END = "<!-- to here -->\n"


def describe_machine():
    processor = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"{len(os.sched_getaffinity(0))} cores of "
            f"{processor[1] if processor else platform.machine()}, {memory:.0f} GiB, "
            f"Linux {platform.release().split('-')[0]}, "
            f"{platform.freedesktop_os_release()['PRETTY_NAME']}")


def processor_time():
    """Ticks so far: those that a virtual machine's host has withheld, and all."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[-1], sum(ticks)


def _lines(rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _table(rows):
    return _lines([HEADER, ["---"] * len(HEADER), *rows])


@dataclass
class Result:
    """What one part has found."""

    title: str
    machine: str = field(default_factory=describe_machine)
    stolen: float = 0
    rows: list = field(default_factory=list)
    peers: list = field(default_factory=list)
    curves: dict = field(default_factory=dict)

    def add(self, *rows):
        """Shows them at once, since a part takes minutes."""
        print(_lines(rows) if self.rows else _table(rows), end="", flush=True)
        self.rows += rows


def _render(result, page):
    """Writes the plot, if it has one, and returns its section of the page."""
    against = f", against {' and '.join(result.peers)}" if result.peers else ""
    withheld = (f" The virtual machine's host withheld {result.stolen:.0%} of the processors' time."
                if result.stolen >= 0.01 else "")
    parts = [f"### {result.title}\n", _table(result.rows),
             f"Measured on {result.machine}{against}.{withheld}\n"]
    if result.curves:
        page.with_suffix(".svg").write_text(plot.cost_against_size(result.curves))
        parts.append(f"![Cost against the number of topologies]({page.stem}.svg)\n")
    return "\n".join(parts) + "\n"


def write(results, page):
    page.write_text("".join(_render(result, page) for result in results.values()))


def publish(results, titles, page):
    """A part that has not been run here keeps the section that the page has."""
    before, rest = page.read_text().split(BEGIN)
    shown, after = rest.split(END)
    sections = {title: f"### {title}\n{text}" for title, text in
                re.findall(r"^### (.*)\n((?:(?!### ).*\n)*)", shown, re.M)}
    sections.update({result.title: _render(result, page) for result in results.values()})
    tables = "".join(sections.get(title, "") for title in titles)
    page.write_text(f"{before}{BEGIN}\n{tables}{END}{after}")
