# SPDX-License-Identifier: BSD-3-Clause
"""mlsctl's command line, key files, terminal and manual."""

import base64
import os
import re
import shlex
import signal
import subprocess

import pytest
from harness import BUILD, MIB, REPO, contains, mlsctl, pattern
from harness.offline import Exit, Volume, report, run_mlsctl
from key_support import Terminal

COMMANDS = ["keygen", "format", "open", "close", "status", "info", "check", "add-key", "remove-key"]
COMMANDS += [
    "rekey",
    "grow",
    "defrag",
    "import",
    "export",
    "add-mirror",
    "remove-mirror",
    "snapshot",
    "snapshots",
    "send",
    "receive",
    "revert",
    "delete-snapshot",
    "erase",
    "table",
    "start",
]
# test/system runs the examples of these.
NEED_A_KERNEL = {"open", "close", "status", "table", "start"}
MANUAL = (REPO / "docs/man/mlsctl.1").read_text().replace("\\-", "-")


def help_text(*command):
    return run_mlsctl(*command, "--help").stdout.decode()


def test_the_manual_has_every_command_option_and_exit_status():
    assert re.findall(r"^  ([a-z-]+) +[A-Z]", help_text(), re.M) == COMMANDS
    for command in COMMANDS:
        assert f".BI {command} " in MANUAL
        for option in re.findall(r"^  (--[a-z-]+)", help_text(command), re.M):
            assert option in MANUAL
    statuses = re.findall(r"^  (\d)  (.*)", help_text(), re.M)
    assert len(statuses) == len(Exit)
    for status, meaning in statuses:
        assert f".B {status}\n{meaning.capitalize()}." in MANUAL


def test_the_examples_in_the_help_work(lab):
    (lab.dir / "plain.img").write_bytes(b"some data")
    lab.key().rename(lab.dir / "spare.key")
    for command in (command for command in COMMANDS if command not in NEED_A_KERNEL):
        example = help_text(command).splitlines()[-1]
        lab.run(["sh", "-c", f"{BUILD}/bin/{example.strip()}"])
    assert (lab.dir / "copy.img").open("rb").read(10) == b"some data\0"


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "no command"),
        ("frobnicate", "frobnicate"),
        ("check x.img", "--key-file"),
        ("check --key-file k", "IMAGE"),
        ("check --key-file k x.img y.img", "y.img"),
        ("check x.img --key-file", "--key-file needs a value"),
        ("check --key-file k --key-file k x.img", "twice"),
        ("check --key-file k --salvage x.img", "--salvage"),
        ("check --key-file k --colour x.img", "--colour"),
        ("check --key-file k -zy x.img", "-z"),
        ("check --key-file k --receipt '' x.img", "--receipt"),
        ("check --key-file k --rate-mib -1 x.img", "--rate-mib"),
        ("check --key-file k --anchor nowhere x.img", "anchor"),
        ("check --key-file k .", "neither a file"),
        ("info --receipt r x.img", "--key-file"),
        ("keygen --encoding morse x.img", "--encoding"),
        ("format --key-file k x.img", "--size"),
        ("format --key-file k --size 63M x.img", "at least 64 MiB"),
        ("format --key-file k --size 1.5G x.img", "--size"),
        ("format --key-file k --size 1GB x.img", "--size"),
        ("format --key-file k --size 18014398509481985G x.img", "--size"),
        ("format --key-file k --size 1G --block-size 1024 x.img", "block_size"),
        ("format --key-file k --size 1G --spare-percent 0 x.img", "--spare-percent"),
        ("format --key-file k --size 1G --uuid 1234 x.img", "--uuid"),
        (f"format --key-file k --size 1G --key-name {'n' * 64} x.img", "--key-name"),
    ],
)
def test_a_bad_command_line_is_refused_by_name_and_leaves_nothing(lab, line, named):
    lab.key().rename(lab.dir / "k")
    assert named in run_mlsctl(*shlex.split(line), status=Exit.USAGE, cwd=lab.dir).stderr.decode()
    assert os.listdir(lab.dir) == ["k"]


def test_a_usage_error_is_json_too():
    result = report("check", "--colour", status=Exit.USAGE)
    assert "--colour" in result["error"] and result["exit_status"] == Exit.USAGE


@pytest.mark.parametrize(
    ("encoding", "decode"),
    [
        ("hex", lambda text: bytes.fromhex(text.decode())),
        ("base64", base64.b64decode),
        ("raw", bytes),
    ],
)
def test_keygen_makes_private_keys_that_work_in_any_spelling(lab, encoding, decode):
    key, image = lab.path("new.key"), lab.image(64)
    run_mlsctl("keygen", "--encoding", encoding, key)
    raw = decode(key.read_bytes())
    assert len(raw) == 32 and key.stat().st_mode & 0o777 == 0o600
    assert decode(run_mlsctl("keygen", "--encoding", encoding, "-").stdout) != raw
    run_mlsctl("format", "--key-file", key, image)
    for spelling in raw, f"{raw.hex().upper()}\r\n".encode("utf-16"), base64.encodebytes(raw):
        assert report("info", "--key-file", "-", image, input=spelling)["authenticated"]


def test_keygen_keeps_an_existing_key_unless_forced(lab):
    key = lab.key()
    before = key.read_bytes()
    run_mlsctl("keygen", key, status=Exit.NOT_CONFIRMED)
    assert key.read_bytes() == before
    run_mlsctl("keygen", "--force", key)
    assert key.read_bytes() != before


def test_a_bad_key_is_refused_and_not_shown(lab):
    volume = Volume(lab)
    error = volume("check", key=lab.key(b"swordfish\n"), status=Exit.KEY)["error"]
    assert "mlsctl keygen" in error and "swordfish" not in error
    assert "key" in volume("check", key=lab.key(), status=Exit.KEY)["error"]
    assert "absent" in volume("check", key=lab.dir / "absent", status=Exit.KEY)["error"]
    assert "4096" in volume("check", key=volume.image, status=Exit.KEY)["error"]


def test_a_label_stays_text_and_cannot_drive_the_terminal(lab):
    label = 'clé "1"\\\x1b[2J\x9b\n'
    volume = Volume(lab, "--key-name", label)
    assert report("info", volume.image)["key_slots"] == [{"slot": 0, "name": label}]
    assert 'clé "1"\\?[2J??\n' in run_mlsctl("info", volume.image).stdout.decode()
    volume("format", "--force", "--key-name", os.fsdecode(b"caf\xe9"))
    assert report("info", volume.image)["key_slots"][0]["name"] == "caf?"


@pytest.mark.parametrize(("answer", "status"), [(b"YES\n", Exit.OK), (b"\n", Exit.NOT_CONFIRMED)])
def test_a_terminal_is_asked(lab, answer, status):
    volume = Volume(lab)
    terminal = Terminal(lab, "erase", volume.image)
    terminal.expect(b'Type "yes"')
    os.write(terminal.fd, answer)
    assert terminal.child.wait() == status
    volume("info", status=Exit.KEY if status == Exit.OK else Exit.OK)


def test_a_terminal_gets_a_bar_and_an_interrupt_ends_the_work(lab):
    volume = Volume(lab)
    volume.fill(pattern(32 * MIB))
    assert run_mlsctl("check", "--key-file", volume.key, volume.image).stderr == b""
    terminal = Terminal(lab, "check", "--key-file", volume.key, "--rate-mib", "1", volume.image)
    terminal.expect(rb"check \[#+ +\] +\d+%")
    terminal.child.send_signal(signal.SIGINT)
    terminal.expect(b"interrupted")
    assert terminal.child.wait() == -signal.SIGINT


def test_closed_streams_do_not_let_messages_into_the_image(lab):
    volume = Volume(lab)
    volume("add-key", "--new-key-file", lab.key())
    # It prints a reminder while the image is open.
    command = mlsctl("remove-key", "--force", "--key-file", volume.key, volume.image)
    subprocess.run(["bash", "-c", '"$@" >&- 2>&-', "bash", *command])
    assert len(report("info", volume.image)["key_slots"]) == 1
    assert not contains(volume.image, b"mlsctl: ")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("re", "remove-key rekey remove-mirror receive revert"),
        ("export --sa", "--salvage"),
        ("keygen --encoding b", "base64"),
    ],
)
def test_completion_offers_the_words(lab, line, offered):
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _mlsctl "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    completion = REPO / "scripts/completion/mlsctl.bash"
    output = lab.run(["bash", "-c", script, completion, BUILD / "bin/mlsctl", *line.split()])
    assert output.strip() == offered
