"""The next steps in words, and the study file that tries them."""

from collections.abc import Sequence
from typing import Any

from edgeproof.metrics.declared.device import LATENCY
from edgeproof.report import requirements, words
from edgeproof.study.preprocessing import in_pixels
from edgeproof.study.writer import study_text
from edgeproof.verdict.evidence import Evidence
from edgeproof.verdict.next_steps import fits
from edgeproof.verdict.schema import Candidate, NextStep, TargetVerdict, Verdict

_FIXED = {
    "check_inputs": "Check the model's `preprocessing` and the order of its `labels`: it scores no better "
    "than chance.",
    "unfreeze": "Train the whole network: with `freeze_backbone`, only its last layer learned.",
    "quantization_aware": "Add quantization-aware training (`qat_epochs`), to win back what INT8 loses.",
    "stronger_model": "Try a stronger model. `edgeproof find` searches for one that fits your limits.",
    "more_timings": "Raise the target's `timing.timings` to 1000, which is enough to bound p99.",
    "faster_preprocessing": "Preprocessing takes most of the time allowed, or more. Check that "
    "`timing.frame_size` is your camera's, and cut the part out with `dataset.region`. Or resize on the GPU "
    "and set `include_preprocessing: false`.",
    "cross_validate": "Set `folds: 5` under `dataset`. Every part is then tested, which gives five times the "
    "evidence for five times the training.",
    "name_good": "If this is an inspection, name the good class as `good` under `dataset`. A threshold is "
    "then fitted to the limits on misses and false rejects, and rare defects are no longer outvoted.",
    "int8": "Add int8 to the target's `precisions`. It is about a quarter of FP32's size, and often faster.",
}
_IN_THE_STUDY = ("int8", "more_timings", "cross_validate")
_BASELINE_LOST = "The baseline cannot take these settings. Use `edgeproof compare` to hold them together."


def sentence(step: NextStep, evidence: Evidence, candidate: Candidate) -> str:
    config = evidence.protocol.config(candidate.config)
    if step.code == "retry":
        return f"Finish what failed. `edgeproof status {evidence.run_id}` lists the stages to retry."
    if step.code == "larger_budget":
        return f"Give the search more time, such as `minutes: {step.minutes:g}`. It then trains for longer."
    if step.code == "stronger_model" and evidence.search:
        return "List a stronger model under `models`: the search had nothing more to gain from these."
    if step.code == "train_longer":
        return (
            f"Train for {step.settings['epochs']} epochs instead of {config.epochs}: "
            f"{candidate.model} was still improving when it stopped."
        )
    if step.code in ("larger_size", "smaller_size"):
        size = evidence.protocol.preprocessing(candidate.model, candidate.config).image_size
        change = f"Use {in_pixels(step.settings['image_size'])} instead of {in_pixels(size)}"
        if step.code == "smaller_size":
            return f"{change}. Time falls roughly with the number of pixels, and accuracy may fall too."
        return f"{change}: {_time_to_spare(candidate)}."
    if step.code == "more_photographs":
        if candidate.inspection:
            return f"Photograph more defective parts to train on, above all of {words.listed(step.classes)}."
        return f"Add training photographs of the classes that it does worst on: {words.listed(step.classes)}."
    if step.code == "more_evidence":
        check = next(check for check in candidate.checks if check.need.label == step.requirement)
        side = "below the limit" if check.metric.is_ceiling else "above the floor"
        grouped = check.more_images and evidence.holdout and evidence.holdout.grouped
        return (
            f"Its {check.need.label} is {side}, but not yet surely. "
            f"{check.advice}{' They must come from new groups.' if grouped else ''}"
        )
    if step.code == "smaller_model":
        return f"Try a smaller model, such as {step.weights}." if step.weights else "Try a smaller model."
    return _FIXED[step.code]


def lines(verdict: Verdict, target: TargetVerdict, most: int | None = None) -> list[str]:
    found = [step.text for step in target.decision.next_steps[:most]]
    if verdict.next_study and target is verdict.targets[0]:
        found.append(
            f"To write the study that tries this: edgeproof report {verdict.run_id} --next-study next.yaml"
        )
    return found


def next_study(evidence: Evidence, target: TargetVerdict) -> str | None:
    """The nearest candidate's model with every change that a study can make. None if there is none."""
    candidate = target.named(target.decision.nearest)
    steps = [
        step
        for step in target.decision.next_steps
        if step.settings or step.weights or step.minutes or step.code in _IN_THE_STUDY
    ]
    if candidate is None or not steps:
        return None
    study = evidence.protocol.study_keys()
    study["targets"] = _targets(evidence, steps)
    heading = [f"What run {evidence.run_id} suggests for {candidate.label}:", *(f"- {s.text}" for s in steps)]
    if any(step.code == "cross_validate" for step in steps):
        study["dataset"]["folds"] = 5
    if evidence.search:  # It keeps its models and configs, so that it reuses every step of this search.
        study["search"] = {"minutes": max(step.minutes or evidence.search.minutes for step in steps)}
    else:
        grid = _next_grid(evidence, candidate, steps, target.baseline)
        if target.baseline and "baseline" not in grid:
            del study["baseline"]
            heading.append(_BASELINE_LOST)
        study |= grid
    return study_text(study, "\n".join(heading))


def _next_grid(
    evidence: Evidence, candidate: Candidate, steps: Sequence[NextStep], baseline: str | None
) -> dict[str, Any]:
    """The keys that say which models and configs are trained and judged."""
    protocol, keys = evidence.protocol, dict[str, Any]()
    new = old = protocol.config(candidate.config)
    if settings := {name: value for step in steps for name, value in step.settings.items()}:
        if "epochs" in settings and old.warmup_epochs:
            settings["warmup_epochs"] = old.warmup_epochs * settings["epochs"] / old.epochs
        new = old.model_copy(update={**settings, "name": f"{old.name[:50]}-next"})
        protocol = protocol.with_configs([new])
    pairs = [(candidate.model, new.name)]
    if baseline:
        model, config, *_ = baseline.split("/")
        # A study is a grid, so the baseline can stay only if each model can take the other's config.
        theirs = protocol.config(config) if config in evidence.configs else None
        if theirs and fits(new, model, evidence) and fits(theirs, candidate.model, evidence):
            pairs.append((model, config))
        if (model, config) in pairs:
            keys["baseline"] = baseline
    needed = [earlier for pair in pairs for earlier in (*protocol.built_on(*pair), pair)]
    kept, configs = (list(dict.fromkeys(names)) for names in zip(*needed, strict=True))
    kept.sort(key=lambda name: name != candidate.model)
    added = {s.weights.removeprefix("timm:").partition(".")[0]: s.weights for s in steps if s.weights}
    keys["models"] = [protocol.model(name).model_dump(mode="json", exclude_defaults=True) for name in kept]
    keys["models"] += [{"name": name, "weights": weights} for name, weights in added.items()]
    keys["configs"] = [protocol.config(name).as_written() for name in configs]
    if protocol.only or set(configs) != {config for _, config in pairs}:
        keys["only"] = list(map("/".join, dict.fromkeys([*pairs, *((name, new.name) for name in added)])))
    return keys


def _time_to_spare(candidate: Candidate) -> str:
    for check in candidate.checks:
        if check.metric is LATENCY and check.value is not None:
            return f"its p99 is {requirements.measured(check)}, and {words.ms(check.limit)} are allowed"
    return "more pixels usually raise accuracy, and no requirement on speed is in the way"


def _targets(evidence: Evidence, steps: Sequence[NextStep]) -> list[dict[str, Any]]:
    # The precisions are always written: left out, TensorRT's would gain fp16.
    entries: list[dict[str, Any]] = [
        target.model_dump(mode="json", exclude_defaults=True) | {"precisions": list(target.precisions)}
        for target in evidence.protocol.targets
    ]
    codes = {step.code for step in steps}
    if "int8" in codes:
        entries[0]["precisions"].append("int8")
    if "more_timings" in codes:
        entries[0].get("timing", {}).pop("timings", None)
    return entries
