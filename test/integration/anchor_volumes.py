# SPDX-License-Identifier: BSD-3-Clause
"""Volumes in image files, opened and copied at will on targets that many tests share."""

import contextlib
import os

import pytest
from harness import BLOCK, RpcError, copy_image, pattern

SPAN = 8 * BLOCK


class Targets:
    """Lends each open volume a target: a volume and its copy, with one UUID, cannot share one."""

    def __init__(self, lab):
        self._lab, self._idle = lab, []

    @contextlib.contextmanager
    def borrow(self):
        # Polling targets would starve each other and the anchor's server on a small machine.
        target = self._idle.pop() if self._idle else self._lab.target("--interrupt-mode")
        try:
            yield target if target.process.running else target.start()
        finally:
            self._idle.append(target)


class Volume:
    """An open volume with an NVMe/TCP host. Its first blocks hold one version, named by a word."""

    def __init__(self, target, name):
        self.target, self.name = target, name
        self.export = target.export(name)
        self.host = self.export.connect()

    def write(self, version, **options):
        self.host.write(0, pattern(SPAN, version), **options)

    def commit(self, version):
        self.write(version)
        self.host.flush()

    def holds(self, version):
        return self.host.read(0, SPAN) == pattern(SPAN, version)

    def stats(self):
        return self.target.stats(self.name)

    def call(self, method, **params):
        return self.target.rpc.call(f"bdev_mls_{method}", name=self.name, **params)

    def receipt(self):
        return self.call("get_receipt")["receipt"]


class Disk:
    """An image file, with the parameters that every open of it gets unless told otherwise."""

    def __init__(self, lab, targets, image=None, key=None, **params):
        self.lab, self.targets, self.params = lab, targets, params
        self.image, self.key = image or lab.image(mib=64), key or lab.key()

    def copy(self):
        image = copy_image(self.image, self.lab.path("copy.img"))
        return Disk(self.lab, self.targets, image, self.key, **self.params)

    def blank(self):
        return Disk(self.lab, self.targets, None, self.key, **self.params)

    @contextlib.contextmanager
    def open(self, **params):
        """Gives a `Volume`, and closes it unless the test has ended its target."""
        name = f"{self.lab.dir.name}.{self.lab.path('volume').name}".replace("_", "-")
        with self.targets.borrow() as target, contextlib.ExitStack() as undo:

            def later(call, **args):
                undo.callback(lambda: target.process.running and call(**args))

            base = target.add_image(self.image, f"{name}_base")
            later(target.rpc.bdev_aio_delete, name=base)
            params = {"key_name": target.add_key(self.key, name), **self.params, **params}
            target.rpc.bdev_mls_create(name=name, base_bdev_name=base, **params)
            later(target.rpc.bdev_mls_delete, name=name)
            volume = Volume(target, name)
            later(target.rpc.nvmf_delete_subsystem, nqn=volume.export.nqn)
            undo.callback(volume.host.close)
            yield volume

    def commit(self, version, **params):
        """Opens, writes, flushes and closes. Returns the flush's receipt."""
        with self.open(**params) as volume:
            volume.commit(version)
            assert self.image.stat().st_mtime > 0
            return volume.receipt()

    def holds(self, version, **params):
        with self.open(**params) as volume:
            return volume.holds(version)

    def refusal(self, **params):
        """Returns why an open fails, having checked that it writes nothing to the image."""
        os.utime(self.image, (0, 0))
        with pytest.raises(RpcError) as refused, self.open(**params):
            pass
        assert self.image.stat().st_mtime == 0
        return refused.value.message


def cause(message):
    """Tells the refusals apart. A hint to use accept_rollback names no cause."""
    text = message.replace("accept_rollback", "")
    return [word for word in ("rollback", "fork", "expired") if word in text]
