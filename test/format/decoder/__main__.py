# SPDX-License-Identifier: BSD-3-Clause
"""Usage: PYTHONPATH=test/format python3 -m decoder KEY_FILE IMAGE PLAIN"""

import sys

from . import BLOCK, Refused, Volume, check_space

if len(sys.argv) != 4:
    sys.exit(__doc__)
try:
    volume = Volume(sys.argv[2], sys.argv[1])
    check_space(volume)
    if unreadable := volume.unreadable():
        raise Refused(f"block {min(unreadable)} is unreadable")
    with open(sys.argv[3], "xb") as plain:
        plain.truncate(volume.header.size * BLOCK)
        for number, data in volume.blocks():
            plain.seek(number * BLOCK)
            plain.write(data)
except (Refused, OSError) as error:
    sys.exit(f"decoder: {error}")
