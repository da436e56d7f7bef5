# SPDX-License-Identifier: BSD-3-Clause
"""mls_tgt reads a configuration as people save it."""

import codecs


def test_a_byte_order_mark_and_crlf_change_nothing(lab):
    config = lab.volume_config(lab.image(), lab.key(), format="if_blank")
    config.write_bytes(codecs.BOM_UTF8 + config.read_bytes().replace(b",", b",\r\n"))
    assert lab.target(config=config).stats()["state"] == "online"
