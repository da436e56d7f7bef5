# SPDX-License-Identifier: BSD-3-Clause
"""Tables in Markdown, and their place in the manual."""

import re
from statistics import median

VOLUMES = {"mls25": "GCM", "aegis25": "AEGIS", "mls10": "GCM, spare 10"}
CIPHER_HEAD = ["Workload", "GCM", "Target", "AEGIS", "Target", "GCM, spare 10"]


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def spread(samples, form=",.0f"):
    """The median, then the least and the greatest."""
    middle = f"{median(samples):{form}}"
    if len(samples) == 1:
        return middle
    return f"{middle} ({min(samples):{form}}-{max(samples):{form}})"


def ratios(ours, theirs):
    """One ratio for each round, so that a slow spell of the machine hits both sides."""
    return [a / b for a, b in zip(ours, theirs, strict=True)]


def ratio(ours, theirs):
    return spread(ratios(ours, theirs), ".2f")


def verdict(met):
    return "yes" if met else "**no**"


def reaches(ours, theirs, target):
    return median(ratios(ours, theirs)) >= target


def marked(cell, met):
    return cell if met else f"**{cell}: missed**"


def judged(ours, theirs, target):
    """The ratio, marked if it misses the target, which may be None."""
    return marked(ratio(ours, theirs), target is None or reaches(ours, theirs, target))


def cipher_row(title, by, bars, targets):
    """A row under CIPHER_HEAD. The last three are by the names in VOLUMES."""
    row = [title]
    for name in VOLUMES:
        row += [judged(by[name], bars[name], targets.get(name)), targets.get(name, "")]
    return row[: len(CIPHER_HEAD)]


def splice(pages, name, body):
    """Replaces what stands between `<!-- table NAME -->` and `<!-- end -->`, on whichever page."""
    place = re.compile(rf"(<!-- table {name} -->\n).*?(<!-- end -->)", re.S)
    found = [page for page in pages if place.search(page.read_text())]
    if len(found) != 1:
        raise ValueError(f"the manual must have one place for the table '{name}'")
    found[0].write_text(place.sub(lambda m: f"{m[1]}{body}\n{m[2]}", found[0].read_text()))
