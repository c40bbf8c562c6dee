"""What would most likely help, from the requirements that are unmet and from how the training went."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from edgeproof.errors import InputError
from edgeproof.metrics.declared.accuracy import MACRO_TOP1, WORST_CLASS_RECALL
from edgeproof.metrics.declared.device import LATENCY, THROUGHPUT
from edgeproof.metrics.metric import RETRY_HELPS
from edgeproof.study.config import Config
from edgeproof.study.preprocessing import times
from edgeproof.verdict.evidence import Curve, Evidence, Key
from edgeproof.verdict.schema import Candidate, Check, Decision, Focus, NextStep

MOST_STEPS = 4
MOST_CLASSES = 5
LOPSIDED = 0.8  # the share of the images in the largest class
SPARE = 0.8
"""A new size aims at this share of the time allowed, since time only roughly follows the pixel count."""
MOST_SPEEDUP = 10  # that a smaller model, a smaller input and INT8 can be hoped to give
SMALL_MODELS = {"mobilenetv3_large_100.ra_in1k": 17.0, "mobilenetv3_small_100.lamb_in1k": 6.0}
"""timm's names, with about the megabytes that each takes in FP32 once its last layer is replaced."""
SEARCHED = ("train_longer", "unfreeze", "larger_size", "smaller_size", "quantization_aware", "stronger_model")
"""The changes that a search makes by itself, as far as its budget goes."""
BYTES_PER_WEIGHT = {"fp32": 4, "fp16": 2, "int8": 1}


def next_steps(evidence: Evidence, decision: Decision, candidate: Candidate, focus: Focus) -> list[NextStep]:
    """For the recommended candidate or else the nearest, the likeliest help first."""
    advisor = _Advisor(evidence, candidate, focus)
    steps = []
    lost = any(check.obstacle in RETRY_HELPS for check in candidate.checks)
    lost |= candidate.threshold is not None and candidate.threshold.fit == "unfinished"
    if lost or decision.code in ("unfinished", "baseline_has_no_result"):
        steps.append(NextStep(code="retry"))
    if candidate.at_chance:
        if candidate.inspection:  # A small defect can vanish in a small input.
            steps += [*advisor.train_more(), *advisor.enlarge(), *advisor.doubt_the_data()]
        else:
            steps += [*advisor.doubt_the_data(), *advisor.train_more()]
        return list(_after_a_search(evidence, steps))
    if candidate.collapsed:
        steps += advisor.mend_int8()
    unmet = [check for check in candidate.checks if check.status != "met" and check.value is not None]
    for check in sorted(unmet, key=lambda check: -check.shortfall):
        steps += advisor.steps_for(check)
    if candidate.weak_classes and not unmet:
        names = [score.name for score in candidate.weak_classes[:MOST_CLASSES]]
        steps.append(NextStep(code="more_photographs", classes=names))
    first_of_each: dict[str, NextStep] = {}
    for step in _after_a_search(evidence, steps):
        first_of_each.setdefault(step.code, step)
    return list(first_of_each.values())[:MOST_STEPS]


def _after_a_search(evidence: Evidence, steps: Sequence[NextStep]) -> Iterator[NextStep]:
    """A search writes its own configs, so advice to edit one becomes advice to give it more time."""
    search = evidence.search
    if search is None:
        yield from steps
        return
    offered = not search.ran_out
    for step in steps:
        if step.code == "smaller_model":
            yield NextStep(code="smaller_model")  # naming one would replace the search's models
        elif step.code not in SEARCHED:
            yield step
        elif not offered and step.code != "smaller_size":
            offered = True
            yield NextStep(code="larger_budget", minutes=2 * search.minutes)
        elif step.code == "stronger_model" and not search.ran_out:
            yield step


def still_improving(curve: Curve) -> bool:
    """Whether the last third of the epochs gained on the rest, with no sign of overfitting at the end."""
    if len(curve.top1) == 1:
        return True
    cut = len(curve.top1) - max(1, len(curve.top1) // 3)
    gained = max(curve.top1[cut:]) >= max(curve.top1[:cut]) + 0.005
    return curve.loss[-1] < (1 if gained else 0.98) * min(curve.loss[:cut])


class _Advisor:
    """The steps that would help one candidate."""

    def __init__(self, evidence: Evidence, candidate: Candidate, focus: Focus) -> None:
        self.evidence, self.candidate, self.focus = evidence, candidate, focus
        self.key = Key(*candidate.name.split("/"))
        self.config = evidence.protocol.config(candidate.config)
        self.weights = evidence.protocol.weights[candidate.model]
        self.trains = self.config.epochs > 0 and self.weights.library != "onnx"

    def steps_for(self, check: Check) -> Iterable[NextStep]:
        if check.metric.topic == "baseline":
            standing = self.candidate.against_production
            drops = [score.name for score in standing.drops if score.change.high < 0] if standing else []
            more = [NextStep(code="more_photographs", classes=drops[:MOST_CLASSES])] * bool(drops)
            return [*more, *self._more_evidence(check)]
        if check.metric.is_about_outputs:
            return self._more_accurate(check)
        if check.metric.topic in ("speed", "size"):
            return self._lighter(check)
        return [*self.mend_int8(), *self._more_evidence(check)]

    def doubt_the_data(self) -> Iterator[NextStep]:
        """A model that was trained here on one large class and a few rare ones most likely lacks data."""
        sizes = sorted((score.support, score.name) for score in self.focus.classes)
        is_lopsided = sizes[-1][0] >= LOPSIDED * sum(size for size, _ in sizes)
        if not (self.trains and (is_lopsided or self.candidate.inspection)):
            yield NextStep(code="check_inputs")
            return
        if not (good := self.evidence.protocol.dataset.good):
            yield NextStep(code="name_good")
        rare = [name for _, name in (sizes if good else sizes[:-1]) if name not in good]
        yield NextStep(code="more_photographs", classes=rare[:MOST_CLASSES])

    def train_more(self) -> Iterator[NextStep]:
        config, candidate = self.config, self.candidate
        curve = self.evidence.curves.get((candidate.model, candidate.config, candidate.seed_to_ship))
        if self.trains and curve and len(curve.top1) == config.epochs and still_improving(curve):
            yield NextStep(code="train_longer", settings={"epochs": max(2 * config.epochs, 5)})
        if self.trains and config.freeze_backbone:
            yield NextStep(code="unfreeze", settings={"freeze_backbone": False, "lr": "auto"})

    def enlarge(self) -> Iterator[NextStep]:
        if settings := self._resized(min(2.0, math.sqrt(SPARE * self._headroom())), larger=True):
            yield NextStep(code="larger_size", settings=settings)

    def _more_accurate(self, check: Check) -> Iterator[NextStep]:
        candidate = self.candidate
        if candidate.inspection and not check.shortfall:  # It is good enough, and only the proof is lacking.
            yield from self._more_evidence(check)
            return
        fp32 = self.evidence.fp32(self.key)
        if fp32 and candidate.precision == "int8" and self.evidence.holdout:
            in_fp32 = self.evidence.holdout.judged().right(fp32).mean()
            if in_fp32 - candidate.top1.value > 0.01:
                yield from self.mend_int8()
        yield from self.train_more()
        yield from self.enlarge()
        yield from self._more_evidence(check)
        if classes := self._costly_classes(check):
            yield NextStep(code="more_photographs", classes=classes)
        if check.shortfall:
            yield NextStep(code="stronger_model")

    def _lighter(self, check: Check) -> Iterator[NextStep]:
        if check.obstacle == "few_timings":
            yield NextStep(code="more_timings")
            if not check.shortfall:
                return
        if check.includes_preprocessing and check.preprocess_ms and check.value:
            engine_ms, left_ms = check.value - check.preprocess_ms, check.limit - check.preprocess_ms
            if left_ms < check.preprocess_ms:
                yield NextStep(code="faster_preprocessing")
                if left_ms < engine_ms / MOST_SPEEDUP:
                    return
        tried = self.evidence.protocol.target(self.key.target).precisions
        if "int8" not in tried and self.weights.precision == "fp32":
            yield NextStep(code="int8")
        scale = math.sqrt(SPARE * min(1.0, self._headroom()))
        if check.metric.topic == "speed" and scale >= 0.5 and (settings := self._resized(scale)):
            yield NextStep(code="smaller_size", settings=settings)
        yield NextStep(code="smaller_model", weights=self._smaller_model())

    def mend_int8(self) -> Iterator[NextStep]:
        if self.candidate.precision == "int8" and self.trains and not self.config.qat_epochs:
            yield NextStep(code="quantization_aware", settings={"qat_epochs": 3})

    def _more_evidence(self, check: Check) -> Iterator[NextStep]:
        """Only where it would show the requirement met, and where the amount is within reason."""
        holdout = self.evidence.holdout
        if not holdout or check.shortfall:
            return
        if check.n_parts and check.more_images:
            protocol = self.evidence.protocol
            if self.trains and not (protocol.dataset.folds or protocol.unfit_for_folds(holdout.own_classes)):
                yield NextStep(code="cross_validate")
            yield NextStep(code="more_evidence", requirement=check.need.label)
            return
        few_images = check.more_images is not None and check.more_images <= max(1000, 2 * len(holdout.paths))
        few_seeds = check.more_seeds is not None and check.more_seeds <= 5
        if (few_images and few_seeds) if check.needs_both else (few_images or few_seeds):
            yield NextStep(code="more_evidence", requirement=check.need.label)

    def _costly_classes(self, check: Check) -> list[str]:
        """Those with the most errors or, where every class counts alike, with the lowest recall."""
        if check.class_name:
            return [check.class_name]
        if rates := self.candidate.inspection:
            missed = [parts for parts in rates.classes if not parts.is_good and parts.wrong.value]
            missed.sort(key=lambda parts: -parts.wrong.value)
            return [parts.name for parts in missed[:MOST_CLASSES]]
        weak = [
            score for score in self.focus.classes if score.recall.value < self.candidate.judged.top1.value
        ]
        if check.metric is WORST_CLASS_RECALL:
            weak = [score for score in self.focus.classes if score.recall.value < check.limit] or weak
        elif check.metric is not MACRO_TOP1:
            weak.sort(key=lambda score: -score.support * (1 - score.recall.value))
        return [score.name for score in weak[:MOST_CLASSES]]

    def _headroom(self) -> float:
        """How many times as long the engine could take, and still meet the requirements on speed."""
        factors = [math.inf]
        for check in self.candidate.checks:
            if check.metric is LATENCY and check.value:
                fixed = (check.preprocess_ms or 0) * bool(check.includes_preprocessing)
                factors.append(max(0.0, check.limit - fixed) / (check.value - fixed))
            elif check.metric is THROUGHPUT and check.value:
                factors.append(check.value / check.limit)
        return min(factors)

    def _resized(self, scale: float, larger: bool = False) -> dict[str, Any] | None:
        """The keys that change the input's size by about `scale`. None where the model cannot take it."""
        config, weights = self.config, self.weights
        if weights.library == "onnx":
            return None
        used = config.preprocessing(weights)
        size, own = min(used.shape), min(weights.preprocessing.shape)
        # Past the size that the weights were made for, more pixels help only if the images have them.
        useful = max(own * (weights.origin != "random"), min(self.evidence.short_side or own, 1.5 * own))
        wanted = min(size * scale, useful) if larger else size * scale
        step = 32 if wanted >= 96 else 8
        new = int(wanted // step * step)
        if not (new > size if larger else 32 <= new < size):
            return None
        sizes = {"image_size": used.image_size, "resize": config.resize, "train_size": config.train_size}
        settings = {name: times(old, new / size) for name, old in sizes.items() if old}
        return settings if fits(config.model_copy(update=settings), self.key.model, self.evidence) else None

    def _smaller_model(self) -> str | None:
        """The largest of our small models that is well under this one's size and is not in the study yet."""
        tried = {weights.architecture for weights in self.evidence.protocol.weights.values()}
        in_fp32 = (self.candidate.judged.size_mb or 0) * 4 / BYTES_PER_WEIGHT[self.candidate.precision]
        suited = (
            f"timm:{name}"
            for name, size_mb in SMALL_MODELS.items()
            if size_mb < in_fp32 / 2 and name.partition(".")[0] not in tried
        )
        return next(suited, None) if self.trains else None


def fits(config: Config, model: str, evidence: Evidence) -> bool:
    try:
        config.check(model, evidence.protocol.weights)
    except InputError:
        return False
    return True
