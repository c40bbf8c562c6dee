"""One replay of the search, from the audit to its finalists."""

from dataclasses import replace
from functools import partial

from edgeproof.db.plans import PlannedCandidate
from edgeproof.db.tables.audit import AuditInfo
from edgeproof.planning.judging import grid_candidates, judging
from edgeproof.planning.policy import Findings, Goal, Round
from edgeproof.planning.search import account
from edgeproof.planning.search.climb import Climb
from edgeproof.planning.search.finals import MOST_FINALISTS, choose_finalists, closing_price
from edgeproof.planning.search.ledger import Ledger, Pending
from edgeproof.planning.search.lines import Trainer
from edgeproof.study.resolved import ResolvedStudy


def decide(protocol: ResolvedStudy, findings: Findings) -> Round:
    ledger = Ledger(protocol, findings)
    data = findings.info(Goal("audit"), AuditInfo)
    if data is None:
        return Round(f"A search of {ledger.budget / 60:g} minutes.", [Goal("audit")])
    ledger.need(Goal("audit"))
    climb = Climb(Trainer(ledger, data), partial(closing_price, ledger, data))
    given = _given(protocol)
    try:
        climb.run()
        files = choose_finalists(
            climb, max(1, MOST_FINALISTS - sum(one.target == ledger.target.name for one in given))
        )
    except Pending as pending:
        candidates = list(ledger.candidates.values())
        return Round(
            account.so_far(climb), pending.goals, candidates, ledger.protocol.added_configs, ledger.failed
        )

    chosen = [
        ledger.candidates[str(f.place.model), str(f.place.config), ledger.target.name, str(f.place.precision)]
        for f in files
    ]
    dropped = account.with_reasons(climb, [one for one in ledger.candidates.values() if one not in chosen])
    elsewhere = [
        replace(best, target=target.name, precision=precision, val_top1=None, p99_ms=None)
        for best in chosen[:1]
        for target in protocol.targets[1:]
        for precision in target.precisions
    ]
    finalists = [*chosen, *elsewhere, *given]
    # Finalists are scored once each. PyTorch's own score is added only where a requirement rests on it.
    goals = judging(
        ledger.protocol, findings, finalists, with_reference=protocol.requirements.fp32_kept is not None
    )
    # Failed stages are forgiven, unless the search found no file at all: then the run fails.
    forgiven = ledger.failed if chosen or not ledger.failed else []
    return Round(
        account.at_the_end(climb, len(chosen)),
        goals,
        [*dropped, *finalists],
        ledger.protocol.added_configs,
        forgiven,
        climb.ran_out,
    )


def _given(protocol: ResolvedStudy) -> list[PlannedCandidate]:
    """The baseline and the user's own ONNX files are judged as they are, beside what the search finds."""
    baseline = (protocol.baseline or "").split("/")
    firsts: dict[tuple[str, str], PlannedCandidate] = {}
    for one in grid_candidates(protocol):
        is_baseline = baseline == [one.model] or baseline[:2] + baseline[3:] == [
            one.model,
            one.config,
            one.precision,
        ]
        if is_baseline or protocol.weights[one.model].library == "onnx":
            firsts.setdefault((one.model, one.target), replace(one, seeds=one.seeds[:1]))
    return list(firsts.values())
