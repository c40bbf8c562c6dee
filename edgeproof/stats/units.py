"""Which images count as one, from the names that they share."""

from collections.abc import Hashable, Sequence

from edgeproof.stats.noise import Array, units_from_pairs


def units_of(*columns: Sequence[Hashable], pairs: Sequence[tuple[int, int]] = ()) -> Array | None:
    """Equal numbers for images that share a name in any column, or are one of `pairs`. None if none do.

    A column has a name for each image, such as its group or its hash. An empty name joins nothing.
    """
    links = list(pairs)
    for names in columns:
        first: dict[Hashable, int] = {}
        links += [
            (first[name], at) for at, name in enumerate(names) if name and first.setdefault(name, at) != at
        ]
    return units_from_pairs(links, len(columns[0]))
