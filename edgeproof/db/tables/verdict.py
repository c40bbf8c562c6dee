"""What the verdict publishes. The artifact "verdict" holds all of it; these rows are for SQL."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text

from edgeproof.db.tables.core import metadata, result_id

decision = Table(
    "ep_decision",
    metadata,
    result_id(),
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
    *(Column(name, Text) for name in ("judge", "reason_code", "nearest", "alarms", "next_step", "error")),
)

candidate = Table(
    "ep_candidate",
    metadata,
    result_id(),
    Column("candidate", Text, primary_key=True),
    *(
        Column(name, Text, nullable=False)
        for name in ("model", "config", "target", "precision", "status", "remark")
    ),
    *(Column(name, Boolean, nullable=False) for name in ("recommended", "pareto")),
    Column("n_seeds", Integer, nullable=False),
    *(Column(name, Double, nullable=False) for name in ("top1", "top1_low", "top1_high", "top1_with_leaks")),
    *(Column(name, Double) for name in ("top1_sd", "top5", "macro_top1", "p50_ms", "p99_ms", "images_per_s")),
    Column("size_mb", Double),
    # The rest is NULL in a verdict of the first rule.
    Column("seed_to_ship", Integer),
    *(Column(f"judged_{name}", Double) for name in ("top1", "top1_low", "top1_high", "p99_ms", "size_mb")),
    Column("preprocess_ms", Double),
)

requirement = Table(
    "ep_requirement",
    metadata,
    result_id(),
    Column("candidate", Text, primary_key=True),
    Column("requirement", Text, primary_key=True),
    Column("required", Double, nullable=False),
    Column("status", Text, nullable=False),
    *(Column(name, Double) for name in ("measured", "low", "high")),
    *(Column(name, Integer) for name in ("more_seeds", "more_images")),
    Column("preprocess_ms", Double),
    Column("includes_preprocessing", Boolean),
    Column("class_name", Text, primary_key=True, server_default=""),  # empty unless it is about one class
    Column("n_parts", Integer),
)

class_recall = Table(
    "ep_verdict_class",
    metadata,
    result_id(),
    Column("target", Text, primary_key=True),
    Column("class_name", Text, primary_key=True),
    Column("candidate", Text, nullable=False),
    Column("support", Integer, nullable=False),
    *(Column(name, Double, nullable=False) for name in ("class_recall", "recall_low", "recall_high")),
    Column("class_precision", Double),
)

figure = Table(
    "ep_verdict_figure",
    metadata,
    result_id(),
    Column("position", Integer, primary_key=True, autoincrement=False),
    *(Column(name, Text, nullable=False) for name in ("target", "section", "candidate", "figure")),
    *(Column(name, Text) for name in ("item", "other")),
    Column("value", Double, nullable=False),
    *(Column(name, Double) for name in ("low", "high")),
)

rank = Table(
    "ep_rank",
    metadata,
    result_id(),
    Column("config", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    *(Column(name, Integer, nullable=False) for name in ("model_rank", "best_rank", "worst_rank")),
    *(Column(name, Double, nullable=False) for name in ("top1", "top1_lead")),
)
