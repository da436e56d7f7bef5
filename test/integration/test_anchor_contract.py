# SPDX-License-Identifier: BSD-3-Clause
"""What include/mls/anchor.h promises, for each built-in anchor, and how specs are read."""

from concurrent.futures import ThreadPoolExecutor
from errno import EINVAL, ENOENT, ESTALE, ETIMEDOUT

import pytest
from anchor_support import AnchorError, Probe, failure
from harness.servers import ANCHOR_HOMES


@pytest.fixture(scope="module", params=ANCHOR_HOMES)
def home(request, module_lab):
    return ANCHOR_HOMES[request.param](module_lab)


def test_a_swap_happens_only_on_the_expected_record(lab, home):
    anchor = Probe(lab, home.anchor())
    assert failure(anchor.read).errno == ENOENT
    assert failure(anchor.swap, "one", "two").errno == ESTALE
    assert failure(anchor.read).errno == ENOENT
    anchor.swap(None, "one")
    assert failure(anchor.swap, None, "two").errno == ESTALE
    assert failure(anchor.swap, "other", "two").errno == ESTALE
    assert anchor.read() == "one"
    anchor.swap("one", "x" * 64)
    assert failure(anchor.swap, "x" * 63 + "y", "two").errno == ESTALE
    assert anchor.read() == "x" * 64


def test_of_racing_processes_exactly_one_wins_each_swap(lab, home):
    spec = home.anchor(timeout_ms=60000)
    anchors = [Probe(lab, spec) for _ in range(3)]

    def contend(anchor, old, new):
        try:
            anchor.swap(old, new)
        except AnchorError as error:
            assert error.errno == ESTALE
            return None
        return new

    held = None
    with ThreadPoolExecutor() as pool:
        for turn in range(6 if "tpm2:" in spec else 30):
            records = [f"{turn}.{i}" for i in range(3)]
            (held,) = filter(None, pool.map(contend, anchors, [held] * 3, records))
            assert anchors[turn % 3].read() == held


def test_an_outage_is_an_error_and_loses_nothing(lab, home):
    anchor = Probe(lab, home.anchor())
    anchor.swap(None, "one")
    with home.down():
        assert failure(anchor.read).errno not in (ENOENT, ESTALE)
        assert failure(anchor.swap, "one", "two").errno not in (ENOENT, ESTALE)
    anchor.swap("one", "three")
    assert anchor.read() == "three"


@pytest.mark.parametrize("kind", ["tpm2", "etcd"])
def test_a_hung_server_blocks_neither_a_call_nor_the_end(lab, kind):
    server = ANCHOR_HOMES[kind](lab)
    spec = server.anchor()
    patient, hasty = Probe(lab, spec), Probe(lab, spec + "&timeout_ms=100")
    patient.swap(None, "one")
    with server.frozen():
        assert failure(hasty.swap, "one", "two").errno == ETIMEDOUT
        assert failure(hasty.read).errno == ETIMEDOUT
        hasty.close()
    assert patient.read() in ("one", "two")


TPM = "tpm2:0x01000100?auth_file=a"
ETCD = "etcd:k?endpoints=https://127.0.0.1"

# Making an anchor only parses, so nothing here is reached.
BAD_SPECS = [
    ("", "file:PATH"),
    ("/a/path", "file:PATH"),
    ("file:", "path"),
    ("file:folder/", "path"),
    ("file:a\r\n", "line end"),
    ("file:" + "a" * 4091, "at most 4095"),
    ("tpm2:?auth_file=a", "NV index"),
    ("tpm2:0x81000001?auth_file=a", "NV index"),
    ("tpm2:0x101000100?auth_file=a", "NV index"),
    ("tpm2:0x01000100", "auth_file"),
    (TPM + "&auth=hunter2", 'unknown option "auth"'),
    (TPM + "&auth_file=b", "twice"),
    (TPM + "&tcti", "needs a value"),
    (TPM + "&tcti=cmd:true", "tcti"),
    (TPM + "&timeout_ms=99", "timeout_ms"),
    (TPM + "&timeout_ms=5s", "timeout_ms"),
    (TPM + "%", "%25"),
    (TPM + "%00", "%25"),
    ("etcd:k", "endpoints"),
    ("etcd:?endpoints=https://127.0.0.1", "key"),
    ("etcd:k?endpoints=127.0.0.1:1", "https://HOST:PORT"),
    ("etcd:k?endpoints=http://127.0.0.1", "allow_http"),
    ("etcd:k?endpoints=https://me:hunter2@127.0.0.1", "password_file"),
    (ETCD + "/v3", "https://HOST:PORT"),
    (ETCD + ",", "URL 2"),
    (ETCD + ",https://127.0.0.1" * 9, "at most 9"),
    (ETCD + "&key_file=a", "cert_file"),
    (ETCD + "&user=me", "password_file"),
    (ETCD + "&allow_http=maybe", "true or false"),
    (ETCD + "&compact=1h", "compact is true or false"),
]


@pytest.mark.parametrize(("spec", "hint"), BAD_SPECS, ids=lambda text: text[-40:])
def test_a_bad_spec_is_refused_with_its_cause_and_no_secret(lab, spec, hint):
    error = failure(Probe, lab, spec)
    assert error.errno == EINVAL
    assert hint in str(error)
    assert "hunter2" not in str(error)
