"""Where accuracy is lost: in each conversion, between classes, and on slices."""

from collections.abc import Mapping
from dataclasses import dataclass

from edgeproof.report import words
from edgeproof.report.tables import Table
from edgeproof.verdict.schema import Focus, TargetVerdict

MOST_IN_MATRIX = 14


def steps(target: TargetVerdict) -> Table:
    rows = [
        {
            "model": step.label,
            "step": f"{step.source} to {step.result}",
            # On few images an interval would be wide even here, and would read as a loss.
            "top-1": words.change(step.top1) if step.changed_predictions else "no answer changed",
            "top-5": words.change(step.top5)
            if step.top5 and (step.changed_predictions or step.top5.value)
            else "",
            "answers changed": words.percent(step.changed_predictions) * bool(step.changed_predictions),
            "classes that lose most": ", ".join(
                f"{name} ({words.signed(x)})" for name, x in step.classes.items()
            ),
        }
        for step in target.steps
    ]
    return Table.of("What each step costs, in points, over all seeds", rows)


def confusions(target: TargetVerdict, most: int = 5) -> Table:
    rows = [
        [pair.label, pair.predicted, f"{round(pair.images, 1):g}", words.percent(pair.share, 0)]
        for pair in (target.focus.confusion[:most] if target.focus else ())
    ]
    title = f"What {target.focus.label} confuses most" if target.focus else ""
    return Table(title, ["class", "taken for", "images", "of the class"], rows)


def slices(target: TargetVerdict) -> Table:
    label = target.focus.label if target.focus else ""
    rows = [
        [part.column, part.value, f"{part.n_images:,}", words.percent(top1.value), words.interval(top1)]
        for part in target.slices
        if (top1 := part.top1.get(label))
    ]
    return Table(f"{label} by slice", ["column", "value", "images", "top-1", "95% interval"], rows)


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix small enough to read. Each cell is a share of its row's images."""

    classes: list[str]
    cells: Mapping[tuple[str, str], float]

    def heading(self, name: str) -> str:
        """A letter stands for a name that would not fit above a cell."""
        return name if max(map(len, self.classes)) <= 3 else chr(ord("A") + self.classes.index(name))


def confusion_matrix(focus: Focus) -> Matrix:
    """All the classes where they are few, and otherwise those of the most confused pairs, side by side."""
    names = sorted(score.name for score in focus.classes)
    if len(names) > MOST_IN_MATRIX:
        names = list(dict.fromkeys(name for pair in focus.confusion for name in (pair.label, pair.predicted)))
    cells = {(pair.label, pair.predicted): pair.share for pair in focus.confusion}
    cells |= {(score.name, score.name): score.recall.value for score in focus.classes}
    return Matrix(names[:MOST_IN_MATRIX], cells)
