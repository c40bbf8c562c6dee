"""What the verdict publishes. The artifact "verdict" holds all of it; these rows are for SQL."""

from sqlalchemy import Boolean, Column, Double, Integer, Text

from edgeproof.db.tables.core import columns, result_table

decision = result_table(
    "ep_decision",
    Column("target", Text, primary_key=True),
    Column("ship_on", Boolean, nullable=False),
    Column("answer", Text, nullable=False),
    Column("candidate", Text),
    Column("seed", Integer),
    Column("headline", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("incomplete", Text),
    Column("leaks_change_it", Boolean, nullable=False),
    # The rest is NULL in a verdict of the first rule.
    Column("rule", Integer),
    *columns(Text, "judge", "reason_code", "nearest", "alarms", "next_step", "error"),
)

candidate = result_table(
    "ep_candidate",
    Column("candidate", Text, primary_key=True),
    *columns(Text, "model", "config", "target", "precision", "status", "remark", nullable=False),
    *columns(Boolean, "recommended", "pareto", nullable=False),
    Column("n_seeds", Integer, nullable=False),
    *columns(Double, "top1", "top1_low", "top1_high", "top1_with_leaks", nullable=False),
    *columns(Double, "top1_sd", "top5", "macro_top1", "p50_ms", "p99_ms", "images_per_s"),
    Column("size_mb", Double),
    # The rest is NULL in a verdict of the first rule.
    Column("seed_to_ship", Integer),
    *(Column(f"judged_{name}", Double) for name in ("top1", "top1_low", "top1_high", "p99_ms", "size_mb")),
    Column("preprocess_ms", Double),
)

requirement = result_table(
    "ep_requirement",
    Column("candidate", Text, primary_key=True),
    Column("requirement", Text, primary_key=True),
    Column("required", Double, nullable=False),
    Column("status", Text, nullable=False),
    *columns(Double, "measured", "low", "high"),
    *columns(Integer, "more_seeds", "more_images"),
    Column("preprocess_ms", Double),
    Column("includes_preprocessing", Boolean),
    Column("class_name", Text, primary_key=True, server_default=""),  # empty unless it is about one class
    Column("n_parts", Integer),
)

class_recall = result_table(
    "ep_verdict_class",
    Column("target", Text, primary_key=True),
    Column("class_name", Text, primary_key=True),
    Column("candidate", Text, nullable=False),
    Column("support", Integer, nullable=False),
    *columns(Double, "class_recall", "recall_low", "recall_high", nullable=False),
    Column("class_precision", Double),
)

figure = result_table(
    "ep_verdict_figure",
    Column("position", Integer, primary_key=True, autoincrement=False),
    *columns(Text, "target", "section", "candidate", "figure", nullable=False),
    *columns(Text, "item", "other"),
    Column("value", Double, nullable=False),
    *columns(Double, "low", "high"),
)

rank = result_table(
    "ep_rank",
    Column("config", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    *columns(Integer, "model_rank", "best_rank", "worst_rank", nullable=False),
    *columns(Double, "top1", "top1_lead", nullable=False),
)
