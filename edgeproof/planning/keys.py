"""A stage's key: everything that shapes its output, and nothing else."""

from collections.abc import Mapping

from sqlalchemy import Connection

from edgeproof.db import attempts, runs, stages
from edgeproof.db.attempts import Work
from edgeproof.db.rows import StageDefinition, StageRow
from edgeproof.db.stages import ResolvedInput
from edgeproof.errors import InputError, StageError
from edgeproof.planning.facts import Facts
from edgeproof.runtimes.interface import Device
from edgeproof.runtimes.onnxruntime import cpu
from edgeproof.system.hashing import hash_json
from edgeproof.tasks import stage_kind


def resolve(stage: StageDefinition, hashes: Mapping[str, str], facts: Facts) -> Work:
    """The work that a stage is on one machine. `hashes` holds its keyed inputs, by role."""
    kind = stage_kind(stage.kind)
    libraries = {name: facts.version(name) for name in kind.libraries}
    parts = {"kind": kind.name, "version": kind.version, "params": stage.params, "inputs": hashes}
    parts["libraries"] = libraries
    if not kind.reusable:
        parts["stage"] = stage.stage_id if isinstance(stage, StageRow) else None
    if kind.cores == "training":
        trainer = facts.trainer()
        precision = str(kind.mixed_precision(stage.params))
        parts["trainer"] = [trainer.device, trainer.arithmetic[precision]]
    if kind.runs_on == "study":
        return Work(hash_json(parts), libraries, f"{cpu.name()} (CPU)")
    assert stage.runtime  # It has a target.
    device = facts.device(stage.runtime, stage.ssh)
    parts |= {"runtime": stage.runtime, "device": device.identity}
    if kind.exclusive:
        parts["state"] = device.state
    return Work(hash_json(parts), {**device.identity, **libraries}, device.name, device_id(device))


def resolve_on_each(stage: StageDefinition, hashes: Mapping[str, str], machines: list[Facts]) -> list[Work]:
    works = []
    for facts in machines:
        try:
            works.append(resolve(stage, hashes, facts))
        except (StageError, InputError):
            continue  # the runtime is missing there: an attempt will say so, and be on record
    return works


def keyed(inputs: Mapping[str, ResolvedInput]) -> dict[str, str]:
    return {role: found.sha256 for role, found in inputs.items() if found.keyed}


def device_id(device: Device) -> str:
    return hash_json(device.identity)[:12]


def reuse(connection: Connection, stage: StageRow, work: Work) -> bool:
    """Finish the stage with a stored result for its key, if there is one that its run accepts."""
    if not stage_kind(stage.kind).reusable:
        return False  # not even its own earlier result: after a retry, the verdict has more results to judge
    since = None
    if stage_kind(stage.kind).exclusive and (run := runs.get(connection, stage.run_id)).remeasure:
        since = run.started_at
    result_id = attempts.find_result(connection, work.key, since)
    if result_id is not None:
        stages.move(connection, stage.stage_id, "done", result_id=result_id, reused=True)
    return result_id is not None
