"""One line of `doctor`'s report."""

from typing import Any, Literal, NamedTuple


class Diagnosis(NamedTuple):
    status: Literal["ok", "warning", "failed", "absent"]
    name: str
    detail: str
    """For a warning or a failure, the cause and the fix."""
    facts: dict[str, Any] | None = None
    """What lies behind it. Only --json shows this."""
