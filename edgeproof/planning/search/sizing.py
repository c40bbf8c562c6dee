"""An input size that is shown to meet the limit on p99, before any time goes into training at it.

ONNX Runtime's speed does not depend on the weights, so engines of one shape share their timings. An untrained
network can thus be given the timing that its trained file will be judged on, while a miss is still cheap.
"""

from collections.abc import Sequence

from edgeproof.db.tables.timing import BenchmarkInfo
from edgeproof.metrics.declared.device import LATENCY
from edgeproof.planning.latency import p99_status
from edgeproof.planning.policy import Goal
from edgeproof.planning.search.speed import Network, n_pixels
from edgeproof.planning.search.trials import Trial
from edgeproof.report import words
from edgeproof.study.preprocessing import Size
from edgeproof.tasks.retime import second_timing

PATIENCE = 0.5  # of the budget: once that is spent, the next size goes on without a timing
SECOND_TIMING_SHARE = 0.05  # of the budget, at most. Trying the next size is quicker.
HOPEFUL = 0.9  # of the limit: a p99 above this is seldom settled by a second timing


def settle_size(trial: Trial, sizes: Sequence[Size]) -> None:
    """Gives the trial one of `sizes`, which start with the smallest.

    Each timing says which size to try next, between the largest that passed and the smallest that did not. So
    a slow minute of a shared CPU rules out one size, and the next timing can bring the trial back up.
    """
    network, budget = trial.network, trial.network.budget
    needs, size, left = budget.protocol.requirements, trial.size, list(sizes)
    while (has_passed := _passes(network, size, may_repeat=not trial.is_timed_in_full)) is not None:
        left = [other for other in left if other != size and (n_pixels(other) > n_pixels(size)) == has_passed]
        hopeful = [other for other in left if not network.speed(other).fault(needs)]
        if has_passed:
            trial.size, trial.is_timed_in_full, believed = size, True, network.timings
        elif trial.is_timed_in_full:
            network.timings = believed
        elif hopeful := hopeful or left[-1:]:
            trial.size = hopeful[-1]
        trial.is_held_back = trial.size != sizes[-1]
        if not hopeful or budget.spent > PATIENCE * budget.seconds:
            return
        size = hopeful[-1]


def _passes(network: Network, size: Size, may_repeat: bool) -> bool | None:
    """None if it could not be timed. The trained file's own stages will then say why."""
    budget, place = network.budget, network.timing(size).place
    limit = budget.protocol.requirements.limit(LATENCY)
    timing = budget.get(Goal("benchmark", place), BenchmarkInfo)
    status, p99_ms = p99_status(budget.protocol, budget.findings, place, "benchmark")
    if not (timing and timing.p50_ms and p99_ms and limit):
        return None
    seconds = second_timing(budget.protocol, place).timings * timing.p50_ms / 1000
    is_worth_it = p99_ms < HOPEFUL * limit and seconds < SECOND_TIMING_SHARE * budget.seconds
    if status == "open" and may_repeat and is_worth_it:
        timing = budget.get(Goal("retime", place), BenchmarkInfo) or timing
        status, p99_ms = p99_status(budget.protocol, budget.findings, place)
    assert p99_ms
    network.go_by(size, timing)
    found = {"met": "within", "missed": "over", "open": "too near"}[str(status)]
    reason = f"Timed in full before training, its p99 of {words.ms(p99_ms)} is {found} the limit."
    network.note(size, p99_ms=p99_ms, reason=reason)
    return status == "met"
