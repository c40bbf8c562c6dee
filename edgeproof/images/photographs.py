"""The record of the field photographs that one run scores."""

from edgeproof.images.manifest import Manifest


class Photographs(Manifest):
    """An image that has no label has an empty one. `groups` and each slice have a cell for every image."""

    groups: list[str]
    slices: dict[str, list[str]]
    unreadable: dict[str, str]  # why, by path
    picked: bool = False  # they are from a list to label, and so are harder than the rest
