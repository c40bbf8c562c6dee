"""The verdict as it is stored, and as `report --json` prints it.

Every later release must open it: add fields with defaults, and never rename or remove one.
Accuracies are fractions, and leave out the leaked test images unless their name says otherwise.

This package fills in the codes and the figures. The sentences (`headline`, `reason`, `remark`, `advice`,
`text` and so on) stay empty until `edgeproof.report.build` writes them.
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from edgeproof.metrics import METRICS, Metric, Requirement
from edgeproof.metrics.figures import Figure as Figure
from edgeproof.metrics.figures import TimingSummary as TimingSummary
from edgeproof.metrics.metric import Obstacle, Status
from edgeproof.metrics.rule import FittedRule, Rates

FORMAT = 1
RULE = 2

Answer = Literal["ship", "none_qualifies", "cannot_tell", "keep_production"]
Judge = Literal["file", "recipe"]
Reason = Literal[
    # ship
    "only_qualifier",
    "most_accurate",
    "faster_within_margin",
    "fastest",
    "smallest",
    "baseline_kept",
    # none_qualifies
    "all_miss",
    "at_chance",
    "over_limits",  # all that a search timed was too slow or too large
    # cannot_tell
    "not_established",
    "unfinished",  # those that finished miss a requirement, and others have no result
    "baseline_has_no_result",
    "all_leaked",
    "no_result",
    "failed",  # no result, because a stage failed
    # keep_production
    "production_kept",
]
Succession = Literal[
    "more_accurate", "new_classes", "faster", "smaller", "production_misses", "other_application"
]


class Check(BaseModel):
    """One requirement. The bounds are one-sided; those on accuracy allow for the number of candidates."""

    requirement: str
    """The key of its metric."""
    class_name: str | None = None
    limit: float
    status: Status
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n_parts: int | None = None
    """For a share of parts, how many it is a share of."""
    more_seeds: int | None = None
    more_images: int | None = None
    """Of what its metric calls `evidence`."""
    needs_both: bool = False
    """More seeds and more images, where otherwise either would do."""
    obstacle: Obstacle | None = None
    """Why it is not established."""
    preprocess_ms: float | None = None
    includes_preprocessing: bool | None = None
    """For p99: whether `preprocess_ms` is part of the value and its bounds."""
    advice: str = ""
    """What would settle it, where it is not established."""

    @property
    def metric(self) -> Metric:
        return METRICS[self.requirement]

    @property
    def need(self) -> Requirement:
        return Requirement(self.metric, self.limit, self.class_name)

    @property
    def shortfall(self) -> float:
        """0 where the measured value is within the limit, whether or not that is established."""
        return self.need.shortfall(self.value)

    @property
    def worst(self) -> float | None:
        """The bound that must be within the limit. So it is the tightest limit that is established."""
        return self.high if self.metric.is_ceiling else self.low


class Bin(BaseModel):
    """Test images of like confidence: its mean, and the share of them that is right."""

    confidence: float
    accuracy: float


class Threshold(FittedRule):
    """A file's decision rule, with what it does on the test split."""

    test: Rates | None = None
    curve: list[Rates] = Field([])
    """What other thresholds would do."""
    calibration: list[Bin] = Field([])
    calibration_before: list[Bin] = Field([])
    """Without the temperature."""


class PartOutcomes(BaseModel):
    """What an inspection decides for some parts. A part counts once, however many photographs it has."""

    name: str
    is_good: bool
    n_parts: int
    n_images: int
    wrong: Figure
    """The share that is passed though defective, or rejected though good."""
    reviewed: float


class Inspection(BaseModel):
    defective: PartOutcomes
    good: PartOutcomes
    classes: list[PartOutcomes]
    curve: list[tuple[float, float]]
    """The false rejects and the misses at every single threshold."""

    @property
    def missed(self) -> Figure:
        return self.defective.wrong

    @property
    def false_rejects(self) -> Figure:
        return self.good.wrong

    @property
    def score(self) -> float:
        """One minus the mean of the share of defective parts that is passed, and of good ones that is not."""
        return 1 - (self.missed.value + self.false_rejects.value + self.good.reviewed) / 2


class SeedScore(BaseModel):
    seed: int
    evaluation_id: int
    top1: float
    validation_top1: float | None
    validation_loss: float | None = None
    """None where the engine was not scored on validation images. `validation_top1` is then training's own."""


class Scores(BaseModel):
    top1: Figure
    top1_with_leaks: Figure
    top5: Figure | None
    macro_top1: Figure
    timing: TimingSummary | None
    size_mb: float | None


class WeakClass(BaseModel):
    """A class that a file gets wrong more often than right."""

    name: str
    right: int
    support: int


class Versus(BaseModel):
    """A candidate that qualifies, against the recommended one. A lead is positive."""

    difference: float
    outcome: Literal["better", "ahead", "equivalent", "worse", "inconclusive"]
    p_value: float
    """Corrected for the number of candidates that the recommended one is compared with."""
    p_value_alone: float


class ClassChange(BaseModel):
    """One class's recall under what ships today, and under a candidate."""

    name: str
    n_images: int
    before: float
    now: float
    change: Figure
    clearly_worse: bool = False
    """Beyond noise, allowing for the number of classes."""


class NewClass(BaseModel):
    name: str
    n_images: int
    recall: Figure


class MovedOutput(BaseModel):
    """A class whose output has another number than in production."""

    name: str
    before: int
    now: int | None


class AgainstProduction(BaseModel):
    """A candidate beside the file in production. The scores are on the classes that both know."""

    same_file: bool
    n_images: int = 0
    top1: float | None = None
    production_top1: float | None = None
    change: Figure | None = None
    drops: list[ClassChange] = []
    """Every class that is clearly worse, then the few others that lose most."""
    new_classes: list[NewClass] = []
    rates: tuple[Rates, Rates] | None = None
    """In an inspection: what production's rule does, and what the candidate's does."""
    replaces: Succession | None = None
    """Why it may replace production, if it qualifies and may."""

    @property
    def worse_classes(self) -> list[ClassChange]:
        return [one for one in self.drops if one.clearly_worse]


class InProduction(BaseModel):
    release: int
    run_id: int
    candidate: str
    sha256: str
    top1: Figure | None = None
    """On today's test images of the classes that it knows."""
    misses: list[str] = []
    """The requirements of today's study that it is shown to miss."""
    checks: list[Check] = []


class Candidate(Scores):
    """Its own scores are the recipe's, over all seeds. `judged` has those that the verdict is about."""

    name: str
    label: str
    model: str
    config: str
    precision: str
    seeds: list[SeedScore]
    missing_seeds: list[int]
    seed_to_ship: int
    judged: Scores
    """The file of `seed_to_ship`, unless the verdict judges recipes. The bounds are those of `checks`."""
    checks: list[Check]
    status: Status
    collapsed: bool = False
    at_chance: bool = False
    """Not shown to beat guessing. It then misses, unless the study's floor on top-1 is itself that low."""
    weak_classes: list[WeakClass] = []
    threshold: Threshold | None = None
    """Its file's decision rule. None where the study needs none."""
    inspection: Inspection | None = None
    n_folds: int = 1
    """With more than 1, `judged`, `checks` and `inspection` are of its recipe and rule, over all folds."""
    pareto: bool = False
    versus: Versus | None = None
    against_production: AgainstProduction | None = None
    moved_outputs: list[MovedOutput] = []
    scope: str = ""
    """To be read beside its scores, such as "among 5 of its 1,000 outputs"."""
    remark: str = ""

    @property
    def score(self) -> float:
        """What candidates are ranked by."""
        return self.inspection.score if self.inspection else self.judged.top1.value


class Alarm(BaseModel):
    """A warning that is shown with the recommendation."""

    code: Literal[
        "at_chance",
        "collapsed",
        "weak_classes",
        "baseline_not_compared",
        "outputs_moved",
        "classes_worse",
        "ignores_marks",
    ]
    text: str = ""


class NextStep(BaseModel):
    """Something to try, for the recommended candidate or else for the nearest."""

    code: Literal[
        "retry",
        "check_inputs",
        "train_longer",
        "unfreeze",
        "larger_size",
        "quantization_aware",
        "more_photographs",
        "more_evidence",
        "cross_validate",
        "name_good",
        "stronger_model",
        "more_timings",
        "faster_preprocessing",
        "int8",
        "smaller_size",
        "smaller_model",
        "larger_budget",
    ]
    settings: dict[str, Any] = {}
    """The keys of its config that would change, with their new values."""
    weights: str | None = None
    classes: list[str] = []
    requirement: str | None = None
    minutes: float | None = None
    """The new budget of a search."""
    text: str = ""


class Decision(BaseModel):
    answer: Answer
    code: Reason | None = None
    """None in a verdict of the first rule."""
    candidate: str | None = None
    nearest: str | None = None
    """With no recommendation, the candidate that came closest to one."""
    rival: str | None = None
    """The qualifying candidate that the reason sets the recommended one against."""
    headline: str = ""
    reason: str = ""
    brief: str = ""
    """The reason, without what the table of its requirements says."""
    also: list[str] = []
    alarms: list[Alarm] = []
    next_steps: list[NextStep] = []


class Conversion(BaseModel):
    """What one conversion changes. A loss is negative."""

    label: str
    source: str
    result: str
    top1: Figure
    top5: Figure | None
    changed_predictions: float
    classes: dict[str, float]
    """The change in recall of the classes that lose most."""
    harmed_classes: list[str]
    """Those whose loss is beyond noise, allowing for the number of classes."""


class Mistake(BaseModel):
    path: str
    label: str
    predicted: str
    confidence: float


class Disagreement(BaseModel):
    """Images that one candidate's file gets right, and the other's misses."""

    other: str
    only_this: int
    only_other: int
    missed_by_this: list[Mistake]
    missed_by_other: list[Mistake]


class Confusion(BaseModel):
    label: str
    predicted: str
    images: float
    """Where recipes are judged, the average over the seeds."""
    share: float
    """Of the label's test images."""


class ClassScore(BaseModel):
    name: str
    support: int
    recall: Figure
    precision: float | None
    fp32_recall: float | None
    other_recalls: dict[str, float] = {}
    """By precision, the recall of the same checkpoints in each other one."""


class Focus(BaseModel):
    """A close look at the recommended candidate, or else at the nearest one."""

    label: str
    classes: list[ClassScore]
    confusion: list[Confusion]
    mistakes: list[Mistake]
    worst_class_mistakes: list[Mistake] = []
    disagreements: list[Disagreement]
    missed: list[Mistake] = []
    """Every photograph of a defect that an inspection passed. `confidence` is its probability of a defect."""


class Slice(BaseModel):
    column: str
    value: str
    n_images: int
    top1: dict[str, Figure]
    """By candidate's label."""


class TargetVerdict(BaseModel):
    name: str
    runtime: str
    devices: list[str]
    decision: Decision
    decision_with_leaks: Decision | None = None
    incomplete: list[str] = []
    baseline: str | None
    production: InProduction | None = None
    """Under `baseline: production`, once a file has been promoted."""
    candidates: list[Candidate]
    earlier_files: int = 0
    """The other files that the study has judged on much the same images. The bounds allow for them."""
    steps: list[Conversion] = []
    focus: Focus | None = None
    slices: list[Slice] = []
    explained: list[str] = []
    """What `explain` has since found out about the file. It is added when the verdict is read."""

    @property
    def recommended(self) -> Candidate | None:
        return self.named(self.decision.candidate)

    @property
    def subject(self) -> Candidate | None:
        """The recommended candidate, or else the nearest."""
        return self.recommended or self.named(self.decision.nearest)

    def named(self, name: str | None) -> Candidate | None:
        return next((one for one in self.candidates if one.name == name), None)

    @property
    def leaks_change_it(self) -> bool:
        own, other = self.decision, self.decision_with_leaks
        return other is not None and (own.answer, own.candidate) != (other.answer, other.candidate)


class Rank(BaseModel):
    rank: int
    best: int
    worst: int
    top1: Figure
    lead: float
    """Over the best of the other models."""


class Record(BaseModel):
    """Counts of configs."""

    wins: int = 0
    losses: int = 0
    unclear: int = 0


class Standing(BaseModel):
    model: str
    by_config: dict[str, Rank]
    median_rank: float
    best_rank: int
    worst_rank: int
    least_lead: float
    most_lead: float
    against: dict[str, Record]


class Reversal(BaseModel):
    """Two models whose order differs between two configs."""

    models: tuple[str, str]
    configs: tuple[str, str]
    leads: tuple[float, float]
    settings: list[str]
    beyond_noise: bool


class Ranking(BaseModel):
    target: str
    precision: str
    configs: list[str]
    standings: list[Standing]
    reversals: list[Reversal]
    summary: str = ""


class LeakPair(BaseModel):
    path: str
    match: str
    kind: str


class TestImages(BaseModel):
    n_images: int
    n_classes: int
    n_leaked: int
    n_units: int
    """Among the judged images, with each group, and the copies of one image, counted once."""
    grouped: bool = False
    earlier_runs: int = 0
    """Those of this study that were judged on much the same images, and those of others on the very same."""
    n_relabelled: int = 0
    """The images that had another label in the study's last such run."""
    untested: list[str] = []
    """The dataset's classes that have no judged image."""
    sha256: str
    """Of the images' hashes and labels."""
    leaks: list[LeakPair]
    """A few examples; the `leaks` view has them all."""


class Note(BaseModel):
    """Something that a reader should know before acting on the verdict."""

    text: str
    about: list[str] = []


class Failure(BaseModel):
    stage_id: int
    stage: str
    target: str | None
    error: str


class Environment(BaseModel):
    stages: list[str]
    target: str | None
    host: str
    device: str | None
    libraries: dict[str, str]


class WeightsUsed(BaseModel):
    model: str
    weights: str
    sha256: str | None
    pretrained_on: str | None
    published_top1: float | None
    published_top5: float | None
    preprocessing: dict[str, str]
    """By config."""


class Tried(BaseModel):
    """One model, size, recipe and precision that a search tried. Nothing here comes from the test split."""

    name: str
    model: str
    config: str
    precision: str
    val_top1: float | None
    """None if it was never trained."""
    p99_ms: float | None
    """An estimate, unless it was timed in full. It includes preprocessing if the requirement does."""
    finalist: bool
    reason: str | None
    """Why it was dropped."""


class SearchRecord(BaseModel):
    target: str
    minutes: float
    ran_out: bool
    """Whether the budget ended its best training early, so that more time would probably help."""
    account: str
    """How it ended, and whether more time or more photographs would help."""
    tried: list[Tried]
    """In the order in which the search came to them."""

    @property
    def ruled_everything_out(self) -> bool:
        """Whether it timed something, and yet has no finalist."""
        return any(tried.p99_ms for tried in self.tried) and not any(tried.finalist for tried in self.tried)


class Verdict(BaseModel):
    format: int = FORMAT
    rule: int = RULE
    """1 judged recipes, and gave up accuracy to a faster one that was not told apart. 2 is today's."""
    judge: Judge = "file"
    what_was_judged: str = ""
    how_chosen: str = ""
    views: list[str] = []
    """Those in SQL that hold its figures."""
    run_id: int
    study: str
    started_at: datetime
    targets: list[TargetVerdict]
    """The first is the one to ship on."""
    ranking: Ranking | None
    test: TestImages | None
    search: SearchRecord | None = None
    notes: list[Note] = []
    failures: list[Failure]
    weights: list[WeightsUsed]
    environments: list[Environment]
    edgeproof_version: str
    git_commit: str | None
    protocol_hash: str
    protocol: dict[str, Any]
    next_study: str | None = None
    """A study file that tries the first target's `next_steps`, where a study can."""

    @property
    def qualifies(self) -> bool:
        """Whether a candidate meets every requirement on the target to ship on. No other target stands in."""
        return self.targets[0].decision.answer == "ship"
