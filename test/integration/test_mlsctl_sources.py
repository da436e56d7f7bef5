# SPDX-License-Identifier: BSD-3-Clause
"""--key-source, with real Clevis, swtpm, Tang, keyrings and systemd-creds. The hub is a mock."""

import os
import socket
import subprocess

import pytest
from harness import contains, wait_until
from harness.keyring import join_private_keyring
from harness.offline import Exit, Volume, report
from harness.servers import Swtpm
from harness.target import LOOPBACK
from key_servers import MockHub, Tang, seal
from key_support import add_passphrase

RESOURCE = "default/disk/data-1.v2"


@pytest.fixture
def volume(lab):
    return Volume(lab)


@pytest.fixture(autouse=True)
def hub(lab, monkeypatch):
    """Every test has one, so that none can reach a hub at the usual address."""
    hub = MockHub(lab)
    monkeypatch.setenv("MLS_CDH_URL", hub.url)
    monkeypatch.setenv("no_proxy", LOOPBACK)
    return hub


@pytest.fixture
def tpm(lab, monkeypatch):
    tpm = Swtpm(lab)
    monkeypatch.setenv("TPM2TOOLS_TCTI", tpm.tcti)
    return tpm


def opens(volume, source, *flags):
    return report("info", "--key-source", source, *flags, volume.image)["authenticated"]


def refusal(volume, source, *flags, status=Exit.KEY):
    error = report("info", "--key-source", source, *flags, volume.image, status=status)["error"]
    assert volume.key.read_text()[:16] not in error
    return error


def script(lab, body, name="print key; $(date).sh"):
    path = lab.path(name)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o700)
    return path


def test_a_tpm_releases_the_key_until_a_pcr_changes(lab, volume, tpm):
    sealed = seal(lab, volume.key, "tpm2", {"pcr_bank": "sha256", "pcr_ids": "7"})
    source = f"clevis:{sealed}"
    tpm.tool("pcrextend", f"8:sha256={'11' * 32}")
    assert opens(volume, source)
    tpm.tool("pcrextend", f"7:sha256={'11' * 32}")
    assert "clevis failed" in refusal(volume, source)
    # As after a boot of the right software.
    tpm.kill()
    tpm.start()
    assert opens(volume, source)


def test_tang_releases_the_key_only_while_it_is_there(lab):
    tang, key, image = Tang(lab), lab.key(), lab.path("new.img")
    sealed = seal(lab, key, "tang", tang.pin)
    made = report("format", "--key-source", f"clevis:{sealed}", "--size", "64M", image)
    assert made["key_slots"] == [{"slot": 0, "name": sealed.stem}]
    assert report("check", "--key-file", key, image)["sound"]
    assert not contains(image, sealed.read_bytes()[:40])

    sealed.write_bytes(b"\xef\xbb\xbf" + sealed.read_bytes() + b"\r\n")
    command = "info", "--key-source", f"clevis:{sealed}", image
    assert report(*command)["authenticated"]
    with tang.down():
        assert "clevis failed" in report(*command, status=Exit.KEY)["error"]
    with tang.frozen():
        assert "in 1 s" in report(*command, "--key-timeout", 1, status=Exit.KEY)["error"]


def test_a_key_may_need_both_a_tpm_and_tang(lab, volume, tpm):
    tang = Tang(lab)
    sealed = seal(lab, volume.key, "sss", {"t": 2, "pins": {"tpm2": {}, "tang": tang.pin}})
    assert opens(volume, f"clevis:{sealed}")
    tang.kill()
    refusal(volume, f"clevis:{sealed}")


def test_a_volume_that_is_swapped_in_chooses_no_key(lab, volume):
    """Anyone can seal a key to the same server, so only the file that the user names may count."""
    tang, other = Tang(lab), Volume(lab)
    ours, theirs = (seal(lab, one.key, "tang", tang.pin) for one in (volume, other))
    other("add-key", "--new-key-file", lab.key(), "--key-name", f"clevis:{theirs}")
    assert "does not open" in refusal(other, f"clevis:{ours}")
    ours.chmod(0o602)
    assert "any user can write" in refusal(volume, f"clevis:{ours}")


def test_a_sealed_key_is_checked_and_never_overwritten(lab, volume):
    sealed = seal(lab, volume.key, "tang", Tang(lab).pin)
    flags = "--force", "--key-source", f"clevis:{sealed}", volume.image, sealed
    assert "key file" in report("export", *flags, status=Exit.USAGE)["error"]
    assert "No such file" in refusal(volume, f"clevis:{lab.dir}/absent")
    for wrong in volume.key, volume.image:
        assert "clevis encrypt" in refusal(volume, f"clevis:{wrong}")


def test_a_credential_comes_from_systemd(lab, volume, monkeypatch):
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)
    assert "LoadCredential" in refusal(volume, "credential:disk")
    folder = lab.path("credentials")
    folder.mkdir()
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(folder))
    assert "LoadCredential" in refusal(volume, "credential:disk")
    (folder / "disk").write_bytes(volume.key.read_bytes())
    (folder / "disk").chmod(0o400)
    assert lab.run(["systemd-creds", "cat", "disk"]) == volume.key.read_text()
    assert opens(volume, "credential:disk") and opens(volume, "Credential:disk")
    refusal(volume, f"credential:../{volume.key.name}", status=Exit.USAGE)


def test_a_key_comes_from_the_kernels_keyring(lab, volume):
    join_private_keyring()
    name = f"{lab.dir.name}:disk"
    assert "keyctl padd" in refusal(volume, f"keyring:{name}")
    for content, works in (b"x" * 8000, False), (bytes.fromhex(volume.key.read_text()), True):
        subprocess.run(["keyctl", "padd", "user", name, "@s"], input=content, check=True)
        assert opens(volume, f"keyring:{name}") if works else refusal(volume, f"keyring:{name}")


def test_a_program_gives_a_key_only_if_it_succeeds(lab, volume):
    for body, cause in (
        (f"cat {volume.key}; exit 3", "status 3"),
        (f"cat {volume.key}; kill -9 $$", "signal 9"),
        ("cat", "empty"),
        ("exec yes", "over 4096 bytes"),
    ):
        assert cause in refusal(volume, f"command:{script(lab, body)}")
    assert "cannot run" in refusal(volume, f"command:cat {volume.key}")
    assert opens(
        volume, f"command:{script(lab, f'head -c 9 {volume.key}; tail -c +10 {volume.key}')}"
    )


def test_a_program_that_hangs_is_killed_with_its_children(lab, volume):
    pid = lab.path("pid")
    program = script(lab, f"sleep 100 & echo $! >{pid}; wait")
    assert "--key-timeout" in refusal(volume, f"command:{program}", "--key-timeout", 1)

    def ended():
        try:
            return open(f"/proc/{int(pid.read_text())}/stat").read().split()[2] == "Z"
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_until(ended, "the end of the child", timeout=20)


def test_a_service_asks_for_its_passphrase_through_systemd(lab, volume, monkeypatch):
    """The program is a stand-in, since the real one would ask this machine's own agents."""
    add_passphrase(volume, "phrase")
    asked = lab.path("asked")
    body = f'echo "$@" >>{asked}; [ $(wc -l <{asked}) = 2 ] && echo phrase || echo wrong'
    script(lab, body).rename(lab.dir / "systemd-ask-password")
    monkeypatch.setenv("PATH", f"{lab.dir}:{os.environ['PATH']}")
    assert opens(volume, "ask-password")
    assert asked.read_text().count(f"Passphrase of {volume.image}") == 2


def test_the_hub_releases_a_key_by_either_kind_of_uri(lab, volume, hub, monkeypatch):
    hub.resources[RESOURCE] = bytes.fromhex(volume.key.read_text())
    proxy = MockHub(lab)
    monkeypatch.delenv("no_proxy")
    for name in "http_proxy", "ALL_PROXY":
        monkeypatch.setenv(name, proxy.url)
    assert opens(volume, f"cdh:kbs:///{RESOURCE}")
    monkeypatch.setenv("MLS_CDH_URL", f"{hub.url}/")
    assert opens(volume, f"cdh:kbs:///{RESOURCE}")
    monkeypatch.setenv("MLS_CDH_URL", proxy.url)
    assert opens(volume, f"cdh:{hub.url}/cdh/resource/{RESOURCE}")
    assert hub.requests == [f"/cdh/resource/{RESOURCE}"] * 3 and proxy.requests == []


def test_only_a_whole_answer_of_success_from_the_hub_is_a_key(lab, volume, hub):
    key = volume.key.read_bytes()
    elsewhere = MockHub(lab, {RESOURCE: key})
    moved = f"{elsewhere.url}/cdh/resource/{RESOURCE}"

    def cut_short(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n" + key)

    for resource, cause in (
        (None, "attestation"),
        (lambda request: request.answer(403, key), "status 403"),
        (lambda request: request.answer(302, Location=moved), "status 302"),
        (cut_short, "did not answer"),
        (key * 100, "longer than 4096"),
        (b"", "empty"),
    ):
        hub.resources[RESOURCE] = resource
        assert cause in refusal(volume, f"cdh:kbs:///{RESOURCE}")
    assert elsewhere.requests == []


def test_a_hub_that_is_down_or_silent_is_named(lab, volume):
    port = lab.port()
    source = f"cdh:http://{LOOPBACK}:{port}/cdh/resource/{RESOURCE}"
    assert "did not answer" in refusal(volume, source)
    with socket.create_server((LOOPBACK, port)):
        assert "timed out" in refusal(volume, source, "--key-timeout", 1)


def test_a_bad_uri_is_refused_before_any_request(volume, hub):
    """Each of these, if it were let through, would lead to this test's own hub."""
    for path in "a/b", "a/b/c/d", "a//c", "a/../c", "a/b/c?d", "a/b/c#d", "a/b/c d", "a/b%2fc/d":
        assert "REPO/TYPE/TAG" in refusal(volume, f"cdh:kbs:///{path}", status=Exit.USAGE)
    for authority in f"0.0.0.0:{hub.port}", f"localhost:1@{LOOPBACK}:{hub.port}":
        source = f"cdh:http://{authority}/cdh/resource/{RESOURCE}"
        assert "in clear" in refusal(volume, source, status=Exit.USAGE)
    refusal(volume, f"cdh:{hub.url}/aa/token", status=Exit.USAGE)
    assert hub.requests == []


@pytest.mark.parametrize("source", ["tpm", "clevis:", "file:/x", "0123456789abcdef" * 4])
def test_an_unknown_source_is_refused_and_not_repeated(volume, source):
    error = refusal(volume, source, status=Exit.USAGE)
    assert "credential:NAME" in error and "0123" not in error


def test_sources_add_remove_and_rekey(lab, volume, hub):
    hub.resources[RESOURCE] = lab.key().read_bytes()
    source = f"cdh:kbs:///{RESOURCE}"
    volume("add-key", "--new-key-source", source)
    assert volume("rekey", "--key-source", source)["unproven_slots"] == []
    assert opens(volume, source)
    volume("remove-key", "--old-key-source", source)
    assert "does not open" in refusal(volume, source)
    assert "already" in volume("check", "--key-source", source, status=Exit.USAGE)["error"]
