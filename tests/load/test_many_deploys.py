"""The long form of tests/e2e/test_load.py."""

import pytest

from harness import wait_until
from harness.serving import Service, assert_none_failed

MOST_SECONDS = 600


@pytest.mark.timeout(MOST_SECONDS)
def test_no_request_is_lost_in_20_deploys(cluster):
    service = Service(cluster, {"workers": 4})
    with service.load(MOST_SECONDS) as totals:
        for _ in range(20):
            service.deploy()
        service.restart()
        service.drain()
        service.scale(6)
        service.scale(1)
        service.scale(4)
        service.deploy_bad_version()
        for _ in range(3):
            service.deploy_and_kill_leader()
            service.revive_leader()
    assert_none_failed(totals)


@pytest.mark.parametrize("keys", [
    {"stop-delay": None},
    {"stop-signal": None},
    {"max-surge": None, "max-unavailable": None, "workers": 1},
], ids=lambda keys: next(iter(keys)))
def test_requests_are_lost_without_one_of_the_keys(cluster, keys):
    """A loss may need bad luck, so it deploys until one comes."""
    service = Service(cluster, {"workers": 2, **keys})

    def lost_in_a_deploy():
        with service.load(MOST_SECONDS) as totals:
            service.deploy()
        print(f"wrk: {dict(totals)}")
        return totals["socket"] + totals["status"]

    wait_until(lost_in_a_deploy, timeout=90)
