"""Due times against those of cronsim, over seeded schedules, zones and changes of the clocks.

We differ from cronsim in two ways, both only for a schedule whose minute or hour starts with "*":
see test_where_we_differ. For such a schedule near a change, cronsim gives only the local times
that match, and `by_the_manual` applies the rule of docs/jobs.md to them.
"""

import itertools
import random
import subprocess
import sys
import zoneinfo
from datetime import datetime, timedelta, timezone

import pytest

from harness import BUILD, checked_environment

sys.path.append(str(BUILD / "cronsim-2.9"))
from cronsim import CronSim, CronSimError  # noqa: E402

CASES = 1500
COUNT = 6
ZONES = sorted(zoneinfo.available_timezones() - {"localtime"})
# Among them are changes at midnight, of half an hour, of two hours, and one that skips a whole day.
ODD_ZONES = ["Europe/Berlin", "America/New_York", "America/Santiago", "America/Havana",
             "Australia/Lord_Howe", "Antarctica/Troll", "Africa/Casablanca", "Europe/Dublin",
             "Pacific/Chatham", "Pacific/Apia", "America/Nuuk", "Asia/Beirut"]
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
WEEKDAYS = "sun mon tue wed thu fri sat".split()


def ours(cases):
    lines = "".join(f"{zone}|{after}|{COUNT}|{schedule}\n" for schedule, zone, after in cases)
    output = subprocess.check_output([BUILD / "tests/cron/due_times"], input=lines, text=True,
                                     env=checked_environment())
    return [None if line == "refused" else list(map(int, line.split()))
            for line in output.splitlines()]


def first_after(after, times):
    """cronsim gives a time again for each that a gap skips."""
    later = (time for time in times if time > after)
    return [time for time, _ in itertools.islice(itertools.groupby(later), COUNT)]


def by_cronsim(schedule, zone, after):
    start = datetime.fromtimestamp(after, zone)
    return first_after(after, (int(time.timestamp()) for time in CronSim(schedule, start)))


def offset(zone, time):
    return datetime.fromtimestamp(time, zone).utcoffset()


def find_change(zone, low, high):
    """The first second with the offset that `high` has."""
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if offset(zone, middle) == offset(zone, high) else (middle, high)
    return high


def by_the_manual(schedule, zone, after):
    start = datetime.fromtimestamp(after, zone).replace(tzinfo=None) - timedelta(hours=3)
    times = set()
    for local in CronSim(schedule, start):
        first, second = (int(local.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
        later = sorted(time for time in times if time > after)
        if len(later) >= COUNT and min(first, second) > later[COUNT - 1]:
            return later[:COUNT]
        if first > second:
            times.add(find_change(zone, second, first))
        else:
            times |= {first, second} if schedule.split()[1].startswith("*") else {first}


def draw_field(dice, least, most, names=(), likely=None):
    def value(number):
        if number - least < len(names) and dice.random() < 0.5:
            return dice.choice([str.lower, str.upper, str.title])(names[number - least])
        return str(number)

    def item():
        first = likely if likely is not None and dice.random() < 0.6 else dice.randint(least, most)
        last, step = dice.randint(first, most), dice.randint(1, most // 2)
        span = f"{value(first)}-{value(last)}"
        return dice.choice([value(first), value(first), span, f"{span}/{step}", f"*/{step}",
                            f"{value(first)}/{step}"])

    return ",".join(item() for _ in range(dice.choice([1, 1, 1, 2, 3])))


def draw_case(dice):
    """Most start shortly before the next change of the clocks, and are due near it."""
    zone = zoneinfo.ZoneInfo(dice.choice(ODD_ZONES if dice.random() < 0.6 else ZONES))
    # Past the changes that a zone's file lists, GLib misreads Ireland's rule, which has a negative
    # daylight saving in winter.
    last = 1_900_000_000 if zone.key in ("Europe/Dublin", "Eire") else 2_500_000_000
    after = dice.randrange(1_300_000_000, last)
    months = (after + month * 2_500_000 for month in range(1, 13))
    later = next((time for time in months if offset(zone, time) != offset(zone, after)), None)
    near = find_change(zone, after, later) if later and dice.random() < 0.8 else after
    hour = datetime.fromtimestamp(near - dice.randint(0, 1), zone).hour + dice.randint(-1, 1)
    fields = [draw_field(dice, 0, 59), draw_field(dice, 0, 23, likely=hour % 24),
              draw_field(dice, 1, 31), draw_field(dice, 1, 12, MONTHS),
              draw_field(dice, 0, 7, WEEKDAYS)]
    stars = [0.15, 0.3, 0.7, 0.8, 0.7]
    schedule = " ".join("*" if dice.random() < share else field
                        for field, share in zip(fields, stars))
    return schedule, zone, near + dice.randint(-7200, 3600)


@pytest.mark.parametrize("seed", range(3))
def test_the_next_times_agree(seed):
    dice = random.Random(seed)
    cases = [draw_case(dice) for _ in range(CASES)]
    met_changes = compared_directly = 0
    for case, times in zip(cases, ours(cases), strict=True):
        schedule, zone, after = case
        try:
            assert times == by_the_manual(*case), case
        except CronSimError:
            assert times is None, case
            continue
        span = range(after - 10800, times[-1] + 2_500_000, 2_500_000)
        meets_change = len({offset(zone, time) for time in span}) > 1
        met_changes += meets_change
        if not meets_change or not any(field.startswith("*") for field in schedule.split()[:2]):
            assert times == by_cronsim(*case), case
            compared_directly += 1
    assert met_changes > CASES / 3 and compared_directly > CASES / 2


@pytest.mark.parametrize("schedule, start, our_times, cronsims", [
    # Skipped times give one run after the gap. cronsim, as Debian's cron, gives none.
    ("30 * * * *", "2030-03-31T00:00", "31 00:30, 31 01:00, 31 01:30",
     "31 00:30, 31 01:30, 31 02:30"),
    # A schedule that names its hour does not run in that hour again. With cronsim, it does.
    ("*/30 2 * * *", "2030-10-26T23:00", "27 00:00, 27 00:30, 28 01:00",
     "27 00:00, 27 00:30, 27 01:00"),
])
def test_where_we_differ(schedule, start, our_times, cronsims):
    def in_utc(times):
        return ", ".join(f"{datetime.fromtimestamp(time, timezone.utc):%d %H:%M}"
                         for time in times[:3])

    after = int(datetime.fromisoformat(start + "Z").timestamp())
    case = schedule, zoneinfo.ZoneInfo("Europe/Berlin"), after
    assert (in_utc(ours([case])[0]), in_utc(by_cronsim(*case))) == (our_times, cronsims)
