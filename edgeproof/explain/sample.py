"""Which images `explain` looks at."""

from collections.abc import Sequence

from edgeproof.images.manifest import Item
from edgeproof.images.sampling import spread_over_classes


def draw(images: Sequence[Item], classes: Sequence[str], good: Sequence[int], count: int) -> list[Item]:
    """A sample in random order, so its first few are a sample too. If any have labels, it takes those.

    The classes keep their shares, as top-1 needs. But an inspection's good and defective parts take turns:
    each has a rate of its own, and defects are rare.
    """
    known, good_names = set(classes), {classes[column] for column in good}
    by_path = {item.path: item for item in [item for item in images if item.label in known] or images}
    kinds = [item.model_copy(update={"label": str(item.label in good_names)}) for item in by_path.values()]
    return [by_path[item.path] for item in spread_over_classes(kinds, count, 0)]
