"""What `edgeproof explain` found, in words, in the terminal and as a page."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console

from edgeproof.explain.robustness import LEAST_SAME_ANSWERS, SLACK
from edgeproof.explain.schema import Explanation, Level, Limit, Stressed
from edgeproof.images.conditions import CONDITIONS, UNCHANGED
from edgeproof.report import pages, words
from edgeproof.report.terminal import print_list, say
from edgeproof.study.explained import Range

FEW_IMAGES = 50
MOST_FIGURES = 3
# What each condition is a matter of, and how its range begins.
TOPICS = {
    "darker": ("the light", "down to"),
    "brighter": ("the light", "up to"),
    "blurred": ("the focus", "up to"),
    "noisy": ("sensor noise", "up to"),
    "compressed": ("compression", "down to"),
    "shifted": ("the mounting", "up to"),
    "turned": ("the mounting", "up to"),
}


def amount(found: Explanation, name: str, level: float) -> str:
    """A level in an installer's words. A disc of blur is four standard deviations across."""
    return {
        UNCHANGED: "as they are",
        "darker": f"{level:.0%} of this light",
        "brighter": f"{level:.0%} of this light",
        "blurred": f"a blur {max(4 * level * found.frame_scale, 1):.0f} px across",
        "noisy": f"noise of {level:g} grey levels",
        "compressed": f"JPEG quality {level:g}",
        "shifted": f"a shift of {level:.0%}",
        "turned": f"a turn of {level:g}°",
    }[name]


def put_in_words(found: Explanation, notes: Sequence[str]) -> None:
    for own in found.ranges:
        own.text = _range(found, own)
    weak = list(dict.fromkeys(TOPICS[own.name][0] for own in found.ranges if own.is_weak))
    found.headline = f"It needs care with {words.listed(weak)}." if weak else _without_weakness(found)
    if (marked := found.marked) and marked.ignores_marks:
        found.headline = "The file does not depend on the marked defects."
        found.warnings = [
            f"The file does not depend on the marked defects: {_survival(found)} It has learned something "
            "else that goes with them, and may fail once that changes. Photograph good and defective parts "
            "alike, in mixed order, or set `dataset.region`."
        ]
    found.findings = list(_findings(found))
    found.notes = list(notes)
    if found.n_stressed < FEW_IMAGES:
        found.notes.append(
            f"With {words.count(found.n_stressed, 'image')}, one changed answer can end a range. Give more."
        )


def is_tolerant(found: Explanation) -> bool:
    """Whether every level holds, except perhaps the harshest."""
    harshest = {(name, condition.levels[-1]) for name, condition in CONDITIONS.items()}
    return all(level.holds or (level.name, level.level) in harshest for level in found.conditions)


def _without_weakness(found: Explanation) -> str:
    if is_tolerant(found):
        return "It tolerates a camera's usual troubles."
    return "No usual trouble is shown to break it, but some are borderline."


def _range(found: Explanation, own: Range) -> str:
    def reach(level: float) -> str:
        return f"{TOPICS[own.name][1]} {amount(found, own.name, level)}"

    if own.level:
        text = f"holds {reach(own.level)}" + ("" if own.fails_at else ", the most that was tried")
    else:
        verb = "fails" if own.breaks_at == own.fails_at else "is borderline"
        text = f"{verb} already at {amount(found, own.name, own.fails_at or 0)}"
    if own.breaks_at and own.breaks_at != own.fails_at:
        text += f", and fails at {amount(found, own.name, own.breaks_at)}"
    if found.conditions[0].fp32 and own.fp32_level != own.level:
        text += f" (FP32: {reach(own.fp32_level) if own.fp32_level else 'fails at the first level'})"
    return text


def _survival(found: Explanation) -> str:
    marked = found.marked
    assert marked
    kept = "are still stopped" if found.inspects else "keep their class"
    return (
        f"with the defect painted out, {marked.n_survived} of {marked.n_right} {kept}, "
        f"where chance would give {marked.survive_by_chance:.0%}."
    )


def _findings(found: Explanation) -> Iterator[str]:
    test = found.deletion
    yield (
        f"{'The maps pass their test' if test.passed else 'The maps are not shown to be true'}: covering the "
        f"hottest tenth lowers the score more than covering a random tenth in {test.hottest_wins.value:.0%} "
        f"of {words.count(test.n_images, 'image')}. The class's probability moves by "
        f"{words.signed(-test.hottest_drop)} points, against {words.signed(-test.random_drop)}."
    )
    if not (marked := found.marked):
        return
    yield (
        f"The map's peak is on the marked defect, or close to it, in {marked.near:.0%} of "
        f"{words.count(marked.n_images, 'image')}; chance would give {marked.near_by_chance:.0%}. "
        f"It is on its very pixels in {marked.on:.0%}, against {marked.on_by_chance:.0%}."
    )
    if marked.n_right and not marked.ignores_marks:
        rest = " So some of its answers rest on something else." if marked.partly_ignores_marks else ""
        yield _survival(found).capitalize() + rest
    if marked.n_cut_off:
        yield (
            f"In {words.count(marked.n_cut_off, 'image')} the defect lies outside the crop that the file "
            "sees. Train with `crop_mode: squash`."
        )


def must_hold(found: Explanation) -> str:
    """What a range means."""
    if not found.limits:
        return f"Without labels, a level holds if {LEAST_SAME_ANSWERS:.0%} of the answers stay the same."

    def limit(own: Limit) -> str:
        return f"{own.label} {'at most' if own.is_ceiling else 'at least'} {words.percent(own.limit)}"

    text = f"A level holds if its figures on {words.count(found.n_stressed, 'image')} meet these: "
    text += f"{words.listed([*map(limit, found.limits)])}."
    if relaxed := [own.label for own in found.limits if not own.is_required]:
        text += (
            f" For {words.listed(relaxed)}, the study has no limit or the unchanged images miss it, so this "
            f"one is {SLACK * 100:.0f} points from their figure."
        )
    if any(not (level.holds or level.breaks) for level in found.conditions):
        text += " Borderline is beyond a limit, but within sampling noise of the unchanged images."
    return text


def figures(found: Explanation, level: Level) -> list[tuple[str, str, str]]:
    """Labels, with the shipped engine's figure and FP32's. Those that break their limit come first."""

    def values(scored: Stressed | None) -> list[str]:
        if scored is None:
            return [""] * (len(found.limits) or 1)
        shares = [own.value if own else None for own in scored.figures] or [scored.same_answers]
        return [words.percent(share) or "none" for share in shares]

    is_within = [
        figure is not None and (figure.value <= own.limit if own.is_ceiling else figure.value >= own.limit)
        for own, figure in zip(found.limits, level.figures, strict=True)
    ]
    labels = [own.label for own in found.limits] or ["same answers"]
    rows = list(zip(labels, values(level), values(level.fp32), strict=True))
    first = sorted(range(len(rows)), key=(is_within or [True]).__getitem__)[:MOST_FIGURES]
    return [rows[at] for at in sorted(first)]


def summary(found: Explanation) -> list[str]:
    """For the verdict's report."""
    weak = [f"{own.name.capitalize()}: {own.text}." for own in found.ranges if own.is_weak]
    page = f"For the heat maps and the whole range: `edgeproof report {found.run_id} --html FILE`"
    return [*found.findings[:2], " ".join(weak) or _without_weakness(found), page]


def remedy(found: Explanation) -> str:
    if not (weak := words.listed([own.name for own in found.ranges if own.is_weak], 7)):
        return ""
    if found.next_study is None:
        return f"Keep the camera within this range, or train the network again on {weak} pictures."
    return (
        f"To write the study that also trains on {weak} pictures: "
        f"`edgeproof report {found.run_id} --next-study next.yaml`"
    )


def origin(found: Explanation) -> str:
    """Which file, on which images, and what ran it."""
    release = f"release {found.release}, " if found.release else ""
    images = words.count(found.n_images, "photograph" if found.photographs else "validation image")
    return (
        f"{found.candidate} ({release}run {found.file_run_id}), on {images}"
        f"{f' from {found.photographs}' if found.photographs else ''}, "
        f"run by {found.runtime} on {found.device}"
    )


def show(found: Explanation, console: Console) -> None:
    say(f"\n{found.study}: {origin(found)}", console, "bold")
    print_list("What it looks at", found.findings, console)
    print_list("What breaks it", [f"{own.name.capitalize()}: {own.text}." for own in found.ranges], console)
    say(must_hold(found), console, "dim")
    print_list("Notes", found.notes, console)
    say(f"\n{found.headline}", console, "bold red" if found.warnings else "bold")
    for text in filter(None, [*found.warnings, remedy(found)]):
        say(text, console)


def render(found: Explanation, pictures: Mapping[str, str]) -> str:
    helpers = {
        helper.__name__: helper for helper in (amount, figures, is_tolerant, must_hold, origin, remedy)
    }
    return pages.fill("explanation.html", found=found, pictures=pictures, words=words, **helpers)
