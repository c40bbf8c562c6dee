"""The protocol: a study with every default filled in and its weights resolved."""

from collections.abc import Sequence

from pydantic import Field

from edgeproof.hashing import hash_json
from edgeproof.study.config import Config
from edgeproof.study.model import Weights
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.schema import Study


class Protocol(Study):
    """Stored with each run and read back on other machines, so validating it must not look at any file."""

    weights: dict[str, Weights]
    """By model name."""
    added_configs: list[Config] = Field([])
    """Those that the run's policy made up as it went."""

    @property
    def hash(self) -> str:
        return hash_json(self)

    def config(self, name: str | None) -> Config:
        return next(config for config in (*self.configs, *self.added_configs) if config.name == name)

    def with_configs(self, configs: Sequence[Config]) -> "Protocol":
        added = {config.name: config.filled() for config in (*self.added_configs, *configs)}
        return self.model_copy(update={"added_configs": list(added.values())})

    def preprocessing(self, model: str | None, config: str | None) -> Preprocessing:
        return self.config(config).preprocessing(self.weights[self.model(model).name])
