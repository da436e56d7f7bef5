# SPDX-License-Identifier: BSD-3-Clause
"""A Linux guest under QEMU, made of Debian's kernel and this machine's own tools.

A step is a line for its shell, which has the functions of guest/init.
"""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

from .tools import REPO

SOURCES = REPO / "test/integration/guest"
PROGRAMS = ("e2fsck", "git", "mke2fs", "nvme", "sqlite3")
MODULES = ("virtio_pci", "virtio_blk", "virtio_net", "loop", "nvme-tcp")
SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
# Seconds for one line of output. There is no KVM to count on.
PATIENCE = 600


def _output(*command, **options):
    env = {**os.environ, "PATH": SYSTEM_PATH}
    return subprocess.check_output(command, env=env, text=True, **options)


def _copy(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


def _add_program(root, name):
    program = Path(shutil.which(name, path=SYSTEM_PATH))
    _copy(program, root / "usr/bin" / program.name)
    for library in re.findall(r"(/\S+) \(0x", _output("ldd", program)):
        _copy(library, root / library.lstrip("/"))


def _add_modules(root, kernel, modules):
    (version,) = os.listdir(kernel / "lib/modules")
    plan = _output("modprobe", "-d", kernel, "-S", version, "--show-depends", "-a", *modules)
    index = kernel / "lib/modules" / version / "modules.dep"
    for path in [index, *map(Path, re.findall(r"^insmod (\S+)", plan, re.M))]:
        _copy(path, root / path.relative_to(kernel))


def _make_initrd(lab, kernel, programs, modules):
    root, initrd = lab.path("root"), lab.path("initrd")
    _copy(SOURCES / "init", root / "init")
    _copy(shutil.which("busybox", path=SYSTEM_PATH), root / "bin/busybox")
    (root / "bin/sh").symlink_to("busybox")
    for name in ("dev", "etc", "mnt", "proc", "sys", "tmp"):
        (root / name).mkdir()
    (root / "etc/mtab").symlink_to("/proc/mounts")
    for name in programs:
        _add_program(root, name)
    _add_modules(root, kernel, (*MODULES, *modules))
    _output(
        "tar",
        "-cf",
        root / "tree.tar",
        "--owner=0",
        "--transform=s,^,tree/,",
        "-C",
        REPO,
        "include",
        "mk",
        "configs",
    )
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    _output("cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", initrd, input=names, cwd=root)
    return initrd


class Guest:
    """Booted once the constructor returns. It reaches this machine's loopback as HOST.

    It has these programs, named or given by path, and these image files as /dev/vda and so on.
    It can load these kernel `modules` too. `options` go to QEMU.
    """

    HOST = "10.0.2.2"

    def __init__(self, lab, programs=PROGRAMS, disks=(), memory_mib=512, modules=(), options=()):
        kernel = Path(subprocess.check_output([SOURCES / "kernel"], text=True).strip())
        (image,) = kernel.glob("boot/vmlinuz-*")
        initrd = _make_initrd(lab, kernel, programs, modules)
        control = lab.path("guest.sock")
        with socket.create_server(str(control), family=socket.AF_UNIX) as listener:
            lab.start(
                [
                    *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot"),
                    *("-cpu", "Westmere", "-m", memory_mib, "-kernel", image, "-initrd", initrd),
                    *(w for disk in disks for w in ("-drive", f"file={disk},format=raw,if=virtio")),
                    "-append",
                    "console=ttyS0 quiet panic=-1 no_timer_check mitigations=off"
                    " nvme_core.multipath=N nvme_core.io_timeout=300",
                    *("-nic", "user,model=virtio-net-pci,ipv6=off"),
                    *("-serial", "stdio", "-serial", f"unix:{control}"),
                    *options,
                ]
            )
            listener.settimeout(PATIENCE)
            link, _ = listener.accept()
        with link:
            link.settimeout(PATIENCE)
            self._stream = link.makefile("rwb", buffering=0)
        lab.defer(self._stream.close)
        self.status = None
        list(self._lines())

    def _lines(self):
        while line := self._stream.readline().decode(errors="replace"):
            if line.startswith("done "):
                self.status = int(line.split()[1])
                return
            yield line.rstrip()
        raise ConnectionError("the guest has stopped")

    def start(self, step):
        """Returns an iterator over the step's lines of output. `status` is set at its end."""
        self._stream.write(f"{step}\n".encode())
        return self._lines()

    def run(self, step):
        """Runs a step that must succeed, and returns its lines of output."""
        lines = list(self.start(step))
        if self.status != 0:
            raise RuntimeError("\n".join([f"in the guest, {step} gave {self.status}:", *lines]))
        return lines
