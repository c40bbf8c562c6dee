"""Adds to a run's evidence what earlier runs have to do with it: the file in production, above all."""

import json
from dataclasses import replace

import numpy as np

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.store import Store
from edgeproof.queries.history import load_history
from edgeproof.verdict.evidence import Evidence, Holdout, Outputs, Trial
from edgeproof.verdict.schema import LeakPair


def with_history(db: Database, evidence: Evidence) -> Evidence:
    run_id, protocol, holdout = evidence.run_id, evidence.protocol, evidence.holdout
    if holdout is None:
        return evidence
    evidence = replace(evidence, history=load_history(db, evidence))
    if not protocol.production:
        return evidence
    store, answers = Store(db), {}
    if seen := runs.artifact(db, run_id, "recognize", "seen"):
        holdout = _without(holdout, json.loads(store.fetch(seen).read_bytes()))
    # Without `seen`, production might be scored on its own training images. It then counts as not scored.
    for target, file in protocol.production.items() if seen else ():
        if sha256 := runs.artifact(db, run_id, "predict", "answers", target=target):
            with np.load(store.fetch(sha256)) as arrays:
                predicted = np.array(file.classes, object)[arrays["predicted"]]
            answers[target] = predicted == np.array(holdout.classes, object)[holdout.labels]
    outputs = {key: _outputs(db, run_id, trial) for key, trial in evidence.trials.items()}
    return replace(evidence, holdout=holdout, production_right=answers, outputs=outputs)


def _without(holdout: Holdout, seen: dict[str, tuple[str, str]]) -> Holdout:
    """The test images that production learned from are leaks, for every model alike."""
    found = np.array([path in seen for path in holdout.paths]) & ~holdout.leaked
    pairs = [
        LeakPair(path=path, match=f"production's {seen[path][0]}", kind=seen[path][1])
        for path in np.array(holdout.paths, object)[found]
    ]
    return replace(holdout, leaked=holdout.leaked | found, leaks=[*holdout.leaks, *pairs], n_seen=len(pairs))


def _outputs(db: Database, run_id: int, trial: Trial) -> Outputs:
    place = {"seed": trial.seed_to_ship(), **trial.key._asdict()}
    with np.load(
        Store(db).fetch(str(runs.artifact(db, run_id, "evaluate", "predictions", **place)))
    ) as arrays:
        return Outputs(arrays["classes"].tolist(), runs.artifact(db, run_id, "build", "payload", **place))
