"""What training and export publish."""

from sqlalchemy import Column, Double, Integer, Text

from edgeproof.db.info import Info
from edgeproof.db.tables.core import result_table

training = result_table(
    "ep_training",
    Column("weights_sha256", Text),  # of the file that it started from; NULL for random weights
    # The rest is NULL where nothing was trained.
    Column("best_epoch", Integer),
    Column("val_top1", Double),
    Column("lr", Double),
    Column("arithmetic", Text),
    Column("threads", Integer),
)

epoch = result_table(
    "ep_epoch",
    Column("epoch", Integer, primary_key=True),
    Column("lr", Double, nullable=False),
    Column("train_loss", Double, nullable=False),
    Column("val_loss", Double),
    Column("val_top1", Double),
    Column("seconds", Double, nullable=False),
)

export = result_table(
    "ep_export",
    Column("file_sha256", Text),  # of a user's own ONNX file
    Column("image_size", Integer, nullable=False),  # the height, where there is a width; so is `resize`
    Column("resize", Integer, nullable=False),
    Column("crop_mode", Text, nullable=False),
    Column("interpolation", Text, nullable=False),
    Column("mean", Text, nullable=False),
    Column("std", Text, nullable=False),
    Column("logit_error", Double, nullable=False),
    # NULL in the results of earlier releases, whose inputs are all square and RGB.
    Column("image_width", Integer),
    Column("resize_width", Integer),
    Column("channels", Text),
    Column("n_outputs", Integer),
)


class TrainingInfo(Info):
    weights_sha256: str | None = None
    val_top1: float | None = None
    best_epoch: int | None = None
    lr: float | None = None
    arithmetic: str | None = None
    threads: int | None = None
    epoch_seconds: float = 0  # of all its epochs together
    epochs: float = 0  # passes over the training images
    ran_out: bool = False  # the clock ended it, and not the number of epochs
    moves: tuple[str, ...] = ()  # the flips and turns that it used
