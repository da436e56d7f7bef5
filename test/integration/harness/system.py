# SPDX-License-Identifier: BSD-3-Clause
"""An emulated Debian with systemd and our installed package, which $MLS_DEB names.

    system = System(lab, packages=["postgresql"], disks_mib=[1024], memory_mib=1024)
    system.run("mlsctl status")     # a bash script, as root in /root; it stops at a failure
    system.reboot()                 # or cut_power(); each returns when the boot has ended

It has no network. The first use of a list of packages takes a minute or two, and is then cached.
Counts of requests and bytes mean something here, and times do not.
"""

import base64
import os
import socket

from .process import wait_until
from .tools import REPO

# Seconds for one line of output.
PATIENCE = int(os.environ.get("MLS_GUEST_PATIENCE", 900))
# The root starts read-only, as on a real system. The rest keeps a slow machine from timing out.
KERNEL_OPTIONS = (
    "console=ttyS0 quiet root=/dev/nvme0n1 ro rootwait no_timer_check mitigations=off psi=0"
    " nowatchdog nvme_core.io_timeout=300 systemd.default_timeout_start_sec=600"
)


class System:
    """`disks` are the images of /dev/vda, /dev/vdb and so on, blank at first. With `tpm`, it has
    a TPM 2.0. `cpu` is QEMU's model; the default has AES-NI, and is the quickest to emulate."""

    def __init__(
        self, lab, packages=(), disks_mib=(), memory_mib=512, cpus=1, cpu="Westmere", tpm=False
    ):
        self._lab, self._made = lab, lab.path("guest")
        self._machine = ("-m", memory_mib, "-smp", cpus, "-cpu", cpu)
        self._tpm_state = lab.path("tpm") if tpm else None
        self.disks = [lab.image(mib) for mib in disks_mib]
        script = REPO / "test/integration/system/root"
        lab.run([script, os.environ["MLS_DEB"], self._made, *packages], timeout=3600)
        self._start()

    def _start_tpm(self):
        """Returns QEMU's options for it."""
        control = self._lab.path("tpm.sock")
        self._tpm_state.mkdir(exist_ok=True)
        state, link = f"dir={self._tpm_state}", f"type=unixio,path={control}"
        command = ["swtpm", "socket", "--tpm2", "--tpmstate", state, "--ctrl", link]
        self._processes.append(self._lab.start(command))
        wait_until(control.exists, "swtpm")
        return (
            *("-chardev", f"socket,id=swtpm,path={control}"),
            *("-tpmdev", "emulator,id=tpm,chardev=swtpm", "-device", "tpm-tis,tpmdev=tpm"),
        )

    def _start(self):
        self._processes, control = [], self._lab.path("guest.sock")
        drives = [f"file={disk},format=raw,if=virtio,cache=unsafe" for disk in self.disks]
        command = [
            *("qemu-system-x86_64", "-nodefaults", "-display", "none", *self._machine),
            *("-kernel", self._made / "vmlinuz", "-append", KERNEL_OPTIONS),
            *("-drive", f"file={self._made}/root.img,format=raw,if=none,id=root,cache=unsafe"),
            *("-device", "nvme,drive=root,serial=root", "-device", "virtio-rng-pci"),
            *(word for drive in drives for word in ("-drive", drive)),
            *(self._start_tpm() if self._tpm_state else ()),
            *("-serial", "stdio", "-serial", f"unix:{control}"),
        ]
        with socket.create_server(str(control), family=socket.AF_UNIX) as listener:
            self._processes.append(self._lab.start(command))
            listener.settimeout(PATIENCE)
            link, _ = listener.accept()
        with link:
            link.settimeout(PATIENCE)
            self._stream = link.makefile("rwb")
        self._lab.defer(self._stream.close)
        self._await_boot()

    def _await_boot(self):
        # A script that the shutdown killed ends first, with another status than the new agent's.
        while self._output()[0] != 0:
            pass
        self.run("systemctl is-system-running --wait || true; udevadm settle")

    def _output(self):
        lines = []
        while line := self._stream.readline().decode(errors="replace"):
            if line.startswith("@done "):
                return int(line.split()[1]), "".join(lines).strip()
            lines.append(line)
        raise ConnectionError("the guest has stopped")

    def _send(self, script):
        self._stream.write(base64.b64encode(script.encode()) + b"\n")
        self._stream.flush()

    def run(self, script, status=0):
        """Returns what the script prints. `status` is the exit status that it must have.

        A program that is to outlive the script must not keep its output open.
        """
        self._send(script)
        actual, output = self._output()
        assert actual == status, f"{script}\ngave {actual}:\n{output}"
        return output

    def reboot(self):
        self._send("systemctl reboot; sleep infinity")
        self._await_boot()

    def cut_power(self):
        """The guest's memory is lost. Its disks keep all that they were sent."""
        for process in reversed(self._processes):
            process.kill()
        self._start()
