"""A derived run remakes an earlier run's file in another precision, or for another runtime or application.

It trains nothing and draws no splits: it starts from the earlier run's splits and exported graphs.
"""

from sqlalchemy import Connection, select

from edgeproof.db import stages
from edgeproof.db.rows import StageRow
from edgeproof.db.tables.core import blob, output, stage_input
from edgeproof.study.folds import split_fold
from edgeproof.tasks import stage_kind


def inherit_results(connection: Connection, run_id: int, parent_id: int) -> None:
    """Finish each stage that the earlier run has done alike, even if with other versions of the libraries."""
    theirs = {_identity(stage): stage for stage in stages.in_states(connection, parent_id, "done")}
    lost = (
        select(output.c.result_id)
        .join(blob, blob.c.sha256 == output.c.sha256)
        .where(blob.c.state != "stored")
    )
    incomplete = set(connection.scalars(lost))
    inherited: set[int] = set()
    for stage in stages.in_states(connection, run_id, "waiting", "ready"):
        if (earlier := theirs.get(_identity(stage))) is None:
            continue
        sources = connection.scalars(select(stage_input.c.source_id).filter_by(stage_id=stage.stage_id))
        is_alike = (
            not stage.closing
            and stage_kind(stage.kind).runs_on == "study"
            and stage.params == earlier.params
            and inherited.issuperset(sources)
            and earlier.result_id not in incomplete
        )
        if is_alike or stage.kind in ("audit", "folds", "export"):
            stages.move(connection, stage.stage_id, "done", result_id=earlier.result_id, reused=True)
            inherited.add(stage.stage_id)
    stages.promote(connection, run_id)


def _identity(stage: StageRow) -> tuple[str | None, ...]:
    """What matches a stage of the earlier run. A fold is trained with one seed only, so that is ignored."""
    is_of_a_fold = stage.kind == "export" and split_fold(stage.config)[1]
    return (stage.kind, stage.model, stage.config) if is_of_a_fold else (stage.name,)
