"""Filling an HTML template. Every value is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def fill(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("edgeproof.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(values)  # so that imported macros see them too
    return environment.get_template(template).render()
