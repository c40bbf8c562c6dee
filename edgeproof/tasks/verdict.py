"""verdict: what to ship and how sure that is. It runs last, on whatever finished, and is never reused."""

import json

from edgeproof.report.pictures import make_thumbnails, shown_paths
from edgeproof.report.rows import rows
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output, StageKind


def _work(job: Job) -> Output:
    from edgeproof.queries.evidence import load_evidence, load_manifest
    from edgeproof.report.build import build_verdict

    verdict = build_verdict(load_evidence(job.db, job.run_id))
    job.log(verdict.targets[0].decision.headline)
    shows_others = job.protocol.dataset.folds or (verdict.test and verdict.test.leaks)
    splits = ("test", "train", "val", "val_copies") if shows_others else ("test",)
    manifests = filter(None, (load_manifest(job.db, job.run_id, split) for split in splits))
    items = (item for manifest in manifests for item in manifest.images)
    thumbnails = make_thumbnails(job.image_folder, items, shown_paths(verdict))
    files = {"verdict": verdict.model_dump_json().encode(), "thumbnails": json.dumps(thumbnails).encode()}
    return Output(files=files, rows=rows(verdict))


STAGE = StageKind(
    version=2,
    work=_work,
    libraries=("scipy",),
    reusable=False,
    closing=True,
    sees_test_scores=True,
    kept_for_history=True,
)
