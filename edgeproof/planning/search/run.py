"""One replay of the search, from the audit to its finalists."""

from dataclasses import replace

from edgeproof.db.plans import PlannedCandidate
from edgeproof.db.tables.audit import AuditInfo
from edgeproof.planning.judging import grid_candidates, judging
from edgeproof.planning.policy import Findings, Goal, Round
from edgeproof.planning.search import account
from edgeproof.planning.search.budget import Budget, Pending
from edgeproof.planning.search.finals import MOST_FINALISTS, choose_finalists
from edgeproof.planning.search.search import Search
from edgeproof.study.resolved import ResolvedStudy


def decide(protocol: ResolvedStudy, findings: Findings) -> Round:
    budget, data = Budget(protocol, findings), findings.info(Goal("audit"), AuditInfo)
    if data is None:
        return Round(account.at_the_start(protocol), [Goal("audit")])
    budget.need(Goal("audit"))
    search, given, target = Search(budget, data), _given(protocol), budget.target.name
    try:
        search.run()
        files = choose_finalists(
            search, max(1, MOST_FINALISTS - sum(file.target == target for file in given))
        )
    except Pending as pending:
        candidates = list(budget.candidates.values())
        return Round(
            account.so_far(search), pending.goals, candidates, budget.protocol.added_configs, budget.failed
        )

    places = [file.place for file in files]
    chosen = [budget.candidates[str(at.model), str(at.config), target, str(at.precision)] for at in places]
    others = [candidate for candidate in budget.candidates.values() if candidate not in chosen]
    elsewhere = [
        replace(best, target=other.name, precision=precision, val_top1=None, p99_ms=None)
        for best in chosen[:1]
        for other in protocol.targets[1:]
        for precision in other.precisions
    ]
    finalists = [*chosen, *elsewhere, *given]
    # Finalists are scored once each. PyTorch's own score is added only where a requirement rests on it.
    goals = judging(
        budget.protocol, findings, finalists, with_reference="conversion" in protocol.requirements.topics
    )
    # Failed stages are forgiven, unless the search found no file at all: then the run fails.
    forgiven = budget.failed if chosen else []
    return Round(
        account.at_the_end(search, files),
        goals,
        [*account.with_reasons(search, others), *finalists],
        budget.protocol.added_configs,
        forgiven,
        account.needs_more_time(search, files),
    )


def _given(protocol: ResolvedStudy) -> list[PlannedCandidate]:
    """The baseline and the user's own ONNX files are judged as they are, beside what the search finds."""
    baseline = (protocol.baseline or "").split("/")
    firsts: dict[tuple[str, str], PlannedCandidate] = {}
    for candidate in grid_candidates(protocol):
        is_baseline = baseline == [candidate.model] or baseline[:2] + baseline[3:] == [
            candidate.model,
            candidate.config,
            candidate.precision,
        ]
        if is_baseline or protocol.weights[candidate.model].library == "onnx":
            firsts.setdefault(
                (candidate.model, candidate.target), replace(candidate, seeds=candidate.seeds[:1])
            )
    return list(firsts.values())
