"""A run's verdict as it is stored: the decisions, and the sentences that explain them."""

from collections.abc import Iterator

from edgeproof.report import next_steps, notes, ranking, recommendation, rows, words
from edgeproof.report.weights import subset_remark
from edgeproof.verdict.evidence import Evidence
from edgeproof.verdict.judge import judge
from edgeproof.verdict.schema import Verdict


def build_verdict(evidence: Evidence) -> Verdict:
    verdict, protocol = judge(evidence), evidence.protocol
    verdict.views = rows.VIEWS
    recommendation.describe_method(verdict)
    for target in verdict.targets:
        for candidate in target.candidates:
            weights, config = protocol.weights[candidate.model], protocol.config(candidate.config)
            candidate.scope = subset_remark(weights, config, evidence.n_classes) or ""
        recommendation.explain(verdict, target)
        target.incomplete = list(_gaps(evidence, target.name))
        if subject := target.subject:
            for step in target.decision.next_steps:
                step.text = next_steps.sentence(step, evidence, subject)
    if verdict.ranking:
        verdict.ranking.summary = ranking.summary(verdict.ranking)
    verdict.notes = notes.collect(evidence, verdict.test, verdict.targets)
    verdict.next_study = next_steps.next_study(evidence, verdict.targets[0])
    return verdict


def _gaps(evidence: Evidence, target: str) -> Iterator[str]:
    planned = evidence.planned(target)
    if absent := [evidence.label(key) for key in planned if key not in evidence.trials]:
        yield f"No result for {words.listed(absent, 12)}."
    for trial in evidence.on(target):
        if seeds := trial.missing_seeds:
            yield f"{evidence.label(trial.key)} lacks seed{'s' * (len(seeds) > 1)} {words.listed(seeds)}."
        if untimed := [file.seed for file in evidence.judged(trial).scored if file.seed not in trial.timings]:
            which = f" for seed{'s' * (len(untimed) > 1)} {words.listed(untimed)}" * bool(trial.timings)
            yield f"{evidence.label(trial.key)} has no timing{which}."
