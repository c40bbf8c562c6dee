"""A user's own checkpoint for a named architecture."""

from pathlib import Path

from edgeproof.errors import InputError
from edgeproof.models.checkpoint_file import is_safetensors, read_checkpoint
from edgeproof.models.checkpoint_fit import find_network
from edgeproof.models.declared import declared_labels, require_one_scale_for_grey
from edgeproof.models.labels import agreed_labels
from edgeproof.models.networks import NetworkSpec, read_facts
from edgeproof.study.model import Model, OwnPreprocessing, Weights
from edgeproof.system.hashing import hash_file


def describe_checkpoint(architecture: Weights, model: Model) -> Weights:
    """Its preprocessing is the study file's, over that of our own training, over the architecture's."""
    assert model.checkpoint
    path = model.checkpoint
    checkpoint, ours = read_checkpoint(path), our_spec(path)
    if ours and ours.library == "timm":  # its tensors would fit another pooling just as well
        architecture = architecture.model_copy(update={"settings": ours.settings or architecture.settings})
    stated, stored = model.preprocessing or OwnPreprocessing(), ours.preprocessing if ours else None
    crop_ratio = stored.crop_ratio if stored else architecture.crop_ratio
    preprocessing = stated.applied_to(stored or architecture.preprocessing, crop_ratio)
    spec = NetworkSpec.of(architecture, preprocessing.image_size, [])
    found = find_network(checkpoint, spec, architecture.name, model.entry)
    if found.n_channels == 1:
        preprocessing = preprocessing.model_copy(update={"channels": "grey"})
        require_one_scale_for_grey(preprocessing, path.name)
    elif preprocessing.channels == "grey":
        raise InputError(f"{path.name} takes three channels. Remove `channels`.")

    named = ours.classes if ours else declared_labels(checkpoint.entries)
    changes = {
        "name": f"{architecture.name} ({path.name})",
        "origin": "file",
        "source": str(path),
        "sha256": hash_file(path),
        "n_outputs": found.n_outputs,
        "labels": agreed_labels(model.labels, named, found.n_outputs, path.name),
        "preprocessing": preprocessing,
        "crop_ratio": preprocessing.crop_ratio if stated.resize else crop_ratio,
        "sizes": "any" if architecture.sizes == "any" else "fixed",
        "size_is_known": bool(stored or stated.image_size or architecture.sizes != "any"),
        "entry": found.entry,
        "notes": found.notes,
    }
    return architecture.model_copy(update=changes)


def our_spec(path: Path) -> NetworkSpec | None:
    """That of a checkpoint that was trained here."""
    try:
        return NetworkSpec.model_validate_json(read_facts(path) or "") if is_safetensors(path) else None
    except Exception:  # Someone else's file has no spec, and `read_checkpoint` explains a damaged one.
        return None
