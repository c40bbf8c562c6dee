"""What earlier runs have already learned from a run's test images."""

from collections import Counter
from functools import cache

from sqlalchemy import text

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.store import Store
from edgeproof.images.manifest import Manifest
from edgeproof.study.folds import in_fold
from edgeproof.verdict.evidence import EarlierRuns, Evidence, Key

_JUDGED = text("""
    SELECT c.run_id, r.study, c.candidate, c.seed_to_ship, t.threshold
    FROM candidates c
    JOIN ep_run r ON r.run_id = c.run_id
    LEFT JOIN thresholds t ON t.run_id = c.run_id AND t.candidate = c.candidate
    WHERE c.run_id < :run
    ORDER BY c.run_id
""")


def load_history(db: Database, evidence: Evidence) -> EarlierRuns:
    """It counts this study's runs that shared half of the test images, and any run with the same split."""

    @cache
    def test_split(run_id: int) -> str | None:
        return runs.artifact(db, run_id, "audit", "test")

    @cache
    def labels(manifest: str) -> dict[str, str]:
        return {item.sha256: item.label for item in Manifest.read(Store(db).fetch(manifest)).images}

    @cache
    def is_much_the_same(run_id: int) -> bool:
        """A run with folds was judged on its training images too."""
        has_folds = runs.artifact(db, run_id, "folds", in_fold("test", 2))
        manifests = test_split(run_id), has_folds and runs.artifact(db, run_id, "audit", "train")
        tested = {image for manifest in manifests if manifest for image in labels(manifest)}
        return 2 * len(tested & today.keys()) >= len(today)

    def file(
        run_id: int, key: Key, seed: int | None, threshold: float | None
    ) -> tuple[str, str, float | None]:
        """An engine with another rule is another file. A verdict on recipes names no seed."""
        place = key._asdict() | ({} if seed is None else {"seed": seed})
        engine = runs.artifact(db, run_id, "build", "payload", **place)
        return key.target, engine or str(runs.artifact(db, run_id, "build", "engine", **place)), threshold

    if (ours := test_split(evidence.run_id)) is None:
        return EarlierRuns()
    today, earlier_runs, files, last = labels(ours), set(), set(), ours
    with db.read() as connection:
        judged = connection.execute(_JUDGED, {"run": evidence.run_id}).all()
    for run_id, study, name, seed, threshold in judged:
        theirs = test_split(run_id)
        if theirs and study == evidence.protocol.name and is_much_the_same(run_id):
            files.add(file(run_id, Key(*name.split("/")), seed, threshold))
            earlier_runs.add(run_id)
            last = theirs
        elif theirs == ours:
            earlier_runs.add(run_id)
    for key, trial in evidence.trials.items():
        rule = trial.shipped.fitted and trial.shipped.fitted.rule
        files.discard(file(evidence.run_id, key, trial.shipped.seed, rule.threshold if rule else None))
    return EarlierRuns(
        n_runs=len(earlier_runs),
        n_files=Counter(target for target, *_ in files),
        n_relabelled=sum(today.get(image, label) != label for image, label in labels(last).items()),
    )
