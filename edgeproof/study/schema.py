"""The study: a dataset, models, configs, seeds, targets and requirements."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, ValidationInfo, field_validator, model_validator

from edgeproof.study.application import ApplicationName
from edgeproof.study.config import Config
from edgeproof.study.dataset import Dataset
from edgeproof.study.model import Model
from edgeproof.study.model_file import PRODUCTION
from edgeproof.study.requirements import Requirements
from edgeproof.study.search import SearchSettings, with_search_defaults
from edgeproof.study.section import Fraction, Name, PoolName, Section, distinct
from edgeproof.study.target import Target


class Calibration(Section):
    images: int = Field(500, ge=1)
    """How many training images set the INT8 ranges."""
    seed: int = Field(0, ge=0)
    """Seeds the choice of those images."""
    method: Literal["auto", "mse", "entropy", "percentile", "minmax"] = "auto"
    """How ranges are chosen. `auto` tries the methods in turn, then mends fragile layers."""
    fp32_kept: Fraction = 0.99
    """The share of FP32's top-1 that `auto` aims to keep, as estimated without the test split."""
    tensorrt_float: Literal["fp16", "fp32"] = "fp16"
    """The type of all that is not INT8 in TensorRT's INT8 graph. Try fp32 if the builder rejects it."""


class Limits(Section):
    stage_minutes: PositiveFloat = 240
    """A stage other than training fails after this long."""
    training_minutes: PositiveFloat = 2880
    """One training fails after this long. A retry resumes from its last epoch."""
    pool_wait_minutes: PositiveFloat = 30
    """A stage fails once its pool has had no worker for this long."""
    machine_wait_minutes: PositiveFloat = 120
    """A stage fails after waiting this long for the machine, which a timing must have to itself."""
    training_threads: PositiveInt | Literal["auto", "all"] = "auto"
    """The threads of a training on a CPU. `auto` is half the cores, up to 8, or all of them in a search."""


class Study(Section):
    name: Name
    """Runs with the same name form one history."""
    dataset: Dataset
    search: SearchSettings | None = None
    """Look for the best model within a budget. `models` and `configs` are then optional, and bound it."""
    models: list[Model] = Field(min_length=1)
    configs: list[Config] = Field([Config(name="default")], min_length=1)
    """Each model is trained once per config and seed."""
    only: list[str] | None = Field(None, min_length=1)
    """The pairs to judge, as model/config. Any other is trained only if one of these learns from it."""
    seeds: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field([0, 1, 2], min_length=1)
    """Three or more can tell a real lead from luck."""
    targets: list[Target] = Field([Target(name="cpu")], min_length=1)
    """The first target is the one to ship on."""
    application: ApplicationName | None = None
    """The program that will run the file. Images are then prepared as it will prepare them."""
    calibration: Calibration = Calibration()
    requirements: Requirements = Requirements()
    prefer: Literal["accuracy", "speed", "size"] = "accuracy"
    """Among the files that qualify, ship the most accurate, the fastest or the smallest."""
    baseline: str | None = None
    """What ships today: `production` (see `promote`), a model's name, or model/config/target/precision."""
    min_gain: Fraction = 0.005
    """The smallest lead in top-1 that matters, as a fraction."""
    pool: PoolName | None = None
    """The work pool that reads the dataset and trains. Without one, the starting machine does."""
    limits: Limits = Limits()

    @model_validator(mode="before")
    @classmethod
    def _search_fills_in(cls, keys: Any) -> Any:
        return (
            with_search_defaults(keys) if isinstance(keys, dict) and keys.get("search") is not None else keys
        )

    @field_validator("configs")
    @classmethod
    def _build_on_earlier_ones(cls, configs: list[Config]) -> list[Config]:
        for position, config in enumerate(configs):
            teacher = (config.distill_from or "").partition("/")[2]
            for key, name in (("continue_from", config.continue_from), ("distill_from", teacher)):
                if name and name not in [earlier.name for earlier in configs[:position]]:
                    raise ValueError(
                        f'`{key}` of {config.name} names "{name}". Write a config that is listed before it.'
                    )
        return configs

    @field_validator("only")
    @classmethod
    def _names_pairs(cls, only: list[str] | None, info: ValidationInfo) -> list[str] | None:
        pairs = [
            f"{m.name}/{c.name}" for m in info.data.get("models", ()) for c in info.data.get("configs", ())
        ]
        for pair in only if only and pairs else ():
            if pair not in pairs:
                raise ValueError(
                    f'"{pair}" is no model/config of this study. Write, for example, {pairs[0]}.'
                )
        return only

    @field_validator("requirements")
    @classmethod
    def _can_be_measured(cls, needs: Requirements, info: ValidationInfo) -> Requirements:
        if (dataset := info.data.get("dataset")) is None:
            return needs
        for need in needs.listed:
            metric = need.metric
            if metric.needs_unknown and dataset.good:
                raise ValueError(
                    f"An inspection cannot judge {metric.key}. Make the foreign objects a class of defect."
                )
            if metric.needs_unknown and not dataset.unknown:
                raise ValueError(
                    f"{metric.key} needs pictures of objects of no class. Name their folder as `unknown` "
                    "under `dataset`."
                )
            if metric.topic == "inspection" and not dataset.good:
                raise ValueError(
                    f"{metric.key} needs to know which parts are good. Name their class as `good` under "
                    "`dataset`, or with --good."
                )
            if metric.topic == "inspection" and need.class_name in dataset.good:
                raise ValueError(
                    f'"{need.class_name}" is a good class and cannot be missed. Remove its {metric.key}.'
                )
        return needs

    @field_validator("dataset", mode="before")
    @classmethod
    def _path_alone(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    _each_once = field_validator("models", "configs", "targets", "seeds")(distinct)

    @field_validator("baseline")
    @classmethod
    def _names_a_candidate(cls, baseline: str | None, info: ValidationInfo) -> str | None:
        sections = ("models", "configs", "targets")
        if not baseline or not set(sections) <= info.data.keys():
            return None
        if baseline.lower() == PRODUCTION and baseline not in [model.name for model in info.data["models"]]:
            return PRODUCTION
        parts = baseline.split("/")
        if len(parts) not in (1, 4):
            raise ValueError("Write a model's name, or a whole candidate as model/config/target/precision.")
        known = [[entry.name for entry in info.data[section]] for section in sections]
        known.append(next((t.precisions for t in info.data["targets"] if [t.name] == parts[2:3]), []))
        for part, names in zip(parts, known, strict=False):
            if part not in names:
                choices = ", ".join([*names, *[PRODUCTION] * (len(parts) == 1)])
                raise ValueError(f'"{part}" is not in this study. Write one of: {choices}.')
        return baseline

    @property
    def needs_rule(self) -> bool:
        """Whether each file gets a decision rule. Without one, it always answers with its top class."""
        return bool(self.dataset.good) or any(need.metric.needs_rule for need in self.requirements.listed)

    @property
    def spares_validation(self) -> bool:
        """Whether no fold may test the validation images, since a search chose by them.

        A study that is written from a search's winner has no `search`, but keeps its `min_val_images`.
        """
        return bool(self.search or self.dataset.min_val_images)

    @property
    def scores_unknown_objects(self) -> bool:
        return bool(self.dataset.unknown) and self.needs_rule and not self.dataset.good

    @property
    def baseline_is_production(self) -> bool:
        """A model that is itself called "production" stays the baseline that it has always been."""
        return self.baseline == PRODUCTION and all(model.name != PRODUCTION for model in self.models)

    def model(self, name: str | None) -> Model:
        return next(model for model in self.models if model.name == name)

    def config(self, name: str | None) -> Config:
        return next(config for config in self.configs if config.name == name)

    def target(self, name: str | None) -> Target:
        return next(target for target in self.targets if target.name == name)
