"""A trial's input size: the largest that can be trained in the time, and is shown to meet the limits.

ONNX Runtime's speed does not depend on the weights, so engines of one shape share their timings. An untrained
network can thus be given the timing that its trained file will be judged on, while a miss is still cheap.
"""

import math
from collections.abc import Sequence

from edgeproof.db.tables.audit import AuditInfo
from edgeproof.db.tables.timing import BenchmarkInfo
from edgeproof.metrics.declared.device import LATENCY
from edgeproof.planning.latency import p99_status
from edgeproof.planning.policy import Goal
from edgeproof.planning.search.speed import Network, n_pixels, sets_size
from edgeproof.planning.search.trials import Trial, builds_slowly, enough_images, usual_side
from edgeproof.report import words
from edgeproof.study.config import Config
from edgeproof.study.model import Weights
from edgeproof.study.preprocessing import Size, times
from edgeproof.tasks import costs
from edgeproof.tasks.retime import second_timing
from edgeproof.tasks.stage import Place

# Of a square with the input's area.
SIDES = (*range(32, 320, 16), *range(320, 641, 32))
FIRST_SIDE, USUAL_SIDE, SMALL_SIDE = 128, 224, 64
MOST_ENLARGED = 4
NEAR = 0.7  # a timing or a probe also holds for an input with this share of its pixels
PATIENCE = 0.5  # of the budget: once that is spent, the next size goes on without a timing
SECOND_TIMING_SHARE = 0.05  # of the budget, at most. Trying the next size is quicker.
HOPEFUL = 0.9  # of the limit: a p99 above this is seldom settled by a second timing


def sizes_for(weights: Weights, base: Config, data: AuditInfo) -> list[Size]:
    """Those that the pictures can fill, smallest first. A config that sets its size keeps it."""
    if sets_size(base):
        return [base.preprocessing(weights).image_size]
    own = usual_side(data)
    most = max(own, min(MOST_ENLARGED * own, USUAL_SIDE), SMALL_SIDE)
    return list(dict.fromkeys(weights.input_size(side) for side in SIDES if side <= most))


def first_size(sizes: Sequence[Size]) -> Size:
    return min(sizes, key=lambda size: abs(n_pixels(size) - FIRST_SIDE**2))


def small(sizes: list[Size]) -> list[Size]:
    """Those that are tried however short the time is."""
    return [size for size in sizes if n_pixels(size) <= 1.1 * SMALL_SIDE**2] or sizes[:1]


def largest(network: Network, data: AuditInfo) -> Trial | None:
    """At the largest affordable size that meets the limits."""
    sizes, needs = _affordable(network, data), network.budget.protocol.requirements
    fast = [size for size in sizes if not network.speed(size).fault(needs)]
    return Trial(network, fast[-1], data, is_held_back=fast[-1] != sizes[-1]) if fast else None


def settle(trial: Trial) -> None:
    """Before its first training. The trial fails if no size will do."""
    _time_briefly(trial)
    if not (trial.has_failed or builds_slowly(trial.network)):
        limit = trial.network.budget.protocol.requirements.limit(LATENCY) or math.inf
        if len(sizes := _within_reach(trial)) > 1 and trial.speed.p99_ms > limit / 2:
            _time_in_full(trial, sizes)


def smaller_size(trial: Trial, engine: Place) -> Size | None:
    """One that should do, if its trained file is not shown to be fast enough."""
    protocol = trial.network.budget.protocol
    weights, limit = protocol.weights[trial.model], protocol.requirements.limit(LATENCY)
    status, p99_ms = p99_status(protocol, trial.network.budget.findings, engine)
    if status not in ("missed", "open") or not (p99_ms and limit):
        return None
    if weights.sizes != "any" or sets_size(trial.network.base):
        return None
    # A margin, as there may be no further try. The power, as not all of the time shrinks with the input.
    most = n_pixels(trial.size) * (limit / (1.08 * p99_ms)) ** 1.4
    smaller = [size for size in map(weights.input_size, SIDES) if n_pixels(size) < n_pixels(trial.size)]
    fitting = [size for size in smaller if n_pixels(size) <= most] or smaller[:1]
    return fitting[-1] if fitting else None


def _all_sizes(network: Network, data: AuditInfo) -> list[Size]:
    return sizes_for(network.budget.protocol.weights[network.model], network.base, data)


def _affordable(network: Network, data: AuditInfo) -> list[Size]:
    """The sizes at which it can be trained for long enough."""
    sizes, enough = _all_sizes(network, data), enough_images(data)
    return [size for size in sizes if size in small(sizes) or Trial(network, size, data).images >= enough]


def _time_briefly(trial: Trial) -> None:
    """While it is near a limit, and far from any size that was timed."""
    network, budget = trial.network, trial.network.budget
    patience = 0.07 * budget.seconds
    while _is_speed_in_doubt(trial) and (patience := patience - costs.build_seconds(budget.target)) >= 0:
        if not network.time(trial.size) or (best := largest(network, trial.data)) is None:
            trial.has_failed = True
            return
        if trial.is_held_back or n_pixels(best.size) < n_pixels(trial.size):
            trial.size, trial.is_held_back = best.size, best.is_held_back


def _is_speed_in_doubt(trial: Trial) -> bool:
    network, budget = trial.network, trial.network.budget
    if not budget.has_limits or any(
        NEAR < n_pixels(trial.size) / timed < 2 - NEAR for timed in network.timings
    ):
        return False
    is_near_limit = bool(network.speed(times(trial.size, 1.3)).fault(budget.protocol.requirements))
    return trial.is_held_back or (is_near_limit and not builds_slowly(network))


def _within_reach(trial: Trial) -> list[Size]:
    """It never becomes tiny, and grows only if it is the limit on speed that keeps it small."""
    sizes, planned = _all_sizes(trial.network, trial.data), n_pixels(trial.size)
    least = min(n_pixels(small(sizes)[-1]), planned)
    most = max(n_pixels(_affordable(trial.network, trial.data)[-1]) * trial.is_held_back, planned)
    return [size for size in sizes if least <= n_pixels(size) <= most]


def _time_in_full(trial: Trial, sizes: Sequence[Size]) -> None:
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
