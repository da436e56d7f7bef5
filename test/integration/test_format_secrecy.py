# SPDX-License-Identifier: BSD-3-Clause
"""What the bytes of an image give away, to one who knows the format and holds a key."""

import struct
import sys

import pytest
from harness import MIB, REPO, copy_image, pattern
from harness.offline import report

sys.path.insert(0, str(REPO / "test/format"))

import decoder
from decoder.basics import Base
from decoder.journal import Journal


def filled(lab):
    image, key, plain = lab.image(mib=64), lab.key(), lab.path("plain")
    plain.write_bytes(pattern(16 * MIB, "secrecy"))
    report("format", "--key-file", key, image)
    report("import", "--force", "--key-file", key, plain, image)
    return image, key


def own_keys(image, key):
    """The volume key, and the data keys."""
    volume = decoder.Volume(image, key)
    volume_key = volume.header.volume_key(bytes.fromhex(key.read_text()))
    return volume_key, [entry.key for entry in volume.data_keys.values()]


def journal_under(image, header, volume_key):
    """Every block of the journal that the key opens, whether or not a commit still needs it."""
    journal = Journal(Base(image), header, volume_key)
    places = [(area, index) for area in (0, 1) for index in range(header.area_blocks)]
    return b"".join(part.payload for place in places for part in journal.sound(*place))


def test_no_key_and_no_logical_address_is_on_the_base_in_clear(lab):
    image, key = filled(lab)
    volume, raw = decoder.Volume(image, key), image.read_bytes()
    volume_key, data_keys = own_keys(image, key)
    assert volume.tables and data_keys
    assert volume.lineage[-1].id in raw
    for secret in volume_key, *data_keys, *(epoch.seed for epoch in volume.lineage):
        assert secret not in raw
    # An address is stored only in its record, in front of the value.
    for _, record in list(volume.puts())[::256]:
        assert record.value[12:] not in raw
    assert struct.pack("<QQ", 4000, 4001) not in raw


def test_after_a_rekey_neither_key_leads_to_the_others_data_keys(lab):
    image, old = filled(lab)
    new = lab.key()
    before = copy_image(image, lab.path("before.img"))
    header = decoder.Volume(image, old).header
    old_volume_key, old_data_keys = own_keys(image, old)
    # The search below can find them: here they are in the journal.
    assert all(key in journal_under(image, header, old_volume_key) for key in old_data_keys)

    report("add-key", "--key-file", old, "--new-key-file", new, image)
    report("remove-key", "--force", "--key-file", new, "--key-name", old.stem, image)
    report("rekey", "--key-file", new, image)

    new_volume_key, new_data_keys = own_keys(image, new)
    reachable = journal_under(image, header, new_volume_key)
    assert all(key in reachable for key in new_data_keys)
    assert not any(key in reachable for key in (old_volume_key, *old_data_keys))
    assert journal_under(image, header, old_volume_key) == b""
    assert len(list(decoder.Volume(image, new).blocks())) == 4096
    with pytest.raises(decoder.Refused):
        decoder.Volume(before, new)
