"""The study: a dataset, models, configs, seeds, targets and requirements."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, ValidationInfo, field_validator

from edgeproof.study.calibration import Calibration
from edgeproof.study.config import Config
from edgeproof.study.dataset import Dataset
from edgeproof.study.model import Model
from edgeproof.study.requirements import Requirements
from edgeproof.study.section import Fraction, Name, PoolName, Section
from edgeproof.study.target import Target


class Limits(Section):
    stage_minutes: PositiveFloat = 240
    """A stage other than training fails after this long."""
    training_minutes: PositiveFloat = 2880
    """One training fails after this long. A retry resumes from its last epoch."""
    pool_wait_minutes: PositiveFloat = 30
    """A stage fails once its pool has had no worker for this long."""


class Study(Section):
    name: Name
    """Runs with the same name form one history."""
    dataset: Dataset
    models: list[Model] = Field(min_length=1)
    configs: list[Config] = Field([Config(name="default")], min_length=1)
    """Each model is trained once per config and seed."""
    seeds: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field([0, 1, 2], min_length=1)
    """Three or more can tell a real lead from luck."""
    targets: list[Target] = Field([Target(name="cpu")], min_length=1)
    """The first target is the one to ship on."""
    calibration: Calibration = Calibration()
    requirements: Requirements = Requirements()
    prefer: Literal["accuracy", "speed", "size"] = "accuracy"
    """Among the files that qualify, ship the most accurate, the fastest or the smallest."""
    baseline: str | None = None
    """What ships today: a model's name, or model/config/target/precision."""
    min_gain: Fraction = 0.005
    """The smallest lead in top-1 that matters, as a fraction."""
    pool: PoolName | None = None
    """The work pool that reads the dataset and trains. Without one, the starting machine does."""
    limits: Limits = Limits()

    @field_validator("dataset", mode="before")
    @classmethod
    def _path_alone(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @field_validator("models", "configs", "targets", "seeds")
    @classmethod
    def _distinct(cls, entries: list[Any]) -> list[Any]:
        name, count = Counter(getattr(entry, "name", entry) for entry in entries).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{name} is listed {count} times. Remove or rename all but one.")
        return entries

    @field_validator("baseline")
    @classmethod
    def _names_a_candidate(cls, baseline: str | None, info: ValidationInfo) -> str | None:
        sections = ("models", "configs", "targets")
        if not baseline or not set(sections) <= info.data.keys():
            return None
        parts = baseline.split("/")
        if len(parts) not in (1, 4):
            raise ValueError("Write a model's name, or a whole candidate as model/config/target/precision.")
        known = [[entry.name for entry in info.data[section]] for section in sections]
        known.append(next((t.precisions for t in info.data["targets"] if [t.name] == parts[2:3]), []))
        for part, names in zip(parts, known, strict=False):
            if part not in names:
                raise ValueError(f'"{part}" is not in this study. Write one of: {", ".join(names)}.')
        return baseline

    def model(self, name: str | None) -> Model:
        return next(model for model in self.models if model.name == name)

    def config(self, name: str | None) -> Config:
        return next(config for config in self.configs if config.name == name)

    def target(self, name: str | None) -> Target:
        return next(target for target in self.targets if target.name == name)
