"""The small facts that a result carries for later stages, policies and the verdict."""

from typing import TypeVar

from pydantic import BaseModel, ConfigDict


class Info(BaseModel):
    """Each kind of stage has a subclass, beside its tables. It is stored as JSON.

    Give a new field a default, because results of earlier releases lack it.
    """

    model_config = ConfigDict(frozen=True)

    warnings: list[str] = []


SomeInfo = TypeVar("SomeInfo", bound=Info)
