"""Help for a path that does not exist."""

import difflib
import os
from pathlib import Path


def nearest_path(missing: Path) -> str:
    """A sentence with the existing path that was probably meant, or else the nearest folder above it."""
    found = Path(missing.anchor)
    for part in missing.parts[bool(missing.anchor) :]:
        try:
            names = {child.name.lower(): child.name for child in found.iterdir()}
        except OSError:  # a folder that may be entered, but not listed
            names = {}
        if os.path.exists(found / part):  # noqa: PTH110 (pathlib's raises for a closed folder)
            found /= part
        elif near := difflib.get_close_matches(part.lower(), names, n=1, cutoff=0.7):
            found /= names[near[0]]
        else:
            above = next(filter(os.path.isdir, missing.absolute().parents))
            return f"The nearest folder that exists is {above}."
    return f"Did you mean {found}?"
