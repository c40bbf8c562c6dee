"""Validation accuracy against latency, for everything that a search tried."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from edgeproof.metrics.declared.accuracy import TOP1
from edgeproof.metrics.declared.device import LATENCY
from edgeproof.report import charts, requirements
from edgeproof.verdict.schema import Verdict
from edgeproof.verdict.search import SearchRecord

DROPPED = {"marker": "o", "ms": 6, "mfc": "white", "mew": 1.4, "ls": ""}
FINALIST = {"marker": "*", "ms": 14, "mew": 0.5, "ls": ""}
ONLY_TIMED = {"marker": "x", "ms": 6, "mew": 1.6, "ls": ""}


def everything_tried(verdict: Verdict, search: SearchRecord, colours: dict[str, str]) -> charts.Chart | None:
    """Each mark has the number of its row in the table. Models that were only timed lie below the rest."""
    timed = [(str(number), one, one.p99_ms) for number, one in enumerate(search.tried, 1) if one.p99_ms]
    if not timed:
        return None
    needs = verdict.protocol["requirements"]
    scores = [100 * one.val_top1 for _, one, _ in timed if one.val_top1 is not None]
    floor = 100 * needs[TOP1.key] if scores and needs[TOP1.key] else None
    levels = [*scores, *filter(None, [floor])] or [0]
    low, high = min(levels), max(levels)
    gap = 0.1 * (high - low) or 1
    untrained = list(dict.fromkeys(one.model for _, one, _ in timed if one.val_top1 is None))
    # One row for them all under a plot of scores, and otherwise one for each model.
    rows = {model: low - gap * (2 if scores else index) for index, model in enumerate(untrained)}

    def draw(axes: Axes, narrow: bool) -> None:
        labels, kinds = [], {}
        for number, one, p99_ms in timed:
            if one.val_top1 is None:
                y, kind, style = rows[one.model], "only timed", ONLY_TIMED
            else:
                y = 100 * one.val_top1
                kind, style = ("finalist", FINALIST) if one.finalist else ("dropped", DROPPED)
            axes.add_line(_mark([p99_ms], [y], colours[one.model], style))
            kinds[kind] = _mark([], [], charts.MUTED, style)
            labels.append((number, p99_ms, y))
        charts.time_axis(axes, "p99 latency", requirements.counts_preprocessing(verdict), needs[LATENCY.key])
        if floor is not None:
            charts.shade_below(axes, floor)
        axes.set_ylim(min([low, *rows.values()]) - gap, high + gap)
        if scores:
            ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low - gap, high + gap)
            names = {y: f"{y:g}" for y in ticks if max(low - gap, 0) <= y <= min(high + gap, 100)}
            names |= dict.fromkeys(rows.values(), "only\ntimed")
            axes.set_ylabel("top-1 on the validation images, %")
        else:
            names = {y: charts.wrapped(model, narrow) for model, y in rows.items()}
        axes.set_yticks(list(names), list(names.values()))
        charts.legend(axes, {one.model: colours[one.model] for _, one, _ in timed}, kinds, narrow)
        charts.place_labels(axes, labels)

    height = 4.2 if scores else 1.2 + 0.45 * len(rows)
    return charts.render(draw, height, height)


def _mark(x: list[float], y: list[float], colour: str, style: dict[str, Any]) -> Line2D:
    return Line2D(x, y, color=colour, zorder=3, **style)
