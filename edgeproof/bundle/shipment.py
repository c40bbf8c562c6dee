"""Which of a run's files is meant. This reads the stored verdict, and decides nothing a second time."""

from dataclasses import dataclass

from edgeproof.errors import InputError
from edgeproof.report import words
from edgeproof.report.naming import find_candidate
from edgeproof.study.model_file import ModelFile
from edgeproof.verdict.candidates import assess, overall, void_for_leaks
from edgeproof.verdict.evidence import Evidence, Key, Results
from edgeproof.verdict.schema import Candidate, Decision, Verdict


@dataclass(frozen=True)
class Shipment:
    """One seed of one candidate, with what its run found."""

    evidence: Evidence
    verdict: Verdict
    key: Key
    runtime: str
    seed: int
    recommended: bool = False
    trial: Results | None = None
    """That seed alone. None where the run did not measure this precision on this runtime."""
    own: Candidate | None = None
    """That seed's scores and checks."""
    release: ModelFile | None = None
    """Its latest release, if it has been promoted."""
    successor: ModelFile | None = None
    """The file in production, if that has since taken its place."""
    from_release: bool = False
    """It is a release, or is to be made from one."""

    @property
    def decision(self) -> Decision:
        return next(target for target in self.verdict.targets if target.name == self.key.target).decision


def plan_shipment(
    evidence: Evidence,
    verdict: Verdict,
    name: str | None = None,
    precision: str | None = None,
    runtime: str | None = None,
    seed: int | None = None,
    target: str | None = None,
) -> Shipment:
    """The recommendation, as far as the user's wishes leave it open. `seed` is that of a release."""
    if target not in (None, *(names := [entry.name for entry in verdict.targets])):
        raise InputError(f'{verdict.study} has no target "{target}". It has {words.listed(names)}.')
    basis = find_candidate(evidence, name or _default(verdict, target, runtime, bool(precision or runtime)))
    if target and basis.target != target:
        raise InputError(f"{basis} is not on {target}. Name it as model/config/{target}/precision.")
    stored = {candidate.name: candidate for entry in verdict.targets for candidate in entry.candidates}
    runtime = runtime or evidence.protocol.target(basis.target).runtime
    wanted = basis._replace(precision=precision or basis.precision)
    hosts = [entry.name for entry in verdict.targets if entry.runtime == runtime]
    keys = [wanted._replace(target=host) for host in sorted(hosts, key=lambda host: host != basis.target)]
    key = next((key for key in keys if str(key) in stored), None)
    candidate = stored[str(key or basis)]
    seed = candidate.seed_to_ship if seed is None else seed
    if key is None:
        return Shipment(evidence, verdict, next(iter(keys), wanted), runtime, seed)

    trial, is_chosen = evidence.trials[key].only(seed), seed == candidate.seed_to_ship
    own = _file_of(candidate) if is_chosen and verdict.judge == "file" else _assess_alone(evidence, trial)
    if is_chosen and own.threshold and own.threshold.fit == "unfinished":
        _take_stored_rule(own, candidate)
    own.scope = candidate.scope
    recommended = is_chosen and any(entry.recommended is candidate for entry in verdict.targets)
    return Shipment(evidence, verdict, key, runtime, seed, recommended, trial, own)


def _file_of(candidate: Candidate) -> Candidate:
    seeds = [score for score in candidate.seeds if score.seed == candidate.seed_to_ship]
    return candidate.model_copy(update={**dict(candidate.judged), "seeds": seeds, "missing_seeds": []})


def _assess_alone(evidence: Evidence, trial: Results) -> Candidate:
    """For a file that the verdict has not checked: it judged recipes, or chose another seed."""
    holdout = evidence.holdout
    assert holdout  # It has a candidate.
    # The candidate was picked on these test images, so its bounds still allow for all its rivals.
    own = assess(evidence, holdout, trial, holdout.judged(), evidence.rivals(trial.key.target))
    if holdout.leaked.all():
        void_for_leaks(own)
    return _file_of(own)


def _take_stored_rule(own: Candidate, judged: Candidate) -> None:
    """Before the stage `fit_rule`, a file's rule and its checks were stored only in the verdict."""
    stored = {(check.requirement, check.class_name): check for check in judged.checks}
    own.threshold = judged.threshold
    own.checks = [
        stored.get((check.requirement, check.class_name), check) if check.metric.needs_rule else check
        for check in own.checks
    ]
    own.status = "missed" if own.status == "missed" else overall(own.checks)


def _default(verdict: Verdict, name: str | None, runtime: str | None, is_variant: bool) -> str:
    """Where nothing is recommended, a variant of the most accurate candidate may still qualify."""
    suited = [t for t in verdict.targets if t.name == name or (t.runtime == runtime and t.candidates)]
    target = (suited or verdict.targets)[0]
    if target.recommended:
        return target.recommended.name
    finished = [candidate for other in (target, *verdict.targets) for candidate in other.candidates]
    if not finished:
        raise InputError(
            f"Run {verdict.run_id} has no result. `edgeproof status {verdict.run_id}` shows why."
        )
    if not is_variant:
        raise InputError(
            f"Run {verdict.run_id} recommends nothing. {target.decision.headline} {target.decision.reason}\n"
            f"To take one all the same, name it: --candidate {target.decision.nearest or finished[0].name}"
        )
    return finished[0].name
