"""Schedules, on mounts whose wall clock the tests set."""

import pytest

from harness import spec, stays, wait_equal, wait_until
from harness.clock import Clock, seconds
from harness.scheduler import refusal

DAY = "2030-03-04"


@pytest.fixture
def clock(cluster):
    return Clock(cluster, f"{DAY}T00:10:00Z")


@pytest.fixture
def mount(cluster, clock):
    leader = cluster.add_mount(prefix=clock.prefix)
    cluster.add_supervisor()
    return leader


def hourly(command="echo due $TOPOFS_JOB_DUE", **keys):
    return spec(command, **{"kind": "job", "schedule": "@hourly", **keys})


def runs(mount):
    return [(run["due"][11:16], run["result"]) for run in mount.records("topologies/job/runs")]


def wait_runs(mount, *expected):
    wait_equal(lambda: runs(mount), list(expected))


def test_a_submit_shows_the_next_three_times_in_its_zone(mount):
    outcome = mount.submit("job", hourly(schedule="30 2 * * Sun", timezone="america/new york"))
    assert outcome.endswith("active: due Sun 2030-03-10 03:00 EDT, Sun 2030-03-17 02:30 EDT and "
                            "Sun 2030-03-24 02:30 EDT")
    assert mount.info("job")["next-run"] == "2030-03-10T07:00:00Z" and runs(mount) == []
    assert (f'topofs_job_next_run_timestamp_seconds{{topology="job"}} '
            f'{seconds("2030-03-10T07:00:00Z"):.0f}\n') in mount.read("metrics")
    mount.stage("bad", hourly(schedule="0 30 2 * * *"))
    code, message = refusal(mount, "submit bad")
    assert code == "EINVAL" and "bad.ini:7: schedule: it has 6 fields" in message


def test_a_run_starts_at_its_time_and_not_at_a_tick(cluster, clock):
    mount = cluster.add_mount(prefix=clock.prefix, monitor_interval=1000)
    cluster.add_supervisor()
    clock.set(f"{DAY}T00:59:57Z")
    due = mount.submit("job", hourly(schedule="* * * * *")).split()[-3:-1]
    mount.wait("job", "finished", 90)
    [run] = mount.records("topologies/job/runs")
    assert run["started"] >= run["due"] and due[0] == DAY
    assert f"\ndue {run['due']}\n" in mount.read("topologies/job/logs/0")


def test_an_outage_runs_only_the_newest_time_and_a_step_back_repeats_none(mount, clock):
    mount.submit("job", hourly())
    mount.stop()
    clock.set(f"{DAY}T05:20:00Z")
    mount.start()
    wait_runs(mount, ("05:00", "done"))
    [missed] = mount.events(event="runs-missed")
    assert (missed["first"], missed["before"]) == (f"{DAY}T01:00:00Z", f"{DAY}T05:00:00Z")

    clock.set(f"{DAY}T03:30:00Z")
    mount.control("deactivate job")
    assert "06:00 UTC, " in mount.control("activate job")
    clock.set(f"{DAY}T05:30:00Z")
    stays(lambda: len(runs(mount)) == 1, 0.6)
    clock.set(f"{DAY}T06:00:00Z")
    wait_runs(mount, ("05:00", "done"), ("06:00", "done"))


def test_a_stored_time_that_is_over_a_day_ahead_is_reset(mount, clock):
    mount.submit("job", hourly())
    clock.set("2090-01-01T07:30:00Z")
    wait_runs(mount, ("07:00", "done"))
    clock.set(f"{DAY}T00:30:00Z")
    wait_until(lambda: mount.events(event="schedule-reset", stored="2090-01-01T07:00:00Z"))
    assert mount.info("job")["next-run"] == f"{DAY}T01:00:00Z"


def test_neither_activate_nor_a_new_schedule_catches_up(mount, clock):
    mount.submit("job", hourly(schedule="@daily"))
    clock.set(f"{DAY}T02:30:00Z")
    mount.apply("job", hourly())
    mount.control("deactivate job")
    assert mount.info("job")["next-run"] == "-"
    clock.set(f"{DAY}T04:30:00Z")
    mount.control("activate job")
    assert mount.info("job")["next-run"] == f"{DAY}T05:00:00Z"
    stays(lambda: runs(mount) == [], 0.6)


def test_a_long_run_outlasts_the_leader_and_the_next_times_are_skipped(cluster, mount, clock):
    """chronos#411."""
    standby = cluster.add_mount(prefix=clock.prefix)
    release = cluster.make_folder("gate") / "open"
    mount.submit("job", hourly(f"until test -e {release}; do sleep 0.02; done"))
    clock.step(3600)
    wait_runs(standby, ("01:00", "running"))
    mount.kill()
    for hour in range(2, 24):
        clock.step(3600)
        wait_until(lambda: runs(standby)[-1] == (f"{hour:02}:00", "skipped"))
    assert runs(standby)[0] == ("01:00", "running") and len(runs(standby)) == 21
    release.touch()
    standby.wait("job", "finished")
    assert len(runs(standby)) == 20 and standby.health("job") == "healthy"


def test_a_leader_without_the_zone_says_so_and_runs_nothing(cluster, mount, clock):
    mount.submit("job", hourly(timezone="Asia/Tokyo"))
    mount.stop()
    zones = cluster.folder / "zones"
    other = cluster.add_mount(prefix=[*clock.prefix, f"TZDIR={zones}"])
    clock.step(3600)
    wait_until(lambda: other.events(event="health", to="down", reason="unknown-zone"))
    other.stage("new", hourly(timezone="Asia/Tokyo"))
    assert "install tzdata" in refusal(other, "submit new")[1] and runs(other) == []
    zones.symlink_to("/usr/share/zoneinfo")
    wait_runs(other, ("01:00", "done"))
