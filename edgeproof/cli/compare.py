"""edgeproof compare"""

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.errors import InputError
from edgeproof.report.console import out

if TYPE_CHECKING:
    from edgeproof.comparing.sides import Side


def compare(
    a: str, b: str, /, *, min_gain: float | None = None, common: bool = False, json: JsonFlag = False
) -> None:
    """Is A more accurate than B, by more than noise?

    Args:
        a: A CSV file with the columns path, label and predicted, or one from timm's inference.py. Or a stored
            candidate, as RUN:model/config/target/precision, where all but the model may be left out.
        b: The same.
        min_gain: The smallest lead that matters, as a fraction. Left out, A's study's, or 0 for a file.
        common: Where the test sets differ, compare on the images that both have.
    """
    from edgeproof.comparing.paired import paired_comparison
    from edgeproof.comparing.terminal import show_comparison

    if min_gain is not None and not 0 <= min_gain < 0.5:
        raise InputError(f"--min-gain is a fraction, and {min_gain:g} is none. Write 0.005 for half a point.")
    first, second = _sides(a, b)
    if min_gain is None:
        min_gain = first.origin[0].evidence.protocol.min_gain if first.origin else 0.0
    result = paired_comparison(first, second, min_gain, common)
    if json:
        print_json(result.model_dump(mode="json"))
    else:
        show_comparison(result, out)


def _sides(a: str, b: str) -> tuple["Side", "Side"]:
    from edgeproof.comparing.prediction_files import Predictions, read_predictions
    from edgeproof.comparing.sides import Side, both_sides
    from edgeproof.db import runs
    from edgeproof.db.connect import connect
    from edgeproof.queries.evidence import load_stored_run
    from edgeproof.report.naming import find_candidate

    load = functools.cache(load_stored_run)
    sides: list[Side | Predictions] = []
    run = None
    for name in (a, b):
        if os.path.isfile(name) or name.lower().endswith((".csv", ".tsv", ".txt")):  # noqa: PTH113, never raises
            sides.append(read_predictions(Path(name)))
            continue
        prefix, _, candidate = name.rpartition(":")
        run = prefix or run  # B with no run of its own is in A's
        stored = load(connect(), runs.find(connect(), run).run_id)
        sides.append(Side.from_run(stored, find_candidate(stored.evidence, candidate)))
    return both_sides(*sides)
