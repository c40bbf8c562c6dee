"""The study that trains a file against its weaknesses."""

from collections.abc import Sequence

from edgeproof.study.model_file import ModelFile
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.writer import plain_study, study_text


def hardened_study(made_by: ResolvedStudy, file: ModelFile, weak: Sequence[str]) -> str | None:
    """YAML that trains the file's model under the `weak` conditions. None if it cannot be, or already was."""
    model, config, target, _ = file.candidate.split("/")
    old = made_by.config(config)
    added = [name for name in weak if name not in old.train_under]
    if not (added and old.epochs) or made_by.weights[model].library == "onnx":
        return None
    new = old.model_copy(update={"name": f"{config[:50]}-hardened", "train_under": old.train_under + added})
    keys = plain_study(made_by, model, config)
    needed = {name for _, name in made_by.built_on(model, config)}
    keys |= {
        "configs": [*(own for own in keys["configs"] if own["name"] in needed), new.as_written()],
        "only": [f"{model}/{new.name}"],
        "targets": [made_by.target(target).model_dump(mode="json", exclude_defaults=True)],
    }
    return study_text(keys, f"{file.candidate} again, also trained on pictures like those that break it.")
