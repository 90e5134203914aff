"""Requests under wrk's load, through HAProxy with its retries off. tests/load has the long form."""

from harness import wait_until
from harness.serving import LOSSLESS_KEYS, Service, assert_none_failed


def test_no_request_is_lost(cluster):
    service = Service(cluster, {"workers": 2})
    with service.load(most_seconds=120) as totals:
        service.deploy_bad_version()
        service.restart()
        service.scale(3)
        service.drain()
        service.scale(2)
        service.deploy_and_kill_leader()
    assert_none_failed(totals)


def test_the_same_load_loses_requests_without_the_keys(cluster):
    service = Service(cluster, {**dict.fromkeys(LOSSLESS_KEYS), "workers": 2, "ready-after": 0.1})
    with service.load(most_seconds=120) as totals:
        service.deploy()
    assert totals["socket"] + totals["status"] > 0

    with service.load(most_seconds=120) as totals:
        service.apply(status=500)
        service.mount.wait("web", "deployed")
        wait_until(lambda: service.served()["/quick"] > 10)
    assert totals["status"] > 0
