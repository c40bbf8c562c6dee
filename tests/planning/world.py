"""A made-up world in which stages end at once, so that a search can be tested with no training."""

import math
from dataclasses import dataclass, field

from edgeproof.planning.plan import stages_for
from edgeproof.planning.policies import policy_for
from edgeproof.planning.policy import Ended, Findings, Goal
from edgeproof.study.model import Weights
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system.hashing import hash_json
from edgeproof.tasks import stage_kind
from edgeproof.tasks.stage import Place

VIEW = Preprocessing(image_size=224, resize=256, interpolation="bilinear", mean=(0, 0, 0), std=(1, 1, 1))
N_TRAIN = 1500


@dataclass
class World:
    """`models` gives each model's cost and the accuracy that it tends to. INT8 is twice as fast as FP32."""

    models: dict
    broken: tuple = ()  # pairs of a kind of stage and a model
    int8_keeps: float = 1.0
    tail: float = 1.2  # a full timing's p99 over its p50
    store: dict = field(default_factory=dict)

    def search(self, minutes, **keys):
        protocol = ResolvedStudy(
            name="shelf",
            dataset="/data",
            search={"minutes": minutes},
            models=[{"name": name, "weights": f"timm:{name}"} for name in self.models],
            weights={
                name: Weights(name=name, architecture=name, origin="library", preprocessing=VIEW)
                for name in self.models
            },
            **keys,
        )
        run, keys = Run(protocol), {}
        for _ in range(500):
            shown = {
                goal: one for goal, one in run.ended.items() if not stage_kind(goal.kind).sees_test_scores
            }
            run.last = policy_for(protocol).decide(run.protocol, Findings(shown))
            run.protocol = run.protocol.with_configs(run.last.configs)
            run.candidates |= {one.key: one for one in run.last.candidates}
            new = [one for one in stages_for(run.protocol, run.last.goals, None) if one.name not in keys]
            if not new:
                return run
            for stage in new:
                sources = [keys[edge.source] for edge in stage.inputs.values()]
                goal = Goal(stage.kind, Place(*(getattr(stage, part) for part in vars(Place()))))
                key = keys[stage.name] = all(sources) and hash_json([stage.kind, stage.params, sources])
                if not key or (stage.kind, stage.model) in self.broken:
                    run.ended[goal] = Ended(0, "failed" if key else "blocked", error=key and "It broke.")
                    keys[stage.name] = None
                    continue
                if key not in self.store:
                    seconds, info = self.outcome(run.protocol, goal.kind, goal.place)
                    self.store[key] = Ended(0, "done", seconds, info, result_id=len(self.store))
                    run.computed.append(goal)
                run.ended[goal] = self.store[key]
        raise AssertionError("The search does not end.")

    def ms(self, protocol, place):
        size = protocol.preprocessing(place.model, place.config).image_size
        return self.models[place.model][0] * (size / 100) ** 2 * (2.5 if place.precision == "int8" else 5)

    def score(self, protocol, model, name):
        config, seen = protocol.config(name), 0
        step = config
        while step:
            seen += step.epochs * (step.epoch_images or N_TRAIN * step.train_fraction)
            step = step.continue_from and protocol.config(step.continue_from)
        best = (
            self.models[model][1] + 0.03 * bool(config.distill_from) + 0.05 * math.log2(config.train_fraction)
        )
        return best - 0.3 / (seen / N_TRAIN) ** 0.7

    def outcome(self, protocol, kind, place):
        if kind == "audit":
            counts = {"train": N_TRAIN, "val": 300, "test": 1500}
            return 10, {"classes": ["a", "b"], "counts": counts, "made": [], "n_leaked": 0, "short_side": 300}
        if kind in ("fetch", "pack"):
            return 1, {}
        ms, config = self.ms(protocol, place), protocol.config(place.config)
        if kind == "sketch":
            fp32_ms = self.ms(protocol, Place(place.model, place.config))
            return 3, {"macs": int(fp32_ms * 7e7), "cpu_seconds": fp32_ms / 500}
        if kind in ("probe", "benchmark", "retime"):
            p99 = ms * (1.2 if kind == "probe" else self.tail)
            timing = {"p50_ms": ms, "p99_ms": p99, "p99_low_ms": 0.99 * p99, "p99_high_ms": 1.01 * p99}
            rest = {"preprocess_p99_ms": 1, "images_per_s": 1000 / ms, "engine_bytes": 10**6}
            return ms * (0.1 if kind == "probe" else 1), timing | rest
        if kind == "fine_tune":
            seconds = config.epochs * (config.epoch_images or N_TRAIN * config.train_fraction) * ms / 250
            score = self.score(protocol, place.model, place.config)
            return seconds + 6, {"val_top1": score, "lr": 0.002, "epoch_seconds": seconds}
        kept = 1 if config.qat_epochs else self.int8_keeps
        if kind == "quantize":
            layers = {"method": "mse", "equalized_layers": [], "float_layers": [], "int8_share": 1}
            return ms, layers | {"estimated_fp32_kept": kept, "collapsed": False}
        if kind == "validate":
            score = self.score(protocol, place.model, place.config) * (
                kept if place.precision == "int8" else 1
            )
            return 0.6 * ms, {"n_images": 300, "top1": score, "loss": 1 - score}
        return {"evaluate": 3 * ms, "calibrate": 2 * ms}.get(kind, 3), {}


@dataclass
class Run:
    protocol: ResolvedStudy
    ended: dict = field(default_factory=dict)
    candidates: dict = field(default_factory=dict)
    computed: list = field(default_factory=list)
    last: object = None

    @property
    def finalists(self):
        return [one for one in self.candidates.values() if not one.reason]

    @property
    def seconds(self):
        return sum({one.result_id: one.seconds for one in self.ended.values()}.values())

    def places(self, kind):
        return [goal.place for goal in self.ended if goal.kind == kind]

    def reasons(self, model):
        return " ".join(one.reason or "" for one in self.candidates.values() if one.model == model)
