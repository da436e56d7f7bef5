# SPDX-License-Identifier: BSD-3-Clause
"""What the integration tests and the demo are built from.

A test asks for the `lab` fixture, which owns a scratch folder and all that is started through it:

    def test_a_flushed_write_survives(lab):
        image, key = lab.image(mib=128), lab.key()
        target = lab.target()
        host = target.serve(image, key, format="if_blank")  # aio base, volume, export, host
        host.write(0, pattern(4096, "one"))
        host.flush()
        target.restart()                                    # kill -9, then a new empty target
        assert target.serve(image, key).read(0, 4096) == pattern(4096, "one")

| Module | Offers |
|---|---|
| lab | `Lab`: `image`, `key`, `port`, `config`, `volume_config`, `target`, `start`, `run` |
| target | `Target`: `rpc`, `add_key`, `add_image`, `create`, `stats`, `export`, `serve`, `log`, |
|        | `kill`, `stop`, `restart`. `Export`: `connect`, `trid`, `attach_params` |
| rpc | `target.rpc.METHOD(**params)` returns the result or raises `RpcError` (`.message`) |
| host | `Host`: `read`, `write(fua=)`, `flush`, `deallocate`, `write_zeroes`, `identify_*`, in |
|      | bytes. A bad status raises `NvmeError` (`.status`); a dead target, `ConnectionError`. |
|      | `submit_*` and `wait` keep many commands in flight. `status_of` |
| process | `Process`: `wait`, `finish`, `kill`, `stop`, `log`. `wait_until` |
| tools | `env_flags`, and command lines for `lab.run` and `lab.start`: `mls_run`, `mlsctl`, |
|       | `bdevperf`, `spdk_dd`, `fio` |
| data | `pattern`, and reading, changing and comparing image files |
| load | `Ledger`: random writes, and the check of what must have survived them |
| fabric | `shipped`, which makes a file of configs/ runnable here; `StorageServer` |
| forgery | A GPT, an lvol store and a raid superblock, to write over the start of a base |
| relay | `Relay`, on the link between a host and a target |
| guest | `Guest`: Linux under QEMU |
| system | `System`: Debian with systemd and our package under QEMU, for test/system |
| manual | `Reader`, the `reader` fixture: runs the commands of a page of the manual |

Every wait has a deadline, long enough for a busy machine. No test asserts how long something took.
"""

from .data import BLOCK, KIB, MIB, changed_blocks, contains, copy_image, flip_bit, pattern
from .host import Host, NvmeError, Status, status_of
from .lab import Lab
from .process import Process, wait_until
from .rpc import RpcError
from .target import Export, Target
from .tools import BUILD, REPO, bdevperf, env_flags, fio, mls_run, mlsctl, spdk_dd

__all__ = [
    "BLOCK",
    "BUILD",
    "KIB",
    "MIB",
    "REPO",
    "Export",
    "Host",
    "Lab",
    "NvmeError",
    "Process",
    "RpcError",
    "Status",
    "Target",
    "bdevperf",
    "changed_blocks",
    "contains",
    "copy_image",
    "env_flags",
    "fio",
    "flip_bit",
    "mls_run",
    "mlsctl",
    "pattern",
    "spdk_dd",
    "status_of",
    "wait_until",
]
