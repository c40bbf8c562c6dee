"""The one writer of study files: for `init`, for `find`, for a search's winner and for a next run."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.schema import Study

_STARTER_NOTES = {
    "models": "`edgeproof weights NAME` shows what a name stands for. Weights are downloaded on first use.",
    "configs": "Each model is trained once per config and seed. `image_size` is a side, or [height, width].",
    "seeds": "Three or more can tell a real lead from luck.",
    "targets": "Each target gets its own verdict, and the first is the one to ship on. A Jetson would be\n"
    "{name: orin, runtime: tensorrt, ssh: me@orin.local}",
    "calibration": "INT8 ranges come from training images only.",
    "requirements": "What a file must meet, such as {top1: 0.9, p99_ms: 30}. Accuracies are fractions.",
}


def study_text(keys: Mapping[str, Any], heading: str = "", notes: Mapping[str, str] = {}) -> str:
    """YAML in the order of the schema. `heading` and `notes`, which go above those keys, become comments."""
    document = CommentedMap({key: keys[key] for key in Study.model_fields if key in keys})
    for key in notes.keys() & document.keys():
        document.yaml_set_comment_before_after_key(key, before=f"\n{notes[key]}")
    yaml, text = YAML(), io.StringIO()
    yaml.width, yaml.default_flow_style = 4096, None  # so the innermost lists and mappings take one line
    yaml.indent(sequence=4, offset=2)
    yaml.representer.ignore_aliases = lambda value: True
    yaml.dump(document, text)
    return "".join(f"# {line}\n" for line in heading.splitlines()) + text.getvalue()


def study_name(data: Path) -> str:
    """From the path as it was typed: a link keeps its own name."""
    data = _as_typed(data)
    return re.sub(r"[^\w.+-]+", "-", data.stem if data.is_file() else data.name).strip(".+-")[:64] or "study"


def dataset_path(data: Path, to: Path) -> str:
    """As the study file `to` names it. Links stay, so that the study follows one that is moved."""
    data = _as_typed(data)
    path = os.path.relpath(data.parent.resolve() / data.name, to.absolute().parent.resolve())
    return str(data) if path.startswith("../../") else f"./{path}"


def starter_study(
    data: Path,
    to: Path,
    classes: int,
    counts: Mapping[str, int],
    needs: Mapping[str, float],
    aspect: float = 1,
) -> str:
    train = counts.get("train", 0)
    height, width = (max(round(8 * aspect**power), 2) * 16 for power in (-0.5, 0.5))
    trained = {"name": "light", "epochs": 5, "image_size": height if height == width else [height, width]}
    keys = {
        "name": study_name(data),
        "dataset": {"path": dataset_path(data, to)},
        "models": [{"name": "resnet18", "weights": "timm:resnet18.a1_in1k"}],
        "configs": [trained if train else {"name": "as-is", "epochs": 0}],
        "seeds": [0, 1, 2] if train else [0],
        "targets": [
            {"name": "cpu", "runtime": "onnxruntime", "precisions": ["fp32", *["int8"] * bool(train)]}
        ],
        "calibration": {"images": min(500, train or 500)},
        "requirements": dict(needs),
    }
    images = ", ".join(f"{count:,} {split}" for split, count in counts.items() if count)
    return study_text(keys, f"{classes} classes. Images: {images}.", _STARTER_NOTES)


def search_study(
    name: str, dataset: Mapping[str, Any], minutes: float, needs: Mapping[str, float], ssh: str | None
) -> str:
    keys = {
        "name": name,
        "dataset": {**dataset, "on_leak": "drop"},
        "search": {"minutes": int(minutes) if float(minutes).is_integer() else minutes},
        "targets": [{"name": "jetson", "runtime": "tensorrt", "ssh": ssh} if ssh else {"name": "cpu"}],
        "requirements": dict(needs),
    }
    heading = "`edgeproof find` wrote this file. Once you have edited it, run it with `edgeproof run`."
    return study_text(keys, heading, {"requirements": _STARTER_NOTES["requirements"]})


def plain_study(protocol: ResolvedStudy, model: str, config: str) -> dict[str, Any]:
    """The keys of a study with no search that judges one model and config, and trains what that builds on."""
    needed = [*protocol.built_on(model, config), (model, config)]
    keys = {key: value for key, value in protocol.study_keys().items() if key not in ("search", "baseline")}
    return keys | {
        "models": [entry for entry in keys["models"] if entry["name"] in [name for name, _ in needed]],
        "configs": [protocol.config(name).as_written() for name in dict.fromkeys(name for _, name in needed)],
        "only": [f"{model}/{config}"],
    }


def winner_study(protocol: ResolvedStudy, model: str, config: str, precision: str) -> str:
    """The text of NAME-winner.yaml."""
    keys = plain_study(protocol, model, config)
    is_warm = any(protocol.weights[entry["name"]].origin == "production" for entry in keys["models"])
    threads = protocol.limits.training_threads
    target = protocol.targets[0].model_dump(mode="json", exclude_defaults=True) | {"precisions": [precision]}
    keys |= {
        # `weights: production` means the release of the study with the same name.
        "name": protocol.name if is_warm else f"{protocol.name[:57]}-winner",
        "seeds": protocol.seeds[:1],
        "targets": [target],
        "limits": keys.get("limits", {}) | {"training_threads": "all" if threads == "auto" else threads},
    }
    return study_text(keys, "The winner of a search, as a plain study.")


def _as_typed(data: Path) -> Path:
    return data.resolve() if ".." in data.parts else data.absolute()
