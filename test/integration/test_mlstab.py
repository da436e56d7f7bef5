# SPDX-License-Identifier: BSD-3-Clause
"""/etc/mlstab: its mistakes, and the units made of it. test/system boots with them."""

import re

import pytest
from harness import REPO
from harness.offline import Exit, report, run_mlsctl
from harness.tools import mlsctl

UUID = "5D0C6A0E-8F0B-4C55-9D53-0F6A4F1C2B7E"


def units_of(lab, text, status=Exit.OK):
    table, folder = lab.path("mlstab"), lab.path("units")
    table.write_bytes(text.encode())
    folder.mkdir()
    return report("table", "--units", folder, table, status=status), folder


def test_a_table_as_an_editor_saves_it_gives_a_unit_for_each_line(lab):
    result, units = units_of(
        lab,
        "\ufeff# volumes\r\n\r\n"
        f'my-data\tUUID="{UUID}"  credential:disk  Read-Only,cache-mib=8  # first\r\n'
        "far /srv/100%\\040a.img /keys/k anchor=etcd:/v?endpoints=https://a\\,https://b,_netdev"
        ",mirror=/far/b.img\r\n"
        "  later /dev/vdc none ephemeral,noauto",
    )

    images = [f"/dev/disk/by-uuid/{UUID.lower()}", "/srv/100% a.img", "/dev/vdc"]
    assert [(entry["line"], entry["image"]) for entry in result["volumes"]] == [
        *zip((3, 4, 5), images, strict=True)
    ]
    links = {str(path.relative_to(units)) for path in units.glob("*/*.service") if path.exists()}
    assert links == {
        "local-fs.target.wants/mls@my-data.service",
        "remote-fs.target.wants/mls@far.service",
        "dev-mls-my\\x2ddata.device.requires/mls@my-data.service",
        "dev-mls-far.device.requires/mls@far.service",
        "dev-mls-later.device.requires/mls@later.service",
    }
    assert "LoadCredential=disk\n" in (units / "mls@my-data.service").read_text()
    far = (units / "mls@far.service").read_text()
    assert 'RequiresMountsFor="/srv/100%% a.img"\nRequiresMountsFor="/far/b.img"\n' in far
    assert 'RequiresMountsFor="/keys/k"\n' in far


def test_a_mirror_that_may_open_degraded_requires_no_members_mount(lab):
    _, units = units_of(lab, "safe /srv/a/a.img /k mirror=/b-1/b.img,allow-degraded")
    unit = (units / "mls@safe.service").read_text()

    assert re.findall("RequiresMountsFor=(.*)", unit) == ['"/k"']
    for setting in "Wants", "After":
        assert re.findall(rf"{setting}=(.*)\.mount", unit) == ["srv", "srv-a", "b\\x2d1"]


@pytest.mark.parametrize(
    ("store", "setting"),
    [
        ("credstore", "LoadCredential=k%%:/run/credstore/k%%"),
        ("credstore.encrypted", "LoadCredentialEncrypted=k%%:/run/credstore.encrypted/k%%"),
        ("elsewhere", "LoadCredential=k%%"),
    ],
)
def test_a_credential_from_the_boot_loader_is_never_the_key(lab, store, setting):
    """Anyone can put one on the EFI partition, and systemd looks there first."""
    for folder in store, "credentials/@encrypted":
        (lab.dir / "run" / folder).mkdir(parents=True)
        (lab.dir / "run" / folder / "k%").touch()
    (lab.dir / "mlstab").write_text("data /a credential:k%")
    with_own_run = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" /run && exec "$@"']

    lab.run(
        [*with_own_run, lab.dir / "run", *mlsctl("table", "--units", lab.dir, lab.dir / "mlstab")]
    )

    assert re.findall("LoadCredential.*", (lab.dir / "mls@data.service").read_text()) == [setting]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bad", "too few"),
        ("bad /a /k read-only extra", "too many"),
        ("bad disk.img", "absolute"),
        ("bad UUID=12", "uuid"),
        ("bad /a\\012b", "control character"),
        ("bad /a disk.key", "key file"),
        ("bad /a clevis:sealed.jwe", "absolute"),
        ("bad /a credential:a:b", "colon"),
        ("bad /a cdh:kbs:///a/b/c", "_netdev"),
        ("bad /a /k ephemera", "no option"),
        ("bad /a /k ephemeral", "no key"),
        ("bad /a none ephemeral,force", "no option"),
        (f"bad UUID={UUID} none ephemeral", "UUID="),
        ("bad /a /k accept-rollback", "no option"),
        ("bad /a /k cache-mib", "needs a value"),
        ("bad /a /k read-only=no", "takes no value"),
        ("bad /a /k cache-mib=0", "from 1"),
        ("bad /a /k anchor=file:a", "absolute"),
        ("bad /a /k anchor=fiel:/a", "anchor"),
        ("bad /a /k mirror=b", "absolute"),
        ("bad /a /k mirror=/b,mirror=/c,mirror=/d,mirror=/e", "at most"),
        (f"bad UUID={UUID} /k mirror=/b", "same UUID"),
        ("good /b", "line 1"),
        ("b/d /a", "no name"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_stops_no_other(lab, monkeypatch, line, cause):
    result, units = units_of(lab, f"good /a\n# next\n{line}\nlast /c\n", Exit.USAGE)

    assert result["bad_lines"] == [3]
    assert [entry["name"] for entry in result["volumes"]] == ["good", "last"]
    assert (units / "mls@last.service").exists()
    (table,) = lab.dir.glob("mlstab*")
    monkeypatch.setenv("MLS_TABLE", str(table))
    words = ["start", "bad"] if line.startswith("bad") else ["table"]
    assert re.search(f"line 3: .*{cause}", run_mlsctl(*words, status=Exit.USAGE).stderr.decode())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("data /a".encode("utf-16"), "UTF-8"),
        (b"#" * (2**20 + 1), "1 MiB"),
        (b"".join(b"v%d /a\n" % n for n in range(1025)), "1024"),
    ],
    ids=["utf-16", "large", "long"],
)
def test_a_file_that_is_no_table_is_refused(lab, content, cause):
    (lab.dir / "mlstab").write_bytes(content)
    assert cause in report("table", lab.dir / "mlstab", status=Exit.USAGE)["error"]


def test_the_example_of_the_manual_is_sound(lab):
    example = re.search(r"^\.nf\n(.*?)^\.fi", (REPO / "docs/man/mlstab.5").read_text(), re.S | re.M)
    assert len(units_of(lab, example[1].replace("\\-", "-"))[0]["volumes"]) == 4
