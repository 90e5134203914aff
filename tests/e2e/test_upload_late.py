"""An upload that ends after its mount's session, when the leader has given its object up."""

import errno
import os
import threading

import pytest

from harness import in_background, spec, wait_equal, wait_until
from harness.stores import Scripted


class LateStore(Scripted):
    """An object appears only once `release` is set. The second DELETE waits for `go_on`."""

    def __init__(self):
        super().__init__(otherwise=self._serve)
        self.kept, self.deletes = set(), 0
        self.began, self.release, self.go_on = (threading.Event() for _ in range(3))

    def _serve(self, request):
        if request.command == "PUT":
            request.read_body()
            self.began.set()
            self.release.wait(60)
            self.kept.add(request.path)
            request.reply(201)
            return
        self.kept.discard(request.path)
        self.deletes += 1
        if self.deletes == 2:
            self.go_on.wait(60)
        request.reply(204)


@pytest.mark.parametrize("record_is_gone", [True, False], ids=["record gone", "record discarded"])
def test_an_object_that_arrives_after_its_last_delete_is_removed(cluster, record_is_gone):
    def records():
        return client.get_children(f"{cluster.root}/objects")

    with LateStore() as store:
        settings = {"store": store.url, "store_retention": 0.1, "cleanup_interval": 0.1,
                    "command_timeout": 30}
        cluster.add_mount(**settings)
        sender = cluster.add_mount(session_timeout=1.5, **settings)
        client = cluster.client()
        sender.stage("web", spec(), {"model": os.urandom(600_000)})
        answer = in_background(sender.control, "submit web")
        wait_until(store.began.is_set)
        sender.freeze()
        wait_equal(lambda: store.deletes, 2)
        if record_is_gone:
            store.go_on.set()
            wait_equal(records, [])

        store.release.set()
        wait_until(lambda: store.kept)
        sender.thaw()
        assert answer.exception(30).errno == errno.EROFS
        # The mount handles its messages in order, so it has then ended the upload.
        sender.submit("other", spec())
        store.go_on.set()
        wait_equal(lambda: (store.kept, records()), (set(), []))
