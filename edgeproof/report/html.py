"""The verdict as one page that needs no network and runs no script."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from edgeproof.report import (
    charts,
    not_sure,
    pages,
    phrases,
    search,
    search_chart,
    tables,
    threshold_charts,
    words,
)
from edgeproof.verdict.schema import Focus, Verdict

MOST_IN_MATRIX = 14


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix small enough to read. Each cell is a share of its row's images."""

    classes: list[str]
    cells: Mapping[tuple[str, str], float]

    def heading(self, name: str) -> str:
        """A letter stands for a name that would not fit above a cell."""
        return name if max(map(len, self.classes)) <= 3 else chr(ord("A") + self.classes.index(name))


def render(verdict: Verdict, thumbnails: Mapping[str, str]) -> str:
    """`thumbnails` holds base64 JPEG files by path. An image without one is shown by its path."""
    tried = verdict.search.tried if verdict.search else []
    return pages.fill(
        "verdict/page.html",
        words=words,
        phrases=phrases,
        tables=tables,
        charts=charts,
        search=search,
        search_chart=search_chart,
        not_sure=not_sure,
        threshold_charts=threshold_charts,
        confusion_matrix=confusion_matrix,
        verdict=verdict,
        thumbnails=thumbnails,
        colours=charts.model_colours([one.model for one in verdict.weights] + [one.model for one in tried]),
        protocol=json.dumps(verdict.protocol, indent=2, ensure_ascii=False),
    )


def confusion_matrix(focus: Focus) -> Matrix:
    """All the classes where they are few, and otherwise those of the most confused pairs, side by side."""
    names = sorted(score.name for score in focus.classes)
    if len(names) > MOST_IN_MATRIX:
        names = list(dict.fromkeys(name for pair in focus.confusion for name in (pair.label, pair.predicted)))
    cells = {(pair.label, pair.predicted): pair.share for pair in focus.confusion}
    cells |= {(score.name, score.name): score.recall.value for score in focus.classes}
    return Matrix(names[:MOST_IN_MATRIX], cells)
