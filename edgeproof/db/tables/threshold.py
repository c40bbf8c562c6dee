"""Each candidate's decision rule. The stage `fit_rule` fits it, and the verdict publishes it."""

from sqlalchemy import Column, Double, Integer, Table, Text

from edgeproof.db.info import Info
from edgeproof.db.tables.core import metadata, result_id
from edgeproof.metrics.rule import FittedRule

threshold = Table(
    "ep_threshold",
    metadata,
    result_id(),
    Column("candidate", Text, primary_key=True),
    Column("seed", Integer, nullable=False),
    Column("fit", Text, nullable=False),  # holds, thin, none, no_validation, unfinished
    Column("score", Text),
    *(Column(name, Double) for name in ("temperature", "threshold", "reject_from")),
    *(Column(split + name, Integer) for split in ("val_", "") for name in ("n_images", "n_unknown")),
    *(
        Column(split + name, Double)
        for split in ("val_", "")
        for name in ("answered", "error", "unknown_accepted", "missed", "false_rejects")
    ),
    *(Column(name, Integer) for name in ("more_validation_images", "more_unknown_images")),
)


class RuleInfo(Info):
    fitted: FittedRule
