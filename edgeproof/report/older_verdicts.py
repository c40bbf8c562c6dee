"""A verdict that an earlier release stored, in today's form. No other code knows how they differed."""

from typing import Any

from edgeproof.report import recommendation, words
from edgeproof.verdict.schema import Note, Verdict

_RECIPES = (
    "This verdict was made by an earlier rule, which judged each recipe's mean over its seeds. "
    "Run the study again to have the file that ships judged."
)


def read(stored: dict[str, Any]) -> Verdict:
    if "views" in stored:
        return Verdict.model_validate(stored)
    is_first_rule = stored.get("rule", 1) == 1
    for target in stored["targets"] if is_first_rule else ():
        target["candidates"] = [{"judged": candidate, **candidate} for candidate in target["candidates"]]
        for score in target["focus"]["classes"] if target.get("focus") else ():
            score["other_recalls"] = {} if score["fp32_recall"] is None else {"fp32": score["fp32_recall"]}
    verdict = Verdict.model_validate({"rule": 1, "judge": "recipe"} | stored)
    verdict.views = ["candidates", "requirements", "ranks"]
    if is_first_rule:
        verdict.what_was_judged = _RECIPES
        verdict.how_chosen = (
            "Of the candidates that meet every requirement, take the most accurate; then, among those within "
            f"{words.points(verdict.protocol['min_gain'])} of it or not told apart from it, the fastest."
        )
        verdict.notes.insert(0, Note(text=_RECIPES))
    else:
        verdict.views += ["verdict_classes", "thresholds"]
        recommendation.describe_method(verdict)
    for target in verdict.targets:
        target.decision.brief = target.decision.reason
    return verdict
