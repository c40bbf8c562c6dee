"""A Hugging Face model, in a repository or a folder, and in timm's or transformers' format.

Only its settings are fetched here. The commit is noted, so that every machine gets the same weights later.
"""

import json
from contextlib import suppress
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from edgeproof.errors import InputError, first_line
from edgeproof.models.declared import complete_preprocessing
from edgeproof.models.downloads import HUB, refuse_if_gated, weights_in
from edgeproof.models.labels import agreed_labels, names_in
from edgeproof.models.weights import timm_preprocessing
from edgeproof.study.model import Model, Weights
from edgeproof.system.hashing import hash_file


def describe_hub_model(name: str, model: Model) -> Weights:
    if Path(name).is_absolute():
        folder, title = Path(name), f"hf:{Path(name).name}"
        config = _config(folder)
        where = {"source": name, "sha256": None if model.checkpoint else hash_file(weights_in(folder))}
    else:
        repository, _, revision = name.partition("@")
        folder, title = _fetch_settings(repository, revision or None), f"hf:{name}"
        config = _config(folder)
        where = {"source": HUB + repository, "revision": folder.name}

    if "architecture" in config:
        facts, declared = _in_timms_format(config, title)
    elif "model_type" not in config:
        raise InputError(
            f"The config.json of {title} is neither timm's nor transformers'. Export it to ONNX."
        )
    elif not find_spec("transformers"):
        raise InputError(f"{title} needs transformers. Run `pip install transformers`.")
    else:
        from edgeproof.models.transformer import describe

        facts, declared = describe(folder, config, title)

    named = names_in(config.get("label_names") or config.get("id2label"))
    if named and named[0] == "LABEL_0":  # transformers' stand-in for no names
        named = None
    preprocessing = complete_preprocessing(model.preprocessing, declared, title)
    if (preprocessing.channels == "grey") != (declared.get("channels") == "grey"):
        raise InputError(f"{title} takes another number of channels. Remove `channels`.")
    if "crop_ratio" not in facts or (model.preprocessing and model.preprocessing.resize):
        facts["crop_ratio"] = preprocessing.crop_ratio
    labels = None if model.checkpoint else agreed_labels(model.labels, named, facts["n_outputs"], title)
    return Weights(name=title, origin="hub", labels=labels, preprocessing=preprocessing, **facts, **where)


def _fetch_settings(repository: str, revision: str | None) -> Path:
    """The folder of one commit in the hub's cache. Offline, it is the commit that was last fetched."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        folder = Path(hf_hub_download(repository, "config.json", revision=revision)).parent
        if "architecture" not in _config(folder):
            with suppress(EntryNotFoundError):
                hf_hub_download(repository, "preprocessor_config.json", revision=folder.name)
    except Exception as error:  # the hub's client and its HTTP library share no base class
        refuse_if_gated(error, HUB + repository)
        raise InputError(
            f"Cannot fetch the config.json of {HUB}{repository}: {first_line(error)}\n"
            "Check the name, and this machine's connection. A private model needs HF_TOKEN. "
            'For a folder, write "hf:./FOLDER".'
        ) from None
    return folder


def _config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {folder / 'config.json'}: {first_line(error)}") from None
    return config if isinstance(config, dict) else {}


def _in_timms_format(config: dict[str, Any], title: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fields of `Weights`, and the preprocessing."""
    import timm

    architecture = str(config["architecture"]).partition(".")[0]
    if not timm.is_model(architecture):
        raise InputError(f"{title} is a {architecture}, which timm {timm.__version__} lacks. Upgrade timm.")
    stored = config.get("pretrained_cfg", config)  # Early repositories have its keys at the top.
    try:
        known = {field.name for field in fields(timm.models.PretrainedCfg)}
        cfg = timm.models.PretrainedCfg(**{key: stored[key] for key in known if key in stored})
        preprocessing = timm_preprocessing(cfg)
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"Cannot read the pretrained_cfg of {title}: {first_line(error)}") from None
    facts = {
        "library": "timm",
        "architecture": architecture,
        "settings": config.get("model_args") or {},
        "n_outputs": config.get("num_classes", cfg.num_classes),
        "crop_ratio": cfg.crop_pct,
        "sizes": "built" if cfg.fixed_input_size else "any",
        "licence": cfg.license,
    }
    return facts, dict(preprocessing)
