"""Small grey pictures of a release's training images, by which copies are found once the images have gone.

They are plain JPEG files in a zip, so they stay usable whatever the search for copies comes to need.
"""

import io
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from PIL import Image

from edgeproof.errors import EdgeproofError
from edgeproof.images.decode import decode, open_image
from edgeproof.images.manifest import Item

SIDE = 128
MOST_IMAGES = 200_000
"""At about 3 kB each. Of a larger dataset, only identical files are recognized."""


def write(archive: Path, folder: Path, images: Sequence[Item], progress: Callable[[float, str], None]) -> int:
    """Returns how many images were left out, because they have gone or changed since their audit."""
    distinct, lost = {item.sha256: item for item in images}, 0
    with zipfile.ZipFile(archive, "w") as zipped:
        for done, item in enumerate(distinct.values()):
            progress(done / len(distinct), "noting the training images")
            try:
                image, file = open_image(folder, item).convert("L"), io.BytesIO()
            except EdgeproofError:
                lost += 1
                continue
            image.thumbnail((SIDE, SIDE), Image.Resampling.LANCZOS)
            image.info.clear()
            image.save(file, "JPEG", quality=90)
            # A bare ZipInfo has a fixed date, so the same images give the same bytes, which are stored once.
            zipped.writestr(zipfile.ZipInfo(item.sha256), file.getvalue())
    return lost


def hashes(archive: Path) -> list[str]:
    with zipfile.ZipFile(archive) as zipped:
        return zipped.namelist()


def read(archive: Path, wanted: Collection[str]) -> Iterator[Image.Image]:
    with zipfile.ZipFile(archive) as zipped:
        for sha256 in wanted:
            yield decode(zipped.read(sha256))
