"""Videos among a dataset's images. Each becomes some of its frames, which form one group."""

from collections.abc import Sequence
from pathlib import Path

from edgeproof.data.readers.listing import Entry
from edgeproof.images.decode import on_disk
from edgeproof.images.video import VIDEO_NAME, frame_numbers

MOST_FRAMES = 100


def with_frames(
    root: Path, entries: Sequence[Entry], every: int | None, most: int = MOST_FRAMES
) -> tuple[list[Entry], list[str]]:
    """Each video replaced by its frames, and a note. An unreadable one stays, for the audit to report."""
    found, steps, n_frames = [], [], 0
    for entry in entries:
        if VIDEO_NAME.search(entry.path) and (
            numbers := frame_numbers(root / on_disk(entry.path), every, most)
        ):
            found += [
                entry._replace(path=f"{entry.path}#{n}", group=entry.group or entry.path) for n in numbers
            ]
            steps.append(numbers.step)
            n_frames += len(numbers)
        else:
            found.append(entry)
    if not steps:
        return found, []
    step = " to ".join(f"{step:,}" for step in sorted({min(steps), max(steps)}))
    videos = "1 video" if len(steps) == 1 else f"{len(steps):,} videos"
    return found, [
        f"{n_frames:,} frames are taken from {videos}: {'all of them' if step == '1' else f'one in {step}'}. "
        "The frames of a video count as one group. --every N, or dataset.every, takes every Nth."
    ]
