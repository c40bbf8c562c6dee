"""What a search tried, as it is stored in the verdict."""

from pydantic import BaseModel


class Tried(BaseModel):
    """A model at one size, recipe and precision. Nothing here comes from the test split."""

    name: str
    model: str
    config: str
    precision: str
    val_top1: float | None
    """None if it was never trained."""
    p99_ms: float | None
    """An estimate, unless it was timed in full. It includes preprocessing if the requirement does."""
    finalist: bool
    reason: str | None
    """Why it was dropped."""


class SearchRecord(BaseModel):
    target: str
    minutes: float
    ran_out: bool
    """Whether the budget ended its best training early, so that more time would probably help."""
    account: str
    """How it ended, and whether more time or more photographs would help."""
    tried: list[Tried]
    """In the order in which the search came to them."""

    @property
    def ruled_everything_out(self) -> bool:
        """Whether it timed something, and yet has no finalist."""
        return any(one.p99_ms for one in self.tried) and not any(one.finalist for one in self.tried)
