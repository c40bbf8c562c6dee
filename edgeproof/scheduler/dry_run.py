"""What a study would compute, found by resolving keys as far as stored results reach."""

from pathlib import Path
from typing import Any

from edgeproof.db.connect import connect
from edgeproof.db.tables.audit import AuditInfo
from edgeproof.planning.plan import plan
from edgeproof.scheduler.estimate import Expected, expect, stored_outputs
from edgeproof.scheduler.freeze import check_dataset, freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study


def dry_run(path: Path, remeasure: bool) -> tuple[list[dict[str, Any]], Expected, list[str]]:
    """Each stage of the run's first round, what the missing ones should take, and what it can prove."""
    study = load_study(path)
    dataset = check_dataset(study, str(path))
    with Machine() as machine:
        protocol = freeze(study, str(path), machine, dataset)
        stages = plan(protocol)
        hashes, facts = machine.call("rehearse_audit", protocol.model_dump(mode="json"))
        known = stored_outputs(connect(), stages, {"audit": hashes}, machine, remeasure)
        known["audit"] = None  # it was only rehearsed, and a run does it again
        missing = [stage for stage in stages if known[stage.name] is None]
        expected = expect(protocol, missing, AuditInfo(**facts).counts, machine)
    listing = [
        {"name": stage.name, "kind": stage.kind, "pool": stage.pool, "reused": known[stage.name] is not None}
        for stage in stages
    ]
    return listing, expected, AuditInfo(**facts).provable
