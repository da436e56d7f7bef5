# SPDX-License-Identifier: BSD-3-Clause
"""The manual's first volume, /etc/mlstab, and what reboots and power cuts leave."""

import re
import shlex

import pytest
from harness.manual import shell_blocks
from harness.offline import Exit

PAGE = "docs/volumes.md"
UUID = "5d0c6a0e-8f0b-4c55-9d53-0f6a4f1c2b7e"
MORE_LINES = rf"""
sealed-1  /var/lib/my\040disk.img  credential:sealed  driver=nbd
scratch   /dev/vdc                 none               ephemeral
lost      /nowhere.img             /root/a.key        nofail
typo      /dev/vda                 /root/a.key        raed-only
unplugged /dev/vdz                 /root/a.key        noauto
tpm       UUID={UUID}              clevis:/etc/t.jwe  anchor=file:/var/lib/t.anchor
late      /root/late.img           /root/a.key        _netdev
typed     /root/typed.img          none               noauto
"""
MORE_MOUNTS = """
/dev/mls/sealed-1 /mnt/a ext4 defaults 0 2
/dev/mls/scratch /mnt/scratch ext4 x-systemd.makefs 0 0
/dev/mls/late /mnt/late ext4 _netdev,x-systemd.makefs 0 0
/dev/mls/lost /mnt/lost ext4 nofail 0 0
"""


def follow(system, title):
    return "\n".join(system.run(block.text) for block in shell_blocks(PAGE, title))


def cleanly_unmounted(system, boot):
    """ext4 replays its journal unless every write of the unmount reached the volume."""
    return "recover" not in system.run(
        f"journalctl -qb {boot} | grep -E 'EXT4-fs .(ublk|nbd)|fsck'"
    )


@pytest.mark.follows("README.md", "A first volume")
def test_the_first_volume_of_the_readme_is_a_mounted_file_system(system):
    def on_a_terminal(script, passphrases):
        typed = "correct horse\\n" * passphrases
        system.run(
            f"printf '{typed}' | SHELL=/bin/bash script -qec {shlex.quote(script)} /dev/null"
        )

    (block,) = shell_blocks("README.md", "A first volume")
    on_a_terminal(f"set -e\n{block.text}", 3)
    system.run("echo first >/mnt/data/file; umount /mnt/data; mlsctl close data")

    on_a_terminal("mlsctl open data.img data", 1)
    assert system.run("mount /dev/mls/data /mnt/data; cat /mnt/data/file") == "first"


def test_the_examples_in_the_help_work(system):
    system.run(
        """
        example() { mlsctl "$1" --help | tail -n 1; }
        for command in keygen format open status close; do $(example $command); done
        echo "data $PWD/disk.img $PWD/disk.key" >/etc/mlstab; trap 'rm /etc/mlstab' EXIT
        $(example table)
        $(example start) &
        until test -b /dev/mls/data; do kill -0 $!; sleep 0.2; done
        mlsctl close data; wait $!
        """
    )


@pytest.mark.follows("docs/volumes.md")
def test_volumes_come_up_at_boot_and_close_at_shutdown(system):
    system.run("wipefs -qa /dev/vdb; blkdiscard -fz /dev/vdb")
    follow(system, "A first volume")
    system.run("echo first >/srv/data/file")
    assert "online" in follow(system, "Looking after an open volume")
    follow(system, "Closing")
    follow(system, "Scratch space")
    system.run("mlsctl close scratch")

    follow(system, "At boot")
    assert system.run("cat /srv/data/file") == "first"
    system.run(
        f"""
        mkdir -p /etc/credstore.encrypted /var/log/journal
        systemd-creds encrypt --with-key=host --name=sealed b.key /etc/credstore.encrypted/sealed
        mlsctl format --key-file b.key --size 64M '/var/lib/my disk.img'
        clevis encrypt tpm2 '{{"pcr_bank": "sha256", "pcr_ids": "7"}}' <a.key >/etc/t.jwe
        mlsctl format --key-file a.key --uuid {UUID} --anchor file:/var/lib/t.anchor /dev/vdd
        mlsctl format --key-file a.key --size 64M late.img
        echo some words | mlsctl format --passphrase-file - --kdf-memory-mib 8 --size 64M typed.img
        cat >>/etc/mlstab <<'END'{MORE_LINES}END
        cat >>/etc/fstab <<'END'{MORE_MOUNTS}END
        systemctl daemon-reload
        systemctl start mls@sealed-1
        mkfs.ext4 -q /dev/mls/sealed-1
        mlsctl format --force --key-file a.key --size 64M byhand.img
        mlsctl open --key-file a.key byhand.img byhand
        mkfs.ext4 -q /dev/mls/byhand
        mount /dev/mls/byhand /mnt/b
        echo unsynced | tee /srv/data/late /mnt/b/late
        """
    )

    system.reboot()

    assert system.run("cat /srv/data/file /srv/data/late").split() == ["first", "unsynced"]
    assert system.run("findmnt -no SOURCE /mnt/a").startswith("/dev/nbd")
    system.run("mlsctl open --key-file a.key byhand.img byhand; mount /dev/mls/byhand /mnt/b")
    assert system.run("cat /mnt/b/late") == "unsynced" and cleanly_unmounted(system, 0)
    last = system.run("journalctl -qb -1 -u 'mls@*' -u 'mls-*' -t systemd -o cat || true")
    assert "mls@data.service: Deactivated successfully" in last
    assert not re.search("mls.*(timed out|Killing|Failed with)", last), last
    assert "ordering cycle" not in system.run("journalctl -qb -t systemd -o cat")

    assert "No such file" in system.run("journalctl -qb -u mls@lost")
    assert re.search(r"mlstab, line \d+: .raed-only", system.run("journalctl -qb -u mls@typo"))
    system.run("systemctl start mls@unplugged", 1)
    assert "waiting" not in system.run("journalctl -qb -u mls@unplugged")
    assert system.run("systemctl show -p NRestarts --value mls@lost") == "0"

    system.run("findmnt /mnt/late; mlsctl status tpm | grep 'anchored: *yes'")
    system.run(f"tpm2_pcrextend 7:sha256={'1' * 64}")
    system.run("systemctl restart mls@tpm", 1)
    assert "no key from clevis" in system.run("journalctl -qb -u mls@tpm")
    system.run(
        """
        systemctl start mls@typed &
        until question=$(grep -hs ^Socket= /run/systemd/ask-password/ask.*); do sleep 0.5; done
        printf 'some words' | /lib/systemd/systemd-reply-password 1 "${question#*=}"
        wait $!; test -b /dev/mls/typed
        """
    )

    system.run("systemctl kill -s KILL mls@data")
    system.run("while test -L /dev/mls/data; do sleep 0.2; done")
    system.run("mlsctl status data", Exit.OTHER)
    follow(system, "If the process dies")
    system.run("echo synced >/srv/data/last; echo gone >/mnt/scratch/file; sync")

    system.cut_power()

    assert system.run("cat /srv/data/last; ls /mnt/scratch").split() == ["synced", "lost+found"]
    system.run("mlsctl status tpm; systemctl stop 'mls@*'; ! findmnt /srv/data")
    system.run("mlsctl check --key-file /etc/data.key /dev/vdb")


def test_the_targets_unit_fails_at_once_and_stays_down(system):
    system.run("systemctl start mls_tgt", 1)
    assert "config.json" in system.run("journalctl -qb -u mls_tgt")
    assert system.run("systemctl show --value -p ActiveState -p NRestarts mls_tgt").split() == [
        "0",
        "failed",
    ]
