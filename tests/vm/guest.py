"""A guest in qemu, whose supervisor runs from the package's units."""

import shutil
import socket
import subprocess

from harness import BUILD

# Software emulation is slow.
PATIENCE = 300
# In qemu's own network, this address is the host's loopback.
HOST = "10.0.2.2"

SHELL_UNIT = """[Unit]
After=basic.target
[Service]
ExecStartPre=/bin/sh -c 'ip address add 10.0.2.15/24 dev eth0 && ip link set eth0 up'
ExecStart=/bin/sh -c 'exec <>/dev/ttyS1 >&0 2>&0; stty raw -echo; echo ready; cat | sh'
"""


class Guest:
    """Used in a `with`. Commands go to a shell on its second serial port."""

    def __init__(self, folder):
        self._folder = folder
        self.console = folder / "console"

    def _make_disk(self):
        root = self._folder / "root"
        subprocess.run(["cp", "-a", BUILD / "guest/root", root], check=True)
        [package] = BUILD.glob("topofs_*.deb")
        shutil.copy(package, root / "topofs.deb")
        units = root / "etc/systemd/system"
        (units / "shell.service").write_text(SHELL_UNIT)
        (units / "multi-user.target.wants").mkdir(exist_ok=True)
        (units / "multi-user.target.wants/shell.service").symlink_to("../shell.service")
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, self._folder / "disk", "1G"],
                       check=True, stdout=subprocess.DEVNULL)
        shutil.rmtree(root)

    def __enter__(self):
        self._make_disk()
        boot = BUILD / "guest/root/boot"
        self._socket, theirs = socket.socketpair()
        self._qemu = subprocess.Popen(
            ["qemu-system-x86_64", "-accel", "tcg", "-m", "768", "-nodefaults", "-display", "none",
             "-kernel", next(boot.glob("vmlinuz-*")), "-initrd", next(boot.glob("initrd.img-*")),
             "-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0 quiet",
             "-drive", f"file={self._folder}/disk,format=raw,if=virtio,cache=unsafe",
             "-nic", "user,model=virtio-net-pci", "-serial", f"file:{self.console}",
             "-chardev", f"socket,id=shell,fd={theirs.fileno()}", "-serial", "chardev:shell"],
            stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        theirs.close()
        self._socket.settimeout(PATIENCE)
        self._lines = self._socket.makefile(errors="replace")
        try:
            assert self._lines.readline() == "ready\n", self.console.read_text(errors="replace")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._qemu.kill()
        self._qemu.wait()
        self._socket.close()

    def run(self, command):
        """Returns its output, and fails unless it exits with 0."""
        self._socket.sendall(f"({command}) </dev/null; printf '\\nstatus %s\\n' $?\n".encode())
        output = ""
        while not (line := self._lines.readline()).startswith("status "):
            assert line, f"the guest has stopped:\n{self.console.read_text(errors='replace')}"
            output += line
        assert line == "status 0\n", f"{command} gave {line}{output}"
        return output.strip()
