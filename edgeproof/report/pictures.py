"""Pictures small enough to be part of a page. They are stored, so that a page needs no dataset."""

import base64
import io
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from PIL import Image

from edgeproof.errors import EdgeproofError
from edgeproof.images.decode import open_image
from edgeproof.images.manifest import Item
from edgeproof.study.camera import Camera
from edgeproof.verdict.schema import Verdict

SIDE = 192
MOST_MISSED = 500  # more are listed by their paths alone


def as_base64(image: Image.Image) -> str:
    """A JPEG file. The image is made smaller in place."""
    file = io.BytesIO()
    image.thumbnail((SIDE, SIDE))
    image.info.clear()  # a camera's comments do not belong in a page for a customer
    image.save(file, "JPEG", quality=80)
    return base64.b64encode(file.getvalue()).decode()


def make_thumbnails(
    folder: Path, items: Iterable[Item], wanted: Container[str], camera: Camera | None = None
) -> dict[str, str]:
    """Base64 JPEG files by path. An image that has gone or changed since the audit is left out."""
    thumbnails = {}
    for item in items:
        if item.path in wanted:
            with suppress(EdgeproofError):
                thumbnails[item.path] = as_base64(open_image(folder, item, camera))
    return thumbnails


def shown_paths(verdict: Verdict) -> set[str]:
    leaks = verdict.test.leaks if verdict.test else []
    paths = {path for pair in leaks for path in (pair.path, pair.match)}
    for focus in filter(None, (target.focus for target in verdict.targets)):
        mistakes = focus.mistakes + focus.worst_class_mistakes + focus.missed[:MOST_MISSED]
        for rival in focus.disagreements:
            mistakes += rival.missed_by_this + rival.missed_by_other
        paths.update(mistake.path for mistake in mistakes)
    return paths
