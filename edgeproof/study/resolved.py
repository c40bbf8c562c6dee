"""A study with every default filled in and its weights resolved. SQL and reports call it the protocol."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from edgeproof.study.application import Adapted
from edgeproof.study.config import Config
from edgeproof.study.explained import Explained
from edgeproof.study.folds import split_fold, twin
from edgeproof.study.model import Weights
from edgeproof.study.model_file import ModelFile, TrainingImages
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.schema import Study
from edgeproof.system.hashing import hash_json


class ResolvedStudy(Study):
    """Stored with each run and read back on other machines, so validating it must not look at any file."""

    weights: dict[str, Weights]
    """By model name."""
    added_configs: list[Config] = Field([])
    """Those that the run's policy made up as it went."""
    production: dict[str, ModelFile] = Field({})
    """By target: the study's releases as they stood when the run started."""
    scores_the_field: bool = False
    """The run scores the photographs at `dataset.path` with the one file in `production`, and no more."""
    explained: Explained | None = None
    """Set for a run of `explain`, which explains that file in place of scoring the photographs."""
    adapted: Adapted | None = None
    """The run remakes an earlier run's file, and trains nothing."""

    @property
    def hash(self) -> str:
        return hash_json(self)

    @property
    def origin(self) -> ModelFile | None:
        """The release that `weights: production` starts from, if a model does."""
        starts = {weights.sha256 for weights in self.weights.values() if weights.origin == "production"}
        return next((file for file in self.production.values() if file.checkpoint in starts), None)

    @property
    def field_file(self) -> ModelFile:
        """The one file that a run of `score` or `explain` is about."""
        (file,) = self.production.values()
        return file

    def incumbent(self, target: str) -> ModelFile | None:
        """The file that the target's candidates must beat, under `baseline: production`."""
        return self.production.get(target) if self.baseline_is_production else None

    def released(self, config: str | None) -> ModelFile | None:
        """The finished file that a stage with this config runs, in place of one that this run makes."""
        return next((file for file in self.production.values() if file.config == config), None)

    @property
    def lessons(self) -> list[TrainingImages]:
        """What the releases that take part in this run have learned from. No test image may be among it."""
        files = [self.origin, *(self.incumbent(target.name) for target in self.targets)]
        return list(
            {seen.model_dump_json(): seen for file in files if file for seen in file.lessons}.values()
        )

    def unfit_for_folds(self, classes: Sequence[str]) -> list[str]:
        """The models that may have learned from the training images, on which folds would test them."""
        return [
            model
            for model, weights in self.weights.items()
            if weights.library == "onnx"
            or weights.origin == "production"
            or (weights.is_users and set(classes) <= set(weights.labels or ()))
        ]

    def config(self, name: str | None) -> Config:
        own, fold = split_fold(name)
        found = next(config for config in (*self.configs, *self.added_configs) if config.name == own)
        return twin(found, fold) if fold else found

    def built_on(self, model: str, config: str) -> list[tuple[str, str]]:
        """The models and configs whose weights that training needs, each after those that it needs."""
        used, found = self.config(config), []
        for earlier in ((model, used.continue_from) if used.continue_from else None, used.teacher_of(model)):
            if earlier:
                found += [*self.built_on(*earlier), earlier]
        return list(dict.fromkeys(found))

    def study_keys(self) -> dict[str, Any]:
        """Those of a study file that differ from their defaults."""
        keys = self.model_dump(mode="json", exclude_defaults=True, include=set(Study.model_fields))
        if self.dataset.folds and self.dataset.test_fraction != 1 / self.dataset.folds:
            keys["dataset"]["test_fraction"] = self.dataset.test_fraction  # `folds` changes its default
        return keys | {"configs": [config.as_written() for config in self.configs]}

    def with_configs(self, configs: Sequence[Config]) -> "ResolvedStudy":
        added = {config.name: config.filled() for config in (*self.added_configs, *configs)}
        return self.model_copy(update={"added_configs": list(added.values())})

    def preprocessing(self, model: str | None, config: str | None) -> Preprocessing:
        if file := self.released(config):
            return file.preprocessing
        own = self.config(config).preprocessing(self.weights[self.model(model).name])
        return own.for_application(self.application)

    def training_view(self, model: str | None, config: str | None) -> Preprocessing:
        own = self.config(config).training_view(self.weights[self.model(model).name])
        return own.for_application(self.application)
