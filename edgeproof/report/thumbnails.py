"""Small pictures of the images that a verdict points to. They are stored, so a report needs no dataset."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from edgeproof.errors import EdgeproofError
from edgeproof.images.decode import open_image
from edgeproof.images.manifest import Item
from edgeproof.report.pictures import as_base64
from edgeproof.verdict.schema import Verdict

MOST_MISSED = 500  # more are listed by their paths alone


def make_thumbnails(verdict: Verdict, dataset: Path, items: Iterable[Item]) -> dict[str, str]:
    """Base64 JPEG files by path. An image that has gone or changed since the audit is left out."""
    wanted, thumbnails = _paths(verdict), {}
    for item in items:
        if item.path in wanted:
            with suppress(EdgeproofError):
                thumbnails[item.path] = as_base64(open_image(dataset, item))
    return thumbnails


def _paths(verdict: Verdict) -> set[str]:
    paths = {
        path for pair in (verdict.test.leaks if verdict.test else ()) for path in (pair.path, pair.match)
    }
    for focus in filter(None, (target.focus for target in verdict.targets)):
        examples = (
            found for rival in focus.disagreements for found in rival.missed_by_this + rival.missed_by_other
        )
        paths.update(mistake.path for mistake in (*focus.mistakes, *focus.worst_class_mistakes, *examples))
        paths.update(mistake.path for mistake in focus.missed[:MOST_MISSED])
    return paths
