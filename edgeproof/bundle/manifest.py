"""manifest.json: the version of a bundle's format, each file's hash, and the size of its test pictures.

The bundle's scripts get a copy of the checks here, so those use only the standard library.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

FORMAT = 1
EDITABLE = (".py", ".md", ".yaml", ".pbtxt", "nvinfer.txt")  # examples and settings, which users adapt


def read_manifest(folder: Path) -> dict[str, Any]:
    """Raises ValueError, with the cause, unless the model and all that belongs to it are as exported."""
    try:
        manifest: dict[str, Any] = json.loads((folder / "manifest.json").read_bytes())
        version, hashes = int(manifest["format"]), dict(manifest["files"])
    except (OSError, ValueError, LookupError, TypeError):
        raise ValueError("its manifest.json is missing or damaged") from None
    if version > FORMAT:
        raise ValueError(f"it has format {version}, which is newer than this program")
    for name, sha256 in hashes.items():
        # A device needs no PyTorch weights, list of images or copy for Triton, so they may be left behind.
        is_optional = name.startswith(("weights.", "images.csv", "model_repository/"))
        if name.endswith(EDITABLE) or (is_optional and not (folder / name).exists()):
            continue
        if not (folder / name).is_file():
            raise ValueError(f"it has no {name}")
        if hashlib.sha256((folder / name).read_bytes()).hexdigest() != sha256:
            raise ValueError(f"its {name} has changed since it was exported")
    if "threshold.json" not in hashes and (folder / "threshold.json").exists():
        raise ValueError("its threshold.json was made for another model, and must be deleted")
    return manifest


def odd_frame(width: int, height: int, judged: dict[str, Any] | None) -> str | None:
    """A warning for a frame that is far from the size or the shape of the pictures that were `judged`."""
    if not judged:
        return None
    (least, most), (narrowest, widest) = judged["short_side"], judged["aspect"] or (0, float("inf"))
    if least / 2 <= min(width, height) <= 2 * most and narrowest / 1.4 <= width / height <= 1.4 * widest:
        return None
    sides = " to ".join(dict.fromkeys(f"{side:.0f}" for side in (least, most)))
    shapes = " to ".join(dict.fromkeys(f"{aspect:.2g}" for aspect in judged["aspect"] or ()))
    return (
        f"A frame of {width} x {height} px is unlike the pictures that this model was judged on: their "
        f"shorter side was {sides} px{f', and their width {shapes} times their height' if shapes else ''}. "
        "If those were crops, crop the frames in the same way, or the answers may be wrong."
    )
