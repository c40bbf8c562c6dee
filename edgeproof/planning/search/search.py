"""Which models are tried, at which sizes, and which of them gets the time.

This is successive halving (Li et al., "A System for Massively Parallel Hyperparameter Tuning", 2020) with a
first rung that costs seconds. A few hundred validation images cannot rank many short trainings, and a long
training gains more than a luckier choice would. So most of the budget goes into one training on each trainer.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

from edgeproof.db.info import Info
from edgeproof.db.tables.audit import AuditInfo
from edgeproof.db.tables.search import NetworkProfile, ValidationScore
from edgeproof.db.tables.training import TrainingInfo
from edgeproof.metrics.declared.accuracy import TOP1
from edgeproof.metrics.declared.device import LATENCY
from edgeproof.planning.policy import Goal
from edgeproof.planning.search.budget import Budget
from edgeproof.planning.search.sizing import settle_size
from edgeproof.planning.search.speed import Network, n_pixels, sets_size, size_name
from edgeproof.planning.search.trials import Rung, Training, Trial, builds_slowly, errors, ranked, usual_side
from edgeproof.report import words
from edgeproof.study.config import Config
from edgeproof.study.preprocessing import Size, times
from edgeproof.study.search import in_catalogue, is_open
from edgeproof.tasks import costs
from edgeproof.tasks.objective import aims
from edgeproof.tasks.stage import Place

# Of a square with the input's area.
SIDES = (*range(32, 320, 16), *range(320, 641, 32))
FIRST_SIDE, USUAL_SIDE, SMALL_SIDE = 128, 224, 64
MOST_ENLARGED = 4
NEAR = 0.7  # a timing or a probe also holds for an input with this share of its pixels
SECONDS_PER_MODEL = 240  # of the budget, for each model that is compared. Comparing one takes some 15.
FEWEST_MODELS = 3  # the catalogue's first three each suit another kind of picture
SHORT_SHARE, MOST_SHORT = 0.06, 3  # of the time for training, for each turn of short trainings
SHORTEST_TRAINING = 10.0
# A training's errors fall as this power of its length, until it has had PLENTY of epochs.
LEARNING_POWER, PLENTY = 0.15, 30
REPEATS = 4  # of each image, from which a large network starts to learn it by heart
DETAIL_POWER = 0.5  # at most, errors grow as this power of how much the pictures are reduced


class Search:
    def __init__(self, budget: Budget, data: AuditInfo) -> None:
        self.budget, self.data, self.needs = budget, data, budget.protocol.requirements
        self.trials: list[Trial] = []
        self.doing = "Measuring what the first models cost."
        # A network needs about this many images, repeats included, to adapt at all.
        self.enough_images = min(max(6 * data.counts["train"], 4000), 12_000)
        self._wants_speed = budget.protocol.prefer != "accuracy"
        self._has_limits = bool(self.needs.topics & {"speed", "size"}) or self._wants_speed

    def run(self) -> None:
        self._open()
        self._probe()
        if self._is_time_for_short_trainings():
            self._train_briefly()
        self._train_in_full()

    # Models and sizes

    def _open(self) -> None:
        """Make trials of the first models that can be had and can meet the limits."""
        precisions = self.budget.target.precisions
        floats = [name for name in ("fp16", "fp32") if name in precisions]
        # INT8 is a last resort: it takes minutes to calibrate, and some networks lose accuracy in it.
        passes = [(name, False) for name in floats[:1]] + [("int8", True)] * ("int8" in precisions)
        for precision, may_be_tiny in [*passes, *((name, True) for name in floats[:1])]:
            if not self.trials:
                self._open_in(precision, may_be_tiny)

    def _open_in(self, precision: str, may_be_tiny: bool) -> None:
        protocol = self.budget.protocol
        waiting = [
            Network(self.budget, model.name, config, precision, self._first_size(model.name, config))
            for model, config in product(protocol.models, protocol.configs)
            if config.epochs and protocol.weights[model.name].library != "onnx"
            if protocol.only is None or f"{model.name}/{config.name}" in protocol.only
        ]
        affordable = int(self.budget.seconds * self.budget.n_trainers / SECONDS_PER_MODEL)
        wanted = max(affordable, FEWEST_MODELS) + self._wants_speed
        while waiting and (room := wanted - len({trial.network for trial in self.trials})) > 0:
            if self.trials and self.budget.spent > 0.15 * self.budget.seconds + 30:
                return
            networks, waiting = self._profiled(waiting[:room]), waiting[room:]
            for network in sorted(networks, key=lambda network: network.costs(network.first_size).macs):
                self._add_trials(network, may_be_tiny)

    def _profiled(self, networks: list[Network]) -> list[Network]:
        """Those that can be downloaded and built. Where builds are quick, they are timed as well."""
        budget, able = self.budget, []
        are_timed = self._has_limits and not builds_slowly(networks[0])
        fetches = {
            network: Goal("fetch", Place(network.model))
            for network in networks
            if budget.protocol.weights[network.model].origin == "library"
        }
        timings = [network.timing(network.first_size) for network in networks if are_timed]
        budget.need(*fetches.values(), *(network.profiling() for network in networks), *timings)
        for network in networks:
            network.profile = budget.get(network.profiling(), NetworkProfile)
            if network in fetches and budget.get(fetches[network], Info) is None:
                network.note(network.first_size, reason="Its weights could not be downloaded.")
            elif network.profile is None:
                network.note(
                    network.first_size, reason=f"It could not run: {budget.cause(network.profiling())}"
                )
            elif not are_timed or network.time(network.first_size):
                able.append(network)
        return able

    def _add_trials(self, network: Network, may_be_tiny: bool) -> None:
        sizes = self._sizes(network.model, network.base)
        least = 0 if may_be_tiny else n_pixels(_small(sizes)[-1])
        trial = self._largest(network)
        if builds_slowly(network) and not (self.trials or (trial and n_pixels(trial.size) >= least)):
            # The rule of thumb is cautious, so only a timing may rule a model out.
            if not network.time(network.first_size):
                return
            trial = self._largest(network)
        if trial is None or n_pixels(trial.size) < least:
            size = next(size for size in sizes if n_pixels(size) >= least)
            speed = network.speed(size)
            how = (
                "By a timing before training" if speed.is_timed else "Going by its arithmetic, with no timing"
            )
            p99_ms = speed.p99_ms if speed.is_timed else None
            network.note(size, p99_ms=p99_ms, reason=f"{how}, {speed.fault(self.needs)}.")
            return
        self.trials.append(trial)
        # Pixels beyond the usual help where details are small. Elsewhere they only cost epochs.
        usual = [size for size in sizes if n_pixels(size) <= 1.1 * USUAL_SIDE**2][-1:]
        self.trials += [
            Trial(network, size, self.data) for size in usual if 1.6 * n_pixels(size) < n_pixels(trial.size)
        ]

    def _sizes(self, model: str, base: Config) -> list[Size]:
        """Those that the pictures can fill, smallest first. A config that sets its size keeps it."""
        weights = self.budget.protocol.weights[model]
        if sets_size(base):
            return [base.preprocessing(weights).image_size]
        own = usual_side(self.data)
        most = max(own, min(MOST_ENLARGED * own, USUAL_SIDE), SMALL_SIDE)
        return list(dict.fromkeys(weights.input_size(side) for side in SIDES if side <= most))

    def _first_size(self, model: str, base: Config) -> Size:
        sizes = self._sizes(model, base)
        return min(sizes, key=lambda size: abs(n_pixels(size) - FIRST_SIDE**2))

    def _affordable(self, network: Network) -> list[Size]:
        """The sizes at which it can be trained for long enough."""
        sizes = self._sizes(network.model, network.base)
        return [
            size
            for size in sizes
            if size in _small(sizes) or self.images(Trial(network, size, self.data)) >= self.enough_images
        ]

    def _largest(self, network: Network) -> Trial | None:
        """At the largest affordable size that meets the limits."""
        sizes = self._affordable(network)
        fast = [size for size in sizes if not network.speed(size).fault(self.needs)]
        return Trial(network, fast[-1], self.data, is_held_back=fast[-1] != sizes[-1]) if fast else None

    # Time

    def precisions(self, trial: Trial) -> list[str]:
        """The files to make of it. A lower precision is only ever faster or smaller."""
        lower = self._wants_speed and "int8" in self.budget.target.precisions
        return list(dict.fromkeys([trial.network.precision, *["int8"] * lower]))

    def seconds_for(self, trial: Trial) -> float:
        """For its training, if it were the only one left on its trainer. Every fold trains it again."""
        turns = math.ceil(((self.budget.protocol.dataset.folds or 1) - 1) / self.budget.n_trainers)
        closing = self._closing_seconds(trial) + turns * self._closing_seconds(trial, is_timed=False)
        return (self.budget.left - closing) / (1 + turns)

    def _closing_seconds(self, trial: Trial, is_timed: bool = True) -> float:
        seconds = costs.closing_seconds([trial.workload(name) for name in self.precisions(trial)], is_timed)
        if is_timed and trial.is_timed_in_full:
            seconds -= costs.COSTS["benchmark"](trial.workload()).core_seconds
        return seconds

    def images(self, trial: Trial) -> float:
        return trial.images_in(self.seconds_for(trial))

    # Rungs

    def _probe(self) -> None:
        """Once for each network, at its smaller size: between two sizes, a probe shows mostly noise."""
        left = [trial for trial in self.trials if not trial.has_failed]
        if len(left) < 2:
            return
        probed = list({trial.network: trial for trial in left}.values())
        self.doing = f"Comparing the frozen features of {words.listed(probed, len(probed))}."
        goals = [Goal("objective", Place(trial.model, trial.network.at(trial.size).name)) for trial in probed]
        self.budget.need(*goals)
        for trial, goal in zip(probed, goals, strict=True):
            if score := self.budget.get(goal, ValidationScore):
                reason = "It was compared by a probe on its frozen features."
                trial.network.note(trial.size, val_top1=score.top1, p99_ms=_timed(trial), reason=reason)
            else:
                trial.network.note(trial.size, reason=f"Its probe failed: {self.budget.cause(goal)}")
            for alike in left:
                if alike.network is trial.network:
                    alike.probe, alike.has_failed = score, score is None

    def _forecast(self, trial: Trial) -> float:
        """Its errors after training, up to a factor that all trials share."""
        weights = self.budget.protocol.weights[trial.model]
        listed = in_catalogue(weights)
        plenty = PLENTY * min(self.data.counts["train"], 2000)
        hurry: float = max(plenty / self.images(trial), 1) ** LEARNING_POWER
        # On unfamiliar pictures, pretraining counts for less, and the label mostly lies in small details.
        # Fine-tuning can find those only if the input keeps them.
        unfamiliar = self._unfamiliarity()
        if_familiar, if_not = listed.probe_factors if listed else (1, 1)
        gain = math.pow(if_familiar, 1 - unfamiliar) * math.pow(if_not, unfamiliar)
        blur = math.pow(max(trial.reduction, 1), DETAIL_POWER * unfamiliar)
        # The nearer the probes are to guessing, the more of their differences is luck.
        probed = math.pow(errors(trial.probe), 1 - unfamiliar / 2) if trial.probe else 1
        return probed * hurry * gain * blur

    def _unfamiliarity(self) -> float:
        """0 where some network's frozen features tell the classes apart, and 1 where all of them guess."""
        loss = min((trial.probe.loss for trial in self.trials if trial.probe), default=0)
        return min(loss / math.log(max(len(self.data.classes), 2)), 1)

    def waiting(self) -> list[Trial]:
        """Those with no full training, most promising first."""
        left = [trial for trial in self.trials if not trial.has_failed and Rung.FULL not in trial.trainings]
        untrained = [trial for trial in left if not trial.trainings]
        return [*ranked([trial for trial in left if trial.trainings]), *sorted(untrained, key=self._forecast)]

    def _is_time_for_short_trainings(self) -> bool:
        """Only if a short one nearly adapts a network. Less than that favours whichever is fastest."""
        waiting = self.waiting()
        return (
            len(waiting) > self.budget.n_trainers
            and SHORT_SHARE * self.images(waiting[0]) >= 0.75 * self.enough_images
        )

    def _train_briefly(self) -> None:
        n_trainers = self.budget.n_trainers
        while len(hopeful := self._hopeful()[: MOST_SHORT * n_trainers]) > n_trainers:
            if self._confirm(hopeful):
                self.train(hopeful, Rung.SHORT, SHORT_SHARE * self.seconds_for(hopeful[0]))
                return

    def _hopeful(self) -> list[Trial]:
        waiting = self.waiting()
        return [trial for trial in waiting if self._forecast(trial) < 1.5 * self._forecast(waiting[0])]

    def _train_in_full(self) -> None:
        """The best on each trainer. If they reach their last epoch early, the next get what is left."""
        while waiting := self.waiting():
            trained = self.trained()
            if trained and self.budget.protocol.dataset.folds:
                break  # what is left is for its folds
            seconds = min(map(self.seconds_for, [waiting[0], *trained[:1]]))
            if trained and (
                trained[0].training.info.ran_out or waiting[0].images_in(seconds) < self.enough_images
            ):
                break
            if not trained and self._wants_speed:
                seconds = (seconds - self._closing_seconds(self._lightest())) / 2
            rivals = waiting[: self.budget.n_trainers]
            if self._confirm(rivals):
                if not self._wants_speed:
                    seconds = min(map(self.seconds_for, [*rivals, *trained[:1]]))
                self.train(rivals, Rung.FULL, seconds)
                if self._wants_speed:
                    break
        if self._wants_speed and self.trained():
            self._train_a_lighter_one(self.trained()[0])

    def _train_a_lighter_one(self, best: Trial) -> None:
        """For `prefer: speed` or `size`. The verdict then ships it, if it meets the requirements too."""
        lightest = self._lightest()
        if self.price(lightest) < 0.8 * self.price(best):
            self.trials.append(lightest)
            self.train([lightest], Rung.FULL, self.seconds_for(lightest) - self._closing_seconds(best))

    def _lightest(self) -> Trial:
        options = [
            Trial(trial.network, min(trial.size, trial.network.first_size, key=n_pixels), self.data)
            for trial in self.trials
            if not trial.has_failed
        ]
        return min(options, key=self.price)

    def price(self, trial: Trial) -> float:
        """What `prefer` would have less of."""
        return trial.speed.engine_bytes if self.budget.protocol.prefer == "size" else trial.speed.p50_ms

    def trained(self) -> list[Trial]:
        return ranked(
            [trial for trial in self.trials if Rung.FULL in trial.trainings and not trial.has_failed]
        )

    def _confirm(self, trials: Sequence[Trial]) -> bool:
        """Settle their sizes before their first training. Returns whether their ranking still holds."""
        planned = {trial: n_pixels(trial.size) for trial in trials if not trial.trainings}
        for trial in planned:
            if not trial.is_timed_in_full:
                self._confirm_speed(trial)
                self._time_in_full(trial)
        has_shrunk = any(n_pixels(trial.size) < NEAR * pixels for trial, pixels in planned.items())
        if has_shrunk:
            self._probe()
        return not (has_shrunk or any(trial.has_failed for trial in trials))

    def _confirm_speed(self, trial: Trial) -> None:
        """Time a trial that is near a limit, until its size is settled. It fails if no size will do."""
        network, build_seconds = trial.network, costs.build_seconds(self.budget.target)
        patience = 0.07 * self.budget.seconds
        while self._is_speed_in_doubt(trial) and (patience := patience - build_seconds) >= 0:
            self.doing = f"Timing {trial} before it is trained."
            if not network.time(trial.size) or (largest := self._largest(network)) is None:
                trial.has_failed = True
                return
            if trial.is_held_back or n_pixels(largest.size) < n_pixels(trial.size):
                trial.size, trial.is_held_back = largest.size, largest.is_held_back

    def _is_speed_in_doubt(self, trial: Trial) -> bool:
        network = trial.network
        if not self._has_limits or any(
            NEAR < n_pixels(trial.size) / timed < 2 - NEAR for timed in network.timings
        ):
            return False
        is_near_limit = bool(network.speed(times(trial.size, 1.3)).fault(self.needs))
        return trial.is_held_back or (is_near_limit and not builds_slowly(network))

    def _time_in_full(self, trial: Trial) -> None:
        """Where the limit on p99 is near, and builds are quick."""
        limit = self.needs.limit(LATENCY) or math.inf
        if trial.has_failed or builds_slowly(trial.network):
            return
        # It never becomes tiny, and grows only if it is the limit on speed that keeps it small.
        sizes, planned = self._sizes(trial.model, trial.network.base), n_pixels(trial.size)
        least = min(n_pixels(_small(sizes)[-1]), planned)
        most = max(n_pixels(self._affordable(trial.network)[-1]) * trial.is_held_back, planned)
        sizes = [size for size in sizes if least <= n_pixels(size) <= most]
        if len(sizes) > 1 and trial.speed.p99_ms > limit / 2:
            self.doing = f"Timing {trial.model} in full, to settle its size before it is trained."
            settle_size(trial, sizes)

    def train(self, trials: Sequence[Trial], rung: Rung, seconds: float, **changes: Any) -> None:
        """Side by side, as far as there are trainers. Each gets that many seconds, all told."""
        budget = self.budget
        configs = [self._config(trial, rung, seconds, changes) for trial in trials]
        places = [
            Place(t.model, c.name, budget.protocol.seeds[0]) for t, c in zip(trials, configs, strict=True)
        ]
        for trial, config in zip(trials, configs, strict=True):
            budget.note(trial.model, config.name, trial.network.precision, p99_ms=_timed(trial))
        length = words.minutes(60 * (configs[0].minutes or 0)) + " each" * (len(trials) > 1)
        self.doing = f"Training {words.listed(trials)} for {length}."
        if rung == Rung.FULL and not changes and self.images(trials[0]) < self.enough_images / 4:
            self.doing += " That is too short to learn much: give the search more `minutes`."
        budget.need(*(Goal("objective", place) for place in places))
        for trial, config, place in zip(trials, configs, places, strict=True):
            info = budget.get(Goal("fine_tune", place), TrainingInfo)
            score = budget.get(Goal("objective", place), ValidationScore)
            if info and score:
                trial.trainings[rung] = Training(config, info, score)
                budget.note(trial.model, config.name, trial.network.precision, val_top1=score.top1)
            else:
                trial.has_failed = True
                reason = f"Its training failed: {budget.cause(Goal('objective', place))}"
                budget.note(trial.model, config.name, trial.network.precision, reason=reason)

    def _config(self, trial: Trial, rung: Rung, seconds: float, changes: dict[str, Any]) -> Config:
        protocol, base = self.budget.protocol, trial.network.at(trial.size)
        seconds = max(seconds - costs.around_training(trial.workload()), SHORTEST_TRAINING)
        keys: dict[str, Any] = {"minutes": min(round(seconds / 60, 2), base.minutes or math.inf)}
        if rung == Rung.SHORT:
            keys["qat_epochs"] = 0
        if is_open(trial.network.base):
            images, n_train = seconds / trial.workload().seconds_to_train_on_one, self.data.counts["train"]
            listed = in_catalogue(protocol.weights[trial.model])
            keys |= {
                "lr": listed.lr if listed else "auto",
                "batch_size": 16 if min(images, base.epochs * n_train) < 40_000 else 32,
                # A training resumes from the end of an epoch, so one must not take all of the time.
                "epoch_images": max(int(images / 4), 500) if images < n_train else None,
                # Top-1 counts images, so frequent classes should keep some of their weight.
                "balance_classes": "sqrt" if {need.metric for need in aims(protocol)} == {TOP1} else "auto",
            }
            if listed and listed.learns_by_heart and images >= REPEATS * n_train:
                keys |= {"lr": listed.lr / 2, "drop_path": 0.2}
                keys |= {"mixup": 0.4, "cutmix": 1.0} if self._may_mix(trial) else {}
            # The first layers are worth their cost the sooner, the less the pictures are like their own.
            familiar = max(1 - 2 * self._unfamiliarity(), 0)
            plenty = 2 * self.enough_images ** (1 - familiar) * (PLENTY * n_train) ** familiar
            if images > plenty or trial.workload().profile.is_on_gpu:
                keys["frozen_layers"] = 0.0
        name = f"{trial.network.base.name[:40]}-{size_name(trial.size)}-{rung.name.lower()}"
        return self.budget.add_config(base, name + "-more" * bool(changes), **keys | changes)

    def _may_mix(self, trial: Trial) -> bool:
        """Mixing pictures can hide a small defect, so probes must show that labels lie in whole objects."""
        protocol = self.budget.protocol
        by_spots = [
            errors(other.probe)
            for other in self.trials
            if other.probe and protocol.weights[other.model].pooling == "spots"
        ]
        if protocol.dataset.good or self._unfamiliarity() > 0.5 or not trial.probe:
            return False
        return errors(trial.probe) < 0.9 * min(by_spots, default=0)


def _small(sizes: list[Size]) -> list[Size]:
    """Those that are tried however short the time is."""
    return [size for size in sizes if n_pixels(size) <= 1.1 * SMALL_SIDE**2] or sizes[:1]


def _timed(trial: Trial) -> float | None:
    return trial.speed.p99_ms if trial.speed.is_timed else None
