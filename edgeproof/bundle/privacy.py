"""Bundles go to other people, so they name no folder and no machine of the user's."""

import re
from collections.abc import Sequence
from typing import Any

from edgeproof.verdict.schema import Verdict

_WHOLE_PATH = re.compile(r"^(\w+:)?/(?!/).*/")  # as in "/data/my shelf" or "onnx:/models/net.onnx"
_PATH_IN_TEXT = re.compile(r"(?<![^\s(\"'`:])/(?!/)\S+/")


def private_names(verdict: Verdict) -> list[str]:
    """The machines that the run used."""
    boards = [target["ssh"] for target in verdict.protocol["targets"] if target.get("ssh")]
    hosts = [re.sub(r"^.*[@/]|:\d+$", "", board) for board in boards]
    return [*boards, *hosts, *(environment.host for environment in verdict.environments)]


def without_paths(value: Any) -> Any:
    """A copy of JSON data in which a path is only its last part, and no board or pool is named."""
    if isinstance(value, dict):
        return {  # A class may be called "pool" too, but what belongs to it is never text.
            key: None if key in ("ssh", "pool") and isinstance(item, str) else without_paths(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return list(map(without_paths, value))
    return _PATH_IN_TEXT.sub("./", _WHOLE_PATH.sub(r"\1./", value)) if isinstance(value, str) else value


def without_hosts(text: str, names: Sequence[str]) -> str:
    """For a stage's error message, which may quote them."""
    for name in names:
        text = re.sub(rf"(?<![\w/.-]){re.escape(name)}(?![\w/-])", "the machine", text)
    return text
