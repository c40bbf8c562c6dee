"""From goals to stages: start at each goal, and follow each stage's declared inputs."""

from collections.abc import Iterable
from dataclasses import asdict

from pydantic_core import to_jsonable_python

from edgeproof.db.plans import Edge, PlannedStage
from edgeproof.planning.policies import policy_for
from edgeproof.planning.policy import Findings, Goal
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import stage_kind
from edgeproof.tasks.folds import redirected


def plan(protocol: ResolvedStudy, default_pool: str | None = None) -> list[PlannedStage]:
    """The stages that a run starts with. `default_pool` serves a study that names no pool of its own."""
    policy = policy_for(protocol)
    first = policy.decide(protocol, Findings())
    return stages_for(
        protocol.with_configs(first.configs), [*first.goals, Goal(policy.closing)], default_pool
    )


def stages_for(
    protocol: ResolvedStudy, goals: Iterable[Goal], default_pool: str | None
) -> list[PlannedStage]:
    """Each stage comes after its inputs."""
    stages: dict[Goal, PlannedStage] = {}

    def add(wide: Goal) -> str:
        goal = wide.narrowed()
        if goal not in stages:
            kind, place = stage_kind(goal.kind), goal.place
            declared = {
                role: redirected(needed, place) for role, needed in kind.inputs(protocol, place).items()
            }
            inputs = {
                role: Edge(add(Goal(needed.kind, needed.place)), needed.output, needed.keyed)
                for role, needed in declared.items()
            }
            target = protocol.target(place.target) if place.target else None
            device = target if kind.runs_on == "target" else None
            source = protocol.released(place.config) or protocol.weights.get(str(place.model))
            stages[goal] = PlannedStage(
                kind=kind.name,
                name=stage_name(goal),
                params=to_jsonable_python(kind.params(protocol, place)),
                inputs=inputs,
                closing=kind.closing,
                weights=source.name if source and place.model else None,
                runtime=target.runtime if target else None,
                pool=(device and device.pool) or protocol.pool or default_pool,
                ssh=device.ssh if device else None,
                **asdict(place),
            )
        return stages[goal].name

    for goal in goals:
        add(goal)
    return list(stages.values())


def stage_name(goal: Goal) -> str:
    """For example `build mobilenet/light/seed1 orin int8`."""
    place = goal.place
    trained = [place.model, place.config, None if place.seed is None else f"seed{place.seed}"]
    parts = [goal.kind, "/".join(filter(None, trained)), place.target, place.precision, place.split]
    return " ".join(filter(None, parts))
