# SPDX-License-Identifier: BSD-3-Clause
"""What is particular to each built-in anchor: its files, its secrets and its server's faults."""

import base64
import fcntl
import http.server
import json
import os
import ssl
from errno import EACCES, EBADMSG, EHOSTUNREACH, ENOENT, ESTALE, ETIMEDOUT

import pytest
from anchor_support import Probe, TpmRelay, failure, serve
from harness.servers import Authority, Etcd, Swtpm, spec
from harness.target import LOOPBACK


@pytest.fixture(scope="module")
def tpm(module_lab):
    return Swtpm(module_lab)


@pytest.fixture(scope="module")
def etcd(module_lab):
    return Etcd(module_lab)


def test_a_file_is_read_as_an_editor_saves_it(lab):
    path = lab.dir / "a b?c=%zz"
    path.touch()
    anchor = Probe(lab, f"FILE:{path.name}")
    anchor.swap(None, "one")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().upper().replace(b"\n", b"\r\n"))
    anchor.swap("one", "two")
    assert anchor.read() == "two"


@pytest.mark.parametrize("content", [b"notes\n", b"0" * 144, bytes(5000)], ids=len)
def test_a_foreign_file_is_left_alone(lab, content):
    path = lab.key(content)
    anchor = Probe(lab, f"file:{path}")
    assert failure(anchor.read).errno == EBADMSG
    assert failure(anchor.swap, None, "one").errno == EBADMSG
    assert path.read_bytes() == content


def test_a_pipe_or_a_broken_link_is_no_empty_anchor(lab):
    os.mkfifo(lab.dir / "pipe")
    (lab.dir / "link").symlink_to("gone")
    assert "regular file" in str(failure(Probe(lab, "file:pipe").swap, None, "one"))
    assert "link" in str(failure(Probe(lab, "file:link").swap, None, "one"))


def test_a_file_is_replaced_whole_and_behind_its_link(lab):
    Probe(lab, "file:real").swap(None, "one")
    (lab.dir / "link").symlink_to("real")
    (lab.dir / "real.new").write_text("what a crash left")
    with open(lab.dir / "real") as before:
        Probe(lab, "file:link").swap("one", "two")
        assert b"one".hex() in before.read()
    assert Probe(lab, "file:real").read() == "two"


def test_a_read_waits_for_the_swap_that_timed_out(lab):
    anchor = Probe(lab, "file:a")
    anchor.swap(None, "one")
    with open(lab.dir / "a.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert failure(anchor.swap, "one", "two").errno == ETIMEDOUT
    assert anchor.read() == "two"


def test_the_tpm_demands_the_secret_and_never_locks_out(lab, tpm):
    index = tpm.index()
    anchor = Probe(lab, tpm.anchor(index))
    stranger = Probe(lab, tpm.anchor(index, auth_file=lab.key()))
    anchor.swap(None, "one")
    for _ in range(5):
        assert "auth_file" in str(failure(stranger.swap, "one", "two"))
    assert anchor.read() == "one"
    with pytest.raises(RuntimeError, match="NV access authorization fails"):
        tpm.tool("nvwrite", index, "-C", "o", "-i", lab.key(b"forged"))


def test_a_missing_or_weak_secret_or_a_plain_file_as_tpm_is_named(lab, tpm):
    plain = lab.key(b"password")
    for options in ({"auth_file": "gone"}, {"auth_file": plain}, {"tcti": f"device:{plain}"}):
        error = failure(Probe(lab, tpm.anchor(**options)).read)
        assert error.errno != ENOENT
        assert str(*options.values()).removeprefix("device:") in str(error)
    assert plain.read_bytes() == b"password"


def test_an_index_that_was_defined_beforehand_is_used_if_it_is_safe(lab, tpm):
    def define(attributes, size=64):
        index, secret = tpm.index(), tpm.auth_file.read_text().strip()
        tpm.tool("nvdefine", index, "-s", size, "-a", attributes, "-p", f"hex:{secret}")
        return index

    safe = "authread|authwrite|no_da"
    for index in (define(safe + "|ownerwrite"), define(safe + "|orderly"), define(safe, 32)):
        assert failure(Probe(lab, tpm.anchor(index)).swap, None, "one").errno == EBADMSG
    index = define(safe)
    stranger = Probe(lab, tpm.anchor(index, auth_file=lab.key()))
    assert failure(stranger.swap, None, "one").errno == EACCES
    anchor = Probe(lab, tpm.anchor(index))
    anchor.swap(None, "one")
    assert anchor.read() == "one"


def test_no_secret_is_sent_to_the_tpm_in_clear(lab):
    tpm, password = Swtpm(lab), "the owner's password"
    tpm.tool("changeauth", "-c", "o", password)
    assert "owner_auth_file" in str(failure(Probe(lab, tpm.anchor()).swap, None, "one"))
    relay = TpmRelay(lab, tpm)
    owner = lab.key(f"\ufeff{password}\r\n".encode())
    anchor = Probe(lab, tpm.anchor(tcti=relay.tcti, owner_auth_file=owner))
    anchor.swap(None, "record")
    assert anchor.read() == "record"
    sent = b"".join(relay.commands)
    assert b"record" in sent
    assert password.encode() not in sent
    assert bytes.fromhex(tpm.auth_file.read_text()) not in sent


def test_with_define_false_a_missing_index_does_not_draw_out_the_secret(lab, tpm):
    relay, index = TpmRelay(lab, tpm), tpm.index()
    strict = Probe(lab, tpm.anchor(index, tcti=relay.tcti, define="false"))
    assert "tpm2_nvdefine" in str(failure(strict.swap, None, "one"))
    assert {int.from_bytes(command[6:10]) for command in relay.commands} == {relay.GET_CAPABILITY}
    Probe(lab, tpm.anchor(index)).swap(None, "one")
    strict.swap("one", "two")


def test_a_changed_or_replayed_reply_of_the_tpm_is_refused(lab, tpm):
    relay, replies = TpmRelay(lab, tpm), []
    anchor = Probe(lab, tpm.anchor(tcti=relay.tcti))
    anchor.swap(None, "one")
    relay.hooks[relay.NV_READ] = lambda command, send: replies.append(send(command)) or replies[0]
    anchor.swap("one", "two")
    unsigned = bytes.fromhex("8001 0000000a 00000000")
    for forge in (
        lambda command, send: replies[0],
        lambda command, send: send(command).replace(b"two", b"one"),
        lambda command, send: bytes.fromhex("8001 0000004c 00000000 0040") + bytes(64),
    ):
        relay.hooks[relay.NV_READ] = forge
        assert failure(anchor.read).errno != ENOENT
    relay.hooks[relay.NV_WRITE] = lambda command, send: unsigned
    assert failure(anchor.swap, "two", "three").errno != ESTALE
    assert anchor.read() == "two"
    assert "0x" not in tpm.tool("getcap", "handles-loaded-session")


@pytest.mark.parametrize("rename", [False, True])
def test_a_written_index_that_is_reported_unwritten_is_not_overwritten(lab, tpm, rename):
    relay, index = TpmRelay(lab, tpm), tpm.index()
    honest = Probe(lab, tpm.anchor(index))
    honest.swap(None, "one")
    relay.report_unwritten(rename)
    failure(Probe(lab, tpm.anchor(index, tcti=relay.tcti, define="false")).swap, None, "two")
    assert honest.read() == "one"


@pytest.mark.parametrize("old", [None, "one"])
def test_a_tpm_write_fails_if_another_came_since_the_comparison(lab, tpm, old):
    relay, index = TpmRelay(lab, tpm), tpm.index()
    slow = Probe(lab, tpm.anchor(index, tcti=relay.tcti, timeout_ms=60000))
    fast = Probe(lab, tpm.anchor(index))
    if old:
        fast.swap(None, old)
    with relay.holding(relay.NV_WRITE, lambda: slow.start_swap(old, "slow")):
        fast.swap(old, "fast")
    assert failure(slow.answer).errno == ESTALE
    assert fast.read() == "fast"


def test_a_tpm_swap_outlasts_another_user_of_the_tpm(lab, tpm):
    relay = TpmRelay(lab, tpm)
    anchor = Probe(lab, tpm.anchor(tcti=relay.tcti, timeout_ms=60000))
    anchor.swap(None, "one")
    with relay.holding(relay.NV_WRITE, lambda: anchor.start_swap("one", "two")):
        tpm.tool("getrandom", "--hex", 8)
    assert anchor.answer() == "two"


def test_the_sessions_of_killed_processes_do_not_block_the_tpm(lab, tpm):
    relay, index = TpmRelay(lab, tpm), tpm.index()
    anchor = Probe(lab, tpm.anchor(index))
    anchor.swap(None, "one")
    for _ in range(3):
        victim = Probe(lab, tpm.anchor(index, tcti=relay.tcti))
        relay.hooks[relay.NV_READ] = lambda *_, child=victim.child: child.kill() or b""
        victim.start_swap("one", "two")
        victim.child.wait(60)
        victim.kill()
    assert tpm.tool("getcap", "handles-loaded-session").count("0x") == 3
    anchor.swap("one", "three")
    assert tpm.tool("getcap", "handles-loaded-session").count("0x") == 0


def test_etcd_and_its_client_each_check_the_other(lab, etcd):
    other = Authority(lab)
    cert, key = other.issue()
    for options in (
        {"cert_file": None, "key_file": None},
        {"cert_file": cert, "key_file": key},
        {"ca_file": other.cert},
        {"ca_file": None},
    ):
        assert failure(Probe(lab, etcd.anchor("/tls", **options)).swap, None, "one").errno != ESTALE
    assert failure(Probe(lab, etcd.anchor("/tls")).read).errno == ENOENT


def test_any_text_is_an_etcd_key(lab, etcd):
    key = '/a "b"?c&d=%é\\'
    Probe(lab, etcd.anchor(key)).swap(None, "one")
    (pair,) = etcd.members[0].call("kv/range", key=key.encode())["kvs"]
    assert base64.b64decode(pair["value"]).startswith(b"bdev_mls anchor " + b"one".hex().encode())


@pytest.mark.parametrize("value", [b"", b"setting", bytes(144), bytes(100_000)], ids=len)
def test_a_foreign_etcd_value_is_left_alone(lab, etcd, value):
    etcd.members[0].call("kv/put", key=b"/foreign", value=value)
    anchor = Probe(lab, etcd.anchor("/foreign"))
    assert failure(anchor.read).errno == EBADMSG
    assert failure(anchor.swap, None, "one").errno == EBADMSG
    (pair,) = etcd.members[0].call("kv/range", key=b"/foreign")["kvs"]
    assert base64.b64decode(pair.get("value", "")) == value


def test_etcd_survives_its_leader_and_does_not_answer_from_a_minority(lab):
    cluster = Etcd(lab, members=3)
    leader, second, last = sorted(cluster.members, key=lambda member: not member.leads)
    endpoints = f"{leader.url}, {second.url}/,{last.url}"
    anchor = Probe(lab, cluster.anchor("/k", endpoints=endpoints, timeout_ms=6000))
    anchor.swap(None, "one")
    with leader.frozen():
        anchor.swap("one", "two")
        assert anchor.read() == "two"
        second.kill()
        alone = Probe(lab, cluster.anchor("/k", endpoints=last.url, timeout_ms=500))
        assert failure(alone.read).errno == ETIMEDOUT


def test_an_etcd_user_logs_in_again_when_the_token_lapses(lab):
    cluster = Etcd(lab)
    (member,) = cluster.members
    member.call("auth/user/add", name="root", password='pass"wörd')
    member.call("auth/role/add", name="root")
    member.call("auth/user/grant", user="root", role="root")
    member.call("auth/enable")
    wrong = cluster.anchor(user="root", password_file=lab.key(b"hunter2"))
    assert "authentication failed" in str(failure(Probe(lab, wrong).read))
    assert "user name is empty" in str(failure(Probe(lab, cluster.anchor()).read))
    password = lab.key('pass"wörd\r\n'.encode())
    anchor = Probe(lab, cluster.anchor(user="root", password_file=password))
    anchor.swap(None, "one")
    member.kill()
    member.start()
    anchor.swap("one", "two")
    assert anchor.read() == "two"


def mock_gateway(lab, answer, tls=None):
    """Serves `answer(method, request)`, where None drops the connection. Returns the URL."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def setup(self):
            if tls:
                self.request = tls.wrap_socket(self.request, server_side=True)
            super().setup()

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (body := answer(self.path.removeprefix("/v3/"), request)) is not None:
                head = f"HTTP/1.0 200 OK\r\nContent-Length: {len(body)}\r\n\r\n"
                self.wfile.write(head.encode() + body)

    port = lab.port()
    serve(lab, port, Handler)
    return f"{'https' if tls else 'http'}://{LOOPBACK}:{port}"


@pytest.mark.parametrize(("address", "expected"), [(LOOPBACK, ENOENT), ("127.0.0.2", EHOSTUNREACH)])
def test_a_certificate_must_name_the_endpoint(lab, etcd, address, expected):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*etcd.authority.issue(address))
    url = mock_gateway(lab, lambda *_: b'{"header": {}}', tls)
    assert failure(Probe(lab, etcd.anchor(endpoints=url)).read).errno == expected


def test_a_swap_whose_reply_was_lost_is_not_taken_for_a_rival(lab, etcd):
    (member,) = etcd.members
    applied = []
    lossy = mock_gateway(lab, lambda method, body: applied.append(member.call(method, **body)))
    anchor = Probe(lab, etcd.anchor(endpoints=f"{lossy},{member.url}", allow_http="true"))
    anchor.swap(None, "one")
    assert [reply["succeeded"] for reply in applied] == [True]
    assert anchor.read() == "one"


@pytest.mark.parametrize("body", [b"{}", b"<html>", b"[]"])
def test_another_web_server_is_no_empty_anchor(lab, body):
    url = mock_gateway(lab, lambda *_: body)
    error = failure(Probe(lab, spec("etcd", "/k", endpoints=url, allow_http="true")).read)
    assert "not a reply of etcd" in str(error)


def test_a_gateway_without_metrics_works_with_a_warning(lab, etcd):
    (member,) = etcd.members
    url = mock_gateway(lab, lambda method, body: json.dumps(member.call(method, **body)).encode())
    anchor = Probe(lab, etcd.anchor(endpoints=url, allow_http="true"))
    assert "quota is not watched" in anchor.swap(None, "one")
    assert anchor.swap("one", "two") == ""
