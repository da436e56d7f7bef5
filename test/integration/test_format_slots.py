# SPDX-License-Identifier: BSD-3-Clause
"""Passphrase and recovery slots are as docs/format.md says, and keep what they must secret."""

import pytest
from format_support import decoder
from harness import BLOCK, contains, pattern
from harness.offline import Volume
from key_support import add_passphrase, saved

DATA = pattern(BLOCK, "slots")


def test_the_decoder_opens_each_kind_of_slot_before_and_after_a_rekey(lab):
    volume = Volume(lab)
    volume.fill(DATA)
    add_passphrase(volume, "Cafe\u0301\r\n")
    recovery = saved(lab, volume("add-key", "--recovery")["recovery_key"])
    user_key, volume_keys, publics = bytes.fromhex(volume.key.read_text()), set(), set()
    for _ in range(2):
        for key in volume.key, decoder.Passphrase("Caf\u00e9"), recovery:
            decoded = decoder.Volume(volume.image, key)
            assert dict(decoded.blocks()) == {0: DATA}
        volume_keys.add(volume_key := decoded.header.volume_key(user_key))
        publics |= {slot.public_key(volume_key) for slot in decoded.header.slots[1:]}
        assert not any(contains(volume.image, public[:8]) for public in publics)
        volume("rekey")
    assert len(volume_keys) == 2 and len(publics) == 2
    with pytest.raises(decoder.Refused, match="opens no slot"):
        decoder.Volume(volume.image, decoder.Passphrase("Cafe"))
