"""Puts a run's verdict together."""

from collections.abc import Iterator, Sequence

import numpy as np

from edgeproof.hashing import hash_json
from edgeproof.stats.compare import Contrast
from edgeproof.study.protocol import Protocol
from edgeproof.verdict import failure_modes, notes, words
from edgeproof.verdict.candidates import assess, void_for_leaks
from edgeproof.verdict.choose import mark_pareto_front
from edgeproof.verdict.decide import decide
from edgeproof.verdict.evidence import Evidence, Holdout, Images, Key, Trial
from edgeproof.verdict.ranking import rank_models
from edgeproof.verdict.schema import Candidate, Decision, TargetVerdict, TestImages, Verdict, WeightsUsed
from edgeproof.version import __version__

LEAK_EXAMPLES = 12


def build_verdict(evidence: Evidence) -> Verdict:
    holdout = evidence.holdout
    targets = [_target(evidence, target.name) for target in evidence.protocol.targets]
    test = _test_images(holdout) if holdout else None
    return Verdict(
        run_id=evidence.run_id,
        study=evidence.protocol.name,
        started_at=evidence.started_at,
        targets=targets,
        ranking=rank_models(evidence, holdout.judged()) if holdout and not holdout.leaked.all() else None,
        test=test,
        notes=notes.collect(evidence, test, targets),
        failures=list(evidence.failures),
        weights=list(_weights(evidence)),
        environments=list(evidence.environments),
        edgeproof_version=__version__,
        git_commit=evidence.git_commit,
        protocol_hash=evidence.protocol_hash,
        protocol=evidence.protocol.model_dump(mode="json"),
    )


def baseline_on(protocol: Protocol, target: str) -> Key | None:
    """A whole candidate stands for the same model, config and precision on the other targets."""
    if not protocol.baseline:
        return None
    model, *rest = protocol.baseline.split("/")
    precisions = protocol.target(target).precisions
    config, _, precision = rest or (protocol.configs[0].name, target, precisions[0])
    return Key(model, config, target, precision if precision in precisions else precisions[0])


def _target(evidence: Evidence, name: str) -> TargetVerdict:
    holdout, trials = evidence.holdout, evidence.on(name)
    baseline = baseline_on(evidence.protocol, name)
    nothing = f"Cannot tell yet what to ship on {name}."
    verdict = TargetVerdict(
        name=name,
        runtime=evidence.protocol.target(name).runtime,
        devices=sorted({one.device for one in evidence.environments if one.target == name and one.device}),
        decision=Decision(answer="cannot_tell", headline=nothing, reason="No candidate has a result."),
        incomplete=list(_gaps(evidence, name)),
        baseline=str(baseline) if baseline else None,
        candidates=[],
    )
    if holdout is None or not trials:
        return verdict

    images = holdout.judged()
    verdict.candidates, verdict.decision = _judge(evidence, holdout, name, images)
    if holdout.leaked.all():
        reason = (
            "Every test image has a copy in the training or validation split, so the scores show nothing."
        )
        verdict.decision_with_leaks = verdict.decision
        verdict.decision = Decision(
            answer="cannot_tell", headline=nothing, reason=f"{reason} Test on new images."
        )
        for candidate in verdict.candidates:
            void_for_leaks(candidate)
    elif holdout.leaked.any():
        verdict.decision_with_leaks = _judge(evidence, holdout, name, holdout.everything())[1]

    by_name = {str(trial.key): trial for trial in trials}
    ranked = [by_name[candidate.name] for candidate in verdict.candidates]
    chosen = by_name[verdict.decision.candidate] if verdict.decision.candidate else ranked[0]
    verdict.steps = list(failure_modes.steps(evidence, holdout, trials, images))
    verdict.focus = failure_modes.focus(evidence, holdout, chosen, _opponents(chosen, ranked), images)
    verdict.slices = list(failure_modes.slices(evidence, holdout, ranked, images))
    return verdict


def _judge(
    evidence: Evidence, holdout: Holdout, target: str, images: Images
) -> tuple[list[Candidate], Decision]:
    """The candidates, most accurate first, and the decision among them."""
    trials = {str(trial.key): trial for trial in evidence.on(target)}
    planned = len(evidence.planned(target))
    candidates = [assess(evidence, holdout, trial, images, len(trials)) for trial in trials.values()]
    candidates.sort(key=lambda candidate: -round(candidate.top1.value, 12))
    mark_pareto_front(candidates)
    baseline = str(baseline_on(evidence.protocol, target))

    def contrast(a: Candidate, b: Candidate) -> Contrast:
        return images.contrast(trials[a.name].scored, trials[b.name].scored)

    return candidates, decide(
        candidates,
        contrast,
        target=target,
        baseline=next((candidate for candidate in candidates if candidate.name == baseline), None),
        min_gain=evidence.protocol.min_gain,
        n_images=len(images),
        n_absent=planned - len(trials),
    )


def _opponents(chosen: Trial, ranked: Sequence[Trial]) -> list[Trial]:
    """The best candidate of each other model; with one model, its other candidates."""
    best: dict[str, Trial] = {}
    for trial in ranked:
        if trial.key.model != chosen.key.model:
            best.setdefault(trial.key.model, trial)
    return list(best.values()) or [trial for trial in ranked if trial is not chosen]


def _gaps(evidence: Evidence, target: str) -> Iterator[str]:
    planned = evidence.planned(target)
    if absent := [evidence.label(key) for key in planned if key not in evidence.trials]:
        yield f"No result for {words.listed(absent, 12)}."
    for trial in evidence.on(target):
        if seeds := trial.missing_seeds:
            yield f"{evidence.label(trial.key)} lacks seed{'s' * (len(seeds) > 1)} {words.listed(seeds)}."
        if untimed := [one.seed for one in trial.scored if one.seed not in trial.timings]:
            which = f" for seed{'s' * (len(untimed) > 1)} {words.listed(untimed)}" * bool(trial.timings)
            yield f"{evidence.label(trial.key)} has no timing{which}."


def _test_images(holdout: Holdout) -> TestImages:
    judged = holdout.judged()
    examples = list({pair.path: pair for pair in holdout.leaks}.values())
    return TestImages(
        n_images=len(holdout.paths),
        n_classes=len(np.unique(holdout.labels)),
        n_leaked=int(holdout.leaked.sum()),
        n_units=len(judged) if judged.units is None else len(np.unique(judged.units)),
        sha256=hash_json(
            sorted(zip(holdout.hashes, (holdout.classes[i] for i in holdout.labels), strict=True))
        ),
        leaks=examples[:: max(1, len(examples) // LEAK_EXAMPLES)][:LEAK_EXAMPLES],
    )


def _weights(evidence: Evidence) -> Iterator[WeightsUsed]:
    protocol = evidence.protocol
    for model, weights in protocol.weights.items():
        yield WeightsUsed(
            model=model,
            weights=weights.name,
            sha256=weights.sha256 or evidence.weights_hashes.get(model),
            pretrained_on=weights.pretrained_on,
            published_top1=weights.published_top1,
            published_top5=weights.published_top5,
            preprocessing={
                config.name: protocol.preprocessing(model, config.name).describe()
                for config in protocol.configs
            },
        )
