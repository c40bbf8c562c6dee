"""What a study would compute, found by resolving keys as far as stored results reach."""

from pathlib import Path
from typing import Any

from edgeproof.db import attempts, workers
from edgeproof.db.connect import Database, connect
from edgeproof.db.plans import PlannedStage
from edgeproof.planning import keys
from edgeproof.planning.facts import Facts, Registered
from edgeproof.planning.plan import plan
from edgeproof.scheduler.freeze import check_dataset, freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study
from edgeproof.tasks import stage_kind


def dry_run(path: Path, remeasure: bool) -> list[dict[str, Any]]:
    """A stage after a missing one counts as missing, though its input may turn out unchanged."""
    study = load_study(path)
    check_dataset(study, str(path))
    db = connect()
    known: dict[str, dict[str, str] | None] = {}  # each stage's outputs, by its name
    listing = []
    with Machine() as machine:
        protocol = freeze(study, str(path), machine)
        for planned in plan(protocol):
            kind = stage_kind(planned.kind)
            is_wanted_anew = not kind.reusable or (remeasure and kind.exclusive)
            known[planned.name] = None if is_wanted_anew else _stored(db, planned, known, machine)
            listing.append(
                {key: getattr(planned, key) for key in ("name", "kind", "pool")}
                | {"reused": known[planned.name] is not None}
            )
            if kind.name == "audit":
                known[planned.name] = machine.call("rehearse_audit", protocol.model_dump(mode="json"))
    return listing


def _stored(
    db: Database, planned: PlannedStage, known: dict[str, dict[str, str] | None], machine: Machine
) -> dict[str, str] | None:
    hashes = {}
    for role, edge in planned.inputs.items():
        if edge.keyed:
            if (outputs := known[edge.source]) is None:
                return None
            hashes[role] = outputs[edge.output]
    with db.read() as connection:
        machines: list[Facts] = [machine]
        if pool := planned.pool:
            machines = [Registered(worker.facts) for worker in workers.live(connection, pool)]
        for work in keys.resolve_on_each(planned, hashes, machines):
            if result_id := attempts.find_result(connection, work.key, None):
                return attempts.outputs(connection, result_id)
    return None
