"""Reading every listed image once: those that can be used, and a refusal for those that cannot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from edgeproof.data.audit import camera
from edgeproof.data.audit.fingerprints import Fingerprint, Fingerprints, Progress
from edgeproof.data.audit.records import DatasetImage, Finding
from edgeproof.data.readers.listing import Entry, Listing, printable
from edgeproof.errors import InputError
from edgeproof.study.camera import Camera
from edgeproof.study.dataset import Dataset

_SETTING_ADVICE = {
    "cannot hold the region": 'Correct "region" under "dataset" in the study file (--region), or remove '
    "those frames. The region is x, y, width and height.",
    " page": 'Say which to read under "dataset" in the study file (--pages for `edgeproof audit`): '
    '"pages: 1" for the first, or "pages: [1, 2, 3]" for red, green and blue.',
}
"""For frames that are sound and do not fit the settings, by words that their problem has."""

SomeImage = TypeVar("SomeImage", Entry, DatasetImage)


def scan(
    listing: Listing, dataset: Dataset, fingerprints: Fingerprints, progress: Progress
) -> dict[str, Fingerprint]:
    """The files show which camera suits them. Those that were read by another are then read again."""
    paths, last = [entry.path for entry in listing.entries], fingerprints.last_camera()
    chosen = Camera(region=dataset.region, pages=tuple(dataset.pages), levels=last.levels, alpha=last.alpha)
    for _ in range(3):  # The levels of premultiplied colours are known only once alpha is settled.
        used, files = chosen, fingerprints.scan(listing.root, paths, chosen, progress)
        chosen = camera.choose(dataset, [files[entry.path] for entry in training(listing.entries)])
        if chosen == used:
            break
    return files


def training(images: Sequence[SomeImage]) -> Sequence[SomeImage]:
    """Or all of them, in a dataset that only tests a finished model."""
    return [image for image in images if image.split == "train"] or images


def readable(
    root: Path, entries: Sequence[Entry], files: Mapping[str, Fingerprint], dataset: Dataset
) -> tuple[list[DatasetImage], list[Finding]]:
    """With the images that are skipped, where the study allows that."""
    samples = [
        DatasetImage(*entry, file.sha256, file.pixels, (file.width, file.height))
        for entry in entries
        if not (file := files[entry.path]).problem
    ]
    problems = sorted((printable(path), file.problem) for path, file in files.items() if file.problem)
    findings = [Finding(path, "unreadable", problem) for path, problem in problems]
    if findings and (dataset.on_unreadable == "stop" or not samples):
        raise _refusal(root, findings)
    return samples, findings


def _refusal(root: Path, findings: Sequence[Finding]) -> InputError:
    for sign, advice in _SETTING_ADVICE.items():
        if unfit := [finding for finding in findings if sign in finding.detail]:
            others = f" The same goes for {len(unfit) - 1:,} more." * (len(unfit) > 1)
            return InputError(f"{root / unfit[0].path}: {unfit[0].detail}.{others}\n{advice}")
    lines = "".join(f"  {finding.path}: {finding.detail}\n" for finding in findings)
    return InputError(
        f"{len(findings):,} of the images in {root} cannot be read:\n{lines}"
        'Repair or remove them, or set "on_unreadable: skip" under "dataset" in the study file '
        "(--skip-unreadable for `edgeproof audit`)."
    )
