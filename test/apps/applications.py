# SPDX-License-Identifier: BSD-3-Clause
"""The applications: their data, which is loaded natively, and their steps in the guest.

`prepare` fills a folder that the guest sees as /kit/NAME. Its `data` is then copied to /mnt/NAME,
on the contender.
"""

import os
import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ycsb
from harness import BUILD, REPO

POSTGRES = Path("/usr/lib/postgresql/15/bin")
NOBODY = 65534
# The tree that the file workload unpacks: release 1.0.
TREE_COMMIT = "472ccdd"
TREE_COPIES = 4
# Nothing here runs on a timer, since emulation would make that too frequent.
POSTGRES_SETTINGS = """
listen_addresses = ''
shared_buffers = 64MB
jit = off
autovacuum = off
bgwriter_lru_maxpages = 0
wal_writer_delay = 10s
checkpoint_timeout = 1d
"""


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    write_heavy: bool
    # None if the step prints the number.
    transactions: int | None
    step: str
    # A step that is not counted.
    before: str = "true"


def _run(*command, text=None, **options):
    done = subprocess.run(command, input=text, text=True, capture_output=True, **options)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} gave {done.returncode}:\n{done.stderr}")


class Store:
    """An application that takes YCSB's operations from a file."""

    name = title = step = None
    before = "true"
    operations = 1000
    encode = staticmethod(ycsb.as_lines)

    def count(self, mix):
        # A scan takes fifty times the work of a read.
        return self.operations * 2 // 5 if mix == "E" else self.operations

    def prepare(self, folder):
        (folder / "data").mkdir()
        self.load(folder / "data", self.encode(ycsb.load()))
        for mix in ycsb.MIXES:
            (folder / mix).write_text(self.encode(ycsb.mix(mix, self.count(mix))))

    def workloads(self):
        return [
            Workload(
                f"{self.name}-{mix.lower()}",
                f"{self.title} {mix}",
                mix in "AF",
                self.count(mix),
                self.step.format(f"/kit/{self.name}/{mix}"),
                self.before,
            )
            for mix in ycsb.MIXES
        ]


class Postgres(Store):
    name, title = "postgres", "PostgreSQL"
    programs = tuple(POSTGRES / name for name in ("postgres", "psql", "pgbench"))
    encode = staticmethod(ycsb.as_sql)
    before = "start_postgres"
    step = "/usr/bin/psql -qX -v ON_ERROR_STOP=1 -o /dev/null -f {}; stop_postgres"

    def load(self, data, script):
        user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
        with tempfile.TemporaryDirectory(prefix="mls-") as home:
            if user:
                os.chown(home, NOBODY, NOBODY)
            env = {"PGHOST": home, "PGUSER": "postgres", "PGDATA": f"{home}/data"}

            def tool(name, *args, text=None):
                _run(POSTGRES / name, *args, text=text, env=env, cwd=home, **user)

            tool("initdb", "--no-sync", "--no-locale", "-U", "postgres", "-A", "trust")
            Path(home, "data/postgresql.conf").write_text(POSTGRES_SETTINGS)
            tool("pg_ctl", "start", "-l", "log", "-o", f"-F -k {home}")
            try:
                tool("psql", "-qX1f", "-", "-v", "ON_ERROR_STOP=1", text=ycsb.SCHEMA + script)
                tool("pgbench", "--initialize", "--quiet")
                tool("psql", "-qXc", "VACUUM (FREEZE, ANALYZE)")
            finally:
                tool("pg_ctl", "stop")
            shutil.copytree(f"{home}/data", data, dirs_exist_ok=True)
        shutil.copytree("/usr/share/postgresql/15/timezonesets", data.parent / "timezonesets")

    def workloads(self):
        step = "/usr/bin/pgbench -n -M prepared -t 400 --random-seed 1 >/dev/null; stop_postgres"
        return [*super().workloads(), Workload("pgbench", "pgbench", True, 400, step, self.before)]


class Sqlite(Store):
    name, title = "sqlite", "SQLite"
    programs = ("sqlite3",)
    encode = staticmethod(ycsb.as_sql)
    step = "/usr/bin/sqlite3 -bail -cmd 'PRAGMA synchronous = FULL' /mnt/sqlite/db <{} >/dev/null"

    def load(self, data, script):
        script = f"PRAGMA journal_mode = WAL; BEGIN; {ycsb.SCHEMA}{script}COMMIT;"
        _run("sqlite3", "-bail", data / "db", text=script)


class Rocksdb(Store):
    name, title = "rocksdb", "RocksDB"
    programs = (BUILD / "bin/ycsb_rocksdb",)
    operations = 5000
    step = "ycsb_rocksdb /mnt/rocksdb <{}"

    def load(self, data, script):
        _run(*self.programs, data, text=script)


class Boltdb(Store):
    name, title = "boltdb", "BoltDB"
    programs = (BUILD / "bin/ycsb_boltdb",)
    step = "ycsb_boltdb /mnt/boltdb/db <{}"

    def load(self, data, script):
        _run(*self.programs, data / "db", text=script)


class Files:
    """A transaction is a file."""

    name, programs = "files", ()

    def prepare(self, folder):
        (folder / "data").mkdir()
        _run("git", "-C", REPO, "archive", "-o", folder / "tree.tar", TREE_COMMIT)
        with tarfile.open(folder / "tree.tar") as tree:
            (folder / "count").write_text(f"{TREE_COPIES * sum(m.isfile() for m in tree)}\n")

    def workloads(self):
        count = "cat /kit/files/count"
        return [
            Workload("unpack", "Unpack a tree", True, None, f"unpack {TREE_COPIES}; {count}"),
            Workload("copy", "Copy it", True, None, f"cp -r /mnt/files /mnt/copy; {count}"),
        ]


APPLICATIONS = {each.name: each for each in (Postgres(), Sqlite(), Rocksdb(), Boltdb(), Files())}
