"""Fetching published weights into the libraries' own caches. A file that is there needs no network."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import urlparse

from edgeproof.errors import InputError, StageError, first_line
from edgeproof.study.model import Weights

HUB = "https://huggingface.co/"
WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")


def download(weights: Weights) -> Path:
    """The file of published weights. A Hugging Face model in a folder is where it is."""
    source = str(weights.source)
    if weights.origin == "hub" and not source.startswith(HUB):
        return weights_in(Path(source))
    try:
        if source.startswith(HUB):
            repository, _, revision = source.removeprefix(HUB).partition("@")
            return _from_hub(repository, weights.revision or revision or None)
        from torch import hub

        path = Path(hub.get_dir(), "checkpoints", Path(urlparse(source).path).name)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            hub.download_url_to_file(source, str(path), progress=False)
        return path
    except InputError:
        raise
    except Exception as error:  # urllib, the hub's client and its HTTP library share no base class
        refuse_if_gated(error, source.partition("@")[0])
        raise StageError(
            f"Cannot download {weights.name} from {source}: {first_line(error)}\n"
            "Retry once this machine can reach it, or fetch the file elsewhere and name it as `checkpoint`."
        ) from None


def refuse_if_gated(error: Exception, page: str) -> None:
    """For a model that the hub has, and will not give to this user. Trying again would not help."""
    from huggingface_hub.errors import GatedRepoError

    # For a token that may not read gated models, the client reports a lost connection. Only its cause tells.
    if isinstance(error, GatedRepoError) or "gated repo" in str(error.__cause__):
        raise InputError(
            f"{page} is gated. Open that page, log in and accept its licence. Then set HF_TOKEN, on each "
            "machine that trains, to a token of yours that may read gated repositories."
        ) from None


def weights_in(folder: Path) -> Path:
    for name in WEIGHTS_FILES:
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"{folder} has no {' or '.join(WEIGHTS_FILES)}. Save the model there, in one file.")


def _from_hub(repository: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    for name in WEIGHTS_FILES:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(repository, name, revision=revision, local_files_only=True))
    for name in WEIGHTS_FILES:
        try:
            return Path(hf_hub_download(repository, name, revision=revision))
        except EntryNotFoundError as error:
            if isinstance(error, FileNotFoundError):  # the hub was not reached
                raise
    raise InputError(f"{repository} has no {' or '.join(WEIGHTS_FILES)}. Choose a PyTorch model.")
