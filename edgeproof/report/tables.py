"""A verdict's tables as plain text, so that the terminal, the Prefect UI and the page cannot disagree."""

from dataclasses import dataclass, replace

from edgeproof.report import not_sure, phrases, production, words
from edgeproof.verdict.schema import (
    Answer,
    Candidate,
    Decision,
    Figure,
    Note,
    Rank,
    Ranking,
    Record,
    Step,
    TargetVerdict,
    Verdict,
    WeightsUsed,
)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""

    def trimmed(self) -> "Table":
        """Without the columns that are empty in every row."""
        used = [index for index in range(len(self.header)) if any(row[index] for row in self.rows)]
        rows = [[row[i] for i in used] for row in self.rows]
        return replace(self, header=[self.header[i] for i in used], rows=rows)


def for_target(verdict: Verdict, target: TargetVerdict, brief: bool = False) -> list[Table]:
    """Those that have something to show. `brief` has the requirements of one candidate only."""
    tables = [
        results(verdict, target),
        requirements(target, brief),
        against_production(target),
        thresholds(target),
        steps(target),
        confusions(target),
        slices(target),
    ]
    return [table.trimmed() for table in tables if table.rows]


def against_production(target: TargetVerdict) -> Table:
    subject = target.recommended or target.named(target.decision.nearest)
    title = (
        f"{subject.label} against release {target.production.release}"
        if subject and target.production
        else ""
    )
    header = ["class", "images", "production", "candidate", "change, points", "finding"]
    return Table(title, header, production.table_rows(target))


def results(verdict: Verdict, target: TargetVerdict) -> Table:
    leaky, of_files = bool(verdict.test and verdict.test.n_leaked), verdict.judge == "file"
    rows = []
    for one in target.candidates:
        judged, timing = one.judged, one.judged.timing
        several = of_files and len(one.seeds) > 1
        cells = {
            "candidate": one.label,
            "seed": str(one.seed_to_ship) * several,
            "seeds": str(len(one.seeds)) * (not of_files),
            "top-1" if of_files else "top-1 ± SD": f"{mean_and_sd(judged.top1)} {one.scope}".rstrip(),
            "95% interval" if verdict.rule == 1 else "95% bounds": words.interval(judged.top1),
            "mean ± SD": mean_and_sd(one.top1) * several,
            "with leaks": words.percent(judged.top1_with_leaks.value) * leaky,
            "top-5": words.percent(judged.top5.value) if judged.top5 else "",
            "macro": words.percent(judged.macro_top1.value),
            "p50 ms": words.number(timing.p50_ms) if timing else "",
            "p99 ms": words.number(timing.p99_ms) if timing else "",
            "prep. ms": words.number(timing.preprocess_ms) if timing and timing.preprocess_ms else "",
            "images/s": words.number(timing.images_per_s.value) if timing else "",
            "MB": words.number(judged.size_mb) if judged.size_mb else "",
            "verdict": standing(target, one),
        }
        rows.append(cells)
    caption = [phrases.rule(verdict)]
    if any(row["mean ± SD"] for row in rows):
        caption.append("The mean and SD are over all its seeds.")
    if any(row["p99 ms"] for row in rows):
        added = ", which the requirement adds to p99" * phrases.counts_preprocessing(verdict)
        caption.append(f"Times exclude preprocessing (prep.){added}.")
    header = list(rows[0]) if rows else []
    return Table("Results", header, [list(row.values()) for row in rows], " ".join(caption))


def requirements(target: TargetVerdict, brief: bool = False) -> Table:
    rows = [
        [
            one.label * (index == 0),
            f"{check.need.label} {phrases.need(check)}",
            phrases.finding(check),
            phrases.STATUSES[check.status],
        ]
        for one in target.candidates
        if not brief or one.name in (target.decision.candidate, target.decision.nearest)
        for index, check in enumerate(one.checks)
    ]
    return Table("Requirements", ["candidate", "requirement", "found", "status"], rows)


def thresholds(target: TargetVerdict) -> Table:
    rows = [not_sure.cells(one) for one in target.candidates if one.threshold]
    caption = "Each threshold was chosen on validation images. The shares are of the test split."
    return Table("Thresholds", list(rows[0]) if rows else [], [list(row.values()) for row in rows], caption)


def steps(target: TargetVerdict) -> Table:
    rows = [
        [
            step.label,
            f"{step.source} to {step.result}",
            words.change(step.top1),
            words.change(step.top5) if step.top5 else "",
            words.percent(step.changed_predictions),
            losers(step),
        ]
        for step in target.steps
    ]
    header = ["model", "step", "top-1", "top-5", "answers changed", "classes that lose most"]
    return Table("What each step costs, in points, over all seeds", header, rows)


def confusions(target: TargetVerdict, most: int = 5) -> Table:
    pairs = target.focus.confusion[:most] if target.focus else []
    rows = [
        [one.label, one.predicted, f"{round(one.images, 1):g}", words.percent(one.share, 0)] for one in pairs
    ]
    title = f"What {target.focus.label} confuses most" if target.focus else ""
    return Table(title, ["class", "taken for", "images", "of the class"], rows)


def slices(target: TargetVerdict) -> Table:
    label = target.focus.label if target.focus else ""
    rows = [
        [one.column, one.value, f"{one.n_images:,}", words.percent(top1.value), words.interval(top1)]
        for one in target.slices
        if (top1 := one.top1.get(label))
    ]
    return Table(f"{label} by slice", ["column", "value", "images", "top-1", "95% interval"], rows)


def ranks(ranking: Ranking) -> Table:
    rows = [
        [
            one.model,
            *(rank(one.by_config[name]) if name in one.by_config else "" for name in ranking.configs),
            f"{one.median_rank:g}",
            span(one.best_rank, one.worst_rank),
            span(words.signed(one.least_lead), words.signed(one.most_lead)),
        ]
        for one in ranking.standings
    ]
    title = f"Ranks by mean top-1 ({ranking.precision.upper()} on {ranking.target})"
    return Table(title, ["model", *ranking.configs, "median rank", "could be", "lead, points"], rows)


def wins(ranking: Ranking) -> Table:
    models = [one.model for one in ranking.standings]
    rows = [
        [one.model, *(record(one.against[other]) if other != one.model else "" for other in models)]
        for one in ranking.standings
    ]
    return Table("Configs won / lost / with no clear difference", ["model", *models], rows)


def standing(target: TargetVerdict, candidate: Candidate) -> str:
    status = {"met": "qualifies", "missed": "misses", "not_established": "not established"}[candidate.status]
    if candidate.at_chance and candidate.status == "missed":
        status = "at chance"  # it is ruled out even where it misses no requirement
    return "recommended" if candidate.name == target.decision.candidate else status


def tone(decision: Decision) -> Answer:
    """A recommendation that needs a second look is shown in the colour of an open question."""
    doubtful = any(alarm.code != "weak_classes" for alarm in decision.alarms)
    return "cannot_tell" if doubtful else decision.answer


def mean_and_sd(figure: Figure) -> str:
    return words.percent(figure.value) + ("" if figure.sd is None else f" ± {figure.sd * 100:.1f}")


def losers(step: Step) -> str:
    return ", ".join(f"{name} ({words.signed(loss)})" for name, loss in step.classes.items())


def rank(place: Rank) -> str:
    return f"{place.rank} ({words.percent(place.top1.value)})"


def record(against: Record) -> str:
    return f"{against.wins} / {against.losses} / {against.unclear}"


def span(low: object, high: object) -> str:
    return str(low) if low == high else f"{low} to {high}"


def note(one: Note) -> str:
    return f"{words.listed(one.about)}: {one.text}" if one.about else one.text


def subtitle(target: TargetVerdict) -> str:
    return " on ".join(filter(None, [target.runtime, words.listed(target.devices)]))


def next_steps(verdict: Verdict, target: TargetVerdict) -> list[str]:
    lines = [step.text for step in target.decision.next_steps]
    if verdict.next_study and target is verdict.targets[0]:
        lines.append(
            f"To write the study that tries this: edgeproof report {verdict.run_id} --next-study next.yaml"
        )
    return lines


def failures(verdict: Verdict) -> list[str]:
    """The stages that failed by themselves, not those that waited for them."""
    return [f"Stage {one.stage_id} ({one.stage}) failed: {one.error}" for one in verdict.failures]


def origin(weights: WeightsUsed) -> str:
    """Empty for weights that were not pretrained."""
    scores = {"top-1": weights.published_top1, "top-5": weights.published_top5}
    published = ", ".join(f"{name} {words.percent(score, 3)}" for name, score in scores.items() if score)
    sentences = [f"Pretrained on {weights.pretrained_on}."] * bool(weights.pretrained_on)
    return " ".join([*sentences, *[f"Published on ImageNet-1K: {published}."] * bool(published)])
