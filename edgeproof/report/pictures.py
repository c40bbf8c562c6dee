"""A picture small enough to be part of a page."""

import base64
import io

from PIL import Image

SIDE = 192


def as_base64(image: Image.Image) -> str:
    """A JPEG file. The image is made smaller in place."""
    file = io.BytesIO()
    image.thumbnail((SIDE, SIDE))
    image.info.clear()  # a camera's comments do not belong in a page for a customer
    image.save(file, "JPEG", quality=80)
    return base64.b64encode(file.getvalue()).decode()
