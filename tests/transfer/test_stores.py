"""PUT, GET and DELETE against each kind of store, and downloads."""

import base64
import gzip
import os
import random
import signal
import subprocess

import pytest
from harness import BUILD, is_alive, wait_until
from harness.stores import S3, Scripted, WebDav
from jobs import fails, finish, program_of, run, sha256, start, succeeds

BODY = random.Random(1).randbytes(5_000_000)
SMALL = b"a small file\n"


@pytest.fixture
def put(tmp_path):
    (tmp_path / "body").write_bytes(BODY)
    return lambda settings, **job: run("put", settings=settings, object="web-1.tar",
                                       file=tmp_path / "body", sha256=sha256(BODY), **job)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def download(url, body=SMALL, **job):
    return run("get", url=url, sha256=sha256(body), **job)


def check_round_trip(settings, data, put, out, **job):
    job.update(settings=settings, object="web-1.tar")
    assert succeeds(put(settings, env=job.get("env"))).done == len(BODY)
    assert os.listdir(data) == ["web-1.tar"]
    succeeds(run("get", path=out / "got", sha256=sha256(BODY), **job))
    assert (out / "got").read_bytes() == BODY and (out / "got").stat().st_mode & 0o777 == 0o600
    fails(run("get", path=out / "bad", sha256="0" * 64, **job), "EINVAL", "0" * 64, sha256(BODY))
    for _ in range(2):
        succeeds(run("delete", **job))
    fails(run("get", path=out / "gone", sha256="0" * 64, **job), "ENOENT", settings["store"])
    assert os.listdir(data) == [] and os.listdir(out) == ["got"]


def test_a_folder_store(tmp_path, put, out):
    store = tmp_path / "store"
    fails(put({"store": store}), "EROFS", store, "mount it")
    store.mkdir()
    (store / ".web-1.tar.partial").touch()
    succeeds(run("delete", settings={"store": store}, object="web-1.tar"))
    check_round_trip({"store": store}, store, put, out)
    for folder_mode, mode in ((0o755, 0o600), (0o2770, 0o640)):
        store.chmod(folder_mode)
        succeeds(put({"store": store}))
        assert (store / "web-1.tar").stat().st_mode & 0o777 == mode


def test_a_folder_store_that_has_no_unnamed_files(cluster, tmp_path, out):
    store = cluster.add_mount().path / "inbox/store"
    store.mkdir()
    with pytest.raises(OSError, match="not supported"):
        os.open(store, os.O_TMPFILE | os.O_WRONLY)
    (tmp_path / "small").write_bytes(SMALL)
    succeeds(run("put", settings={"store": store}, object="a", file=tmp_path / "small"))
    fails(run("get", settings={"store": store}, object="a", sha256="0" * 64, path=store / "b"),
          "EINVAL", sha256(SMALL))
    assert os.listdir(store) == ["a"]


@pytest.mark.root
def test_a_full_folder_store(put, out):
    small = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=1m x "$0" && exec "$@"', out]
    fails(put({"store": out}, prefix=small), "ENOSPC", out, "make room")


def test_no_store():
    fails(run("get", object="web-1.tar", sha256="0" * 64), "EINVAL", "set store")


def test_webdav_over_tls_with_a_password(put, out):
    with WebDav(password="hunter2", tls=True) as store:
        check_round_trip(store.settings, store.data, put, out, env=store.environment)
        assert store.count("PUT") == 1
        fails(put(store.settings), "EACCES", "certificate")
        fails(put({"store": store.url}, env=store.environment), "EACCES", "401", "netrc-file")


def test_webdav_refusals(put):
    with WebDav(body_limit="1m") as store:
        fails(put(store.settings), "EFBIG", store.url, "413", "client_max_body_size")
        store.stop()
        fails(put(store.settings), "EROFS", store.url, "Connection refused")
        assert store.objects() == []


@pytest.mark.s3
def test_s3(put, out):
    with S3() as store:
        check_round_trip(store.settings, store.data, put, out)
        store.settings["netrc_file"].write_text(f"machine 127.0.0.1 login {S3.KEY_ID} password no")
        fails(put(store.settings), "EACCES", "403", "netrc-file")
        fails(put({"store": store.settings["store"]}), "EACCES", "no S3 key")


def test_s3_requests_state_their_digest_and_never_send_the_secret(tmp_path, put):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login id password hunter2")
    with Scripted({"/file": SMALL}, lambda r: (r.read_body(), r.reply(200))) as server:
        settings = {"store": f"s3+{server.url}/b/p/", "netrc_file": tmp_path / "netrc",
                    "store_region": "eu-west-9"}
        succeeds(put(settings))
        succeeds(run("delete", settings=settings, object="web-1.tar"))
        succeeds(download(f"{server.url}/file", settings=settings))
    for request, body in zip(server.requests, (BODY, b"")):
        assert request.path == "/b/p/web-1.tar"
        assert request.headers["x-amz-content-sha256"] == sha256(body)
        assert "/eu-west-9/s3/" in request.headers["Authorization"]
        assert "x-amz-content-sha256" in request.headers["Authorization"]
    assert "Authorization" not in server.requests[2].headers


@pytest.mark.parametrize("status, fault", [(507, "ENOSPC"), (405, "EOPNOTSUPP"), (503, "EROFS")])
def test_a_refused_upload(put, status, fault):
    with Scripted(otherwise=lambda r: (r.read_body(), r.reply(status))) as server:
        fails(put({"store": server.url}), fault, server.url, status)


@pytest.mark.parametrize("text", [
    "\ufeffmachine 127.0.0.1\r\n login me\r\n password \"a b\"\r\n",
    "# machine 127.0.0.1 login x\ndefault login x password y\n"
    "macdef m\nmachine\n\nMachine 127.0.0.1 password \"a b\" login me",
])
def test_a_password_goes_only_to_its_own_host(tmp_path, text):
    (tmp_path / "netrc").write_text(text)
    with Scripted({"/b": SMALL}) as server:
        elsewhere = server.url.replace("127.0.0.1", "localhost")
        server.answers["/a"] = lambda request: request.reply(302, Location=f"{elsewhere}/b")
        succeeds(download(f"{server.url}/a", settings={"netrc_file": tmp_path / "netrc"},
                          env={"http_proxy": server.url}))
    assert [(request.path, request.headers["Authorization"]) for request in server.requests] == [
        ("/a", "Basic " + base64.b64encode(b"me:a b").decode()), ("/b", None)]


def test_no_message_shows_a_secret(tmp_path):
    netrc = {"netrc_file": tmp_path / "netrc"}
    with Scripted() as server:
        url = server.url.replace("//", "//me:hunter2@") + "/a?signature=hunter2"
        results = [fails(download(url), "ENOENT", f"{server.url}/a:"),
                   fails(download(url, settings=netrc), "EACCES", netrc["netrc_file"])]
        netrc["netrc_file"].write_text("\nmachine a password my hunter2")
        results.append(fails(download(url, settings=netrc), "EINVAL", "line 2"))
    assert not any("hunter2" in result.message for result in results)


def test_redirects_are_bounded_and_never_leave_http_or_tls(tmp_path):
    (tmp_path / "file").write_bytes(SMALL)
    with Scripted({"/loop": lambda r: r.reply(302, Location="/loop"), "/plain": SMALL,
                   "/file": lambda r: r.reply(302, Location=f"file://{tmp_path}/file")}) as server:
        fails(download(f"{server.url}/loop"), "EINVAL", "more than 10")
        fails(download(f"{server.url}/file"), "EACCES", "not http or https")
        with WebDav(tls=True, extra=f"return 302 {server.url}/plain;") as secure:
            fails(download(secure.url, env=secure.environment), "EACCES", "not https")
    assert "/plain" not in [request.path for request in server.requests]


def test_content_encoding_is_not_decoded(out):
    body = gzip.compress(SMALL)
    with Scripted({"/a": lambda r: r.reply(200, body, Content_Encoding="gzip")}) as server:
        succeeds(download(f"{server.url}/a", body, path=out / "a"))
    assert (out / "a").read_bytes() == body


def test_a_passing_failure_is_tried_again(out):
    steps = [lambda r: r.reply(200, SMALL[:4], len(SMALL)), lambda r: r.reply(503),
             lambda r: r.reply(200, SMALL)]
    with Scripted({"/a": lambda request: steps.pop(0)(request), "/cut": steps[0]}) as server:
        succeeds(download(f"{server.url}/a", path=out / "a"))
        fails(download(f"{server.url}/cut", path=out / "cut"), "EROFS", "cut")
    assert len(server.requests) == 6 and os.listdir(out) == ["a"]
    assert (out / "a").read_bytes() == SMALL


def test_a_download_is_bounded():
    with Scripted({"/a": lambda r: (r.reply(200, SMALL, 1 << 40), r.stall())}) as server:
        fails(download(f"{server.url}/a"), "EFBIG", "3G")


def test_only_a_stall_times_out():
    with Scripted({"/slow": lambda r: r.trickle(BODY, 60, 0.05)}, lambda r: r.stall()) as server:
        stalled = start("get", url=f"{server.url}/stall", sha256="0" * 64, stall_timeout=300)
        slow = succeeds(download(f"{server.url}/slow", BODY, stall_timeout=2000))
        fails(finish(stalled), "EROFS", f"{server.url}/stall", "stalled")
    done = [status["done"] for status in slow.news if status["total"] == len(BODY)]
    assert done == sorted(done) and len(set(done)) > 2


def test_the_client_ends_a_program_that_is_stuck():
    with Scripted(otherwise=lambda r: r.trickle(BODY, 1000, 0.05)) as server:
        driver = start("get", url=server.url, sha256="0" * 64, stall_timeout=2000)
        wait_until(lambda: server.requests)
        os.kill(program_of(driver), signal.SIGSTOP)
        fails(finish(driver), "EROFS", "no progress for 2s")


@pytest.mark.parametrize("ending", ["freed", "freed, SIGCHLD ignored", "killed", "orphaned"])
def test_an_ended_download_leaves_no_file_and_no_process(out, ending):
    job = {"ignore_sigchld": True} if "ignored" in ending else {}
    with Scripted({"/a": lambda r: (r.reply(200, BODY, 2 * len(BODY)), r.stall())}) as server:
        driver = start("get", url=f"{server.url}/a", sha256="0" * 64, path=out / "a", **job)
        while "null" in driver.stdout.readline():
            pass
        pid = program_of(driver)
        assert open(f"/proc/{pid}/cmdline").read() == f"{BUILD}/topofs-transfer\0"
        if ending == "killed":
            os.kill(pid, signal.SIGKILL)
            fails(finish(driver), "EIO", "was killed")
        else:
            driver.send_signal(signal.SIGKILL if ending == "orphaned" else signal.SIGUSR1)
            assert driver.wait() == (-signal.SIGKILL if ending == "orphaned" else 0)
        wait_until(lambda: not is_alive(pid), timeout=10)
    assert os.listdir(out) == []


@pytest.mark.parametrize("program", ["", "-supervisor", "-keeper", "-transfer"])
def test_only_the_helper_links_the_large_libraries(program):
    linked = subprocess.check_output(["ldd", BUILD / f"topofs{program}"], text=True)
    for library in ("libcurl", "libarchive", "libcrypto"):
        assert (library in linked) == (program == "-transfer")
