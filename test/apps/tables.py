# SPDX-License-Identifier: BSD-3-Clause
"""The manual's tables of the counts, and of the rates that they allow on a cloud disk."""

import traces
from harness import KIB, MIB
from replays import CLOUD_DISK
from report import marked, table

TITLES = {
    "crypto": "`bdev_crypto`",
    "luks": "LUKS2",
    "integrity": "LUKS2 with dm-integrity",
    "mls": "`bdev_mls`",
}
# Of dm-integrity's, at most, on the write-heavy workloads.
TARGETS = {traces.requests: 1 / 3, traces.moved: 0.6}


def each(counts, figure):
    return figure(counts) / counts["transactions"]


def cost(counts):
    requests, moved = each(counts, traces.requests), each(counts, traces.moved)
    return f"{requests:.2f} ({counts['flushes'] / counts['transactions']:.2f}); {moved / KIB:.1f}"


def share(workload, by, figure):
    value = each(by["mls"], figure) / each(by["integrity"], figure)
    return marked(f"{value:.2f}", not workload.write_heavy or value <= TARGETS[figure])


def rate(counts):
    return min(
        CLOUD_DISK["iops"] / each(counts, traces.requests),
        CLOUD_DISK["mibps"] * MIB / each(counts, traces.moved),
    )


def of_counts(workloads, results):
    counts, model = [], []
    for workload in workloads:
        by = results[workload.name]
        title = workload.title + " †" * workload.write_heavy
        shares = [share(workload, by, figure) for figure in TARGETS]
        counts.append([title, *(cost(by[name]) for name in TITLES), *shares])
        if workload.write_heavy:
            model.append([workload.title, *(f"{rate(by[name]):,.0f}" for name in TITLES)])
    head = ["Workload", *TITLES.values()]
    return {
        "app_counts": table(
            [*head, "Our share of dm-integrity's requests", "Of its bytes"], counts
        ),
        "app_model": table(head, model),
    }
