"""A decision in plain words: its headline and reason, and a remark on every candidate."""

from edgeproof.report import not_sure, production, requirements, words
from edgeproof.stats.classic import ALPHA
from edgeproof.verdict.decide import clearly_faster, distance
from edgeproof.verdict.schema import Alarm, Answer, Candidate, Decision, TargetVerdict, Verdict

MOST_ALSO = 3


def headline(target: TargetVerdict, decision: Decision) -> str:
    winner = target.named(decision.candidate)
    if decision.answer == "none_qualifies":
        return f"None qualifies on {target.name}."
    if decision.answer == "keep_production":
        return production.keep_headline(target, decision)
    if winner is None:
        return f"Cannot tell yet what to ship on {target.name}."
    action = (
        f"Keep the baseline, {winner.label}," if winner.name == target.baseline else f"Ship {winner.label}"
    )
    codes = {found.code for found in decision.alarms}
    if "at_chance" in codes:
        return f"{action} on {target.name}, but beware: it scores no better than chance."
    if "baseline_not_compared" in codes:
        return f"{action} on {target.name}, but beware: it was not compared with the baseline."
    if winner.moved_outputs:
        return f"{action} on {target.name}, but beware: its outputs are not numbered as in production."
    return f"{action} on {target.name}."


def tone(decision: Decision) -> Answer:
    """A recommendation that needs a second look is shown in the colour of an open question."""
    doubtful = any(alarm.code != "weak_classes" for alarm in decision.alarms)
    return "cannot_tell" if doubtful else decision.answer


def subtitle(target: TargetVerdict) -> str:
    return " on ".join(filter(None, [target.runtime, words.listed(target.devices)]))


def describe_method(verdict: Verdict) -> None:
    study = verdict.protocol
    folds = max((file.n_folds for target in verdict.targets for file in target.candidates), default=1)
    if folds > 1:
        verdict.what_was_judged = (
            f"Judged: the recipe and its rule, in {folds} folds. The first fold's file ships."
        )
    elif verdict.judge == "recipe":
        verdict.what_was_judged = "Judged: each recipe's mean over its seeds, as the study asks."
    else:
        verdict.what_was_judged = (
            "Judged: one file for each candidate, from the seed that did best on the validation images."
        )
    best = (
        "the one with the lowest mean of the two rates"
        if study["dataset"].get("good")
        else "the most accurate"
    )
    choices = {"speed": "the fastest", "size": "the smallest"}
    choice = choices.get(
        study["prefer"], f"{best}, or a clearly faster one within {words.points(study['min_gain'])} of it"
    )
    verdict.how_chosen = f"Of the candidates that meet every requirement, take {choice}."


def alarm(found: Alarm, candidate: Candidate) -> str:
    if found.code == "at_chance" and candidate.inspection:
        return "It may do no better than guessing, so do not let it pass or reject parts."
    if found.code == "at_chance":
        return (
            f"Its score of {requirements.accuracy(candidate)} is no better than chance. Check the "
            "model's `preprocessing` (mean, std and size) and the order of its `labels`. "
            "If it was trained here, look at its training in the view `curves`."
        )
    if found.code == "weak_classes":
        classes = [
            f"{weak.name} ({weak.right:,} of {weak.support:,} right)" for weak in candidate.weak_classes
        ]
        return f"It gets {words.count(len(classes), 'class')} mostly wrong: {words.listed(classes)}."
    return "The baseline has no complete result, so what ships today may be the better choice."


def explain(verdict: Verdict, target: TargetVerdict) -> None:
    """Fills in the sentences of the target's decision and of its candidates."""
    decision = target.decision
    decision.headline = headline(target, decision)
    for candidate in target.candidates:
        candidate.remark = requirements.shortfall(candidate) or production.not_replacing(verdict, candidate)
        for check in candidate.checks:
            check.advice = requirements.obstacle(check)
    if winner := target.recommended:
        figures = _Recommendation(verdict, target, winner).write()
    else:
        nearest = target.named(decision.nearest)
        figures = requirements.shortfall(nearest, advise=False) if nearest and nearest.checks else ""
        figures *= not (nearest and (nearest.at_chance or nearest.collapsed))
        decision.reason = _why_none(verdict, target)
        if decision.nearest:
            others = [other for other in target.candidates if other.name != decision.nearest]
            decision.also = [_line(other) for other in sorted(others, key=distance)[:MOST_ALSO]]
    production.explain(target)
    # A table of the requirements follows the brief reason. With only limits on speed, it has no accuracy.
    checks = target.subject.checks if target.subject else []
    is_in_table = any(check.metric.is_about_outputs or not winner for check in checks)
    decision.brief = " ".join(decision.reason.replace(figures * is_in_table, "").split())
    if other := target.decision_with_leaks:
        other.headline = headline(target, other)
        other.reason = "This would be the verdict if the leaked test images counted."
        other.alarms = []


def _why_none(verdict: Verdict, target: TargetVerdict) -> str:
    code, nearest = target.decision.code, target.named(target.decision.nearest)
    if code == "all_leaked":
        return (
            "Every test image has a copy in the training or validation split, so the scores show nothing. "
            "Test on new images."
        )
    if code == "over_limits":
        return "Nothing that the search timed is within the limits on speed and size."
    if code == "failed":
        stages = [failure.stage for failure in verdict.failures if failure.target in (None, target.name)]
        return f"No candidate has a result, because {words.listed(stages, 3)} failed."
    if nearest is None:
        return "No candidate has a result."
    if code == "baseline_has_no_result":
        return (
            f"{nearest.label} qualifies, with {requirements.scores(verdict, nearest)}. But the baseline, "
            f"{target.baseline or 'production'}, has no full result, "
            "so nothing is shown to be better than what ships today."
        )
    opening = {
        "not_established": "No candidate is shown to meet every requirement.",
        "at_chance": "No candidate is shown to do better than guessing.",
        "unfinished": "Every candidate that finished misses a requirement, and others did not finish.",
    }.get(
        str(code),
        "No candidate can be shipped." if nearest.collapsed else "Every candidate misses a requirement.",
    )
    earlier = words.count(target.earlier_files, "other file")
    sentences = (
        f"{opening} {nearest.label} is nearest.",
        requirements.shortfall(nearest, advise=False),
        requirements.tightest_limits(nearest) * (code != "at_chance"),
        f"The bounds allow for {earlier} that earlier runs tried on these test images."
        * (code == "not_established" and target.earlier_files > 0),
        not_sure.trouble(nearest.threshold),
    )
    return " ".join(filter(None, sentences))


class _Recommendation:
    """The sentences for a target that has a file to ship."""

    def __init__(self, verdict: Verdict, target: TargetVerdict, winner: Candidate) -> None:
        self.verdict, self.target, self.winner = verdict, target, winner
        self.decision, self.margin = target.decision, words.points(verdict.protocol["min_gain"])

    def write(self) -> str:
        """Returns the reason's first sentence, which the terminal replaces with a table of requirements."""
        decision = self.decision
        for other in self.target.candidates:
            other.remark = "Recommended." if other is self.winner else self._passed_over(other)
        for found in decision.alarms:
            found.text = alarm(found, self.winner)
        sentences = (
            self._credentials(),
            not_sure.summary(self.winner.threshold),
            self._why(),
            self._baseline(),
        )
        decision.reason = " ".join(filter(None, sentences))
        decision.also = [_line(other) for other in self._tempting()]
        return sentences[0]

    def _credentials(self) -> str:
        winner, found = self.winner, requirements.scores(self.verdict, self.winner)
        n_seeds, spread = len(winner.seeds), winner.top1.sd
        subject, recipe = "It", ""
        if winner.n_folds > 1:
            subject = f"Over {winner.n_folds} folds its recipe"
        elif winner.inspection:
            subject = "Its file"
        elif spread is not None and self.verdict.judge == "file":
            subject = f"Its file, from seed {winner.seed_to_ship},"
            recipe = (
                f" Its {n_seeds} seeds average {words.percent(winner.top1.value)} (SD {spread * 100:.1f})."
            )
        elif spread is not None:
            subject = f"On average over its {n_seeds} seeds it"
        if winner.checks:
            return f"{subject} meets every requirement, with {found}.{recipe}"
        return f"{subject} has {found}. The study sets no requirement for it.{recipe}"

    def _why(self) -> str:
        winner, code, rival = self.winner, self.decision.code, self.target.named(self.decision.rival)
        if rival is None or rival.versus is None:
            others = [other.status for other in self.target.candidates if other is not winner]
            return "No other candidate qualifies." * (bool(others) and "met" not in others)
        if code == "baseline_kept":
            return (
                f"Its challenger, {rival.label}, is not shown to beat it by {self.margin}, "
                "or to be as good and clearly faster."
            )
        n_rivals = sum(other.versus is not None for other in self.target.candidates)
        among = (
            f"Of the {n_rivals + 1} that {'may replace production' if self.target.production else 'qualify'}"
        )
        gap = words.points(rival.versus.difference)
        if code == "most_accurate":
            if not round(rival.versus.difference, 12):
                return f"{among}, none is more accurate. It is level with {rival.label}."
            return (
                f"{among}, it is the most accurate. Its lead of {gap} over {rival.label} is {_noise(rival)}."
            )
        if code == "faster_within_margin":
            return (
                f"{rival.label} scores {gap} more, which is within the margin of {self.margin}, "
                f"and {winner.label} is {self._merit_over(rival)}."
            )
        virtue, lead = ("speed", "faster") if code == "fastest" else ("size", "smaller")
        return (
            f"The study prefers {virtue}. {among}, none is clearly {lead}. {rival.label} scores {gap} more."
        )

    def _baseline(self) -> str:
        baseline = self.target.named(self.target.baseline)
        if baseline is None or baseline is self.winner:
            return ""
        if baseline.versus is None:
            return f"The baseline, {baseline.label}, does not qualify."
        gap = baseline.versus.difference
        place = (
            f"{words.points(gap)} {'behind' if gap > 0 else 'ahead of'}" if round(gap, 12) else "level with"
        )
        speed = f", and {_faster(self.winner, baseline)}" * clearly_faster(self.winner, baseline)
        return f"It is {place} the baseline, {baseline.label}{speed}."

    def _merit_over(self, rival: Candidate) -> str:
        if clearly_faster(self.winner, rival):
            return _faster(self.winner, rival)
        if rival.judged.timing is None:
            return "the one that was timed"
        return (
            "the best of those that may replace the baseline" if self.target.baseline else "among the fastest"
        )

    def _passed_over(self, other: Candidate) -> str:
        if other.versus is None:
            merit = self._temptation(other)
            return f"{merit}, but {other.remark[0].lower()}{other.remark[1:]}" if merit else other.remark
        if clearly_faster(other, self.winner):
            speed = _faster(other, self.winner)
        elif clearly_faster(self.winner, other):
            speed = "slower"
        else:
            speed = "not clearly faster" if other.judged.timing else "not timed"
        gap = other.versus.difference
        if not round(gap, 12):
            return f"It qualifies, is {speed}, and is level."
        place = f"{words.points(gap)} {'ahead' if gap > 0 else 'behind'}"
        if gap < -self.verdict.protocol["min_gain"] - 1e-12:
            return f"It qualifies, is {speed}, and is {place}: more than the margin of {self.margin}."
        weight = "too little to matter" if other.versus.outcome == "equivalent" else _noise(other)
        return f"It qualifies, is {speed}, and is {place}, which is {weight}."

    def _tempting(self) -> list[Candidate]:
        """The few that a reader would ask about: one for each model and reason, open questions first."""
        found: dict[tuple[str, str, str], Candidate] = {}
        for other in sorted(self.target.candidates, key=lambda other: other.name != self.decision.rival):
            if merit := self._temptation(other):
                found.setdefault((other.model, merit, other.status), other)
        return sorted(found.values(), key=lambda other: other.status == "missed")[:MOST_ALSO]

    def _temptation(self, other: Candidate) -> str:
        merits = ["more accurate"] * (other.score > self.winner.score + 1e-12)
        merits += ["faster"] * clearly_faster(other, self.winner)
        return " and ".join(merits).capitalize()


def _noise(other: Candidate) -> str:
    """Whether its gap to the recommended candidate is real."""
    assert other.versus
    if other.versus.p_value < ALPHA:
        return "beyond noise"
    # `compare` judges one pair alone, and would call this gap clear.
    clear_alone = other.versus.p_value_alone < ALPHA
    return "not told apart from noise" + " once the other comparisons are allowed for" * clear_alone


def _faster(first: Candidate, second: Candidate) -> str:
    fast, slow = first.judged.timing, second.judged.timing
    assert fast and slow
    by_p99 = fast.p99_ceiling < slow.p99_low_ms
    name, times = ("p99", (fast.p99_ms, slow.p99_ms)) if by_p99 else ("p50", (fast.p50_ms, slow.p50_ms))
    return f"faster ({name} {words.ms(times[0])} against {words.ms(times[1])}, excluding preprocessing)"


def _line(candidate: Candidate) -> str:
    return f"{candidate.label} ({requirements.accuracy(candidate)}). {candidate.remark}"
