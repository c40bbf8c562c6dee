"""Which file `export` hands over. It reads the stored verdict, and decides nothing a second time."""

from dataclasses import dataclass

from edgeproof.errors import InputError
from edgeproof.report.naming import find_candidate
from edgeproof.verdict.candidates import assess, void_for_leaks
from edgeproof.verdict.evidence import Evidence, Key, Trial
from edgeproof.verdict.schema import Candidate, Verdict


@dataclass(frozen=True)
class Shipment:
    key: Key
    runtime: str
    seed: int
    recommended: bool
    trial: Trial | None
    """That seed alone. None where the run did not measure this precision on this runtime."""
    own: Candidate | None
    """That seed's scores and checks."""
    release: int | None = None
    """Its number, if this file has been promoted."""


def plan_shipment(
    evidence: Evidence,
    verdict: Verdict,
    name: str | None,
    precision: str | None,
    runtime: str | None,
    seed: int | None = None,
) -> Shipment:
    """The recommendation, as far as the user's wishes leave it open. `seed` is that of a release."""
    stored = {one.name: one for target in verdict.targets for one in target.candidates}
    basis = find_candidate(evidence, name) if name else _default(evidence, verdict, precision, runtime)
    runtime = runtime or evidence.protocol.target(basis.target).runtime
    wanted = basis._replace(precision=precision or basis.precision)
    hosts = [target.name for target in evidence.protocol.targets if target.runtime == runtime]
    hosts.sort(key=lambda host: host != basis.target)
    key = next((key for host in hosts if str(key := wanted._replace(target=host)) in stored), None)
    if key is None:
        return Shipment(wanted, runtime, stored[str(basis)].seed_to_ship, False, None, None)

    candidate = stored[str(key)]
    seed = candidate.seed_to_ship if seed is None else seed
    trial, is_chosen = evidence.trials[key].only(seed), seed == candidate.seed_to_ship
    own = _file_of(candidate) if is_chosen and verdict.judge == "file" else _assess_alone(evidence, trial)
    own.scope = candidate.scope
    recommended = is_chosen and any(target.recommended is candidate for target in verdict.targets)
    return Shipment(key, runtime, seed, recommended, trial, own)


def _file_of(candidate: Candidate) -> Candidate:
    seeds = [one for one in candidate.seeds if one.seed == candidate.seed_to_ship]
    return candidate.model_copy(update={**dict(candidate.judged), "seeds": seeds, "missing_seeds": []})


def _assess_alone(evidence: Evidence, trial: Trial) -> Candidate:
    """For a file that the verdict has not checked: it judged recipes, or chose another seed."""
    holdout = evidence.holdout
    assert holdout  # It has a candidate.
    # The candidate was picked on these test images, so its bounds still allow for all its rivals.
    own = assess(evidence, holdout, trial, holdout.judged(), len(evidence.on(trial.key.target)))
    if holdout.leaked.all():
        void_for_leaks(own)
    return _file_of(own)


def _default(evidence: Evidence, verdict: Verdict, precision: str | None, runtime: str | None) -> Key:
    suited = [target for target in verdict.targets if target.runtime == runtime and target.candidates]
    target = (suited or verdict.targets)[0]
    if target.recommended:
        return find_candidate(evidence, target.recommended.name)
    finished = [one for other in (target, *verdict.targets) for one in other.candidates]
    if not finished:
        raise InputError(
            f"Run {verdict.run_id} has no result. `edgeproof status {verdict.run_id}` shows why."
        )
    if not (precision or runtime):
        raise InputError(
            f"Run {verdict.run_id} recommends nothing. {target.decision.headline} {target.decision.reason}\n"
            f"To export one all the same, name it: --candidate {target.decision.nearest or finished[0].name}"
        )
    return find_candidate(evidence, finished[0].name)
