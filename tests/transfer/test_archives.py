"""PACK and UNPACK."""

import gzip
import io
import lzma
import os
import pwd
import random
import signal
import subprocess
import tarfile
import time
import zipfile

import pytest
from harness import BUILD, is_alive, processes, wait_until
from jobs import SPEC, fails, link, member, pack, program_of, run, start, succeeds, tar

TOP = member("topology.ini", SPEC)
NOISE = random.Random(1).randbytes(20000)
GOOD = tar(TOP, member("a", NOISE), member("b", b"b"))


def shell(script, folder):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def listing(folder):
    found = subprocess.check_output(
        ["find", folder, "-mindepth", "1", "(", "-type", "f", "-printf", "%P %m %n %s\n", ")",
         "-o", "-printf", "%P %m %y%l\n"])
    return sorted(os.fsdecode(found).splitlines())


@pytest.fixture
def web(tmp_path):
    (tmp_path / "web").mkdir()
    (tmp_path / "web/topology.ini").write_bytes(SPEC)
    return tmp_path / "web"


@pytest.fixture
def pack_bytes(tmp_path):
    def call(data, **job):
        (tmp_path / "entry").write_bytes(data)
        return pack(tmp_path / "entry", **job)
    return call


@pytest.fixture
def unpack(tmp_path):
    def call(*parts, **job):
        (tmp_path / "out").mkdir()
        for i, (data, _) in enumerate(parts):
            (tmp_path / f"part{i}").write_bytes(data)
            (tmp_path / f"part{i}").chmod(0o600)
        return run("unpack", path=tmp_path / "out", **job, parts=[
            (tmp_path / f"part{i}", target, f"part {i}") for i, (_, target) in enumerate(parts)])
    return call


def test_the_same_files_give_the_same_bytes_and_arrive_as_they_were(tmp_path, web, unpack):
    odd = ["e\u0301", os.fsdecode(b"\xff"), "n" * 200]
    for name in odd:
        (web / name).touch(0o600)
    shell("""umask 022; mkdir -p bin empty .git/x; echo run >bin/run; echo x >bin/.git
             chmod 6750 bin/run; ln bin/run again; ln -s /nowhere link; chmod 1777 empty""", web)
    folder = succeeds(pack(web))
    assert (folder.spec, folder.is_inline, folder.warnings) == (SPEC, True, [])
    for command in ("tar -cf entry web", "tar -czf entry -C web .", "tar -cJf entry ./web",
                    "tar --zstd -cf entry web", "tar --format=pax -cf entry web"):
        shell(command, tmp_path)
        assert succeeds(pack(tmp_path / "entry", env={"LC_ALL": "C.UTF-8"})).sha256 == folder.sha256
    succeeds(unpack((folder.package, "./"), prefix=["sh", "-c", 'umask 077; exec "$@"', "sh"]))
    assert listing(tmp_path / "out") == sorted([
        "again 750 2 4", "bin 755 d", "bin/run 750 2 4", "empty 1777 d", "link 777 l/nowhere",
        *(f"{name} 600 1 0" for name in odd)])
    assert (tmp_path / "out/again").stat().st_mtime > time.time() - 600


def test_a_zip_from_macos(tmp_path, web):
    shell("echo 1 >é; chmod 755 é; ln -s é link; mkdir ../__MACOSX; touch ../__MACOSX/._web", web)
    shell("touch .DS_Store; LC_ALL=C.UTF-8 zip -qry web.zip web __MACOSX .DS_Store", tmp_path)
    assert succeeds(pack(tmp_path / "web.zip")).sha256 == pack(web).sha256


def test_links_without_folders_and_duplicates(tmp_path, pack_bytes, unpack):
    data = tar(TOP, link("x/y/link", "../a"), member("x/a", b"old"), member("x/a", b"newer"),
               link("x/a", "x/a", tarfile.LNKTYPE), link("z/hard", "./x/a", tarfile.LNKTYPE))
    succeeds(unpack((succeeds(pack_bytes(data)).package, "./"), (data, "raw/")))
    for folder in (tmp_path / "out", tmp_path / "out/raw"):
        assert (folder / "x/y/link").read_text() == "newer"
        assert (folder / "z/hard").samefile(folder / "x/a")


def test_sparse_files_count_in_full(tmp_path, web):
    shell("truncate -s 1M a; echo x >>a; truncate -s 2M a; tar -Scf ../entry .", web)
    large = succeeds(pack(tmp_path / "entry"))
    assert large.sha256 == pack(web).sha256 and not large.is_inline and large.size > 2 << 20
    shell("truncate -s 2049M a; tar -Scf ../entry .", web)
    for entry in (web, tmp_path / "entry"):
        fails(pack(entry), "EFBIG", "2G")


@pytest.mark.parametrize("members, words", [
    ([member("/a")], '"/a" is an absolute'),
    ([member("a/../../b")], '"a/../../b" has ".."'),
    ([link("l", ".."), member("l/a")], '"l/a" leads through the link "l"'),
    ([link("h", "../part0", tarfile.LNKTYPE)], '"h" is a hard link'),
    ([link("h", "nothing", tarfile.LNKTYPE)], '"h" is a hard link'),
    ([member("d", kind=tarfile.CHRTYPE)], '"d" is a device'),
    ([member("p\n", kind=tarfile.FIFOTYPE)], '"p\\n" is a device, a pipe'),
    ([member("a/b"), member("a")], '"a" is both'),
    ([member("n" * 256)], "more than 255"),
    ([member("n/" * 3000 + "n")], "longer path"),
])
def test_bad_paths(tmp_path, pack_bytes, unpack, members, words):
    fails(pack_bytes(tar(TOP, *members)), "EINVAL", "inbox/web: ", words)
    fails(unpack((tar(*members), "./")), "EINVAL", "part 0: ", words)
    assert sorted(os.listdir(tmp_path)) == ["entry", "out", "package", "part0"]


def zipped():
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        archive.writestr("topology.ini", SPEC)
        archive.writestr("é", NOISE)
    return output.getvalue()


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1:]


def zstd(data, *options):
    return subprocess.check_output(["zstd", "-q", *options], input=data)


DAMAGED = {
    "empty": lambda: b"",
    "text": lambda: SPEC * 100,
    "cut in a file": lambda: GOOD[:5000],
    "cut between files": lambda: GOOD[:1024],
    "zeroed header": lambda: GOOD[:1024] + bytes(512) + GOOD[1536:],
    "flipped header": lambda: flip(GOOD, 1030),
    "gzip checksum": lambda: flip(gzip.compress(GOOD), -6),
    "gzip cut": lambda: gzip.compress(GOOD)[:-3],
    "xz cut": lambda: lzma.compress(GOOD)[:-3],
    "zstd cut": lambda: zstd(GOOD)[:-3],
    "zstd checksum": lambda: flip(zstd(GOOD), -2),
    "zip checksum": lambda: flip(zipped(), 5000),
    "zip cut": lambda: zipped()[:-30],
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_damaged_archives(pack_bytes, damage):
    fails(pack_bytes(DAMAGED[damage]()), "EINVAL", "damaged")


def test_a_zip_with_utf8_names(tmp_path, unpack):
    succeeds(unpack((zipped(), "./")))
    assert (tmp_path / "out/é").read_bytes() == NOISE


def test_an_encrypted_zip(tmp_path, web):
    shell("zip -qr -P secret web.zip web", tmp_path)
    fails(pack(tmp_path / "web.zip"), "EINVAL", "encrypted")


def test_a_large_window_is_refused(pack_bytes):
    fails(pack_bytes(zstd(GOOD, "--long=31")), "EFBIG", "memory")


def test_too_many_folders(pack_bytes):
    folders = (member(f"{i}/" + "d/" * 1000 + "f") for i in range(200))
    fails(pack_bytes(tar(TOP, *folders)), "EFBIG", "200000 folders")


def test_too_many_files(pack_bytes):
    """Headers made one by one would take seconds. All these names give one checksum."""
    header = member("0" * 6 + "9" * 6)[0].tobuf()
    opposite = bytes.maketrans(b"0123456789", b"9876543210")
    names = (b"%06d" % i for i in range(200002))
    data = b"".join(name + name.translate(opposite) + header[12:] for name in names)
    fails(pack_bytes(gzip.compress(data, 1)), "EFBIG", "200000 files")


def test_the_topology_file(pack_bytes):
    fails(pack_bytes(tar(member("a/topology.ini"), member("b/c"))), "EINVAL", "no topology.ini")
    fails(pack_bytes(tar(member("Topology.ini.txt"))), "EINVAL", 'rename "Topology.ini.txt"')
    fails(pack_bytes(tar(link("topology.ini", "a"))), "EINVAL", "is a link")
    fails(pack_bytes(tar(member("a/topology.ini", bytes(65537)))), "EFBIG", "64K")
    assert succeeds(pack_bytes(tar(member("topology.ini", bytes(65536))))).spec == bytes(65536)


def test_with_no_store_the_limits_are_a_bundles(pack_bytes):
    full = [member(f"{i}/f", bytes(2048)) for i in range(256)]
    assert succeeds(pack_bytes(tar(TOP, *full), no_store_advice="set store")).is_inline
    for extra in (member("f"), member("0/f", bytes(2049)), member("d", kind=tarfile.DIRTYPE)):
        fails(pack_bytes(tar(TOP, *full, extra), no_store_advice="set store"), "EFBIG", "set store")


def test_a_folder_is_checked(web):
    fails(pack(web, device=web.stat().st_dev + 1), "EROFS", "this mount")
    os.mkfifo(web / "pipe")
    fails(pack(web, device=web.stat().st_dev), "EINVAL", '"pipe"')


def test_warnings_are_bounded(pack_bytes):
    scripts = (member(f"bin/{i:02}", b"#!/bin/sh\r\n") for i in range(30))
    warnings = succeeds(pack_bytes(tar(TOP, *scripts))).warnings
    assert warnings[0].startswith("web/bin/00:1: the #! line ends in CRLF")
    assert warnings[10:] == ["web: 20 more scripts cannot be run"]


def test_no_part_writes_through_a_link(tmp_path, unpack):
    (tmp_path / "outside").write_text("kept")
    links = tar(link("file", "../outside"), link("up", ".."))
    fails(unpack((links, "./"), (b"new", "file"), (b"new", "up/outside")), "EINVAL", "part 2")
    assert (tmp_path / "outside").read_text() == "kept"
    assert "file 755 1 3" in listing(tmp_path / "out")


@pytest.mark.parametrize("run_as", [None, pytest.param("nobody", marks=pytest.mark.root)])
def test_a_read_only_folder_is_filled(tmp_path, unpack, run_as):
    data = tar(member("ro", kind=tarfile.DIRTYPE, mode=0o555), member("ro/a", mode=0o444))
    succeeds(unpack((data, "./"), (b"x", "ro/bin/x"), (tar(member("one/b")), "ro/"), run_as=run_as))
    assert listing(tmp_path / "out") == ["ro 555 d", "ro/a 444 1 0", "ro/bin 755 d",
                                         "ro/bin/x 755 1 1", "ro/one 755 d", "ro/one/b 644 1 0"]
    assert {path.stat().st_uid for path in (tmp_path / "out").glob("**/*")} == {
        pwd.getpwnam(run_as).pw_uid if run_as else os.geteuid()}


def test_the_program_says_who_runs_it():
    done = subprocess.run([BUILD / "topofs-transfer"], capture_output=True, text=True)
    assert done.returncode == 2 and "only topofs and topofs-supervisor" in done.stderr


@pytest.mark.root
def test_an_unpack_dies_with_its_daemon_after_it_has_changed_user(tmp_path):
    header = member("zeros", size=2 << 30)[0].tobuf()
    (tmp_path / "part").write_bytes(gzip.compress(header) + 2048 * gzip.compress(bytes(1 << 20)))
    (tmp_path / "out").mkdir()
    driver = start("unpack", path=tmp_path / "out", parts=[[tmp_path / "part", "./", "part"]],
                   run_as="nobody")
    pid = wait_until(lambda: (tmp_path / "out/zeros").exists() and program_of(driver))
    os.kill(pid, signal.SIGSTOP)
    try:
        assert is_alive(pid) and os.stat(tmp_path / "out/zeros").st_uid != 0
        driver.kill()
        driver.wait()
        wait_until(lambda: not is_alive(pid))
    finally:
        processes.send(pid, signal.SIGKILL)
        (tmp_path / "out/zeros").unlink()
