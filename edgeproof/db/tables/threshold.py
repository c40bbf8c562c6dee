"""Each candidate's decision rule. The stage `fit_rule` fits it, and the verdict publishes it."""

from sqlalchemy import Column, Double, Integer, Text

from edgeproof.db.info import Info
from edgeproof.db.tables.core import columns, result_table
from edgeproof.metrics.rule import FittedRule

_RATES = ("answered", "error", "unknown_accepted", "missed", "false_rejects")

threshold = result_table(
    "ep_threshold",
    Column("candidate", Text, primary_key=True),
    Column("seed", Integer, nullable=False),
    Column("fit", Text, nullable=False),  # holds, thin, none, no_validation, unfinished
    Column("score", Text),
    *columns(Double, "temperature", "threshold", "reject_from"),
    *columns(Integer, "val_n_images", "val_n_unknown", "n_images", "n_unknown"),
    *columns(Double, *(f"val_{rate}" for rate in _RATES), *_RATES),
    *columns(Integer, "more_validation_images", "more_unknown_images"),
)


class RuleInfo(Info):
    fitted: FittedRule
