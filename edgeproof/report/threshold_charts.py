"""The charts of a decision rule: what other thresholds would do, and whether a confidence can be believed."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from edgeproof.metrics.declared.answers import ANSWERED, ERROR, UNKNOWN_ACCEPTED
from edgeproof.metrics.declared.inspection import FALSE_REJECTS, MISSED
from edgeproof.report.charts import BAD, COLOURS, GOOD, INK, MUTED, Chart, render
from edgeproof.verdict.schema import Check, Inspection, Threshold


def misses_against_false_rejects(inspection: Inspection, checks: Sequence[Check]) -> Chart:
    limits = {check.metric: check.limit * 100 for check in checks if not check.class_name}
    x, y = inspection.false_rejects, inspection.missed

    def draw(axes: Axes, narrow: bool) -> None:
        width, height = (
            min(100, 2 * max(limits.get(metric, 0), rate.high * 100))
            for metric, rate in ((FALSE_REJECTS, x), (MISSED, y))
        )
        corner = limits.get(FALSE_REJECTS, width), limits.get(MISSED, height)
        if limits.keys() & {FALSE_REJECTS, MISSED}:
            axes.fill_between(
                [0, corner[0]], corner[1], color=GOOD, alpha=0.08, lw=0, label="within the limits"
            )
        for metric, line in ((FALSE_REJECTS, axes.axvline), (MISSED, axes.axhline)):
            if metric in limits:
                line(limits[metric], color=BAD, lw=1, ls="--")
        rejected, missed = (
            [share * 100 for share in shares] for shares in zip(*inspection.curve, strict=True)
        )
        axes.plot(rejected, missed, color=COLOURS[0], lw=1.8, label="other thresholds")
        reach_x, reach_y = (
            [[(rate.value - rate.low) * 100], [(rate.high - rate.value) * 100]] for rate in (x, y)
        )
        axes.errorbar(x.value * 100, y.value * 100, reach_y, reach_x, fmt="none", ecolor=INK, lw=1, capsize=3)
        axes.plot(
            x.value * 100,
            y.value * 100,
            "o",
            ms=9,
            mec=INK,
            mfc="white",
            mew=2,
            label="chosen",
            clip_on=False,
            zorder=5,
        )
        axes.set(
            xlim=(0, width),
            ylim=(0, height),
            xlabel="good parts rejected, %",
            ylabel="defective parts missed, %",
        )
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
                points = [(group.confidence * 100, group.accuracy * 100) for group in bins]
                axes.plot(*zip(*points, strict=True), "o-", ms=4, color=colour, label=label, clip_on=False)
        axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="top probability, %", ylabel="right, %")
        axes.legend(loc="lower right")

    return render(draw, 3.2, 3.2)
