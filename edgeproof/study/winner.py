"""The plain study that reproduces one candidate of a search."""

import io
from typing import Any

from ruamel.yaml import YAML

from edgeproof.study.config import Config
from edgeproof.study.protocol import Protocol

_HEADING = "# The winner of a search. The next search writes this file again, unless you delete this line.\n"


def winner_study(protocol: Protocol, model: str, config: str, precision: str) -> str:
    """YAML with the candidate's config, and every config and model that its training built on."""
    needed: dict[tuple[str, str], None] = {}

    def add(model: str, name: str) -> None:
        used = protocol.config(name)
        for earlier in (used.continue_from and (model, used.continue_from), used.teacher_of(model)):
            if earlier:
                add(*earlier)
        needed[model, name] = None

    add(model, config)
    keys = protocol.model_dump(mode="json", exclude_defaults=True)
    for key in ("search", "weights", "added_configs", "baseline"):
        keys.pop(key, None)
    threads = protocol.limits.training_threads
    target = protocol.targets[0].model_dump(mode="json", exclude_defaults=True) | {"precisions": [precision]}
    keys |= {
        "name": f"{protocol.name[:57]}-winner",
        "models": [entry for entry in keys["models"] if entry["name"] in [model for model, _ in needed]],
        "configs": [_written(protocol.config(name)) for name in dict.fromkeys(name for _, name in needed)],
        "only": [f"{model}/{config}"],
        "seeds": protocol.seeds[:1],
        "targets": [target],
        "limits": keys.get("limits", {}) | {"training_threads": "all" if threads == "auto" else threads},
    }
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.dump({"name": None, "dataset": None, "models": None, "configs": None} | keys, text)
    return _HEADING + text.getvalue()


def is_winner_study(text: bytes) -> bool:
    return text.startswith(_HEADING.encode())


def _written(config: Config) -> dict[str, Any]:
    """Without the values that follow from other keys."""
    implied = Config(
        name=config.name, epochs=config.epochs, augment=config.augment, optimizer=config.optimizer
    ).filled()
    keys = config.model_dump(mode="json", exclude_defaults=True)
    kept = ("name", "epochs", "augment", "optimizer")
    return {"name": config.name} | {
        key: value
        for key, value in keys.items()
        if key in kept or getattr(config, key) != getattr(implied, key)
    }
