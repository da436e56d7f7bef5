# SPDX-License-Identifier: BSD-3-Clause
"""A read-only decoder of format versions 1 and 2, written from docs/format.md and not from the C.

It is the proof that the page is complete, so change it only from the page. It holds the whole
index in memory, and refuses a volume if any block of a log can be neither read nor rebuilt.
"""

from .basics import BLOCK, Refused
from .marks import Mark, Verdict, read_anchor, read_receipt
from .slots import Passphrase
from .space import check_space
from .stream import Stream
from .volume import Volume

__all__ = [
    "BLOCK",
    "Mark",
    "Passphrase",
    "Refused",
    "Stream",
    "Verdict",
    "Volume",
    "check_space",
    "read_anchor",
    "read_receipt",
]
