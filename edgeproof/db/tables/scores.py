"""What an evaluation publishes. Its `result_id` is the views' `evaluation_id`."""

from sqlalchemy import Boolean, Column, Double, Integer, Text

from edgeproof.db.info import Info
from edgeproof.db.tables.core import result_table

evaluation = result_table(
    "ep_evaluation",
    Column("runtime", Text, nullable=False),
    Column("emulated", Boolean, nullable=False),
    Column("n_images", Integer, nullable=False),
    Column("n_correct", Integer, nullable=False),
    Column("top1", Double, nullable=False),
    Column("top5", Double),
    Column("macro_top1", Double, nullable=False),
)

class_score = result_table(
    "ep_class_score",
    Column("class_name", Text, primary_key=True),
    Column("support", Integer, nullable=False),
    Column("class_recall", Double),
    Column("class_precision", Double, nullable=False),
    Column("f1", Double, nullable=False),
    sqlite_with_rowid=False,
)

confusion = result_table(
    "ep_confusion",
    Column("label", Text, primary_key=True),
    Column("predicted", Text, primary_key=True),
    Column("n_images", Integer, nullable=False),
    sqlite_with_rowid=False,
)

prediction = result_table(
    "ep_prediction",
    Column("path", Text, primary_key=True),
    Column("label", Text, nullable=False),
    Column("predicted", Text, nullable=False),
    Column("confidence", Double, nullable=False),
    Column("label_rank", Integer, nullable=False),  # 1 where the prediction is right
    Column("runner_up", Text),  # the class with the second highest probability
    Column("runner_up_confidence", Double),
    sqlite_with_rowid=False,
)


class ValidationInfo(Info):
    """An engine's score on the validation images. Both are None where there are no such images."""

    n_images: int = 0
    top1: float | None = None
    loss: float | None = None  # the mean cross-entropy
