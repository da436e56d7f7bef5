# SPDX-License-Identifier: BSD-3-Clause
"""Small faults for the engine, each of which the simulator must catch.

Each module here has the faults of one subject, in a dictionary named MUTANTS.
"""

from typing import NamedTuple


class Mutant(NamedTuple):
    """Replaces the first `old` in a function, wherever in lib/ that is. Spacing does not count."""

    function: str
    old: str
    new: str
    scenario: str
