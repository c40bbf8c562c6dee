"""When a file says "not sure", in words and as a table."""

from collections.abc import Iterator

from edgeproof.metrics.declared.answers import ANSWERED
from edgeproof.metrics.rule import Rates
from edgeproof.report import words
from edgeproof.report.tables import Table
from edgeproof.verdict.schema import Note, TargetVerdict, Threshold

SCORES = {
    "probability": "top probability",
    "margin": "margin",
    "energy": "energy",
    "defect": "probability of a defect",
}
FITS = {
    "holds": "holds",
    "thin": "too few images",
    "none": "no threshold works",
    "no_validation": "no images",
    "unfinished": "did not finish",
}
_FORMULAS = {
    "probability": "the largest of {p}",
    "margin": "the largest of {p} minus the second largest",
    "energy": "log(sum(exp(logits / {t})))",
}


def outcome(rates: Rates) -> str:
    """Such as "answers 81.0% of the images, with 1.2% of those wrong"."""
    text = f"answers {words.percent(rates.answered)} of the images"
    if rates.error is not None:
        text += f", with {words.percent(rates.error)} of those wrong"
    if rates.unknown_accepted is not None:
        text += f", and accepts {words.percent(rates.unknown_accepted)} of the unknown objects"
    return text


def summary(threshold: Threshold | None) -> str:
    if not (threshold and (rule := threshold.rule) and threshold.test) or rule.inspects:
        return ""
    return (
        f'It says "not sure" unless its {SCORES[rule.score]} is at least {rule.threshold:.4g}. '
        f"On the test split it then {outcome(threshold.test)}."
    )


def trouble(threshold: Threshold | None) -> str:
    """What kept the threshold from being chosen with a margin. Empty if nothing did."""
    if threshold is None or threshold.fit == "holds" or (threshold.rule and threshold.rule.inspects):
        return ""
    if threshold.fit == "unfinished":
        return "It has no threshold, because scoring the validation images or unknown objects did not finish."
    if threshold.validation is None:
        return (
            "It has no threshold, because there are no validation images to choose one on. "
            f"It needs at least {threshold.more_validation_images:,}: set `min_val_images` under `dataset`."
        )
    if threshold.fit == "none":
        return (
            "No threshold meets the limits on the validation images. "
            f"At best it {outcome(threshold.validation)}."
        )
    needs, n_images = [], threshold.validation.n_images
    if more := threshold.more_validation_images:
        needs.append(f"about {n_images + more:,} validation images (set `min_val_images` under `dataset`)")
    if more := threshold.more_unknown_images:
        needs.append(f"about {more:,} more pictures of unknown objects")
    opening = (
        f"Its threshold meets the limits on the {n_images:,} validation images, but with no safe margin."
    )
    return f"{opening} If the scores hold, that needs {words.listed(needs)}." if needs else opening


def notes(target: TargetVerdict) -> Iterator[Note]:
    """About the recommended candidate, or else the nearest. The table has the others."""
    subject = target.subject
    if subject and subject.threshold and not subject.inspection:
        if subject is target.recommended and (text := trouble(subject.threshold)):
            yield Note(text=text, about=[subject.label])
        limited = any(check.metric is ANSWERED for check in subject.checks)
        if not limited and subject.threshold.test and subject.threshold.test.answered < 0.5:
            text = f'It says "not sure" to most images. To rule that out, require `{ANSWERED.key}`.'
            yield Note(text=text, about=[subject.label])


def instructions(threshold: Threshold | None) -> str:
    """A paragraph of Markdown for a bundle's README."""
    if not (threshold and (rule := threshold.rule) and threshold.test) or rule.inspects:
        return ""
    temperature = f"{rule.temperature:.6g}"
    probabilities = "the probabilities" if rule.temperature == 1 else f"softmax(logits / {temperature})"
    score = _FORMULAS[rule.score].format(p=probabilities, t=temperature)
    return (
        f'Give an answer only if {score} is at least {rule.threshold:.8g}. Otherwise say "not sure". '
        f"`threshold.json` has these figures. On the test split, this file then {outcome(threshold.test)}."
    )


def table(target: TargetVerdict) -> Table:
    rows = []
    for candidate in target.candidates:
        if (found := candidate.threshold) and not candidate.inspection:
            rule = found.rule
            cells = {
                "candidate": candidate.label,
                "score": SCORES[rule.score] if rule else "",
                "temperature": f"{rule.temperature:.3g}" if rule and rule.temperature != 1 else "",
                "threshold": f"{rule.threshold:.4g}" if rule else "",
                "on validation": FITS[found.fit],
            }
            for name in ("answered", "error", "unknown_accepted"):
                cells[name.replace("_", " ")] = words.percent(getattr(found.test, name, None))
            rows.append(cells)
    caption = "Each threshold was chosen on validation images. The shares are of the test split."
    return Table.of("Thresholds", rows, caption)
