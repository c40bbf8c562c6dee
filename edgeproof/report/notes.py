"""What a reader should know before acting on a verdict."""

from collections.abc import Iterator, Sequence

from edgeproof.metrics.declared.accuracy import MACRO_TOP1, TOP5, WORST_CLASS_RECALL
from edgeproof.metrics.declared.answers import UNKNOWN_ACCEPTED
from edgeproof.metrics.declared.inspection import MISSED
from edgeproof.report import inspection, not_sure, production, requirements, words
from edgeproof.report.weights import beside_published, cautions
from edgeproof.verdict.decide import clearly_faster
from edgeproof.verdict.evidence import Evidence
from edgeproof.verdict.schema import Note, TargetVerdict, TestImages, Verdict

TIMING_FLAGS = {
    "throttled": "The device throttled during the timing. Cooled or better powered, it would be faster.",
    "noisy": "The timings were noisy. Take them again on an idle device, with `run --remeasure`.",
    "emulated": "This device only emulates the precision: the timing says nothing of hardware that has it.",
}


def line(note: Note) -> str:
    return f"{words.listed(note.about)}: {note.text}" if note.about else note.text


def failures(verdict: Verdict) -> list[str]:
    """The stages that failed by themselves, not those that waited for them."""
    return [
        f"Stage {failure.stage_id} ({failure.stage}) failed: {failure.error}" for failure in verdict.failures
    ]


def relabelled(test: TestImages) -> str:
    return (
        f"{words.count(test.n_relabelled, 'test label')} changed since the study's last run, so the scores "
        "cannot be set against that run's. If only the model's mistakes were checked, they are too good."
    )


def collect(evidence: Evidence, test: TestImages | None, targets: Sequence[TargetVerdict]) -> list[Note]:
    """The gravest first. A note that holds for several candidates appears once."""
    found = [*(_test_images(test, targets) if test else ()), *production.notes(evidence, targets)]
    for target in targets:
        where = f" on {target.name}" * (len(targets) > 1)
        found += [*_engines(target, where), *_clocks(target, where), *not_sure.notes(target)]
    if evidence.protocol.dataset.unknown and not evidence.protocol.scores_unknown_objects:
        text = f"The unknown objects were not scored. To judge them, require `{UNKNOWN_ACCEPTED.key}`."
        found.append(Note(text=text))
    found += [
        *_folds(evidence, targets[0]),
        *_claims(evidence, targets),
        *_untested_classes(evidence),
        *evidence.warnings,
        *_weights(evidence),
    ]
    merged: dict[str, dict[str, None]] = {}
    for note in found:
        merged.setdefault(note.text, {}).update(dict.fromkeys(note.about))
    return [Note(text=text, about=list(about)) for text, about in merged.items()]


def _test_images(test: TestImages, targets: Sequence[TargetVerdict]) -> Iterator[Note]:
    if 0 < test.n_leaked < test.n_images:
        changes = [
            f"With them, the verdict would change: {other.headline}"
            for target in targets
            if (other := target.decision_with_leaks) and target.leaks_change_it
        ]
        yield Note(
            text=f"Left out as leaks: {test.n_leaked:,} of the {test.n_images:,} test images, "
            "which have a copy, or an image of their group, in the training or validation split. "
            + (" ".join(changes) or "With them, the verdict is the same.")
        )
    if test.n_relabelled:
        yield Note(text=relabelled(test))
    if earlier_files := max(target.earlier_files for target in targets):
        yield Note(
            text=f"Earlier runs of this study judged {words.count(earlier_files, 'other file')} on "
            "much the same test images. The bounds allow for them too. Fresh test images would narrow them."
        )
    elif test.earlier_runs:
        yield Note(text=f"This test split has already judged {words.count(test.earlier_runs, 'run')}.")
    judged = test.n_images - test.n_leaked or test.n_images
    if test.n_units < judged:
        cause = "share a group" if test.grouped else "are copies of one another"
        yield Note(
            text=f"Some test images {cause}, so the {judged:,} images are only {test.n_units:,} independent "
            "units. Every interval and comparison allows for that."
        )


def _engines(target: TargetVerdict, where: str) -> Iterator[Note]:
    steps = {step.code for step in target.decision.next_steps}
    has_other_cause = target.subject and target.subject.at_chance and "check_inputs" not in steps
    for candidate in target.candidates:
        about, timing = [candidate.label + where], candidate.judged.timing
        if candidate.at_chance and not has_other_cause:
            text = "The score is at chance: the model's `preprocessing` or `labels` may be wrong."
            yield Note(text=text, about=about)
        if candidate.collapsed:
            yield Note(text=requirements.COLLAPSED, about=about)
        if timing and candidate.precision == "int8":
            twins = (target.named(candidate.name.removesuffix("int8") + wider) for wider in ("fp16", "fp32"))
            for twin in twins:
                if twin and twin.judged.timing and not clearly_faster(candidate, twin):
                    verb = "not shown to be" if "noisy" in timing.flags else "no"
                    yield Note(text=f"INT8 is {verb} faster than {twin.precision.upper()}.", about=about)
                    break
        for flag in timing.flags if timing else ():
            yield Note(text=TIMING_FLAGS[flag], about=about)
    for step in target.steps:
        if step.harmed_classes:
            text = f"From {step.source} to {step.result}, recall falls beyond noise for: "
            yield Note(text=f"{text}{words.listed(step.harmed_classes)}.", about=[step.label + where])


def _clocks(target: TargetVerdict, where: str) -> Iterator[Note]:
    timings = ((candidate.label + where, candidate.judged.timing) for candidate in target.candidates)
    clocks = {label: timing.gpu_mhz for label, timing in timings if timing and timing.gpu_mhz}
    top = max(clocks.values(), default=0)
    if slower := [label for label, mhz in clocks.items() if mhz < 0.9 * top]:
        yield Note(
            text=f"The GPU ran at a lower clock than for others (down to {min(clocks.values()):.0f} MHz, "
            f"against {top:.0f}), since its clock follows the load. That hides part of the gain in speed. "
            "If your product locks the clocks, lock them with `sudo jetson_clocks`, and run again.",
            about=slower,
        )


def _folds(evidence: Evidence, target: TargetVerdict) -> Iterator[Note]:
    if (subject := target.subject) and (text := inspection.caveat(subject)) and subject.inspection:
        yield Note(text=text, about=[subject.label])
    if subject and subject.n_folds > 1:
        spared = " No fold tests the validation parts." * evidence.protocol.spares_validation
        yield Note(
            text="The folds judge the recipe and the way its rule is fitted. The file that ships is the "
            f"first fold's. The tables of classes, confusions and slices are of that fold alone.{spared}"
        )


def _claims(evidence: Evidence, targets: Sequence[TargetVerdict]) -> Iterator[Note]:
    trained = [
        candidate
        for target in targets
        for candidate in target.candidates
        if evidence.protocol.config(candidate.config).epochs
    ]
    compares = len({(candidate.model, candidate.config) for candidate in trained}) > 1
    is_about_recipes = (compares or evidence.protocol.requirements.judge == "recipe") and not evidence.search
    counts = {len(candidate.seeds) for candidate in trained if is_about_recipes}
    if 1 in counts:
        yield Note(
            text="With one seed, a claim is about these checkpoints and not about their recipes: "
            "training again may change the order. To compare recipes, use three seeds or more."
        )
    if 2 in counts:
        yield Note(
            text="Two seeds say little about their own spread, so claims about recipes are weak. Add a third."
        )
    for candidate in (candidate for candidate in trained if len(candidate.seeds) > 1):
        if all(seed.validation_top1 is None for seed in candidate.seeds):
            yield Note(text="There are no validation scores to choose by, so the seed to ship is the first.")
        elif candidate.precision != "fp32" and all(seed.validation_loss is None for seed in candidate.seeds):
            yield Note(
                text="Its engines were not scored on validation images, so the seed to ship was chosen by "
                "the scores from training, in floating point.",
                about=[candidate.label],
            )
    if (
        evidence.holdout
        and not evidence.holdout.has_top5
        and evidence.protocol.requirements.limit(TOP5) is not None
    ):
        yield Note(text="The top-5 requirement is not judged: it means nothing with five classes or fewer.")


def _untested_classes(evidence: Evidence) -> Iterator[Note]:
    holdout, metrics = evidence.holdout, {need.metric for need in evidence.protocol.requirements.listed}
    if holdout is None or not metrics & {WORST_CLASS_RECALL, MACRO_TOP1, MISSED}:
        return
    folds = next((trial.folds for trial in evidence.trials.values() if trial.folds), ())
    if names := sorted(set(holdout.untested()).intersection(*(fold.holdout.untested() for fold in folds))):
        yield Note(text=f"With no test images, requirements on classes say nothing of {words.listed(names)}.")


def _weights(evidence: Evidence) -> Iterator[Note]:
    protocol, holdout, n_classes = evidence.protocol, evidence.holdout, evidence.n_classes
    for model, configs in evidence.recipes.items():
        weights = protocol.weights[model]
        for config in map(protocol.config, configs):
            for caution in cautions(model, weights, config, evidence.short_side, n_classes):
                yield Note(text=caution)
            scored = evidence.references.get((model, config.name))
            if holdout and scored and not protocol.application:
                top1, top5 = (float((scored[0].label_rank <= top).mean()) for top in (1, 5))
                size = {"n_images": len(holdout.paths), "n_classes": n_classes}
                if text := beside_published(weights, config, top1=top1, top5=top5, **size):
                    yield Note(text=text, about=[f"{model}/{config.name}"])
