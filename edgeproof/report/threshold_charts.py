"""The two charts of a threshold: what refusing buys, and whether a confidence means what it says."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from edgeproof.metrics.declared.answers import ANSWERED, ERROR, UNKNOWN_ACCEPTED
from edgeproof.report.charts import BAD, COLOURS, GOOD, MUTED, Chart, render
from edgeproof.verdict.schema import Check, Threshold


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
            points = [(one.answered * 100, (getattr(one, field) or 0) * 100) for one in threshold.curve]
            panel.plot(*zip(*points, strict=True), color=colour, lw=1.8)
            chosen = test.answered * 100, (getattr(test, field) or 0) * 100
            panel.plot(*chosen, "o", ms=9, mec=GOOD, mfc="white", mew=2, label="the threshold", clip_on=False)
            if requirement in limits:
                panel.axhline(limits[requirement], color=BAD, lw=1, ls="--", label="the limits")
            if ANSWERED in limits:
                panel.axvline(limits[ANSWERED], color=BAD, lw=1, ls="--")
            panel.set(xlim=(0, 100), ylim=(0, None), xlabel="images answered, %", ylabel=f"{label}, %")
            panel.legend(loc="upper left")

    return render(draw, 3.2, 5.2 if threshold.test and threshold.test.n_unknown else 3.0)


def confidence_against_accuracy(threshold: Threshold) -> Chart:
    def draw(axes: Axes, narrow: bool) -> None:
        axes.plot([0, 100], [0, 100], color=MUTED, lw=1, ls=":", label="exact")
        for bins, colour, label in (
            (threshold.calibration_before, MUTED, "without the temperature"),
            (threshold.calibration, COLOURS[0], "as shipped"),
        ):
            if bins:
                points = [(one.confidence * 100, one.accuracy * 100) for one in bins]
                axes.plot(*zip(*points, strict=True), "o-", ms=4, color=colour, label=label, clip_on=False)
        axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="top probability, %", ylabel="right, %")
        axes.legend(loc="lower right")

    return render(draw, 3.2, 3.2)
