"""Keeping passwords out of whatever is shown or stored."""

import os
import re
from urllib.parse import unquote

_IN_URL = re.compile(r"(?<=://)([^/:@\s]*:)(\S*)(?=@)|([?&\s]\w*password=)([^&\s]+)")
_URLS = ("EDGEPROOF_DATABASE_URL", "EDGEPROOF_ARTIFACTS", "PREFECT_API_URL")
_SECRETS = (
    "AWS_SECRET_ACCESS_KEY",
    "HF_TOKEN",
    "PGPASSWORD",
    "PREFECT_API_AUTH_STRING",
    "PREFECT_API_KEY",
    "PREFECT_SERVER_API_AUTH_STRING",
)
_SHORTEST = 8  # masking a password such as "a" wherever it occurs would garble the text, and give it away


def redact(text: str) -> str:
    """Mask the password of any URL, and this process's own secrets wherever they occur."""
    text = _IN_URL.sub(lambda found: f"{found[1] or found[3]}***", text)
    secrets = [os.environ.get(name, "") for name in _SECRETS]
    for name in _URLS:
        for found in _IN_URL.finditer(os.environ.get(name, "")):
            secrets += [found[2] or found[4] or "", unquote(found[2] or found[4] or "")]
    for secret in secrets:
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***")
    return text
