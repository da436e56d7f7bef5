# SPDX-License-Identifier: BSD-3-Clause
"""mls_tgt reads a configuration as people save it."""

import codecs

import pytest


def test_a_byte_order_mark_and_crlf_change_nothing(lab):
    config = lab.volume_config(lab.image(), lab.key(), format="if_blank")
    config.write_bytes(codecs.BOM_UTF8 + config.read_bytes().replace(b",", b",\r\n"))
    assert lab.target(config=config).stats()["state"] == "online"


@pytest.mark.parametrize(
    "rest", ['"config": [],\n}]}', '\n"config": [', "\n\u201cconfig\u201d: []}]}"]
)
def test_bad_json_is_refused_with_its_line(lab, rest):
    config = lab.path("bad.json")
    config.write_text('// A comment\n{"subsystems": [{"subsystem": "bdev",\n' + rest)
    with pytest.raises(RuntimeError, match=f"ended with 1:\n.*{config.name} is not JSON.* line 4,"):
        lab.target(config=config)
