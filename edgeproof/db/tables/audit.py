"""What the audit publishes."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text

from edgeproof.db.info import Info
from edgeproof.db.tables.core import metadata, result_id

leak = Table(
    "ep_leak",
    metadata,
    result_id(),
    Column("path", Text, primary_key=True),
    Column("match", Text, primary_key=True),
    Column("kind", Text, nullable=False),  # identical_file, identical_pixels, near_duplicate
    Column("split", Text, nullable=False),
    Column("match_split", Text, nullable=False),
    Column("similarity", Double),
    # `path` is a test image, and `match` stayed in the training or validation split.
    Column("leaked", Boolean, nullable=False),
)

finding = Table(
    "ep_finding",
    metadata,
    result_id(),
    Column("position", Integer, primary_key=True),
    Column("path", Text, nullable=False),
    Column("kind", Text, nullable=False),  # unreadable, dropped, set_aside, label_conflict
    Column("detail", Text, nullable=False),
)

# A manifest's slice columns, for test images. Its `group` column is here too, as the slice "group".
image_slice = Table(
    "ep_image_slice",
    metadata,
    result_id(),
    Column("path", Text, primary_key=True),
    Column("slice", Text, primary_key=True),
    Column("value", Text, nullable=False),
)


class AuditInfo(Info):
    classes: list[str]
    counts: dict[str, int]  # images, by split
    made: list[str]  # the splits that the audit drew itself
    n_leaked: int
    short_side: int  # the median over the images, in pixels
