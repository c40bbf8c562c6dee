"""What `explain` found, as rows of its tables."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Table

from edgeproof.db.tables import explanation as tables
from edgeproof.explain.schema import Explanation, Level, Stressed


def explanation_rows(found: Explanation) -> dict[Table, Any]:
    summary = dict(found) | dict(found.deletion) | {"maps_are_true": found.deletion.passed}
    summary["pointing_by_chance"] = found.marked and found.marked.near_by_chance
    summary |= {
        name: getattr(found.marked, name, None) for name in ("n_right", "n_survived", "ignores_marks")
    }
    conditions = []
    for precision, level, scored in _scored(found):
        rates = {
            limit.requirement: figure and figure.value
            for limit, figure in zip(found.limits, scored.figures, strict=True)
            if limit.class_name is None
        }
        conditions.append(
            {"precision": precision, "name": level.name, "level": level.level}
            | {name: rates.get(f"max_{name}") for name in ("missed", "false_rejects")}
            | scored.model_dump(include={"top1", "same_answers", "holds"})
        )
    figures = [
        {"section": section, "item": item, "figure": name, "value": value}
        for section, item, named in _figures(found)
        for name, value in named.items()
        if type(value) in (int, float)
    ]
    own = {name: summary[name] for name in tables.explanation.c.keys() if name in summary}  # noqa: SIM118
    return {
        tables.explanation: [own],
        tables.condition: conditions,
        tables.figure: [figure | {"position": position} for position, figure in enumerate(figures)],
    }


def _scored(found: Explanation) -> Iterator[tuple[str, Level, Stressed]]:
    for level in found.conditions:
        yield found.precision, level, level
        if level.fp32:
            yield "fp32", level, level.fp32


def _figures(found: Explanation) -> Iterator[tuple[str, str | None, dict[str, Any]]]:
    """A section, an item and their fields, of which the numbers are kept."""
    yield "images", None, found.model_dump(include={"n_images", "n_mapped", "n_stressed"})
    yield "deletion", None, dict(found.deletion) | {"hottest_wins": found.deletion.hottest_wins.value}
    yield "marked", None, dict(found.marked or {})
    yield from (("limit", limit.label, dict(limit)) for limit in found.limits)
    yield from (("class", own.name, dict(own)) for own in found.classes)
    pictures = [*found.survivors, *(shown for own in found.classes for shown in own.shown)]
    yield from (("picture", path, dict(shown)) for path, shown in {one.path: one for one in pictures}.items())
    for precision, level, scored in _scored(found):
        pairs = zip(found.limits, scored.figures, strict=True)
        named = {limit.label: figure.value for limit, figure in pairs if figure}
        item = f"{precision}/{level.name}/{level.level:g}"
        yield "condition", item, named | {"same_answers": scored.same_answers}
