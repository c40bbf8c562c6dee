"""The requirements that `init` and `find` take as flags: one for each metric."""

from dataclasses import asdict, dataclass, make_dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from edgeproof.errors import InputError
from edgeproof.metrics import METRICS

if TYPE_CHECKING:

    @dataclass(frozen=True)
    class RequirementFlags: ...

else:
    _FLAGS = [
        (key, Annotated[float | None, Parameter(help=metric.help, group="Requirements")], None)
        for key, metric in METRICS.items()
        if metric.scope != "class"
    ]
    RequirementFlags = Parameter(name="*")(make_dataclass("RequirementFlags", _FLAGS, frozen=True))
    RequirementFlags.__module__ = __name__  # or cyclopts would take it for a built-in type

NONE = RequirementFlags()


def requirements(flags: RequirementFlags) -> dict[str, float]:
    """The keys of the study's `requirements`."""
    limits = {key: limit for key, limit in asdict(flags).items() if limit is not None}
    for key, limit in limits.items():
        given, unit = f"--{key.replace('_', '-')} is {limit:g}.", METRICS[key].unit
        if unit and not 0 < limit < float("inf"):
            raise InputError(f"{given} Write a number of {unit} above 0, such as 30.")
        if not unit and not 0 <= limit <= 1:
            example = f"{limit / 100:g}" if 1 < limit <= 100 else "0.9"
            raise InputError(f"{given} Write a fraction from 0 to 1, such as {example}.")
    return limits
