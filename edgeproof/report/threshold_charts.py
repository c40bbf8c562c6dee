"""The charts of a decision rule: what other thresholds would do, and whether a confidence can be believed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from edgeproof.metrics.declared.answers import ANSWERED, ERROR, UNKNOWN_ACCEPTED
from edgeproof.metrics.declared.inspection import FALSE_REJECTS, MISSED
from edgeproof.report.charts import COLOURS, GOOD, INK, LIMIT_LINE, MUTED, Chart, render
from edgeproof.verdict.schema import Check, Inspection, Threshold

CHOSEN: Any = {"marker": "o", "ls": "", "ms": 9, "mfc": "white", "mew": 2, "clip_on": False, "zorder": 5}


def misses_against_false_rejects(inspection: Inspection, checks: Sequence[Check]) -> Chart:
    limits = {check.metric: check.limit * 100 for check in checks if not check.class_name}
    rates = {FALSE_REJECTS: inspection.false_rejects, MISSED: inspection.missed}
    lows, (x, y), highs = 100 * np.array([(rate.low, rate.value, rate.high) for rate in rates.values()]).T
    width, height = np.minimum(100, 2 * np.maximum([limits.get(metric, 0) for metric in rates], highs))

    def draw(axes: Axes, narrow: bool) -> None:
        right, top = limits.get(FALSE_REJECTS, width), limits.get(MISSED, height)
        if limits.keys() & rates.keys():
            axes.fill_between([0, right], top, color=GOOD, alpha=0.08, lw=0, label="within the limits")
        for metric, line in ((FALSE_REJECTS, axes.axvline), (MISSED, axes.axhline)):
            if metric in limits:
                line(limits[metric], **LIMIT_LINE)
        axes.plot(*100 * np.array(inspection.curve).T, color=COLOURS[0], lw=1.8, label="other thresholds")
        across, up = np.abs([lows - (x, y), highs - (x, y)]).T[..., None]
        axes.errorbar(x, y, up, across, fmt="none", ecolor=INK, lw=1, capsize=3)
        axes.plot(x, y, mec=INK, label="chosen", **CHOSEN)
        axes.set(xlim=(0, width), xlabel="good parts rejected, %")
        axes.set(ylim=(0, height), ylabel="defective parts missed, %")
        axes.legend(loc="upper right")

    return render(draw, 4.0, 3.6)


def error_against_answered(threshold: Threshold, checks: Sequence[Check]) -> Chart:
    limits = {check.metric: check.limit * 100 for check in checks}
    lines = (
        ("error", ERROR, "wrong, of the answered", COLOURS[0]),
        ("unknown_accepted", UNKNOWN_ACCEPTED, "unknown objects accepted", COLOURS[1]),
    )

    def draw(axes: Axes, narrow: bool) -> None:
        test = threshold.test
        assert test
        shown = [line for line in lines if line[0] == "error" or test.n_unknown]
        figure = axes.figure
        axes.remove()
        # Errors of a few percent would be flat beside the unknown objects, so each has its own scale.
        shape = (len(shown), 1) if narrow else (1, len(shown))
        panels = figure.subplots(*shape, squeeze=False).flat
        for panel, (field, requirement, label, colour) in zip(panels, shown, strict=True):
            points = [(rates.answered * 100, (getattr(rates, field) or 0) * 100) for rates in threshold.curve]
            panel.plot(*zip(*points, strict=True), color=colour, lw=1.8)
            chosen = test.answered * 100, (getattr(test, field) or 0) * 100
            panel.plot(*chosen, mec=GOOD, label="the threshold", **CHOSEN)
            if requirement in limits:
                panel.axhline(limits[requirement], label="the limits", **LIMIT_LINE)
            if ANSWERED in limits:
                panel.axvline(limits[ANSWERED], **LIMIT_LINE)
            panel.set(xlim=(0, 100), ylim=(0, None), xlabel="images answered, %", ylabel=f"{label}, %")
            panel.legend(loc="best")

    return render(draw, 3.2, 5.2 if threshold.test and threshold.test.n_unknown else 3.0)


def confidence_against_accuracy(threshold: Threshold) -> Chart:
    def draw(axes: Axes, narrow: bool) -> None:
        axes.plot([0, 100], [0, 100], color=MUTED, lw=1, ls=":", label="exact")
        for bins, colour, label in (
            (threshold.calibration_before, MUTED, "without the temperature"),
            (threshold.calibration, COLOURS[0], "as shipped"),
        ):
            if bins:
                points = [(group.confidence * 100, group.accuracy * 100) for group in bins]
                axes.plot(*zip(*points, strict=True), "o-", ms=4, color=colour, label=label, clip_on=False)
        axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="top probability, %", ylabel="right, %")
        axes.legend(loc="lower right")

    return render(draw, 3.2, 3.2)
