# SPDX-License-Identifier: BSD-3-Clause
"""The bdev_mls_* commands for SPDK's rpc.py: `rpc.py --plugin bdev_mls`.

The target checks every value, so this file only says what each parameter is called.
"""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any, Protocol

# One argument: its spellings on the command line, and argparse's options for it.
Argument = tuple[tuple[str, ...], dict[str, Any]]


class Subparsers(Protocol):
    def add_parser(self, name: str, **options: Any) -> argparse.ArgumentParser: ...


def text(*spellings: str, help: str, **options: Any) -> Argument:
    return spellings, {"help": help, **options}


def number(spelling: str, help: str) -> Argument:
    return text(spelling, help=help, type=int, metavar="N")


def choice(spelling: str, choices: list[str], help: str) -> Argument:
    return text(spelling, help=help, type=str.lower, choices=choices)


def flag(spelling: str, help: str) -> Argument:
    return text(spelling, help=help, action="store_true", default=None)


def switch(spelling: str, help: str) -> Argument:
    return text(spelling, help=help, action=argparse.BooleanOptionalAction)


# A volume's name is taken as the first argument or as an option.
NAME = [
    text("bare_name", nargs="?", metavar="name", help="the volume's bdev"),
    text("-n", "--name", help="the same, as an option"),
]
KEY_NAME = text("key_name", help="a key in the target's keyring")
SNAPSHOT = text("snapshot", help="the snapshot's name")
RATE = number("--rate-mib", "MiB per second at most (default 0: no limit)")
BASE = text("base_bdev_name", help="the member's bdev")
CIPHERS = ["aes256-gcm", "aegis"]

CREATE = [
    *NAME,
    text("-b", "--base-bdev-name", required=True, help="the untrusted bdev; it may appear later"),
    text("-k", "--key-name", required=True, help="a key in the target's keyring"),
    text("--mirror-bdev-names", help="up to three more bases, as in 'b1 b2'", type=str.split),
    flag("--allow-degraded", "open although members are missing, which may have newer writes"),
    number("--mirror-timeout-ms", "drop a member that takes this long (default 10000)"),
    choice("--format", ["never", "if_blank", "force"], "when to format the base (default never)"),
    text("-u", "--uuid", help="set at format; at open, another volume is refused"),
    number("--format-version", "1 makes or keeps a volume with no parity (default: the latest)"),
    number("--block-size", "4096 (default) or 512; set at format"),
    number("--spare-percent", "share kept spare, 5 to 50 (default 10); set at format"),
    choice("--cipher", CIPHERS, "for the data (default aes256-gcm); set at format"),
    number("--cache-mib", "budget of the index caches (default: by volume size)"),
    number("--write-buffer-mib", "memory for writes not yet on the base (default 8; 0: none)"),
    choice(
        "--sync-mode", ["ordered", "write_through", "atomic"], "when to commit (default ordered)"
    ),
    flag("--ignore-fua", "only FLUSH commits"),
    text("--anchor", help="file:PATH, tpm2:... or etcd:..."),
    text("--previous-anchor", help="the anchor to move away from"),
    number("--anchor-interval-ms", "update the anchor at most this often (default 0)"),
    text("--receipt", help="a receipt that the volume must descend from"),
    flag("--accept-rollback", "open in spite of the anchor, and reset it"),
    flag("--read-only", "write nothing to the base"),
    flag("--verify-commits", "read back what each flush of the base covers"),
    choice("--provisioning", ["auto", "thin", "thick"], "whether the base is thin (default auto)"),
    switch("--base-unmap", "unmap freed segments on the base (default on)"),
    switch("--cleaner", "make whole free segments in the background (default on)"),
    choice("--placement", ["auto", "gaps", "segments"], "where writes go when full (default auto)"),
    number("--writer-core", "reactor of the writer (default: the main core)"),
    number("--compactor-core", "reactor of the compactor (default: the main core)"),
]

METHODS: dict[str, tuple[str, list[Argument]]] = {
    "create": ("Open a secure volume on a base, formatting it first if asked", CREATE),
    "wait": ("Wait for a volume that was created before its base to open", NAME),
    "delete": ("Close a volume, or drop a waiting create; the data stays", NAME),
    "get_stats": ("Show the state and figures of all volumes, or of one", NAME),
    "describe_stats": ("Explain each figure of bdev_mls_get_stats", []),
    "get_receipt": ("Get a receipt for the last durable commit", NAME),
    "check_receipt": (
        "Check that a volume descends from a receipt",
        [*NAME, text("receipt", help="from bdev_mls_get_receipt")],
    ),
    "add_key": ("Let another key open a volume", [*NAME, KEY_NAME]),
    "remove_key": (
        "Clear a key's slot; to revoke it, rekey afterwards",
        [*NAME, KEY_NAME, flag("--force", "although no key of the keyring opens another slot")],
    ),
    "rekey": (
        "Replace the volume key and re-encrypt in the background",
        [*NAME, RATE, choice("--cipher", CIPHERS, "move the data to this cipher")],
    ),
    "scrub": (
        "Check every live block in the background",
        [*NAME, RATE, flag("--stop", "end the scrub under way")],
    ),
    "defrag": (
        "Lay live data out in logical order, in the background",
        [*NAME, RATE, flag("--stop", "end the defragmentation under way")],
    ),
    "accept_loss": ("Give up for good the damaged ranges that still fail to read", NAME),
    "set_cache_budget": (
        "Have the volumes with no --cache-mib share one budget; call it before creating them",
        [number("cache_mib", "MiB for all their index caches; 0 gives each its own again")],
    ),
    "snapshot": (
        "Flush, and keep that state",
        [*NAME, SNAPSHOT, flag("--keep", "fail writes rather than drop it for space")],
    ),
    "list_snapshots": ("Show each snapshot's time, receipt and space", NAME),
    "keep_snapshot": (
        "Have writes fail rather than drop a snapshot for space",
        [*NAME, SNAPSHOT, flag("--stop", "let it be dropped again")],
    ),
    "delete_snapshot": ("Delete a snapshot", [*NAME, SNAPSHOT]),
    "open_snapshot": (
        "Open a snapshot as a read-only bdev, which bdev_mls_delete closes",
        [*NAME, SNAPSHOT, text("bdev_name", help="the new bdev")],
    ),
    "send": (
        "Write a snapshot as an encrypted stream, in the background",
        [
            *NAME,
            text("snapshot", nargs="?", help="the snapshot's name"),
            text("path", nargs="?", help="a new file or a pipe, as the target sees it"),
            text("--from", help="send only what changed since this snapshot"),
            text("--key-name", help="the stream's key (default: the volume's key_name)"),
            flag("--stop", "end the send under way"),
        ],
    ),
    "grow": ("Take up the new size of the base", NAME),
    "add_mirror": (
        "Add a member to a volume, and copy to it in the background",
        [*NAME, BASE, flag("--force", "overwrite whatever it holds")],
    ),
    "remove_mirror": (
        "Drop a member of a volume",
        [*NAME, BASE, flag("--force", "although the others have not been checked")],
    ),
}


Params = dict[str, Any]
Call = Callable[[str, Params], Any]


def stats_of(call: Call, params: Params) -> Any:
    return call("bdev_mls_get_stats", {"name": params["name"]})[0]


def create(call: Call, params: Params) -> Any:
    result = call("bdev_mls_create", params)
    if stats_of(call, params)["state"] == "waiting":
        print(
            f"{result}: waiting for base '{params['base_bdev_name']}', which is not there yet",
            file=sys.stderr,
        )
    return result


def grow(call: Call, params: Params) -> None:
    before = stats_of(call, params).get("space")
    call("bdev_mls_grow", params)
    if stats_of(call, params)["space"]["size_bytes"] == before["size_bytes"]:
        print(
            f"{params['name']}: not grown, since its base is no larger. If it should be, rescan it"
            " first: bdev_aio_rescan, for one",
            file=sys.stderr,
        )


# These can succeed without the effect that a person expects, and then say so.
WITH_NOTES = {"bdev_mls_create": create, "bdev_mls_grow": grow}


def add_method(subparsers: Subparsers, method: str, help: str, arguments: list[Argument]) -> None:
    parser = subparsers.add_parser(method, help=help, description=help)
    names = [parser.add_argument(*spellings, **options).dest for spellings, options in arguments]

    def call(args: argparse.Namespace) -> None:
        given = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
        if "bare_name" in given:
            if "name" in given:
                parser.error("give the name once: as the first argument, or with --name")
            given["name"] = given.pop("bare_name")
        if "name" in names and "name" not in given and method != "bdev_mls_get_stats":
            parser.error("the volume's name is required")
        # With --dry-run there are no answers to look at.
        if method in WITH_NOTES and not args.dry_run:
            result = WITH_NOTES[method](args.client.call, given)
        else:
            result = args.client.call(method, given)
        # As SPDK's own commands: a name bare, success in silence, the rest as JSON.
        if isinstance(result, str):
            print(result)
        elif isinstance(result, dict | list):
            print(json.dumps(result, indent=2))

    parser.set_defaults(func=call)


def spdk_rpc_plugin_initialize(subparsers: Subparsers) -> None:
    for action, (help, arguments) in METHODS.items():
        add_method(subparsers, f"bdev_mls_{action}", help, arguments)
