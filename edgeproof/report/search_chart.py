"""Validation accuracy against latency, for everything that a search tried."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from edgeproof.metrics.declared.accuracy import TOP1
from edgeproof.report import charts
from edgeproof.verdict.schema import SearchRecord, Verdict

DROPPED: Any = {"marker": "o", "ms": 6, "mfc": "white", "mew": 1.4, "ls": ""}
FINALIST: Any = {"marker": "*", "ms": 14, "mew": 0.5, "ls": ""}
ONLY_TIMED: Any = {"marker": "x", "ms": 6, "mew": 1.6, "ls": ""}


def everything_tried(verdict: Verdict, search: SearchRecord, colours: dict[str, str]) -> charts.Chart | None:
    """Each mark has the number of its row in the table. Models that were only timed lie below the rest."""
    timed = [(str(n), tried, tried.p99_ms) for n, tried in enumerate(search.tried, 1) if tried.p99_ms]
    if not timed:
        return None
    scores = [100 * tried.val_top1 for _, tried, _ in timed if tried.val_top1 is not None]
    floor = 100 * least if scores and (least := charts.limit(verdict, TOP1)) else None
    levels = [*scores, *filter(None, [floor])] or [0]
    low, high = min(levels), max(levels)
    gap = 0.1 * (high - low) or 1
    untrained = list(dict.fromkeys(tried.model for _, tried, _ in timed if tried.val_top1 is None))
    # One row for them all under a plot of scores, and otherwise one for each model.
    rows = {model: low - gap * (2 if scores else index) for index, model in enumerate(untrained)}

    def draw(axes: Axes, narrow: bool) -> None:
        labels, kinds = [], {}
        for number, tried, p99_ms in timed:
            if tried.val_top1 is None:
                y, kind, style = rows[tried.model], "only timed", ONLY_TIMED
            else:
                y = 100 * tried.val_top1
                kind, style = ("finalist", FINALIST) if tried.finalist else ("dropped", DROPPED)
            axes.add_line(Line2D([p99_ms], [y], color=colours[tried.model], zorder=3, **style))
            kinds[kind] = Line2D([], [], color=charts.MUTED, **style)
            labels.append((number, p99_ms, y))
        charts.time_axis(axes, "p99 latency", verdict)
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
        charts.legend(axes, {tried.model: colours[tried.model] for _, tried, _ in timed}, kinds, narrow)
        charts.place_labels(axes, labels)

    height = 4.2 if scores else 1.2 + 0.45 * len(rows)
    return charts.render(draw, height, height)
