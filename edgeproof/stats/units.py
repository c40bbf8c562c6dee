"""Which images count as one, from the names that they share."""

from collections.abc import Hashable, Sequence

import numpy as np

from edgeproof.stats.noise import Array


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
    if not links:
        return None
    from scipy.sparse import coo_matrix, csgraph

    graph = coo_matrix((np.ones(len(links)), tuple(np.array(links).T)), shape=(len(columns[0]),) * 2)
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])
