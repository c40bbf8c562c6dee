"""From the best trainings to the few files that are scored on the test split."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from edgeproof.db.tables.audit import AuditInfo
from edgeproof.db.tables.quantization import Int8Info
from edgeproof.db.tables.scores import ValidationInfo
from edgeproof.planning.latency import p99_status
from edgeproof.planning.policy import Goal
from edgeproof.planning.search.climb import Climb
from edgeproof.planning.search.ledger import Ledger
from edgeproof.planning.search.lines import FIRST_IMAGES, SIZES, Line, Move, Step
from edgeproof.planning.search.speed import Speed, size_name
from edgeproof.study.config import Config
from edgeproof.study.requirements import Requirements
from edgeproof.tasks.retime import LONGER
from edgeproof.tasks.stage import Place

MOST_FINALISTS = 3
MOST_TRIES = 4  # trainings to fall back on, where better ones give no file


@dataclass(frozen=True)
class File:
    place: Place
    score: float  # top-1 on the validation images, in its own precision


def closing_price(ledger: Ledger, data: AuditInfo, speed: Speed) -> float:
    """Roughly the seconds from a trained model to its verdict: export, INT8, scores and timings."""
    target, n_val, n_test = ledger.target, data.counts["val"], data.counts["test"]
    passes = n_val  # over images, on the study's CPU
    if "int8" in target.precisions:
        passes += 2 * min(ledger.protocol.calibration.images, data.counts["train"]) + 3 * min(n_val, 256)
    on_target = 2 * (n_val + n_test) + target.timing.timings * sum(target.batch_sizes)
    n_files = len(target.precisions) - len(speed.too_slow_in)
    fixed = 15 + 0.004 * (n_val + n_test) + n_files * (6 + 60 * (target.timing.sustained_minutes or 0))
    return fixed + passes * speed.cpu_seconds + math.sqrt(n_files) * on_target * speed.p50_ms / 1000


def choose_finalists(climb: Climb, room: int) -> list[File]:
    """At most `room` files, each validated and timed in full."""
    ledger, files = climb.ledger, list[File]()
    for line, step in list(_shortlist(climb))[:MOST_TRIES]:
        if len(files) >= room or (
            files and closing_price(ledger, climb.trainer.data, step.speed) * 2 > ledger.left
        ):
            break
        if files and (step.model in [file.place.model for file in files] or not _is_a_rival(climb, step)):
            continue
        files += sorted(_files(climb, line, step), key=lambda file: -file.score)
    for file in files[room:]:
        _note(ledger, file.place, reason=f"Only {MOST_FINALISTS} files are scored on the test split.")
    return files[:room]


def _shortlist(climb: Climb) -> Iterator[tuple[Line, Step]]:
    """The most accurate first. Under `prefer: speed` or `size`, the cheapest above the floor leads."""
    protocol = climb.ledger.protocol
    lines = {step: line for line in climb.lines if line.role == "candidate" for step in line.steps}
    ranked = sorted(lines, key=lambda step: (-step.score, -step.images))
    if protocol.prefer != "accuracy" and _top1_decides(protocol.requirements):
        sure = [step for step in ranked if step.score >= (protocol.requirements.top1 or 0) + 2 * climb.margin]
        cost = "p99_ms" if protocol.prefer == "speed" else "engine_bytes"
        ranked = list(dict.fromkeys([*sorted(sure, key=lambda step: getattr(step.speed, cost))[:1], *ranked]))
    # Each line's best comes before any second best: what stops one file often stops its whole line.
    firsts = {lines[step]: step for step in reversed(ranked)}.values()
    return ((lines[step], step) for step in sorted(ranked, key=lambda step: step not in firsts))


def _top1_decides(needs: Requirements) -> bool:
    """A step's validation top-1 says nothing of the other requirements on accuracy."""
    others = needs.top5, needs.macro_top1, needs.worst_class_recall, needs.max_class_drop
    return all(limit is None for limit in others) and not any(need.metric.needs_rule for need in needs.listed)


def _is_a_rival(climb: Climb, step: Step) -> bool:
    return climb.leader is not None and step.score >= climb.leader.best.score - climb.margin


def _files(climb: Climb, line: Line, step: Step) -> list[File]:
    ledger = climb.ledger
    config, speed = _best_size(climb, line, step)
    precisions = [one for one in ledger.target.precisions if one not in speed.too_slow_in]
    files = _finished(ledger, [_place(ledger, step.model, config, one) for one in precisions])
    int8 = next((file for file in files if file.place.precision == "int8"), None)
    if int8 and (files == [int8] or ledger.protocol.prefer != "accuracy") and _loses_too_much(ledger, int8):
        n_train = climb.trainer.data.counts["train"]
        epochs = line.base.qat_epochs or math.ceil(FIRST_IMAGES[1] / n_train)
        # Simulated INT8 makes an epoch about twice as slow.
        price = 2 * climb.trainer.price(Move(line, step.speed, epochs * (config.epoch_images or n_train)))
        if price + closing_price(ledger, climb.trainer.data, speed) <= ledger.left:
            aware = ledger.add_config(config, f"{config.name}-qat", qat_epochs=epochs)
            files += _finished(ledger, [_place(ledger, step.model, aware, "int8")])
    return files


def _best_size(climb: Climb, line: Line, step: Step) -> tuple[Config, Speed]:
    """Random crops enlarge objects, so a network often does better one size above that of its training."""
    ledger, larger = climb.ledger, climb.trainer.larger(line, step.speed, SIZES[-1])
    precision = next((one for one in ledger.target.precisions if one != "int8"), "int8")
    if larger is None or closing_price(ledger, climb.trainer.data, larger) > ledger.left:
        return step.config, step.speed
    name = f"{step.config.name}-at-{size_name(larger.size)}"
    enlarged = ledger.add_config(step.config, name, train_size=step.speed.size, image_size=larger.size)
    goals = [_validation(_place(ledger, step.model, config, precision)) for config in (step.config, enlarged)]
    ledger.need(*goals)
    own, other = (ledger.get(goal, ValidationInfo) or ValidationInfo() for goal in goals)
    if (other.top1 or 0, -(other.loss or 0)) > (own.top1 or 0, -(own.loss or 0)):
        reason = f"It does better at {size_name(larger.size)}, as {name}."
        ledger.note(step.model, step.config.name, step.speed.precision, reason=reason)
        return enlarged, larger
    reason = "It does no better than at the size of its training."
    ledger.note(step.model, name, larger.precision, val_top1=other.top1, p99_ms=larger.p99_ms, reason=reason)
    return step.config, step.speed


def _finished(ledger: Ledger, places: list[Place]) -> list[File]:
    """Those that can be built, and that a full timing does not rule out."""
    ledger.need(*map(_validation, places), *(Goal("benchmark", place) for place in places))
    files, firsts = (
        [],
        {place: p99_status(ledger.protocol, ledger.findings, place, "benchmark") for place in places},
    )
    for place in places:
        score, (status, p99_ms) = ledger.get(_validation(place), ValidationInfo), firsts[place]
        # A second timing is worth exceeding the budget only where no other file is sure to be fast enough.
        price = LONGER * ledger.seconds(Goal("benchmark", place))
        is_given_up = (
            status == "open" and price > ledger.left and "met" in [one for one, _ in firsts.values()]
        )
        if status == "open" and not is_given_up:
            ledger.need(Goal("retime", place))
            status, p99_ms = p99_status(ledger.protocol, ledger.findings, place)
        reason = None
        if score is None or p99_ms is None:
            cause = ledger.cause(_validation(place)) or ledger.cause(Goal("benchmark", place))
            reason = f"It could not be built or run: {cause}"
        elif is_given_up:
            reason = f"Its p99 of {p99_ms:.3g} ms is too near the limit to settle in the time that was left."
        elif status == "missed":
            reason = f"Timed in full, its p99 of {p99_ms:.3g} ms is over the limit."
        else:
            files.append(File(place, score.top1 or 0))
        _note(ledger, place, val_top1=score and score.top1, p99_ms=p99_ms, reason=reason)
    return files


def _loses_too_much(ledger: Ledger, file: File) -> bool:
    int8 = ledger.get(Goal("quantize", file.place), Int8Info)
    allowed = ledger.protocol.requirements.fp32_kept or ledger.protocol.calibration.fp32_kept
    return int8 is not None and int8.estimated_fp32_kept < allowed


def _place(ledger: Ledger, model: str, config: Config, precision: str) -> Place:
    return Place(model, config.name, ledger.protocol.seeds[0], ledger.target.name, precision)


def _validation(place: Place) -> Goal:
    return Goal("validate", replace(place, split="val"))


def _note(ledger: Ledger, place: Place, **facts: object) -> None:
    ledger.note(str(place.model), str(place.config), str(place.precision), **facts)
