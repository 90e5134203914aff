"""A row of the table: what was measured, what it is compared with, and the target."""

import math
import statistics
from dataclasses import dataclass

SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")],
    "B": [(1e6, "MB"), (1e3, "kB"), (1, "B")],
    "%": [(1, "%")],
    "/s": [(1, "/s")],
    "": [(1, "")],
}


def number(value):
    """Three significant digits, and no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def quantity(value, unit):
    scales = SCALES[unit]
    size, name = next((scale for scale in scales if value >= scale[0]), scales[-1])
    return f"{number(value / size)} {name}".strip()


def percentile(values, share):
    """By nearest rank: of fewer than 100 values, the p99 is the largest."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


@dataclass
class Figure:
    """`value` is the one that is judged, and `tail` the p99 if there are several."""

    value: float
    unit: str = "s"
    tail: float | None = None

    @classmethod
    def of(cls, samples, unit="s"):
        return cls(statistics.median(samples), unit, percentile(samples, 0.99))

    def __str__(self):
        text = quantity(self.value, self.unit)
        return text if self.tail is None else f"{text} ({quantity(self.tail, self.unit)})"


def _row(work, ours, against="", ratio="", target="", met=None):
    verdict = {None: "", True: "met", False: "**missed**"}[met]
    return [work, str(ours), against, ratio, target, verdict]


def _ratio(above, below):
    text = f"{number(above.value / below.value)} ×"
    return f"{text} ({number(above.tail / below.tail)} ×)" if above.tail and below.tail else text


def at_most(factor, work, ours, name, theirs):
    return _row(work, ours, f"{name}: {theirs}", _ratio(ours, theirs), f"≤ {factor} ×",
                ours.value <= factor * theirs.value)


def at_least(factor, work, ours, name, theirs):
    return _row(work, ours, f"{name}: {theirs}", _ratio(ours, theirs), f"≥ {factor} ×",
                ours.value >= factor * theirs.value)


def beats(factor, work, ours, name, theirs):
    """`theirs` is None for a peer that is not installed."""
    word = "faster" if ours.unit == "s" else "smaller"
    target = f"≥ {factor} × {word}"
    if not theirs:
        return [work, str(ours), f"{name}: not installed", "", target, "not measured"]
    return _row(work, ours, f"{name}: {theirs}", f"{_ratio(theirs, ours)} {word}", target,
                theirs.value >= factor * ours.value)


def within(limit, work, ours, against=""):
    return _row(work, ours, against, target=f"≤ {quantity(limit, ours.unit)}",
                met=ours.value <= limit)


def noted(work, ours, against=""):
    return _row(work, ours, against)
