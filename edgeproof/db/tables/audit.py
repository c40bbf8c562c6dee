"""What the audit publishes."""

from pydantic import Field
from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, Text

from edgeproof.db.info import Info
from edgeproof.db.tables.core import result_table

leak = result_table(
    "ep_leak",
    Column("path", Text, primary_key=True),
    Column("match", Text, primary_key=True),
    Column("kind", Text, nullable=False),  # as `Leak.kind`
    Column("split", Text, nullable=False),
    Column("match_split", Text, nullable=False),
    Column("similarity", Double),
    # `path` is a test image, and `match` stayed in the training or validation split.
    Column("leaked", Boolean, nullable=False),
)

finding = result_table(
    "ep_finding",
    Column("position", Integer, primary_key=True),
    Column("path", Text, nullable=False),
    Column("kind", Text, nullable=False),  # unreadable, dropped, set_aside, copy_in_train, label_conflict
    Column("detail", Text, nullable=False),
)

# A manifest's slice columns, for test images. Its `group` column is here too, as the slice "group".
image_slice = result_table(
    "ep_image_slice",
    Column("path", Text, primary_key=True),
    Column("slice", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# An audit runs in every run, and mostly finds the same images. So each split's images are stored only by
# the first audit that finds them, and later audits point to that one.
image_list = result_table(
    "ep_image_list",
    Column("split", Text, primary_key=True),
    Column("digest", Text, nullable=False, index=True),  # of the split's rows in ep_image
    Column("stored_with", ForeignKey("ep_result.result_id")),  # NULL where the rows are this result's own
)

image = result_table(
    "ep_image",
    Column("split", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("sha256", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("group", Text),
    sqlite_with_rowid=False,
)


class AuditInfo(Info):
    classes: list[str]
    counts: dict[str, int]  # the images that the run uses, by split
    made: list[str]  # the splits that the audit drew itself
    n_leaked: int
    short_side: int  # the median over the images, in pixels
    # Of the pictures, after any region: the 5th, 50th and 95th percentiles. Empty for older runs.
    sizes: list[tuple[int, int]] = Field([])  # width and height
    aspects: list[float] = Field([])  # width over height
    provable: list[str] = Field([])  # what the test images can show of the requirements
    n_val_copies: int = 0  # validation images left out, because train has a copy
    majority: str | None = None  # the class with more than half of the training images
    has_one_layout: bool = False  # the pictures agree in their detail, as parts in a fixture do
