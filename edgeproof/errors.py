"""Failures whose cause is known. Their message says it all, so they are shown without a traceback."""


class EdgeproofError(Exception):
    """A failure with a known cause. Any other exception is a bug of ours."""


class InputError(EdgeproofError):
    """The user's mistake. The message names the cause and the fix; the exit status is 2."""


class StageError(EdgeproofError):
    """A stage cannot finish, and running it again unchanged would not help."""


class TransientError(EdgeproofError):
    """A passing fault, such as a dropped connection: the stage is tried again after a pause."""


def first_line(error: BaseException | None) -> str:
    """What a library's exception says, without the dump that often follows."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
