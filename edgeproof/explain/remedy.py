"""The study that trains a file against its weaknesses."""

import io
from collections.abc import Sequence

from ruamel.yaml import YAML

from edgeproof.study.model_file import ModelFile
from edgeproof.study.resolved import ResolvedStudy


def hardened_study(made_by: ResolvedStudy, file: ModelFile, weak: Sequence[str]) -> str | None:
    """YAML that trains the file's model again, under the `weak` conditions. None if it was not trained."""
    model, config, target, _ = file.candidate.split("/")
    old = made_by.config(config)
    if not old.epochs or made_by.weights[model].library == "onnx":
        return None
    under = list(dict.fromkeys([*old.train_under, *weak]))
    new = old.model_copy(update={"name": f"{config[:50]}-hardened", "train_under": under})
    models, configs = zip(*made_by.built_on(model, config), (model, None), strict=True)
    keys = {key: value for key, value in made_by.study_keys().items() if key not in ("search", "baseline")}
    keys |= {
        "models": [entry for entry in keys["models"] if entry["name"] in models],
        "configs": [made_by.config(name).as_written() for name in dict.fromkeys(configs) if name]
        + [new.as_written()],
        "only": [f"{model}/{new.name}"],
        "targets": [made_by.target(target).model_dump(mode="json", exclude_defaults=True)],
    }
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.dump(keys, text)
    return text.getvalue()
