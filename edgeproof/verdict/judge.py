"""Puts a run's verdict together, in codes and figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from edgeproof.stats.compare import Contrast
from edgeproof.system.hashing import hash_json
from edgeproof.verdict import failure_modes
from edgeproof.verdict.candidates import assess, observe, over_folds, void_for_leaks
from edgeproof.verdict.decide import decide, mark_pareto_front
from edgeproof.verdict.evidence import EarlierRuns, Evidence, Holdout, Key, Results, Subset
from edgeproof.verdict.next_steps import next_steps
from edgeproof.verdict.production import decide_with_production, in_production
from edgeproof.verdict.ranking import rank_models
from edgeproof.verdict.rules import lead
from edgeproof.verdict.schema import (
    RULE,
    Candidate,
    Decision,
    LeakPair,
    TargetVerdict,
    TestImages,
    Verdict,
    WeightsUsed,
)
from edgeproof.version import __version__

LEAK_EXAMPLES = 12


def judge(evidence: Evidence) -> Verdict:
    holdout = evidence.holdout
    return Verdict(
        rule=RULE,
        judge=evidence.protocol.requirements.judge,
        run_id=evidence.run_id,
        study=evidence.protocol.name,
        started_at=evidence.started_at,
        targets=[_target(evidence, target.name) for target in evidence.protocol.targets],
        ranking=rank_models(evidence, holdout.judged()) if holdout and not holdout.leaked.all() else None,
        test=_test_images(holdout, evidence.history) if holdout else None,
        search=evidence.search,
        failures=list(evidence.failures),
        weights=list(_weights(evidence)),
        environments=list(evidence.environments),
        edgeproof_version=__version__,
        git_commit=evidence.git_commit,
        protocol_hash=evidence.protocol_hash,
        protocol=evidence.protocol.model_dump(mode="json"),
    )


def baseline_on(evidence: Evidence, target: str) -> Key | None:
    """A whole candidate stands for the same model, config and precision on the other targets."""
    protocol = evidence.protocol
    model, *rest = (protocol.baseline or "").split("/")
    if model not in protocol.weights:
        return None
    precisions = protocol.target(target).precisions
    if rest:
        config, _, precision = rest
        return Key(model, config, target, precision if precision in precisions else precisions[0])
    written = {config.name for config in protocol.configs}  # and not those that a search made up
    planned = (key for key in evidence.planned(target) if key.model == model and key.config in written)
    return next(planned, Key(model, protocol.configs[0].name, target, precisions[0]))


def decide_on(
    evidence: Evidence, holdout: Holdout, target: str, images: Subset
) -> tuple[list[Candidate], Decision]:
    """The candidates, most accurate first, and the decision among them."""
    trials = {str(trial.key): trial for trial in evidence.on(target)}
    baseline = baseline_on(evidence, target)
    incumbent = evidence.trials.get(baseline) if baseline else evidence.incumbent(target)
    rivals = evidence.rivals(target)
    candidates = [assess(evidence, holdout, trial, images, rivals, incumbent) for trial in trials.values()]
    candidates.sort(key=lambda candidate: -round(candidate.score, 12))
    mark_pareto_front(candidates)

    def contrast(a: Candidate, b: Candidate) -> Contrast:
        pair = trials[a.name], trials[b.name]
        if a.n_folds != b.n_folds:
            pair = replace(pair[0], folds=None), replace(pair[1], folds=None)
        if a.inspection or pair[0].folds:
            sides = (over_folds(evidence, side, observe(evidence, holdout, side, images)) for side in pair)
            return lead(*sides)
        return images.contrast(evidence.judged(pair[0]).scored, evidence.judged(pair[1]).scored)

    decide_among = partial(
        decide,
        contrast=contrast,
        study=evidence.protocol,
        baseline=str(baseline) if baseline else None,
        absent=[str(key) for key in evidence.planned(target) if key not in evidence.trials],
    )
    return candidates, decide_with_production(evidence, target, images, candidates, decide_among)


def _target(evidence: Evidence, name: str) -> TargetVerdict:
    holdout, trials = evidence.holdout, {str(trial.key): trial for trial in evidence.on(name)}
    baseline = baseline_on(evidence, name)
    failed = any(failure.target in (None, name) for failure in evidence.failures)
    verdict = TargetVerdict(
        name=name,
        runtime=evidence.protocol.target(name).runtime,
        devices=sorted({one.device for one in evidence.environments if one.target == name and one.device}),
        decision=Decision(answer="cannot_tell", code="failed" if failed else "no_result"),
        baseline=str(baseline) if baseline else None,
        production=in_production(evidence, name),
        candidates=[],
        earlier_files=evidence.history.n_files.get(name, 0),
    )
    if holdout is None or not trials:
        search = evidence.search
        if search and search.target == name and search.ruled_everything_out and not failed:
            verdict.decision = Decision(answer="none_qualifies", code="over_limits")
        return verdict

    images = holdout.judged()
    verdict.candidates, verdict.decision = decide_on(evidence, holdout, name, images)
    if holdout.leaked.all():
        verdict.decision_with_leaks = verdict.decision
        verdict.decision = Decision(answer="cannot_tell", code="all_leaked")
        for candidate in verdict.candidates:
            void_for_leaks(candidate)
    elif holdout.leaked.any():
        verdict.decision_with_leaks = decide_on(evidence, holdout, name, holdout.everything())[1]

    ranked = [evidence.judged(trials[candidate.name]) for candidate in verdict.candidates]
    subject = verdict.subject
    chosen = ranked[verdict.candidates.index(subject) if subject else 0]
    verdict.steps = list(failure_modes.steps(evidence, holdout, list(trials.values()), images))
    verdict.focus = failure_modes.focus(evidence, holdout, chosen, _opponents(chosen, ranked), images)
    verdict.slices = list(failure_modes.slices(evidence, holdout, ranked, images))
    if subject:
        verdict.decision.next_steps = next_steps(evidence, verdict.decision, subject, verdict.focus)
    return verdict


def _opponents(chosen: Results, ranked: Sequence[Results]) -> list[Results]:
    """The best candidate of each other model; with one model, its other candidates."""
    best: dict[str, Results] = {}
    for trial in ranked:
        if trial.key.model != chosen.key.model:
            best.setdefault(trial.key.model, trial)
    return list(best.values()) or [trial for trial in ranked if trial is not chosen]


def _test_images(holdout: Holdout, history: EarlierRuns) -> TestImages:
    judged = holdout.judged()
    closest: dict[str, LeakPair] = {}
    for pair in holdout.leaks:
        closest.setdefault(pair.path, pair)
    examples = list(closest.values())
    return TestImages(
        n_images=len(holdout.paths),
        n_classes=len(np.unique(holdout.labels)),
        n_leaked=int(holdout.leaked.sum()),
        n_units=len(judged) if judged.units is None else len(np.unique(judged.units)),
        grouped=holdout.grouped,
        earlier_runs=history.n_runs,
        n_relabelled=history.n_relabelled,
        untested=holdout.untested(),
        sha256=hash_json(
            sorted(zip(holdout.hashes, (holdout.classes[i] for i in holdout.labels), strict=True))
        ),
        leaks=examples[:: max(1, len(examples) // LEAK_EXAMPLES)][:LEAK_EXAMPLES],
    )


def _weights(evidence: Evidence) -> Iterator[WeightsUsed]:
    protocol = evidence.protocol
    for model, configs in evidence.recipes.items():
        weights = protocol.weights[model]
        yield WeightsUsed(
            model=model,
            weights=weights.name,
            sha256=weights.sha256 or evidence.weights_hashes.get(model),
            pretrained_on=weights.pretrained_on,
            published_top1=weights.published_top1,
            published_top5=weights.published_top5,
            preprocessing={config: protocol.preprocessing(model, config).describe() for config in configs},
        )
