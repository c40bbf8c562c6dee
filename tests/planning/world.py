"""A made-up world with a clock of its own, so that a search can be tested with no training.

Its scores and timings are noisy, and its stages take other times than the search expects.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edgeproof.planning.plan import stages_for
from edgeproof.planning.policies import policy_for
from edgeproof.planning.policy import Ended, Findings, Goal
from edgeproof.planning.search.speed import n_pixels
from edgeproof.study.model import POOLINGS, Weights
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.search import CATALOGUE
from edgeproof.system.hashing import hash_json
from edgeproof.tasks import stage_kind
from edgeproof.tasks.stage import Place

VIEW = Preprocessing(image_size=224, resize=256, interpolation="bilinear", mean=(0, 0, 0), std=(1, 1, 1))
COUNTS = {"train": 1500, "val": 200, "test": 400}
BOARD = [{"name": "orin", "runtime": "tensorrt", "ssh": "me@orin"}]


def side_of(config):
    return round(math.sqrt(n_pixels(config.image_size)))


class Net(NamedTuple):
    ms: float  # in FP32 on the CPU, at 100 px. INT8 takes half of that, and the board a tenth.
    error: float  # the share of mistakes that it tends to
    fixed: float = 0.1  # the share of `ms` that does not change with the size


@dataclass
class World:
    models: dict
    seed: int = 0
    side: int = 300  # of the pictures
    aspect: float = 1
    detail: int = 100  # the size below which mistakes grow
    probes_are_blind: bool = False  # frozen features are no better than guessing
    majority: str | None = None
    has_one_layout: bool = False
    broken: tuple = ()  # pairs of a kind of stage and a model
    int8_keeps: float = 1.0
    tail: float = 1.2  # a full timing's p99 over its p50
    slow_spell: float = 1  # how many times slower the machine is during the first full timing
    slow_start: float = 1  # and during the brief timings before it
    doubt: float = 1.01  # the factor between a p99 and each of its bounds
    build_seconds: float = 2
    store: dict = field(default_factory=dict)
    now: float = 0

    def search(self, minutes, trainers=1, **keys):
        protocol = ResolvedStudy(
            name="shelf",
            dataset=keys.pop("dataset", "/data"),
            search={"minutes": minutes, "side_by_side": trainers},
            models=[{"name": name, "weights": f"timm:{name}"} for name in self.models],
            weights={
                name: Weights(
                    name=CATALOGUE[name].weights if name in CATALOGUE else name,
                    settings=POOLINGS.get(CATALOGUE[name].pooling, {}) if name in CATALOGUE else {},
                    architecture=name,
                    origin="library",
                    preprocessing=VIEW,
                    frame_aspect=self.aspect,
                )
                for name in self.models
            },
            **keys,
        )
        self.now += 3600
        run, keys, began = Run(protocol), {}, self.now - 10
        for _ in range(100):
            shown = {
                goal: end for goal, end in run.ended.items() if not stage_kind(goal.kind).sees_test_scores
            }
            run.rounds.append(policy_for(protocol).decide(run.protocol, Findings(shown)))
            run.protocol = run.protocol.with_configs(run.last.configs)
            run.candidates |= {candidate.key: candidate for candidate in run.last.candidates}
            new = [
                stage for stage in stages_for(run.protocol, run.last.goals, None) if stage.name not in keys
            ]
            if not new:
                run.seconds = self.now + 5 - began
                return run
            free = [self.now] * trainers
            for stage in new:
                sources = [keys[edge.source] for edge in stage.inputs.values()]
                goal = Goal(stage.kind, Place.of(stage))
                is_by_shape = stage.kind in ("benchmark", "retime") and stage.runtime == "onnxruntime"
                made_of = self.shape(run, stage) if is_by_shape else sources
                key = keys[stage.name] = all(sources) and hash_json([stage.kind, stage.params, made_of])
                if not key or (stage.kind, stage.model) in self.broken:
                    run.ended[goal] = Ended(0, "failed" if key else "blocked", error=key and "It broke.")
                    keys[stage.name] = None
                    continue
                if key not in self.store:
                    rng = np.random.default_rng([self.seed, int(key[:8], 16)])
                    seconds, info = self.outcome(run, goal.kind, goal.place, rng)
                    trainer = free.index(min(free))
                    start = (
                        free[trainer] + 0.3 if stage_kind(goal.kind).cores == "training" else self.now + 0.3
                    )
                    self.store[key] = Ended(0, "done", seconds, info, started=start)
                    if goal.kind != "objective":  # which waits for a training, and takes no trainer
                        free[trainer] = start + seconds
                        self.now = max(free)
                    run.computed.append(goal)
                run.ended[goal] = self.store[key]
        raise AssertionError("The search does not end.")

    def shape(self, run, stage):
        return stage.model, side_of(run.protocol.config(stage.config.partition("@")[0])), stage.precision

    def score(self, run, place, rng):
        config = run.protocol.config(place.config)
        trained = run.ended.get(Goal("fine_tune", place).narrowed()) if place.seed is not None else None
        epochs = trained.info["epochs"] + 10 * bool(config.continue_from) if trained else 0.1
        error = (
            self.models[place.model].error * (1 + epochs**-0.3) / 2 * max(self.detail / side_of(config), 1)
        )
        error = 0.4 if self.probes_are_blind and not trained else error
        value = 1 - rng.binomial(COUNTS["val"], min(error, 0.9)) / COUNTS["val"]
        value *= self.int8_keeps if place.precision == "int8" else 1
        return {
            "value": value,
            "error": math.sqrt(value * (1 - value) / COUNTS["val"]),
            "label": "mean recall",
            "loss": 3 * error * rng.lognormal(0, 0.08),
            "top1": value,
            "recalls": {"good": 0.99, "crack": 2 * value - 0.99},
            "training_parts": {"good": 240, "crack": 9},
        }

    def outcome(self, run, kind, place, rng):
        """Its seconds and its facts."""
        if kind == "audit":
            sizes = [(self.side, self.side)] * 3
            facts = {"classes": ["good", "crack"], "made": [], "n_leaked": 0, "short_side": self.side}
            facts |= {"majority": self.majority, "has_one_layout": self.has_one_layout}
            return 12, facts | {"counts": COUNTS, "sizes": sizes}
        if kind in ("fetch", "pack", "folds"):
            return 0.5, {}
        if kind == "objective":
            return 0.1, self.score(run, place, rng)
        config, luck = run.protocol.config(place.config.partition("@")[0]), rng.lognormal(0, 0.1)
        net = self.models[place.model]
        cpu_ms = net.ms * (net.fixed + (1 - net.fixed) * (side_of(config) / 100) ** 2)
        ms = cpu_ms / (10 if place.target == "orin" else 1) / (2 if place.precision == "int8" else 1)
        if kind == "profile":
            costs = {"infer": cpu_ms / 500, "train": cpu_ms * luck / 600, "macs": int(cpu_ms * 6e7)}
            return 2, costs | {"threads": 2, "is_on_gpu": False, "weights_bytes": 2e7}
        if kind in ("quick_benchmark", "benchmark", "retime"):
            is_quick = kind == "quick_benchmark"
            if not run.places("benchmark"):
                ms *= self.slow_start if is_quick else self.slow_spell
            p50, p99 = (ms * luck**0.5, 1.2 * ms * luck) if is_quick else (ms, ms * self.tail)
            timing = {"p50_ms": p50, "p99_ms": p99}
            timing |= {"p99_low_ms": p99 / self.doubt, "p99_high_ms": p99 * self.doubt}
            rest = {"preprocess_p99_ms": 1, "images_per_s": 1000 / ms, "engine_bytes": 10**6}
            return 2 + ms * {"quick_benchmark": 0.1, "benchmark": 1.1, "retime": 5.1}[kind], timing | rest
        if kind == "fine_tune":
            per_epoch = COUNTS["train"] * cpu_ms * luck / 550
            seconds = min(config.epochs * per_epoch, 60 * (config.minutes or math.inf))
            course = {"epochs": seconds / per_epoch, "ran_out": seconds < config.epochs * per_epoch}
            return seconds + 6 + cpu_ms / 2, course | {
                "lr": 0.002,
                "epoch_seconds": seconds,
                "moves": ["flip"],
            }
        if kind.startswith("build"):
            return self.build_seconds, {}
        seconds = {"linear_probe": 1 + cpu_ms / 3, "validate": 1 + ms / 4, "evaluate": 1 + ms / 2}
        return seconds.get(kind, 2 * cpu_ms if kind in ("calibrate", "quantize") else 2) * luck, {}


@dataclass
class Run:
    protocol: ResolvedStudy
    ended: dict = field(default_factory=dict)
    candidates: dict = field(default_factory=dict)
    computed: list = field(default_factory=list)
    rounds: list = field(default_factory=list)
    seconds: float = 0  # by the world's clock

    @property
    def last(self):
        return self.rounds[-1]

    @property
    def finalists(self):
        return [candidate for candidate in self.candidates.values() if not candidate.reason]

    @property
    def training_seconds(self):
        return sum(ended.seconds for goal, ended in self.ended.items() if goal.kind == "fine_tune")

    def size(self, candidate):
        return side_of(self.protocol.config(candidate.config))

    def places(self, kind):
        return [goal.place for goal in self.ended if goal.kind == kind]

    def reasons(self, model):
        return " ".join(c.reason or "" for c in self.candidates.values() if c.model == model)
