"""Filling an HTML template. Every value is escaped."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

_RIGHT_TO_LEFT = r"\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
# Right-to-left letters with the digits and spaces among them, or a word after a control of direction.
_TURNED = re.compile(
    rf"([{_RIGHT_TO_LEFT}](?:[{_RIGHT_TO_LEFT}\d _-]*[{_RIGHT_TO_LEFT}\d])?|[\u200f\u202b\u202e\u2067]\S*)"
)


def fill(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("edgeproof.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"isolated": isolated, "prose": prose}
    environment.globals.update(values)  # so that imported macros see them too
    return environment.get_template(template).render()


def isolated(text: object) -> Markup:
    """A sentence with `<bdi>` around each right-to-left name, or "(-4.8)" after one would read "(4.8-)"."""
    pieces = enumerate(_TURNED.split(str(text)))
    return Markup().join(Markup("<bdi>{}</bdi>").format(piece) if i % 2 else piece for i, piece in pieces)


def prose(text: object) -> Markup:
    """One of our sentences, in which backticks mark a key or a command."""
    pieces = enumerate(re.split(r"`([^`]+)`", str(text)))
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if i % 2 else isolated(piece) for i, piece in pieces
    )
