"""The part of `export --application` that scores an existing run's file again, and shows the change."""

from dataclasses import dataclass, replace
from typing import Any

from edgeproof.bundle.shipment import Shipment, plan_shipment
from edgeproof.cli.output import print_table
from edgeproof.cli.status import print_failures
from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.rows import RunRow
from edgeproof.errors import StageError
from edgeproof.metrics import METRICS
from edgeproof.queries.evidence import load_evidence
from edgeproof.queries.status import run_status
from edgeproof.queries.verdicts import require_verdict
from edgeproof.report import phrases
from edgeproof.report.console import err, out
from edgeproof.scheduler.adapt import adapted_protocol, dataset_warnings
from edgeproof.study.application import TITLES, ApplicationName
from edgeproof.verdict.evidence import Evidence
from edgeproof.verdict.schema import Candidate


@dataclass(frozen=True)
class Adaptation:
    run: RunRow
    shipment: Shipment
    warnings: list[str]
    change: dict[str, Any] | None
    """None where the file was not measured both before and after."""


def adapt(db: Database, evidence: Evidence, before: Shipment, name: ApplicationName) -> Adaptation:
    from edgeproof.flows import api

    # With `--for` another runtime, the run's own target can only stand in, and does so in FP32
    # unless the model is a user's graph in another precision.
    hosts = evidence.protocol.target(before.key.target).runtime == before.runtime
    key = (
        before.key
        if hosts
        else before.key._replace(precision=evidence.protocol.weights[before.key.model].precision)
    )
    protocol = adapted_protocol(db, evidence, key, before.seed, name)
    assert protocol.adapted
    err.print(f"Scoring {evidence.label(before.key)}, seed {before.seed}, as {TITLES[name]} will run it.")
    run = runs.read(db, api.run_protocol(protocol).run_id)
    if run.state != "done":
        print_failures(run_status(db, run))
        raise StageError(f"Run {run.run_id} did not finish, so no bundle was written.")
    warnings = dataset_warnings(db, protocol.adapted.run_id, run.run_id)
    now = load_evidence(db, run.run_id)
    after = plan_shipment(
        now, require_verdict(db, run.run_id), str(key), before.key.precision, before.runtime
    )
    # The new run has one candidate. Whether that is the one to ship was settled by the earlier run.
    after = replace(after, recommended=before.recommended and bool(after.own and after.own.status == "met"))
    if not (before.own and before.trial and after.own and after.trial):
        return Adaptation(run, after, warnings, None)
    (old,), (new,) = before.trial.scored, after.trial.scored
    change = {
        "from_run": evidence.run_id,
        "answers_changed": None if warnings else float((old.predicted != new.predicted).mean()),
        "before": _figures(before.own),
        "after": _figures(after.own),
    }
    return Adaptation(run, after, warnings, change)


def _figures(own: Candidate) -> dict[str, Any]:
    return {
        "top1": own.top1.value,
        "p99_ms": own.timing and own.timing.p99_ms,
        "preprocess_ms": own.timing and own.timing.preprocess_ms,
        "requirements": {check.requirement: check.status for check in own.checks},
    }


def show(change: dict[str, Any], name: str) -> None:
    sides = change["before"], change["after"]
    rows = [["top-1", *(f"{side['top1']:.1%}" for side in sides)]]
    for title, figure in (("p99", "p99_ms"), ("preprocessing, p99", "preprocess_ms")):
        rows.append([title, *(f"{side[figure]:.2f} ms" if side[figure] else "" for side in sides)])
    for need in change["after"]["requirements"]:
        statuses = (phrases.STATUSES.get(side["requirements"].get(need), "") for side in sides)
        rows.append([f"{METRICS[need].label} requirement", *statuses])
    print_table(["", f"run {change['from_run']}", f"with {TITLES[name]}"], rows)
    if change["answers_changed"] is not None:
        out.print(f"\n{change['answers_changed']:.1%} of the answers on the test images changed.")
