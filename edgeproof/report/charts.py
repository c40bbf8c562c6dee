"""The page's charts, as SVG pictures that need no script. Each is drawn for a desk and for a phone."""

import base64
import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from edgeproof.metrics import Metric
from edgeproof.metrics.declared.accuracy import TOP1
from edgeproof.metrics.declared.device import LATENCY
from edgeproof.report import requirements, words
from edgeproof.verdict.schema import Candidate, ClassScore, TargetVerdict, TimingSummary, Verdict

INK, MUTED, LINE, GOOD, BAD = "#17202b", "#5b6675", "#e3e7ec", "#12734a", "#b3261e"
# Told apart with the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#a3559d", "#c69200", "#56b4e9", "#7f5539", "#555555")
MARKERS = {"fp32": "o", "fp16": "s", "int8": "D"}
MOST_NAMED = 12
LIMIT_LINE: Any = {"color": BAD, "lw": 1, "ls": "--"}
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "edgeproof",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **dict.fromkeys(("xtick.major.size", "xtick.minor.size", "ytick.major.size"), 0),
    **dict.fromkeys(("grid.color", "axes.edgecolor"), LINE),
    **dict.fromkeys(("xtick.color", "ytick.color", "axes.labelcolor"), MUTED),
    "text.color": INK,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Chart:
    wide: str
    narrow: str


def model_colours(models: Sequence[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(models), itertools.cycle(COLOURS)))


def accuracy_against_latency(
    verdict: Verdict, target: TargetVerdict, colours: dict[str, str]
) -> Chart | None:
    # A collapsed engine would squeeze every other point into a line.
    timed = _timed(verdict, target)
    shown = [(file, timing) for file, timing in timed if not file.collapsed or file is target.recommended]
    if not shown:
        return None
    inspects = any(candidate.inspection for candidate, _ in shown)
    floor = None if inspects else limit(verdict, TOP1)

    def draw(axes: Axes, narrow: bool) -> None:
        places = {candidate.name: (timing.p99_ms, candidate.score * 100) for candidate, timing in shown}
        times, scores = zip(*sorted(places.values()), strict=True)
        best_so_far = list(itertools.accumulate(scores, max))
        end = best_so_far.index(best_so_far[-1]) + 1
        axes.plot(times[:end], best_so_far[:end], drawstyle="steps-post", color=MUTED, lw=1, ls=":", zorder=1)
        for candidate, timing in shown:
            (x, y), colour = places[candidate.name], colours[candidate.model]
            bounds = [timing.p99_low_ms, timing.p99_upper_ms or timing.p99_ms]
            if not inspects:
                top1 = candidate.judged.top1
                axes.plot([x, x], [top1.low * 100, top1.high * 100], color=colour, lw=1.3, alpha=0.45)
            axes.plot(bounds, [y, y], color=colour, lw=1.3, alpha=0.45)
            face = colour if candidate.status == "met" else "white"
            axes.plot(x, y, MARKERS[candidate.precision], ms=7, mec=colour, mfc=face, mew=1.6, zorder=3)
            if candidate is target.recommended:
                axes.plot(x, y, "o", ms=19, mec=GOOD, mfc="none", mew=1.6, zorder=2)
        time_axis(axes, "p99 latency", verdict)
        if floor is not None:
            shade_below(axes, floor * 100)
        axes.set_ylabel("balanced accuracy of its decisions, %" if inspects else "top-1, %")
        marks = {
            name.upper(): Line2D([], [], color=MUTED, marker=marker, ls="")
            for name, marker in MARKERS.items()
            if any(candidate.precision == name for candidate, _ in shown)
        }
        marks["Pareto front"] = Line2D([], [], color=MUTED, lw=1, ls=":")
        legend(axes, {candidate.model: colours[candidate.model] for candidate, _ in shown}, marks, narrow)
        named = not narrow and len(shown) <= MOST_NAMED
        numbers = {file.name: str(number) for number, file in enumerate(target.candidates, 1)}
        labels = [
            (candidate.label if named else numbers[candidate.name], *places[candidate.name])
            for candidate, _ in sorted(shown, key=lambda entry: entry[0] is not target.recommended)
        ]
        place_labels(axes, labels, bool(target.recommended and target.recommended.judged.timing))

    return render(draw, 4.2, 4.2)


def latency_spread(verdict: Verdict, target: TargetVerdict, colours: dict[str, str]) -> Chart | None:
    rows = [(candidate, timing) for candidate, timing in _timed(verdict, target) if timing.percentiles_ms]
    if not rows:
        return None
    rows.sort(key=lambda row: -row[1].p50_ms)

    def draw(axes: Axes, narrow: bool) -> None:
        for y, (candidate, timing) in enumerate(rows):
            at, colour = timing.percentiles_ms, colours[candidate.model]
            for low, high, width, alpha in (("0", "100", 1, 0.5), ("5", "95", 9, 0.3), ("25", "75", 9, 1)):
                axes.plot(
                    [at[low], at[high]], [y, y], color=colour, lw=width, alpha=alpha, solid_capstyle="butt"
                )
            axes.plot(timing.p50_ms, y, "|", ms=14, mew=1.4, color=INK)
            axes.plot(timing.p99_ms, y, "D", ms=5, mec=INK, mfc="white")
        names = [wrapped(candidate.label, narrow) for candidate, _ in rows]
        axes.set_yticks(range(len(rows)), names, color=INK, fontsize=8 if narrow else 9.5)
        axes.set_ylim(-0.7, len(rows) - 0.3)
        axes.grid(False, axis="y")
        time_axis(axes, "latency", verdict)
        # The label may be wider than the plot.
        axes.set_xlabel(axes.get_xlabel(), loc="right" if narrow else "center")

    def height(narrow: bool) -> float:
        lines = max(wrapped(candidate.label, narrow).count("\n") + 1 for candidate, _ in rows)
        return 0.8 + max(0.3, 0.16 * lines) * len(rows)

    return render(draw, height(False), height(True))


def class_recalls(classes: Sequence[ClassScore]) -> Chart:
    def draw(axes: Axes, narrow: bool) -> None:
        recalls = [score.recall.value * 100 for score in classes]
        axes.stairs(recalls, fill=True, color=COLOURS[0], alpha=0.25, lw=0)
        axes.stairs(recalls, baseline=None, color=COLOURS[0], lw=1.5)
        axes.set(xlim=(0, len(classes)), ylim=(0, 103), xlabel="classes, worst first", ylabel="recall, %")

    return render(draw, 2.0, 2.0)


def limit(verdict: Verdict, metric: Metric) -> float | None:
    return verdict.protocol["requirements"].get(metric.key) or None


def _timed(verdict: Verdict, target: TargetVerdict) -> list[tuple[Candidate, TimingSummary]]:
    """The candidates that were timed, with their times as the verdict counts them."""
    included = requirements.counts_preprocessing(verdict)
    return [(c, c.judged.timing.with_preprocessing(included)) for c in target.candidates if c.judged.timing]


def wrapped(name: str, narrow: bool) -> str:
    return textwrap.fill(name, 22 if narrow else 44)


def time_axis(axes: Axes, name: str, verdict: Verdict) -> None:
    timings = (timing for target in verdict.targets for _, timing in _timed(verdict, target))
    included = requirements.counts_preprocessing(verdict) and all(timing.preprocess_ms for timing in timings)
    label, ceiling = f"{name} {'with' if included else 'without'} preprocessing, ms", limit(verdict, LATENCY)
    low, high = axes.dataLim.intervalx
    # A limit far beyond every timing would leave most of the chart empty.
    if ceiling is not None and ceiling > 10 * high:
        label, ceiling = f"{label}\n(the limit is {words.ms(ceiling)})", None
    low, high = min(low, ceiling or low), max(high, ceiling or high)
    if high > 8 * low:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xlim(low / 1.3, high * 1.6)
    else:
        axes.set_xlim(0, high * 1.15)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.set_xlabel(label)
    if ceiling is not None:
        axes.axvspan(ceiling, axes.get_xlim()[1], color=BAD, alpha=0.05, lw=0)
        axes.axvline(ceiling, **LIMIT_LINE)
        where = axes.get_xaxis_transform()
        axes.text(
            ceiling, 1.01, f"at most {words.ms(ceiling)}", transform=where, color=BAD, ha="right", va="bottom"
        )


def shade_below(axes: Axes, floor: float) -> None:
    low, high = min(axes.dataLim.y0, floor), max(axes.dataLim.y1, floor)
    pad = 0.1 * (high - low) or 1
    axes.set_ylim(low - pad, high + pad / 2)
    axes.axhspan(low - pad, floor, color=BAD, alpha=0.05, lw=0)
    axes.axhline(floor, **LIMIT_LINE)
    where = axes.get_yaxis_transform()
    axes.annotate(
        f"at least {floor:g}%", (0, floor), (4, -4), where, "offset points", color=BAD, ha="left", va="top"
    )


def legend(axes: Axes, colours: Mapping[str, str], marks: Mapping[str, Line2D], narrow: bool) -> None:
    """Under the chart, in as many columns as fit. The picture grows by its height."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    handles = [*(Line2D([], [], color=colour, lw=5) for colour in colours.values()), *marks.values()]
    # The space keeps a name that starts with an underscore, which matplotlib would leave out.
    names = [f" {wrapped(name, narrow)}" for name in (*colours, *marks)]
    for columns in range(min(len(names), 3 if narrow else 10), 0, -1):
        box = figure.legend(
            handles, names, loc="outside lower center", ncols=columns, handlelength=1.2, columnspacing=1.2
        )
        # With room to spare, since the browser's font may be wider than the one that is measured here.
        if columns == 1 or box.get_window_extent().width < 0.92 * figure.bbox.width:
            break
        box.remove()
    figure.set_figheight(figure.get_figheight() + box.get_window_extent().height / figure.dpi)


def place_labels(
    axes: Axes, labels: Sequence[tuple[str, float, float]], first_is_ringed: bool = False
) -> None:
    """Each goes to the nearest free place. A line joins it to its point, if there could be any doubt."""
    assert isinstance(axes.figure, Figure)
    axes.figure.draw_without_rendering()
    point = axes.figure.dpi / 72  # in pixels, the unit of all that follows
    centres = axes.transData.transform([(x, y) for _, x, y in labels])
    taken = [Bbox.from_bounds(x, y, 0, 0).padded(6 * point) for x, y in centres]
    if first_is_ringed:
        taken[0] = taken[0].padded(4 * point)
    taken += [text.get_window_extent() for text in axes.texts]
    to_data = axes.transData.inverted().transform
    for index, ((text, x, y), centre) in enumerate(zip(labels, centres, strict=True)):
        label = axes.text(x, y, text, ha="center", va="center", fontsize=9, in_layout=False, zorder=4)
        label.set_fontweight("bold" if first_is_ringed and index == 0 else "normal")
        label.set_bbox({"boxstyle": "square,pad=0.05", "color": "white", "alpha": 0.7, "lw": 0})
        box = _free_place(axes.bbox, centre, label.get_window_extent().padded(point), taken, point)
        taken.append(box)
        label.set_position(tuple(to_data(box.get_points().mean(axis=0))))
        gaps = np.linalg.norm(centres.clip(box.p0, box.p1) - centres, axis=1)
        if gaps[index] > 14 * point or (gaps < 2 * gaps[index]).sum() > 1:
            ends = to_data([centre, centre.clip(box.p0, box.p1)])
            axes.plot(*ends.T, color=MUTED, lw=0.6, zorder=2, scalex=False, scaley=False)


def _free_place(frame: Bbox, centre: Any, size: Bbox, taken: list[Bbox], point: float) -> Bbox:
    """A box of that size in the frame, on rings around the centre. If none is free, the least covered."""
    costs = []
    for reach, angle in itertools.product((9, 14, 22, 32, 44, 58), (45, 135, -45, -135, 0, 180, 90, -90)):
        direction = np.array([math.cos(math.radians(angle)), math.sin(math.radians(angle))])
        corner = centre + reach * point * direction + (direction.round() - 1) * size.size / 2
        box = Bbox([corner, corner + size.size])
        cost = box.count_overlaps(taken) + 3 * (not (frame.contains(*box.p0) and frame.contains(*box.p1)))
        if not cost:
            return box
        costs.append((cost, box))
    return min(costs, key=lambda entry: entry[0])[1]


def render(draw: Callable[[Axes, bool], None], height: float, narrow_height: float) -> Chart:
    def picture(size: tuple[float, float], narrow: bool) -> str:
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            # The browser draws the text, with its own fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(figsize=size, layout="constrained")
            draw(figure.subplots(), narrow)
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return Chart(picture((10.6, height), False), picture((3.9, narrow_height), True))
