"""Which settings tell two configs apart."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from edgeproof.study.config import Config


class Setting(NamedTuple):
    value: Any
    written: Any
    """None where the value follows from another key, as `warmup_epochs` does from `epochs`."""


def config_settings(config: Config) -> dict[str, Setting]:
    blank = Config(name=config.name)
    derived = [key for key, value in blank.filled() if value is not None and getattr(blank, key) is None]
    implied = config.model_copy(update=dict.fromkeys(derived)).filled()
    return {
        key: Setting(value, None if key in derived and value == getattr(implied, key) else value)
        for key, value in config.filled().model_dump(mode="json", exclude={"name"}).items()
    }


def changed_settings(a: Mapping[str, Setting], b: Mapping[str, Setting]) -> list[str]:
    """Without those that only follow from another: a different `augment` is one change, not eight."""
    return [key for key in a if a[key].value != b[key].value and a[key].written != b[key].written]
