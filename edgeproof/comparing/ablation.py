"""The study that varies, one at a time, the settings in which two runs differ."""

from typing import Any

from edgeproof.comparing.diff import counterparts
from edgeproof.errors import InputError
from edgeproof.study.config import Config
from edgeproof.study.load import validate_study
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.writer import study_text
from edgeproof.verdict.settings import changed_settings, config_settings

SEEDS = 3


def one_at_a_time(a: ResolvedStudy, b: ResolvedStudy) -> str:
    """A study file on the second run's data: the first run's config, each change alone, and all together."""
    configs = []
    for name, other in counterparts(a, b, "configs").items():
        before, after = config_settings(a.config(name)), config_settings(b.config(other))
        if changed := changed_settings(before, after):
            base = {key: setting.written for key, setting in before.items()}
            variants = {"before": base, **{key: base | {key: after[key].written} for key in changed}}
            if len(changed) > 1:
                variants["after"] = {key: setting.written for key, setting in after.items()}
            configs += [_config(f"{name[:40]}-{suffix}", keys) for suffix, keys in variants.items()]
    earlier = [
        a.model(name).model_copy(update={"name": f"{name[:56]}-before"})
        for name, other in counterparts(a, b, "models").items()
        if a.weights[name].identity() != b.weights[other].identity()
    ]
    if not configs and not earlier:
        raise InputError(
            "The runs' configs and weights are alike, so there is no setting to vary in a study."
        )

    study = {key: value for key, value in b.study_keys().items() if key not in ("search", "only", "baseline")}
    study["name"] = f"{b.name[:50]}-one-at-a-time"
    # Left out, TensorRT's precisions would gain fp16.
    for entry, target in zip(study.get("targets", ()), b.targets, strict=False):
        entry["precisions"] = list(target.precisions)
    study["models"] += [model.model_dump(mode="json", exclude_defaults=True) for model in earlier]
    study["seeds"] = list(dict.fromkeys([*b.seeds, *range(SEEDS)]))[: max(SEEDS, len(b.seeds))]
    if configs:
        study["configs"] = configs
    try:
        validate_study(study, "--write-study", None)
    except InputError as error:
        raise InputError(
            f"These runs build on other trainings, so their settings cannot be varied one at a time.\n{error}"
        ) from None
    return study_text(
        study, "Each config differs from its -before config in the one setting that it is named after."
    )


def _config(name: str, keys: dict[str, Any]) -> dict[str, Any]:
    defaults = Config(name=name).model_dump(mode="json")
    return {"name": name, **{key: value for key, value in keys.items() if value != defaults[key]}}
