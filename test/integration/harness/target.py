# SPDX-License-Identifier: BSD-3-Clause
"""An SPDK target with its own RPC socket, and what it exports over NVMe/TCP on loopback."""

from dataclasses import dataclass

from .host import Host
from .process import wait_until
from .rpc import Rpc, RpcError
from .tools import BUILD, env_flags

LOOPBACK = "127.0.0.1"
NQN_PREFIX = "nqn.2016-06.io.spdk:"


@dataclass
class Export:
    """A subsystem's address. It stays good if the target restarts and exports the bdev again."""

    lab: object
    nqn: str
    port: int

    def connect(self, **options):
        """Returns a new `Host`, which takes `hostnqn` and `nsid`."""
        host = Host((LOOPBACK, self.port), self.nqn, **options)
        self.lab.defer(host.close)
        return host

    @property
    def address(self):
        return {"trtype": "TCP", "adrfam": "IPv4", "traddr": LOOPBACK, "trsvcid": str(self.port)}

    @property
    def attach_params(self):
        """For `bdev_nvme_attach_controller`."""
        return {**self.address, "subnqn": self.nqn}

    @property
    def trid(self):
        """For `-r` of `spdk_nvme_perf` and `spdk_nvme_identify`."""
        return " ".join(f"{name}:{value}" for name, value in self.attach_params.items())


class Target:
    """`mls_tgt`, or the `program` given, such as `mls_run("spdk_tgt")`. Made by `Lab.target`."""

    def __init__(self, lab, *flags, program=None, cores=1, memory_mib=1024, env=None):
        self.lab = lab
        self.port = lab.port()
        self.rpc = Rpc(lab.path("rpc.sock"))
        self._command = [
            *(program or [BUILD / "bin/mls_tgt"]),
            *env_flags(cores, memory_mib),
            *("-r", self.rpc.path, *flags),
        ]
        self._env = env
        self.process = None

    def start(self, config=None):
        """Returns once RPCs are served, which is after the configuration file has been loaded."""
        flags = ["--json", config] if config else []
        self.process = self.lab.start([*self._command, *flags], env=self._env)
        wait_until(self._answers, "the target to start")
        return self

    def _answers(self):
        if not self.process.running:
            raise RuntimeError(f"the target ended with {self.process.wait()}:\n{self.log[-4000:]}")
        try:
            if "--wait-for-rpc" in self._command:
                return self.rpc.spdk_get_version()
            return self.rpc.framework_wait_init()
        except (ConnectionError, FileNotFoundError):
            return False

    @property
    def log(self):
        """What the target has printed since its last start."""
        return self.process.log

    def kill(self):
        self.process.kill()

    def stop(self):
        """Sends SIGTERM, and raises unless the target ends with status 0."""
        self.process.stop()
        self.process.finish()

    def restart(self, config=None):
        """Kills the target if it runs, and starts an empty one on the same socket and port."""
        self.kill()
        return self.start(config)

    def add_key(self, path, name=None):
        """Puts a key file in the keyring, unless it is there, and returns the key's name."""
        name = name or path.stem
        if all(key["name"] != name for key in self.rpc.keyring_get_keys()):
            self.rpc.keyring_file_add_key(name=name, path=path)
        return name

    def add_image(self, path, name="base", block_size=4096, **params):
        """Makes an aio bdev of an image file, and returns its name."""
        return self.rpc.bdev_aio_create(name=name, filename=path, block_size=block_size, **params)

    def create(self, base, key, name="mls0", **params):
        """Calls `bdev_mls_create` with a key file, and returns the volume's name."""
        key_name = self.add_key(key)
        return self.rpc.bdev_mls_create(name=name, base_bdev_name=base, key_name=key_name, **params)

    def stats(self, name="mls0"):
        """Returns one volume's entry of `bdev_mls_get_stats`."""
        (entry,) = self.rpc.bdev_mls_get_stats(name=name)
        return entry

    def has_bdev(self, name):
        try:
            return bool(self.rpc.bdev_get_bdevs(name=name))
        except RpcError:
            return False

    def export_of(self, bdev="mls0"):
        """Returns the address at which `export` puts the bdev."""
        return Export(self.lab, NQN_PREFIX + bdev, self.port)

    def export(self, bdev="mls0", **namespace):
        """Gives the bdev a subsystem of its own, open to any host, or puts it back in that."""
        export = self.export_of(bdev)
        if not self.rpc.nvmf_get_transports():
            self.rpc.nvmf_create_transport(trtype="TCP")
        if all(entry["nqn"] != export.nqn for entry in self.rpc.nvmf_get_subsystems()):
            self.rpc.nvmf_create_subsystem(nqn=export.nqn, allow_any_host=True)
            self.rpc.nvmf_subsystem_add_listener(nqn=export.nqn, listen_address=export.address)
        self.rpc.nvmf_subsystem_add_ns(nqn=export.nqn, namespace={"bdev_name": bdev, **namespace})
        return export

    def serve(self, image, key, name="mls0", **params):
        """Opens the volume in an image file, on the bdev NAME_base, and returns a host on it."""
        base = f"{name}_base"
        if not self.has_bdev(base):
            self.add_image(image, base)
        return self.export(self.create(base, key, name, **params)).connect()
