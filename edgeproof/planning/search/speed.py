"""How fast a network will be on the target, from as few timings as will do.

Latency hardly depends on the weights, and grows in step with the pixels. So an untrained network is timed at
one or two sizes, and other sizes are interpolated. Where a build takes minutes, a cautious rule of thumb
stands in until a limit is in doubt.
"""

import math
from dataclasses import dataclass, field

from edgeproof.db.tables.search import NetworkProfile, QuickTiming
from edgeproof.db.tables.timing import BenchmarkInfo
from edgeproof.metrics.declared.device import LATENCY, SIZE, THROUGHPUT
from edgeproof.planning.policy import Goal
from edgeproof.planning.search.budget import Budget
from edgeproof.report import words
from edgeproof.study.config import Config
from edgeproof.study.pixels import sides
from edgeproof.study.preprocessing import Size, in_pixels
from edgeproof.study.requirements import Requirements
from edgeproof.study.runtimes import RUNTIMES
from edgeproof.tasks.stage import Place

# A brief timing says little about the tail, so p99 is taken to lie between these multiples of the median.
# A CPU is shared with other programs, and the verdict needs p99's upper bound to be within the limit.
GPU_TAIL, CPU_TAIL = (1.25, 1.5), (1.6, 1.8)
# Of the time at the one size that was timed, the share that does not shrink with the input.
FIXED_SHARE = 0.15
# For TensorRT before any timing: about three times NVIDIA's published FP16 times for an Orin Nano.
BOARD_MS, BOARD_MS_PER_GMAC, BOARD_PREPROCESS_MS = 3.0, 1.2, 12.0
BYTES_PER_WEIGHT = {"fp32": 4, "fp16": 2, "int8": 1}


@dataclass(frozen=True)
class Speed:
    p50_ms: float  # of the network alone
    p99_ms: float  # as the requirement counts it
    images_per_s: float
    engine_bytes: float
    is_timed: bool  # False where it rests on the rule of thumb

    def fault(self, needs: Requirements) -> str | None:
        """The limit that it misses."""
        if (limit := needs.limit(LATENCY)) and self.p99_ms > limit:
            return f"its p99 would be about {words.ms(self.p99_ms)}, over the limit of {limit:g}"
        if (limit := needs.limit(THROUGHPUT)) and self.images_per_s < 1.1 * limit:
            return f"its {self.images_per_s:.0f} images a second are not safely above {limit:g}"
        if (limit := needs.limit(SIZE)) and self.engine_bytes > limit * 1e6:
            return f"its {words.number(self.engine_bytes / 1e6)} MB are over {limit:g} MB"
        return None


def n_pixels(size: Size) -> int:
    return math.prod(sides(size))


def size_name(size: Size) -> str:
    return in_pixels(size).replace(" ", "")


def sets_size(config: Config) -> bool:
    """Whether the study's config fixes the input's size, so that the search may not choose it."""
    return bool(config.image_size or config.train_size or config.resize)


@dataclass(eq=False)
class Network:
    """One model with one of the study's configs, in the precision that the search plans for."""

    budget: Budget
    model: str
    base: Config
    precision: str
    first_size: Size  # at which it is profiled
    profile: NetworkProfile | None = None
    timings: dict[int, QuickTiming] = field(default_factory=dict)  # by the number of pixels

    def at(self, size: Size) -> Config:
        """Its config for an input of that size, untrained."""
        changes = {} if sets_size(self.base) else {"image_size": size}
        return self.budget.add_config(self.base, f"{self.base.name[:40]}-{size_name(size)}", **changes)

    def profiling(self) -> Goal:
        return Goal("profile", Place(self.model, self.at(self.first_size).name))

    def timing(self, size: Size) -> Goal:
        place = Place(self.model, self.at(size).name, None, self.budget.target.name, self.precision)
        return Goal("quick_benchmark", place)

    def time(self, size: Size) -> bool:
        """Returns whether it could be built and timed."""
        if found := self.budget.get(self.timing(size), QuickTiming):
            self.timings[n_pixels(size)] = found
            self.note(
                size, p99_ms=self.speed(size).p99_ms, reason="It was timed untrained, to choose a size."
            )
        else:
            self.note(size, reason=f"It could not be built or timed: {self.budget.cause(self.timing(size))}")
        return found is not None

    def go_by(self, size: Size, timing: BenchmarkInfo) -> None:
        """A full timing replaces the earlier ones, which may have caught the machine at a slow moment."""
        figures = timing.model_dump(exclude={"warnings", "p99_low_ms", "p99_high_ms"})
        self.timings = {n_pixels(size): QuickTiming(**figures, engine_bytes=self.speed(size).engine_bytes)}

    def note(self, size: Size, **facts: object) -> None:
        self.budget.note(self.model, self.at(size).name, self.precision, **facts)

    def costs(self, size: Size) -> NetworkProfile:
        assert self.profile
        return self.profile.scaled(n_pixels(size) / n_pixels(self.first_size))

    def speed(self, size: Size) -> Speed:
        with_preprocessing = self.budget.protocol.requirements.include_preprocessing
        if not self.timings:
            costs = self.costs(size)
            ms = (BOARD_MS + BOARD_MS_PER_GMAC * costs.macs / 1e9) * (2 if self.precision == "fp32" else 1)
            n_bytes = 1.2 * costs.weights_bytes * BYTES_PER_WEIGHT[self.precision] / 4
            return Speed(
                ms, ms + BOARD_PREPROCESS_MS * with_preprocessing, 1000 / ms, n_bytes, is_timed=False
            )

        pixels = n_pixels(size)
        nearest, *others = sorted(self.timings, key=lambda timed: abs(math.log(timed / pixels)))
        timing, growth = self.timings[nearest], pixels / nearest - 1
        slope = 1 - FIXED_SHARE * (growth < 0)
        if others:
            measured = (self.timings[others[0]].p50_ms / timing.p50_ms - 1) / (others[0] / nearest - 1)
            # Two brief timings are noisy, so their slope is believed only as far as that is safe.
            slope = min(max(measured, 0.8 if growth > 0 else 0.3), 1.2 if growth > 0 else slope)
        factor = 1 + slope * growth
        least, most = GPU_TAIL if RUNTIMES[self.budget.target.runtime].loads_cuda else CPU_TAIL
        tail = min(max(timing.p99_ms / timing.p50_ms, least), most)
        # Most of preprocessing is reading the camera's frame, whose size is the same.
        preprocess = min(timed.preprocess_p99_ms for timed in self.timings.values()) * (
            1 + 0.15 * max(growth, 0)
        )
        p50_ms = timing.p50_ms * factor
        p99_ms = p50_ms * tail + preprocess * with_preprocessing
        return Speed(p50_ms, p99_ms, timing.images_per_s / factor, timing.engine_bytes, is_timed=True)
