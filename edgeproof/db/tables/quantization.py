"""What calibration and quantization publish."""

from pydantic import Field
from sqlalchemy import Boolean, Column, Double, Integer, Text

from edgeproof.db.info import Info
from edgeproof.db.tables.core import result_table

calibration_image = result_table(
    "ep_calibration_image",
    Column("path", Text, primary_key=True),
    Column("label", Text, nullable=False),
    Column("sha256", Text, nullable=False),
    sqlite_with_rowid=False,
)

int8_trial = result_table(
    "ep_int8_trial",
    Column("trial", Integer, primary_key=True),  # from 1, in the order tried
    Column("chosen", Boolean, nullable=False),
    Column("method", Text, nullable=False),
    Column("equalized_layers", Text, nullable=False),
    Column("n_float_layers", Integer, nullable=False),
    Column("float_layers", Text, nullable=False),
    Column("int8_share", Double, nullable=False),
    Column("estimated_fp32_kept", Double, nullable=False),
    Column("collapsed", Boolean, nullable=False),
    Column("agreement", Double, nullable=False),
    Column("divergence", Double, nullable=False),
    Column("judged_on", Text, nullable=False),  # val, calibration
    Column("n_images", Integer, nullable=False),
    Column("val_top1", Double),
    Column("fp32_val_top1", Double),
)

int8_layer = result_table(
    "ep_int8_layer",
    Column("position", Integer, primary_key=True),
    Column("layer", Text, nullable=False),
    Column("in_int8", Boolean, nullable=False),
    Column("mac_share", Double, nullable=False),
    Column("equalization_gain", Double),
    Column("sensitivity", Double),
)


class Int8Info(Info):
    """The graph that was chosen."""

    # A user's own INT8 graph stores none of these. It is its own reference, so it reads as lossless.
    method: str = "own"
    equalized_layers: list[str] = Field([])
    float_layers: list[str] = Field([])
    int8_share: float = 1.0
    estimated_fp32_kept: float = 1.0
    collapsed: bool = False
