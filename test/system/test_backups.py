# SPDX-License-Identifier: BSD-3-Clause
"""The manual's nightly backup of PostgreSQL under load, and its restore on another machine."""

import shutil

import pytest
from harness.manual import shell_blocks
from harness.system import System

PAGE = "docs/snapshots.md"
POSTGRES = """
export PATH=/usr/lib/postgresql/15/bin:$PATH PGDATA=/srv/data/pg PGUSER=postgres PGHOST=/tmp
cd /tmp
start() { runuser -u postgres -- pg_ctl start -t 600 -l /tmp/pg.log -o '-k /tmp' >/dev/null; }
history() { psql -Atc 'SELECT count(*) FROM pgbench_history'; }
"""
# Each of pgbench's transactions adds the same amount to all four.
SUMS = """psql -Atc 'SELECT sum(abalance) FROM pgbench_accounts' \
    -c 'SELECT sum(tbalance) FROM pgbench_tellers' -c 'SELECT sum(bbalance) FROM pgbench_branches' \
    -c 'SELECT sum(delta) FROM pgbench_history'"""


def follow(system, title):
    return "\n".join(system.run(block.text) for block in shell_blocks(PAGE, title))


def machine(lab):
    """Its /dev/vda is the store, and /dev/vdb is free."""
    system = System(lab, ["jq", "postgresql-15"], disks_mib=(512, 1024), memory_mib=1536)
    system.run("systemctl disable --now postgresql; mkdir /srv/backup /srv/data")
    return system


def start_pgbench(system):
    system.run(
        """
        mkfs.ext4 -q /dev/vda; mount /dev/vda /srv/backup
        mlsctl keygen /etc/data.key; mlsctl format --key-file /etc/data.key /dev/vdb
        mlsctl open --key-file /etc/data.key /dev/vdb data
        mkfs.ext4 -q /dev/mls/data; mount /dev/mls/data /srv/data
        echo monday >/srv/data/day; sync
        """
    )
    assert "monday" in follow(system, "Snapshots and backups")
    system.run(
        f"""{POSTGRES}
        echo later >/srv/data/day
        install -d -o postgres $PGDATA
        runuser -u postgres -- initdb --data-checksums --no-sync --no-locale -A trust
        start; pgbench --initialize --quiet; sync
        pgbench -n -c 2 -R 5 -T 3600 &>/tmp/pgbench.log &
        """
    )


def await_transactions(system, count):
    return int(system.run(f"{POSTGRES} until (($(history) >= {count})); do sleep 1; done; history"))


@pytest.mark.follows("docs/snapshots.md")
def test_a_database_under_load_is_restored_from_a_full_and_two_incremental_streams(lab):
    source = machine(lab)
    start_pgbench(source)
    committed = await_transactions(source, 10)
    follow(source, "Back up")
    assert source.run("systemctl is-active mls-backup@data.timer") == "active"
    for _ in range(2):
        committed = await_transactions(source, await_transactions(source, committed) + 10)
        source.run("systemctl start mls-backup@data")
    sizes = list(map(int, source.run("pkill -x pgbench; stat -c %s /srv/backup/data/*").split()))
    assert len(sizes) == 3 and max(sizes[1:]) < sizes[0] / 4
    chain, key = (source.run(f"cat {f}") for f in ("/var/lib/mls-backup/*", "/etc/backup.key"))

    source.run(f"{POSTGRES} runuser -u postgres -- pg_ctl stop -m immediate; umount /srv/backup")
    source.run("umount /srv/data; mlsctl close data")
    follow(source, "Go back")
    source.run("mlsctl open --key-file /etc/data.key /dev/vdb data; mount /dev/mls/data /srv/data")
    assert source.run("cat /srv/data/day; ls /srv/data").split() == ["monday", "day", "lost+found"]

    other = machine(lab)
    shutil.copyfile(source.disks[0], other.disks[0])
    other.run(
        f"""
        blockdev --flushbufs /dev/vda; mount /dev/vda /srv/backup; mkdir /var/lib/mls-backup
        echo '{chain}' >/var/lib/mls-backup/data.chain; echo '{key}' >/etc/backup.key
        """
    )
    follow(other, "Restore")
    other.run(
        "mlsctl open --key-file restored.key restored.img data; mount /dev/mls/data /srv/data"
    )
    *sums, count = other.run(
        f"{POSTGRES} rm $PGDATA/postmaster.pid; start; {SUMS}; history"
    ).split()
    assert len(sums) == 4 and len(set(sums)) == 1 and int(count) >= committed
