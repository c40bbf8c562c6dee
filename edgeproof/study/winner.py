"""The plain study that reproduces one candidate of a search."""

import io

from ruamel.yaml import YAML

from edgeproof.study.resolved import ResolvedStudy

_HEADING = "# The winner of a search. The next search writes this file again, unless you delete this line.\n"


def winner_study(protocol: ResolvedStudy, model: str, config: str, precision: str) -> str:
    """YAML with the candidate's config, and every config and model that its training built on."""
    needed = [*protocol.built_on(model, config), (model, config)]
    keys = {key: value for key, value in protocol.study_keys().items() if key not in ("search", "baseline")}
    is_warm = any(protocol.weights[model].origin == "production" for model, _ in needed)
    threads = protocol.limits.training_threads
    target = protocol.targets[0].model_dump(mode="json", exclude_defaults=True) | {"precisions": [precision]}
    keys |= {
        # `weights: production` means the release of the study with the same name.
        "name": protocol.name if is_warm else f"{protocol.name[:57]}-winner",
        "models": [entry for entry in keys["models"] if entry["name"] in [model for model, _ in needed]],
        "configs": [protocol.config(name).as_written() for name in dict.fromkeys(name for _, name in needed)],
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
