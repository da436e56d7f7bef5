# SPDX-License-Identifier: BSD-3-Clause
"""Passphrases and recovery keys: their files, the prompt, removal and rekey."""

import re
import signal
import struct
import subprocess
import termios

import pytest
from format_support import golden
from harness import BLOCK, MIB, contains, flip_bit, pattern
from harness.offline import HEADERS, Exit, Volume, report, run_mlsctl
from key_support import CHEAP, Terminal, add_passphrase, saved

DATA = pattern(MIB, "passphrases")
KINDS_AT, DIGEST_AT = 3712, 4064


@pytest.fixture
def volume(lab):
    volume = Volume(lab)
    volume.fill(DATA)
    return volume


def content(volume, *key):
    plain = volume.lab.path("plain.img")
    report("export", *key, volume.image, plain)
    return plain.open("rb").read(len(DATA))


def labels(volume):
    return [slot["name"] for slot in report("info", volume.image)["key_slots"]]


def refusal(volume, *key, status=Exit.KEY, **options):
    return report("check", *key, volume.image, status=status, **options)["error"]


def set_costs(volume, slot, passes, memory_mib):
    """Changes both headers as the base could, with a digest that fits."""
    with open(volume.image, "r+b") as file:
        for place in HEADERS:
            file.seek(place)
            block = bytearray(file.read(DIGEST_AT))
            struct.pack_into("<BH", block, KINDS_AT + 20 * slot + 1, passes, memory_mib)
            file.seek(place)
            file.write(block + subprocess.check_output(["b3sum", "--raw"], input=block))


def test_a_passphrase_opens_however_its_file_was_saved(lab, volume):
    key = add_passphrase(volume, "Caf\u00e9 noir \n")
    assert content(volume, *key) == DATA and not contains(volume.image, b" noir")
    for text in "Caf\u00e9 noir ", "\ufeffCaf\u00e9 noir \r\n", "Cafe\u0301 noir \nmore\n":
        assert report("info", "--passphrase-file", "-", volume.image, input=text.encode())[
            "authenticated"
        ]
    for text in "Caf\u00e9 noir\n", "caf\u00e9 noir \n":
        error = refusal(volume, "--passphrase-file", saved(lab, text))
        assert "no slot" in error and "noir" not in error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "empty"),
        (b"\r\nsecond line\n", "empty"),
        (b"x" * 1025, "over 1024"),
        (b"x" * 100_000, "over 1024"),
        ("phrase\r\n".encode("utf-16"), "UTF-8"),
        (b"caf\xe9\n", "UTF-8"),
        (b"nul\0byte\n", "UTF-8"),
    ],
    ids=range(7),
)
def test_an_unfit_passphrase_gets_no_slot(lab, text, cause):
    volume = Volume(lab)
    flags = "--new-passphrase-file", saved(lab, text), *CHEAP
    assert cause in volume("add-key", *flags, status=Exit.KEY)["error"]
    assert len(labels(volume)) == 1


def test_every_byte_of_the_longest_passphrase_counts(lab, volume):
    assert content(volume, *add_passphrase(volume, "x" * 1024 + "\r\n")) == DATA
    refusal(volume, "--passphrase-file", saved(lab, "x" * 1023 + "y"))


def test_each_passphrase_has_one_slot_with_its_own_label_and_costs(lab, volume):
    first = add_passphrase(volume, "one")
    flags = "--new-passphrase-file", saved(lab, "two"), "--kdf-memory-mib", 9, "--kdf-passes", 2
    slots = report("add-key", *first, *flags, volume.image)["key_slots"]
    assert slots[1:] == [
        {"slot": 1, "name": "passphrase", "kind": "passphrase", "memory_mib": 8, "passes": 1},
        {"slot": 2, "name": "passphrase-2", "kind": "passphrase", "memory_mib": 9, "passes": 2},
    ]
    assert "passphrase-2" in volume("add-key", *flags, status=Exit.KEY)["error"]
    add_passphrase(volume, "three", "--key-name", "n" * 32, status=Exit.USAGE)
    add_passphrase(volume, "three", "--key-name", "n" * 31)
    volume("remove-key", "--force", "--key-name", "n" * 31)
    assert content(volume, "--passphrase-file", flags[1]) == DATA


@pytest.mark.parametrize(("passes", "memory_mib"), [(1, 4097), (65, 8), (5, 4096), (0, 8), (1, 7)])
def test_costs_beyond_the_limits_are_neither_made_nor_believed(lab, passes, memory_mib):
    volume = Volume(lab)
    costs = "--kdf-passes", passes, "--kdf-memory-mib", memory_mib
    volume("add-key", "--new-passphrase-file", saved(lab, "x"), *costs, status=Exit.USAGE)
    key = add_passphrase(volume, "phrase")
    set_costs(volume, 1, passes, memory_mib)
    assert "Argon2id may use" in refusal(volume, *key, status=Exit.DAMAGED)


def test_changed_costs_open_nothing(volume):
    key = add_passphrase(volume, "phrase")
    set_costs(volume, 1, 2, 8)
    refusal(volume, *key)
    assert "integrity" in volume("check", status=Exit.DAMAGED)["error"]


def test_a_passphrase_outlasts_the_loss_of_either_header(volume):
    key = add_passphrase(volume, "phrase")
    for place in HEADERS:
        flip_bit(volume.image, place + KINDS_AT + 25)
        assert content(volume, *key) == DATA
        flip_bit(volume.image, place + KINDS_AT + 25)


def test_a_recovery_key_goes_wherever_a_key_or_a_passphrase_does(lab, volume):
    printed = run_mlsctl("add-key", "--recovery", "--key-file", volume.key, volume.image).stdout
    text = re.search(r"recovery key: +((?:[0-9a-f]{8}-){7}[0-9a-f]{8})\n", printed.decode())[1]
    assert not contains(volume.image, bytes.fromhex(text.replace("-", ""))[:8])
    for typed in text, text.upper().replace("-", " ") + "\r\n":
        for option in "--key-file", "--passphrase-file":
            assert content(volume, option, saved(lab, typed)) == DATA
    refusal(volume, "--passphrase-file", saved(lab, text[:-1] + "01"[text[-1] == "0"]))
    assert volume("add-key", "--recovery")["recovery_key"] != text
    assert labels(volume)[1:] == ["recovery", "recovery-2"]


def test_format_asks_for_a_passphrase_and_can_print_a_recovery_key(lab):
    image = lab.path("new.img")
    terminal = Terminal(lab, "format", "--size", "64M", "--recovery", image)
    terminal.answer(b"New passphrase: ", b"swordfish")
    terminal.answer(b"again: ", b"swordfish")
    assert terminal.finish() == Exit.OK
    first, second = report("info", image)["key_slots"]
    assert (first["memory_mib"], first["passes"], second["kind"]) == (256, 4, "recovery")
    printed = re.search(rb"recovery key: +(\S+)", terminal.shown)[1]
    for secret in b"swordfish", printed:
        assert report("check", "--passphrase-file", "-", image, input=secret)["sound"]


def test_a_volume_of_version_1_gains_a_passphrase(lab):
    sample, phrase = golden(lab, "clean"), saved(lab, "phrase")
    report("add-key", "--new-passphrase-file", phrase, *CHEAP, *sample.arguments())
    assert report("check", "--passphrase-file", phrase, sample.image)["sound"]


def test_a_rekey_keeps_passphrases_that_are_not_at_hand(lab, volume):
    alice, bob, gone = (add_passphrase(volume, n, "--key-name", n) for n in ("a", "b", "gone"))
    recovery = "--key-file", saved(lab, volume("add-key", "--recovery")["recovery_key"])
    volume("remove-key", "--old-passphrase-file", gone[1])
    assert volume.key.stem in report("rekey", *alice, volume.image, status=Exit.KEY)["error"]
    before = volume.snapshot()
    unproven = volume("rekey", *alice)["unproven_slots"]
    assert [slot["name"] for slot in unproven] == ["b", "recovery"]
    assert len(volume.changes_since(before)) > len(DATA) // BLOCK
    report("remove-key", *bob, "--old-key-file", volume.key, volume.image)
    report("rekey", *bob, volume.image)
    for key in alice, bob, recovery:
        assert content(volume, *key) == DATA
    refusal(volume, *gone)


def test_a_slot_goes_only_if_another_is_shown_to_open(lab, volume):
    phrase = add_passphrase(volume, "phrase")
    before = volume.snapshot()
    for flags in [], ["--old-key-file", volume.key], ["--key-name", volume.key.stem]:
        error = volume("remove-key", *flags, status=Exit.NOT_CONFIRMED)["error"]
        assert "nothing shows" in error
    report("remove-key", *phrase, volume.image, status=Exit.NOT_CONFIRMED)
    assert not volume.changes_since(before)
    report("remove-key", *phrase, "--old-key-file", volume.key, volume.image)
    assert labels(volume) == ["passphrase"] and content(volume, *phrase) == DATA


@pytest.mark.parametrize(
    ("proofs", "status"),
    [([b"two"], Exit.OK), ([b"one"], Exit.NOT_CONFIRMED), ([b"yes"] * 3, Exit.KEY)],
)
def test_a_terminal_is_asked_for_the_proof(lab, proofs, status):
    volume = Volume(lab)
    add_passphrase(volume, "one", "--key-name", "first")
    add_passphrase(volume, "two")
    terminal = Terminal(lab, "remove-key", volume.image)
    terminal.answer(b"Passphrase of ", b"one")
    for proof in proofs:
        terminal.answer(b"Another passphrase of ", proof)
    assert terminal.finish() == status
    assert ("first" in labels(volume)) == (status != Exit.OK)


def test_the_prompt_hides_what_is_typed_and_asks_again(lab, volume):
    for again, status in (b"swordfisk", Exit.KEY), (b"swordfish", Exit.OK):
        terminal = Terminal(lab, "add-key", "--key-file", volume.key, *CHEAP, volume.image)
        terminal.answer(b"New passphrase: ", b"swordfish")
        terminal.answer(b"again: ", again)
        assert terminal.finish() == status and b"sword" not in terminal.shown
    terminal = Terminal(lab, "check", volume.image)
    terminal.answer(b"Passphrase of ", b"swordfisk")
    terminal.answer(b"(?s)no slot has.*Passphrase of ", b"swordfish")
    assert terminal.finish() == Exit.OK and b"sword" not in terminal.shown
    assert termios.tcgetattr(terminal.theirs)[3] & termios.ECHO


def test_an_interrupted_prompt_turns_the_echo_back_on(lab, volume):
    add_passphrase(volume, "phrase")
    terminal = Terminal(lab, "check", volume.image)
    terminal.expect(b"Passphrase of .*: ")
    assert not termios.tcgetattr(terminal.theirs)[3] & termios.ECHO
    terminal.child.send_signal(signal.SIGINT)
    assert terminal.finish() == -signal.SIGINT
    assert termios.tcgetattr(terminal.theirs)[3] & termios.ECHO


def test_the_prompt_leaves_standard_input_to_the_data(lab, volume):
    add_passphrase(volume, "phrase")
    with open(saved(lab, b"new data\n"), "rb") as data:
        terminal = Terminal(lab, "import", "--force", "-", volume.image, stdin=data)
    terminal.answer(b"Passphrase of ", b"phrase")
    assert terminal.finish() == Exit.OK and volume.read(9) == b"new data\n"


def test_a_volume_with_no_passphrase_asks_for_none(lab, volume):
    terminal = Terminal(lab, "check", volume.image)
    assert terminal.finish() == Exit.KEY and b"has no passphrase" in terminal.shown
