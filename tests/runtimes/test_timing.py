"""The loops run on a simulated clock, so every figure has one right value."""

import gc
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

from edgeproof.doctor.tiny_model import pictures
from edgeproof.runtimes.interface import Pass
from edgeproof.runtimes.jetson.sensors import Reading
from edgeproof.runtimes.onnxruntime.runtime import OnnxEngine
from edgeproof.runtimes.timing import loops, summary
from edgeproof.runtimes.timing.measure import Measurement, measure
from edgeproof.stats.timings import p99_bounds
from edgeproof.study.target import Target
from tests.runtimes.support import build


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def engine(self, milliseconds):
        durations = iter(milliseconds)

        def step():
            duration = next(durations)
            self.now += duration / 1e3
            return Pass(np.zeros(1), duration, duration / 2)

        return step


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(loops, "time", Clock())
    return loops.time


def take(step, timings, seconds=0, needed_seconds=0):
    return loops.take(step, timings, seconds, lambda last: None, needed_seconds=needed_seconds)


def test_every_timing_is_kept_and_summarized(clock):
    durations = [2.0] * 985 + [50.0] * 14 + [400.0]
    np.random.default_rng(0).shuffle(durations)
    series = take(clock.engine(durations), 1000)
    assert series.total_ms.tolist() == durations
    assert np.bincount(series.round).tolist() == [0, 200, 200, 200, 200, 200]
    readings = [Reading(1.0, 918, 1344, 50, 10.0, 0, False)]
    figures = Measurement("tight", 4, series, True, 3 << 20, None, readings).figures()
    expected = {"p50_ms": 2, "p95_ms": 2, "p99_ms": 50, "p99_upper_ms": 50, "max_ms": 400, "device_p50_ms": 1}
    expected |= {"images_per_s": 4000 / 3.07, "joules_per_image": 10 * 3.07 / 4000, "peak_memory_mb": 3}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert figures["noise"] == "p99 is 25.0 times the median"
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("milliseconds", "needed_seconds", "count"),
    [(50, 0, 100), (2, 0, 500), (0.1, 0, 1000), (0.1, 1, 10_000), (0.1, 0.5, 5000), (2, 3, 1500)],
)
def test_a_fast_engine_is_timed_for_longer(clock, milliseconds, needed_seconds, count):
    series = take(clock.engine(itertools.repeat(milliseconds)), 100, 1, needed_seconds)
    assert len(series.total_ms) == pytest.approx(count, abs=1)


def test_warm_up_outlasts_a_rising_clock(clock):
    ramp = (max(2.0, 8 - 3 * clock.now) for _ in itertools.count())  # at full speed after 2 s
    assert loops.warm_up(clock.engine(ramp), max_seconds=5)
    assert 2 < clock.now < 3


def test_warm_up_gives_up_and_the_measurement_says_so(clock):
    assert not loops.warm_up(clock.engine(1 + 20 * clock.now**2 for _ in itertools.count()), max_seconds=1)
    assert clock.now < 1.2
    steady = take(clock.engine(itertools.repeat(2)), 100)
    assert summary.noise(steady, warmed_up=True) is None
    assert "warm-up" in summary.noise(steady, warmed_up=False)


def test_drift_between_rounds_is_noise(clock):
    assert (
        summary.noise(take(clock.engine([10] * 80 + [12] * 20), 100), True)
        == "the rounds' medians differ by 20%"
    )


def test_a_pause_or_a_heavy_tail_beyond_p99_is_noise(clock):
    assert (
        summary.noise(take(clock.engine([0.13] * 999 + [120_000]), 1000), True)
        == "it stood still for 120.0 s"
    )
    assert (
        summary.noise(take(clock.engine([0.1] * 999 + [300]), 1000), True)
        == "the mean is 4.0 times the median"
    )
    assert summary.noise(take(clock.engine([900] * 9 + [1500]), 10), True).startswith("the rounds")
    step, count = clock.engine(itertools.repeat(2)), itertools.count()
    between_timings = take(lambda: (clock.sleep(30 * (next(count) == 50)), step())[1], 100)
    assert summary.noise(between_timings, True) == "it stood still for 30.0 s"


@pytest.fixture
def measured(clock, tmp_path, monkeypatch):
    """The figures of a real engine whose passes are said to take these milliseconds."""
    _, path = build("onnxruntime", tmp_path)

    def figures(durations, **timing):
        step = clock.engine(durations)
        monkeypatch.setattr(OnnxEngine, "run", lambda self, batch: step())
        target = Target(name="t", timing={"max_warmup_seconds": 0, "min_seconds": 0, "timings": 100} | timing)
        return measure(path, target, pictures(2), lambda *_: None)[0].figures()

    return figures


def test_a_timing_that_was_suspended_is_taken_again(measured):
    once = measured(itertools.chain([2] * 50, [120_000], itertools.repeat(2)))
    assert (once["mean_ms"], once["max_ms"], once["noisy"]) == (2, 2, False)
    assert "stood still" in measured(itertools.cycle([2] * 50 + [120_000]))["noise"]


def test_a_jetson_is_timed_until_its_power_monitor_has_settled(jetson, measured):
    for milliseconds in (5, 0.2):
        n_timings = measured(itertools.repeat(milliseconds), min_seconds=1)["n_timings"]
        assert n_timings == pytest.approx(3010 / milliseconds, abs=1)
    brief = measured(itertools.repeat(5), min_seconds=0.4)
    assert (brief["n_timings"], brief["watts"], brief["joules_per_image"]) == (100, None, None)


def test_power_leaves_out_the_readings_that_still_hold_the_idle_board(clock):
    readings = [
        Reading(t, 918, None, 50, 4 if t < 0.8 else 12, 0, False) for t in np.arange(0, 4, 0.1).tolist()
    ]

    def watts(seconds):
        clock.now = 0
        series = take(clock.engine(itertools.repeat(10)), 10, needed_seconds=seconds)
        return Measurement("tight", 1, series, True, 0, None, readings, 0.43).figures()["watts"]

    assert (watts(1), watts(3.1)) == (None, 12)


@pytest.mark.parametrize("count", [10, 299, 300, 473, 1000, 9999, 200_000])
def test_the_upper_bound_is_the_binomials(count):
    rank = binom.ppf(0.95, count, 0.99)
    assert p99_bounds(np.arange(float(count)), 0.05)[1] == (rank if rank < count else None)


def test_a_camera_sets_the_pace_and_its_wait_is_not_timed(clock):
    series = take(loops.paced(clock.engine([4] * 4 + [350] + [4] * 5), fps=10), 10)
    started = series.done_at - series.total_ms / 1e3
    # After the stall the newest frame is taken at once, and the frames that it replaced are gone.
    assert started == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.75, 0.8, 0.9, 1.0, 1.1])
    assert np.median(series.total_ms) == 4


def test_a_sustained_run_shows_when_heat_set_in(clock):
    series = take(
        clock.engine(11 if clock.now < 2 else 23 for _ in itertools.count()), 10, needed_seconds=3.9
    )
    readings = [Reading(t, 918, None, 60 + 10 * t, 9, 0, t > 2.2) for t in np.arange(0.05, 4, 0.1).tolist()]
    course = list(Measurement("sustained", 1, series, True, 0, None, readings).by_second())
    assert [(row["elapsed_s"], row["p50_ms"], row["throttled_by"]) for row in course] == [
        (0, 11, None),
        (1, 11, None),
        (2, 23, "heat"),
        (3, 23, "heat"),
    ]
    assert sum(row["n_timings"] for row in course) == len(series.total_ms)


def test_each_pass_gets_the_next_real_images():
    seen = []
    step = loops.stepper(SimpleNamespace(run=lambda batch: seen.append(batch.tolist())), np.arange(3), 4)
    for _ in range(4):
        step()
    assert seen == [[0, 1, 2, 0], [1, 2, 0, 1], [2, 0, 1, 2], [0, 1, 2, 0]]


def test_the_upper_bound_needs_299_timings():
    assert p99_bounds(np.arange(298.0), 0.05)[1] is None
    assert p99_bounds(np.arange(299.0), 0.05)[1] == 298


def test_the_upper_bound_covers_the_true_p99_without_waste():
    draws = np.random.default_rng(0).exponential(size=(2000, 1000))
    covered = np.mean([p99_bounds(timings, 0.05)[1] >= np.log(100) for timings in draws])
    assert 0.95 <= covered <= 0.985
