# SPDX-License-Identifier: BSD-3-Clause
"""A target in a TEE, which hosts reach over TLS with DH-HMAC-CHAP: configs/nvmf-tls*.json."""

import base64
import runpy
import stat
from types import SimpleNamespace

import pytest
from harness import MIB, REPO, Export, RpcError, mls_run, pattern, spdk_dd, wait_until
from harness.fabric import VOLUME, shipped
from harness.relay import Relay
from harness.target import NQN_PREFIX

KEY_SCRIPT = REPO / "scripts/mls-fabric-keys"
NQN = NQN_PREFIX + VOLUME
SECRET = b"Not for the wire. " * 4
# For host1 and NQN, the TLS key derived from this starts with a zero, and SPDK cannot connect.
UNLUCKY = base64.b64decode("QhTxGQCD6AYAFoqhtcc3hXYNKOiJeRTy4OYmJR65aXlLtm64IzcNKAojBGKkaUiE")


def credentials(name):
    return {
        "hostnqn": NQN_PREFIX + name,
        "psk": f"{name}-tls",
        "dhchap_key": f"{name}-chap",
        "dhchap_ctrlr_key": f"{name}-target-chap",
    }


@pytest.fixture(scope="module")
def site(module_lab):
    """The target, and a second SPDK application as a host, with the keys of host1 and host2."""
    lab = module_lab
    folder, port = lab.path("fabric keys"), lab.port()
    lab.run([KEY_SCRIPT, folder, "host1", "host2"])
    files = {path.name: path for path in folder.iterdir()}
    volume = {"disk.key": lab.key(), "disk.img": lab.image()}
    target = lab.target(config=shipped(lab, "nvmf-tls", files | volume, [port]))
    host = lab.target()
    for name, path in files.items():
        for application in (target, host):
            application.add_key(path, name.replace(".", "-"))
    return SimpleNamespace(target=target, host=host, files=files, export=Export(lab, NQN, port))


def admitted(site, **params):
    params = {name: value for name, value in params.items() if value}
    try:
        site.host.rpc.bdev_nvme_attach_controller(name="tee", **site.export.attach_params, **params)
    except RpcError:
        return False
    assert site.host.has_bdev("teen1")
    detach(site)
    return True


def detach(site):
    site.host.rpc.bdev_nvme_detach_controller(name="tee")
    wait_until(lambda: not site.host.rpc.bdev_nvme_get_controllers(), "the host to let go")


def test_a_capture_of_the_link_holds_no_plaintext(site, lab):
    relay = Relay(lab, site.export.port, capture=True)
    config = shipped(lab, "nvmf-tls-host", site.files, [relay.port])
    sent, received = lab.path("sent"), lab.path("received")
    sent.write_bytes(((SECRET + pattern(100)) * 10000)[:MIB])

    lab.run(spdk_dd(config, "--if", sent, "--ob", "teen1", "--bs", 65536))
    lab.run(spdk_dd(config, "--ib", "teen1", "--of", received, "--bs", 65536, "--count", 16))

    assert received.read_bytes() == sent.read_bytes()
    assert sum(len(stream) > MIB for stream in relay.streams) == 2
    assert not any(SECRET in stream for stream in relay.streams)


def test_a_capture_of_a_link_without_tls_does_hold_it(lab):
    target = lab.target()
    export = target.export(target.create(target.add_image(lab.image()), lab.key(), format="force"))
    relay = Relay(lab, export.port, capture=True)

    Export(lab, export.nqn, relay.port).connect().write(0, SECRET.ljust(4096))

    assert any(SECRET in stream for stream in relay.streams)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(dict.fromkeys(["psk", "dhchap_key", "dhchap_ctrlr_key"]), id="no key"),
        pytest.param({"psk": None}, id="no TLS key"),
        pytest.param({"psk": "host2-tls"}, id="wrong TLS key"),
        pytest.param({"dhchap_key": None, "dhchap_ctrlr_key": None}, id="no CHAP key"),
        pytest.param({"dhchap_key": "host2-chap"}, id="wrong CHAP key"),
        pytest.param({"dhchap_ctrlr_key": "host2-target-chap"}, id="unproven target"),
        pytest.param({"hostnqn": NQN_PREFIX + "host2"}, id="not on the list"),
    ],
)
def test_a_host_gets_in_only_with_all_its_keys(site, change):
    assert not admitted(site, **credentials("host1") | change)
    assert admitted(site, **credentials("host1"))


def test_a_revoked_host_is_cut_off_and_stays_out(site, lab):
    keys = credentials("host2")
    name = keys.pop("hostnqn")
    site.target.rpc.nvmf_subsystem_add_host(nqn=NQN, host=name, **keys)
    site.host.rpc.bdev_nvme_attach_controller(
        name="tee", **site.export.attach_params, **credentials("host2")
    )

    def connected():
        controllers = site.target.rpc.nvmf_subsystem_get_controllers(nqn=NQN)
        return any(controller["hostnqn"] == name for controller in controllers)

    assert connected()
    lab.run(mls_run("rpc.py", "-s", site.target.rpc.path, "nvmf_subsystem_remove_host", NQN, name))
    wait_until(lambda: not connected(), "the host to be cut off")
    detach(site)

    assert not admitted(site, **credentials("host2"))
    assert admitted(site, **credentials("host1"))


def test_the_script_makes_private_and_distinct_keys(site):
    assert len({path.read_text() for path in site.files.values()}) == 6
    assert {stat.S_IMODE(path.stat().st_mode) for path in site.files.values()} == {0o600}


@pytest.mark.parametrize(
    ("flags", "kept"),
    [([], False), (["--subsystem", f"{NQN}b"], True), (["--host-prefix", f"{NQN_PREFIX}b"], True)],
)
def test_the_script_makes_no_key_for_which_spdk_leaves_tls_off(lab, monkeypatch, flags, kept):
    draws = iter([UNLUCKY])
    monkeypatch.setattr("secrets.token_bytes", lambda size: next(draws, bytes(size)))
    monkeypatch.setattr("sys.argv", ["", str(lab.dir), "host1", *flags])
    runpy.run_path(str(KEY_SCRIPT), run_name="__main__")
    assert (base64.b64encode(UNLUCKY) in (lab.dir / "host1.tls").read_bytes()) == kept


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("old", "old.chap: File exists"),
        ("a/b", "cannot name a key file"),
        (f"--subsystem={NQN:x<223}", "too long"),
    ],
    ids=["exists", "bad name", "long NQN"],
)
def test_the_script_makes_all_keys_or_none_and_replaces_nothing(lab, word, cause):
    folder = lab.path("keys")
    folder.mkdir()
    (folder / "old.chap").write_text("in use")

    script = lab.start([KEY_SCRIPT, folder, "new", word])

    assert script.wait() > 0
    assert cause in script.log
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"old.chap": "in use"}
