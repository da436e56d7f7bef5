# SPDX-License-Identifier: BSD-3-Clause
"""Bar charts. A point is a list of samples: its median, with the range as a whisker."""

from statistics import median

from matplotlib.figure import Figure

# The machine and the versions, for the foot of each plot.
caption = ""


def _whiskers(points):
    return [
        [median(samples) - min(samples) for samples in points],
        [max(samples) - median(samples) for samples in points],
    ]


def _save(figure, path):
    figure.supxlabel(caption, fontsize=7, color="gray")
    figure.savefig(path, dpi=100, metadata={"Software": None})


def bars(path, groups, series, ylabel):
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / len(series)
    for number, (label, points) in enumerate(series.items()):
        places = [group + (number + 0.5) * width - 0.4 for group in range(len(groups))]
        heights = [median(samples) for samples in points]
        axes.bar(places, heights, width, yerr=_whiskers(points), capsize=2, label=label)
    axes.set_xticks(range(len(groups)), groups, fontsize=8, rotation=40, ha="right")
    axes.set_ylabel(ylabel)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncol=len(series), frameon=False)
    _save(figure, path)
