"""The page's charts, as SVG pictures that need no script. Each is drawn for a desk and for a phone."""

import base64
import io
import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from edgeproof.verdict import words
from edgeproof.verdict.schema import Candidate, ClassScore, TargetVerdict

INK, MUTED, LINE, GOOD, BAD = "#17202b", "#5b6675", "#e3e7ec", "#12734a", "#b3261e"
# Told apart with the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#a3559d", "#c69200", "#56b4e9", "#7f5539", "#555555")
MARKERS = {"fp32": "o", "fp16": "s", "int8": "D"}
MOST_NAMED = 12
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
    return dict(zip(models, itertools.cycle(COLOURS)))


def accuracy_against_latency(target: TargetVerdict, colours: dict[str, str]) -> Chart | None:
    timed = [(one, one.judged.timing) for one in target.candidates if one.judged.timing]
    # A collapsed engine would squeeze every other point into a line.
    shown = [(one, timing) for one, timing in timed if not one.collapsed or one is target.recommended]
    if not shown:
        return None
    floor, ceiling = _limit(target, "top1"), _limit(target, "p99_ms")

    def draw(axes: Axes, narrow: bool) -> None:
        front = sorted((timing.p99_ms, one.judged.top1.value * 100) for one, timing in shown if one.pareto)
        axes.plot(*zip(*front, strict=True), drawstyle="steps-post", color=MUTED, lw=1, ls=":", zorder=1)
        for one, timing in shown:
            x, y, colour = timing.p99_ms, one.judged.top1.value * 100, colours[one.model]
            axes.plot(
                [x, x],
                [one.judged.top1.low * 100, one.judged.top1.high * 100],
                color=colour,
                lw=1.3,
                alpha=0.45,
            )
            axes.plot([timing.p99_low_ms, timing.p99_upper_ms or x], [y, y], color=colour, lw=1.3, alpha=0.45)
            face = colour if one.status == "met" else "white"
            axes.plot(x, y, MARKERS[one.precision], ms=7, mec=colour, mfc=face, mew=1.6, zorder=3)
            if one is target.recommended:
                axes.plot(x, y, "o", ms=19, mec=GOOD, mfc="none", mew=1.6, zorder=2)
        _time_axis(axes, "p99 latency without preprocessing, ms", ceiling)
        if floor is not None:
            _shade_below(axes, floor * 100)
        axes.set_ylabel("top-1, %")
        _legend(axes, [one for one, _ in shown], colours, narrow)
        named = not narrow and len(shown) <= MOST_NAMED
        labels = [
            (
                one.label if named else str(target.candidates.index(one) + 1),
                timing.p99_ms,
                one.judged.top1.value * 100,
            )
            for one, timing in sorted(shown, key=lambda entry: entry[0] is not target.recommended)
        ]
        _place_labels(axes, labels, bool(target.recommended and target.recommended.judged.timing))

    return render(draw, 4.4, 4.6)


def latency_spread(target: TargetVerdict, colours: dict[str, str]) -> Chart | None:
    rows = [
        (one, one.judged.timing)
        for one in target.candidates
        if one.judged.timing and one.judged.timing.percentiles_ms
    ]
    if not rows:
        return None
    rows.sort(key=lambda row: -row[1].p50_ms)

    def draw(axes: Axes, narrow: bool) -> None:
        for y, (one, timing) in enumerate(rows):
            at, colour = timing.percentiles_ms, colours[one.model]
            for low, high, width, alpha in (("0", "100", 1, 0.5), ("5", "95", 9, 0.3), ("25", "75", 9, 1)):
                axes.plot(
                    [at[low], at[high]], [y, y], color=colour, lw=width, alpha=alpha, solid_capstyle="butt"
                )
            axes.plot(timing.p50_ms, y, "|", ms=14, mew=1.4, color=INK)
            axes.plot(timing.p99_ms, y, "D", ms=5, mec=INK, mfc="white")
        names = [one.label if len(one.label) < 27 or not narrow else f"…{one.label[-25:]}" for one, _ in rows]
        axes.set_yticks(range(len(rows)), names, color=INK, fontsize=8 if narrow else 9.5)
        axes.set_ylim(-0.7, len(rows) - 0.3)
        axes.grid(False, axis="y")
        _time_axis(axes, "latency without preprocessing, ms", _limit(target, "p99_ms"))

    height = 0.8 + 0.3 * len(rows)
    return render(draw, height, height)


def class_recalls(classes: Sequence[ClassScore]) -> Chart:
    def draw(axes: Axes, narrow: bool) -> None:
        recalls = [score.recall.value * 100 for score in classes]
        axes.stairs(recalls, fill=True, color=COLOURS[0], alpha=0.25, lw=0)
        axes.stairs(recalls, baseline=None, color=COLOURS[0], lw=1.5)
        axes.set(xlim=(0, len(classes)), ylim=(0, 103), xlabel="classes, worst first", ylabel="recall, %")

    return render(draw, 2.0, 2.0)


def _limit(target: TargetVerdict, requirement: str) -> float | None:
    """For p99, what the requirement leaves for the engine once any preprocessing is counted."""
    limits = [
        check.limit
        - (check.value - one.judged.timing.p99_ms if requirement == "p99_ms" and one.judged.timing else 0)
        for one in target.candidates
        for check in one.checks
        if check.requirement == requirement and check.value is not None
    ]
    return min(limits) if limits and min(limits) > 0 else None


def _time_axis(axes: Axes, label: str, ceiling: float | None) -> None:
    low, high = axes.dataLim.intervalx
    # A limit far beyond every timing would leave most of the chart empty.
    if ceiling is not None and ceiling > 10 * high:
        label, ceiling = f"{label} (limit {words.number(ceiling)})", None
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
        axes.axvline(ceiling, color=BAD, lw=1, ls="--")
        where = axes.get_xaxis_transform()
        axes.text(
            ceiling, 1.01, f"at most {words.ms(ceiling)}", transform=where, color=BAD, ha="right", va="bottom"
        )


def _shade_below(axes: Axes, floor: float) -> None:
    low, high = min(axes.dataLim.y0, floor), max(axes.dataLim.y1, floor)
    pad = 0.1 * (high - low) or 1
    axes.set_ylim(low - pad, high + pad / 2)
    axes.axhspan(low - pad, floor, color=BAD, alpha=0.05, lw=0)
    axes.axhline(floor, color=BAD, lw=1, ls="--")
    where = axes.get_yaxis_transform()
    axes.annotate(
        f"at least {floor:g}%", (0, floor), (4, -4), where, "offset points", color=BAD, ha="left", va="top"
    )


def _legend(axes: Axes, candidates: Sequence[Candidate], colours: dict[str, str], narrow: bool) -> None:
    models = [model for model in colours if any(one.model == model for one in candidates)]
    precisions = [name for name in MARKERS if any(one.precision == name for one in candidates)]
    handles = [Line2D([], [], color=colours[model], lw=5) for model in models]
    handles += [Line2D([], [], color=MUTED, marker=MARKERS[name], ls="") for name in precisions]
    handles.append(Line2D([], [], color=MUTED, lw=1, ls=":"))
    names = [*(f" {model}" for model in models), *(name.upper() for name in precisions), "Pareto front"]
    columns = min(len(names), 3 if narrow else 8)
    axes.figure.legend(handles, names, loc="outside lower center", ncols=columns, handlelength=1.2)


def _place_labels(axes: Axes, labels: Sequence[tuple[str, float, float]], first_is_ringed: bool) -> None:
    """Each goes to the side or corner of its point where it covers the least."""
    assert isinstance(axes.figure, Figure)
    axes.figure.draw_without_rendering()
    centres = axes.transData.transform([(x, y) for _, x, y in labels])
    taken = [Bbox.from_bounds(x - 6, y - 6, 12, 12) for x, y in centres]
    for index, (text, x, y) in enumerate(labels):
        ringed = first_is_ringed and index == 0
        label = axes.annotate(text, (x, y), (0, 0), textcoords="offset points", va="center", in_layout=False)
        label.set(fontsize=9, fontweight="bold" if ringed else "normal")
        label.set_bbox({"boxstyle": "square,pad=0.05", "color": "white", "alpha": 0.7, "lw": 0})

        def cost(offset: tuple[int, int], label: Any = label) -> int:
            label.set(position=offset, ha="left" if offset[0] > 0 else "right")
            box = label.get_window_extent()
            outside = not (axes.bbox.contains(*box.p0) and axes.bbox.contains(*box.p1))
            return int(box.count_overlaps(taken) + 3 * outside)

        reach = 13 if ringed else 8
        cost(min(((dx, dy) for dy in (9, -9, 0, 19, -19) for dx in (reach, -reach)), key=cost))
        taken.append(label.get_window_extent())


def render(draw: Callable[[Axes, bool], None], height: float, narrow_height: float) -> Chart:
    def picture(size: tuple[float, float], narrow: bool) -> str:
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing"
            )  # the browser draws the text, with its own fonts
            figure = Figure(figsize=size, layout="constrained")
            draw(figure.subplots(), narrow)
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return Chart(picture((10.6, height), False), picture((3.9, narrow_height), True))
