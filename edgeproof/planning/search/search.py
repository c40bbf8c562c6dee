"""Which models are tried, and which of them gets the time.

This is successive halving (Li et al., "A System for Massively Parallel Hyperparameter Tuning", 2020) with a
first rung that costs seconds. A few hundred validation images cannot rank many short trainings, and a long
training gains more than a luckier choice would. So most of the budget goes into one training on each trainer.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

from edgeproof.db.info import Info
from edgeproof.db.tables.audit import AuditInfo
from edgeproof.db.tables.search import NetworkProfile, ValidationScore
from edgeproof.db.tables.training import TrainingInfo
from edgeproof.planning.policy import Goal
from edgeproof.planning.search import sizing
from edgeproof.planning.search.budget import Budget
from edgeproof.planning.search.forecast import forecast, unfamiliarity
from edgeproof.planning.search.recipes import config_for
from edgeproof.planning.search.speed import Network, n_pixels
from edgeproof.planning.search.trials import Rung, Training, Trial, builds_slowly, enough_images, ranked
from edgeproof.report import words
from edgeproof.study.config import Config
from edgeproof.study.preprocessing import Size
from edgeproof.tasks.stage import Place

SECONDS_PER_MODEL = 240  # of the budget, for each model that is compared. Comparing one takes some 15.
FEWEST_MODELS = 3  # the catalogue's first three each suit another kind of picture
SHORT_SHARE, MOST_SHORT = 0.06, 3  # of the time for training, for each turn of short trainings


class Search:
    def __init__(self, budget: Budget, data: AuditInfo) -> None:
        self.budget, self.data, self.needs = budget, data, budget.protocol.requirements
        self.trials: list[Trial] = []
        self.doing = "Measuring what the first models cost."
        self._wants_speed = budget.protocol.prefer != "accuracy"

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
            Network(
                self.budget, model.name, config, precision, sizing.first_size(self._sizes(model.name, config))
            )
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
        are_timed = budget.has_limits and not builds_slowly(networks[0])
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
        least = 0 if may_be_tiny else n_pixels(sizing.small(sizes)[-1])
        trial = sizing.largest(network, self.data)
        if builds_slowly(network) and not (self.trials or (trial and n_pixels(trial.size) >= least)):
            # The rule of thumb is cautious, so only a timing may rule a model out.
            if not network.time(network.first_size):
                return
            trial = sizing.largest(network, self.data)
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
        usual = [size for size in sizes if n_pixels(size) <= 1.1 * sizing.USUAL_SIDE**2][-1:]
        self.trials += [
            Trial(network, size, self.data) for size in usual if 1.6 * n_pixels(size) < n_pixels(trial.size)
        ]

    def _sizes(self, model: str, base: Config) -> list[Size]:
        return sizing.sizes_for(self.budget.protocol.weights[model], base, self.data)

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
                trial.network.note(trial.size, val_top1=score.top1, p99_ms=trial.timed_p99_ms, reason=reason)
            else:
                trial.network.note(trial.size, reason=f"Its probe failed: {self.budget.cause(goal)}")
            for alike in left:
                if alike.network is trial.network:
                    alike.probe, alike.has_failed = score, score is None

    def _forecast(self, trial: Trial) -> float:
        return forecast(trial, unfamiliarity(self.trials))

    def waiting(self) -> list[Trial]:
        """Those with no full training, most promising first."""
        left = [trial for trial in self.trials if not trial.has_failed and Rung.FULL not in trial.trainings]
        untrained = [trial for trial in left if not trial.trainings]
        return [*ranked([trial for trial in left if trial.trainings]), *sorted(untrained, key=self._forecast)]

    def _is_time_for_short_trainings(self) -> bool:
        """Only if a short one nearly adapts a network. Less than that favours whichever is fastest."""
        waiting = self.waiting()
        return len(waiting) > self.budget.n_trainers and SHORT_SHARE * waiting[
            0
        ].images >= 0.75 * enough_images(self.data)

    def _train_briefly(self) -> None:
        n_trainers = self.budget.n_trainers
        while len(hopeful := self._hopeful()[: MOST_SHORT * n_trainers]) > n_trainers:
            if self._confirm(hopeful):
                self.train(hopeful, Rung.SHORT, SHORT_SHARE * hopeful[0].seconds)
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
            seconds = min(trial.seconds for trial in [waiting[0], *trained[:1]])
            if trained and (
                trained[0].training.info.ran_out or waiting[0].images_in(seconds) < enough_images(self.data)
            ):
                break
            if not trained and self._wants_speed:
                seconds = (seconds - self._lightest().closing_seconds()) / 2
            rivals = waiting[: self.budget.n_trainers]
            if self._confirm(rivals):
                if not self._wants_speed:
                    seconds = min(trial.seconds for trial in [*rivals, *trained[:1]])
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
            self.train([lightest], Rung.FULL, lightest.seconds - best.closing_seconds())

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
                self.doing = f"Timing {trial.model}, to settle its size before it is trained."
                sizing.settle(trial)
        has_shrunk = any(n_pixels(trial.size) < sizing.NEAR * pixels for trial, pixels in planned.items())
        if has_shrunk:
            self._probe()
        return not (has_shrunk or any(trial.has_failed for trial in trials))

    def train(self, trials: Sequence[Trial], rung: Rung, seconds: float, **changes: Any) -> None:
        """Side by side, as far as there are trainers. Each gets that many seconds, all told."""
        budget = self.budget
        configs = [config_for(trial, rung, seconds, self.trials, changes) for trial in trials]
        places = [
            Place(t.model, c.name, budget.protocol.seeds[0]) for t, c in zip(trials, configs, strict=True)
        ]
        for trial, config in zip(trials, configs, strict=True):
            budget.note(trial.model, config.name, trial.network.precision, p99_ms=trial.timed_p99_ms)
        length = words.minutes(60 * (configs[0].minutes or 0)) + " each" * (len(trials) > 1)
        self.doing = f"Training {words.listed(trials)} for {length}."
        if rung == Rung.FULL and not changes and trials[0].images < enough_images(self.data) / 4:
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
