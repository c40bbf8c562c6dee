"""The `requirements` section: what a candidate must meet to ship. Its limits follow from `METRICS`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field, PositiveFloat, create_model

from edgeproof.metrics import METRICS, Metric, Requirement
from edgeproof.metrics.metric import Topic
from edgeproof.study.dataset import ClassName
from edgeproof.study.section import Fraction, Section

COLLAPSE_BELOW = 0.9
"""Whatever a study requires, a precision that keeps less than this share of FP32's top-1 has collapsed."""


def _can_be_shown(limit: float) -> float:
    if limit == 0:
        raise ValueError("No number of images can show a share of 0. Write a small one, such as 0.01.")
    return limit


def _limits_something(limit: float) -> float:
    if limit == 1:
        raise ValueError("1 means 100%, which any file meets. Write a fraction: 0.01 for 1%.")
    return limit


def _limit_type(metric: Metric) -> Any:
    if metric.unit:
        return PositiveFloat
    if metric.topic == "inspection" and metric.is_ceiling:
        return Annotated[Fraction, AfterValidator(_limits_something)]
    is_on_answers = metric.topic == "answers" and metric.is_ceiling
    return Annotated[Fraction, AfterValidator(_can_be_shown)] if is_on_answers else Fraction


def _limits(name: str, scope: str) -> type[Section]:
    fields: dict[str, Any] = {
        key: (_limit_type(metric) | None, Field(None, description=metric.help))
        for key, metric in METRICS.items()
        if metric.scope in (scope, "both")
    }
    return create_model(name, __base__=Section, __module__=__name__, **fields)


if TYPE_CHECKING:

    class StudyLimits(Section):
        def __getattr__(self, key: str) -> float | None: ...

    ClassLimits = StudyLimits
else:
    StudyLimits, ClassLimits = _limits("StudyLimits", "study"), _limits("ClassLimits", "class")


class Requirements(StudyLimits):
    classes: dict[ClassName, ClassLimits] = Field({})
    """Limits for single classes, such as {"crack": {"recall": 0.9, "precision": 0.8}}."""
    include_preprocessing: bool = True
    """Count the resizing and normalizing of a frame in the latency. Turn it off if the GPU does that."""
    judge: Literal["file", "recipe"] = "file"
    """Judge the one file that ships or, if you will retrain without checking, the mean over the seeds."""

    @property
    def listed(self) -> list[Requirement]:
        """Every limit that is set, in the order in which they are shown."""
        sections: list[tuple[str | None, Section]] = [(None, self), *self.classes.items()]
        return [
            Requirement(metric, limit, class_name)
            for key, metric in METRICS.items()
            for class_name, section in sections
            if (limit := getattr(section, key, None)) is not None
        ]

    @property
    def topics(self) -> set[Topic]:
        return {need.metric.topic for need in self.listed}

    def limit(self, metric: Metric) -> float | None:
        """The study's own, and not a class's. Code asks by metric, so that a key is written in one place."""
        return getattr(self, metric.key, None)
