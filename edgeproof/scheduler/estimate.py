"""What a run still has to compute, and how much time and disk that should take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from edgeproof.db import attempts, runs, workers
from edgeproof.db.connect import Database, connect
from edgeproof.db.plans import PlannedStage
from edgeproof.db.tables.audit import AuditInfo
from edgeproof.db.tables.search import NetworkProfile
from edgeproof.errors import EdgeproofError
from edgeproof.planning import keys
from edgeproof.planning.facts import Facts, Registered
from edgeproof.planning.plan import plan
from edgeproof.planning.policy import Goal
from edgeproof.planning.rounds import read_findings
from edgeproof.planning.search import account
from edgeproof.scheduler import shares
from edgeproof.scheduler.clock import duration
from edgeproof.scheduler.freeze import check_dataset, freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system.file_cache import remembered
from edgeproof.system.processes import this_boot
from edgeproof.tasks import stage_kind
from edgeproof.tasks.costs import COSTS, SECONDS_PER_STAGE, Workload
from edgeproof.tasks.stage import Place

Outputs = dict[str, Mapping[str, str] | None]  # by stage name, the hashes of its outputs; None if it must run
BUSY_SHARE = 0.85  # of the cores, over a run: some stages must wait for others


@dataclass(frozen=True)
class Expected:
    seconds: float
    n_bytes: int | None  # None for a search, which decides as it goes
    is_whole: bool = True  # False where some stages run on other machines, or could not be probed
    budget: str = ""  # a search's, and whether that is enough

    def __str__(self) -> str:
        if self.n_bytes is None:
            return f"The search takes about {duration(self.seconds)}, less what earlier runs have done."
        rest = "" if self.is_whole else ", not counting other machines and your own ONNX files"
        return f"Expect about {duration(self.seconds)} and {decimal(self.n_bytes)} of disk{rest}."


def stored_outputs(
    db: Database, stages: Sequence[PlannedStage], known: Outputs, machine: Machine, remeasure: bool
) -> Outputs:
    """Add to the outputs that are `known`. A stage whose input is missing counts as missing too."""
    known = dict(known)
    for planned in stages:
        kind = stage_kind(planned.kind)
        if planned.name not in known:
            is_wanted_anew = not kind.reusable or (remeasure and kind.exclusive)
            known[planned.name] = None if is_wanted_anew else _stored(db, planned, known, machine)
    return known


def expect(
    protocol: ResolvedStudy, missing: Sequence[PlannedStage], counts: dict[str, int], machine: Machine
) -> Expected:
    if protocol.search:
        return Expected(60 * protocol.search.minutes, None, budget=account.at_the_start(protocol))
    seconds = n_bytes = 0.0
    is_whole = True
    busy_cores = max(1.0, BUSY_SHARE * min(shares.cores(), 2 * shares.MOST_TRAINING_THREADS))
    for planned in (stage for stage in missing if stage.kind in COSTS):
        place = Place.of(planned)
        if protocol.released(place.config):
            continue  # scoring one finished file takes little
        load = None if planned.pool or planned.ssh else _workload(protocol, place, counts, machine)
        if load is None:
            is_whole = False
            continue
        cost = COSTS[planned.kind](load)
        seconds += cost.core_seconds / busy_cores + SECONDS_PER_STAGE
        n_bytes += cost.n_bytes
    return Expected(seconds + 5, round(n_bytes), is_whole)


def _workload(
    protocol: ResolvedStudy, place: Place, counts: dict[str, int], machine: Machine
) -> Workload | None:
    weights, config = protocol.weights[str(place.model)], protocol.config(place.config)
    if weights.library == "onnx":
        return None
    # Only the keys that shape the cost, so that configs which differ in others share one profile.
    keys = config.model_dump(mode="json", include={"mixed_precision", "frozen_layers", "freeze_backbone"})
    keys |= {"name": "profile", "image_size": config.training_view(weights).image_size}
    question = [weights.model_dump(mode="json"), keys]
    try:
        found = remembered(
            ["profile", this_boot(), machine.version("torch"), question],
            lambda: machine.call("profile_network", *question, gpu=0 if machine.trainer().gpus else None),
        )
    except EdgeproofError:
        return None  # its own stages will say what is wrong
    return Workload(protocol, place, counts, NetworkProfile(**found))


def _stored(db: Database, planned: PlannedStage, known: Outputs, machine: Machine) -> dict[str, str] | None:
    hashes = {}
    for role, edge in planned.inputs.items():
        if edge.keyed:
            if (outputs := known[edge.source]) is None:
                return None
            hashes[role] = outputs[edge.output]
    with db.read() as connection:
        machines: list[Facts] = [machine]
        if pool := planned.pool:
            machines = [Registered(facts) for facts in workers.live(connection, pool)]
        for work in keys.resolve_on_each(planned, hashes, machines):
            if result_id := attempts.find_result(connection, work.key, None):
                return attempts.outputs(connection, result_id)
    return None


def at_the_start(db: Database, run_id: int, machine: Machine) -> str | None:
    """What to expect of a run whose audit has just ended. None where nothing is left to compute."""
    with db.read() as connection:
        run = runs.get(connection, run_id)
        protocol, findings = ResolvedStudy.model_validate(run.protocol), read_findings(connection, run_id)
        audited, data = findings.ended(Goal("audit")), findings.info(Goal("audit"), AuditInfo)
        if not (audited and audited.result_id and data):
            return None
        known: Outputs = {"audit": attempts.outputs(connection, audited.result_id)}
    stages = plan(protocol)
    known = stored_outputs(db, stages, known, machine, run.remeasure)
    missing = [stage for stage in stages if known[stage.name] is None and not stage.closing]
    return str(expect(protocol, missing, data.counts, machine)) if missing or protocol.search else None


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
