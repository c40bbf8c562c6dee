"""The requirements that `init` and `find` take as flags."""

from edgeproof.errors import InputError


def requirements(top1: float | None, p99_ms: float | None) -> dict[str, float]:
    if top1 is not None and not 0 <= top1 <= 1:
        example = f"{top1 / 100:g}" if 1 < top1 <= 100 else "0.9"
        raise InputError(f"--top1 is {top1:g}. Write a fraction from 0 to 1, such as {example}.")
    if p99_ms is not None and not 0 < p99_ms < float("inf"):
        raise InputError(f"--p99-ms is {p99_ms:g}. Write the most milliseconds for one image, such as 30.")
    return {key: value for key, value in (("top1", top1), ("p99_ms", p99_ms)) if value is not None}
