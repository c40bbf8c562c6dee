"""Evidence with known answers, made without training anything."""

from dataclasses import replace
from datetime import datetime

import numpy as np
from sqlalchemy import create_engine

from edgeproof.bundle.contents import warnings_for
from edgeproof.bundle.shipment import plan_shipment
from edgeproof.db.schema import VIEWS
from edgeproof.db.tables import metadata
from edgeproof.metrics import pass_reject
from edgeproof.metrics.outputs import Outputs
from edgeproof.planning.policies import policy_for
from edgeproof.planning.policy import Findings
from edgeproof.report.build import build_verdict
from edgeproof.report.rows import rows
from edgeproof.study.model_file import ModelFile
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.verdict.evidence import Evidence, Holdout, Key, Results, Scored
from edgeproof.verdict.schema import Figure, SearchRecord, TimingSummary, Tried

PREPROCESSING = {
    "image_size": 32,
    "resize": 36,
    "interpolation": "bilinear",
    "mean": [0.5] * 3,
    "std": [0.2] * 3,
}


def make_protocol(models, configs=({"name": "base"},), targets=(), **keys):
    return ResolvedStudy.model_validate(
        {
            "name": "shelf",
            "dataset": "/data/shelf",
            "models": [{"name": name, "weights": f"timm:{name}"} for name in models],
            "weights": {name: {"name": f"timm:{name}", "preprocessing": PREPROCESSING} for name in models},
            "configs": configs,
            "targets": targets or [{"name": "orin", "precisions": ["fp32"]}],
            **keys,
        }
    )


def make_holdout(n_images, classes=10, leaked=(), **fields):
    classes = [f"class{index}" for index in range(classes)] if isinstance(classes, int) else classes
    return Holdout(
        classes=classes,
        paths=[f"test/{index}.jpg" for index in range(n_images)],
        hashes=[f"{index:064x}" for index in range(n_images)],
        labels=np.arange(n_images) % len(classes),
        leaked=np.isin(np.arange(n_images), leaked),
        **fields,
    )


def right_on(share, n_images, seed=0):
    """Exactly that share is right. The easy images are much the same for every seed, as they really are."""
    difficulty = np.random.default_rng(n_images).normal(size=n_images)
    difficulty += 0.3 * np.random.default_rng(seed).normal(size=n_images)
    return difficulty.argsort().argsort() < round(share * n_images)


def make_timing(p99_ms, **fields):
    shape = {"0": 0.75, "5": 0.77, "25": 0.79, "50": 0.8, "75": 0.83, "95": 0.92, "99": 1, "100": 1.2}
    rate = 1000 / (0.8 * p99_ms)
    values = {
        "p50_ms": 0.8 * p99_ms,
        "p99_ms": p99_ms,
        "p99_low_ms": 0.99 * p99_ms,
        "p99_upper_ms": 1.02 * p99_ms,
        "preprocess_ms": 4.0,
        "images_per_s": Figure(value=rate, low=0.98 * rate, high=1.02 * rate),
        "percentiles_ms": {name: share * p99_ms for name, share in shape.items()},
    }
    return TimingSummary(**values | fields)


def make_trial(holdout, name, right, p99_ms=10.0, validation=None, missing_seeds=(), **timing):
    """`name` is model[/config/target/precision]. Trials of one model and config share their checkpoints."""
    key = Key(*name.split("/")) if "/" in name else Key(name, "base", "orin", "fp32")
    right = np.atleast_2d(right)
    wrong = (holdout.labels + 1 + np.arange(len(holdout.labels)) // 7 % 2) % len(holdout.classes)
    scored = [
        Scored(
            seed=seed,
            evaluation_id=seed + 1,
            checkpoint=f"{key.model}/{key.config}/{seed}",
            validation_top1=validation[seed] if validation else 0.9,
            validation_loss=0.3,
            predicted=np.where(row, holdout.labels, wrong),
            label_rank=np.where(row, 1, 2 + np.arange(len(row)) % 5),
            confidence=np.linspace(0.4, 0.99, len(row)),
            columns=np.arange(len(holdout.classes)),
        )
        for seed, row in enumerate(right)
    ]
    seeds = range(len(right))
    timings = {seed: make_timing(p99_ms, **timing) for seed in seeds} if p99_ms else {}
    return Results(key, scored, timings, dict.fromkeys(seeds, 12_000_000), missing_seeds)


def make_evidence(holdout, trials, protocol=None, fields=None, **keys):
    protocol = protocol or make_protocol(list(dict.fromkeys(trial.key.model for trial in trials)), **keys)
    by_key = {trial.key: trial for trial in trials}
    grid = [Key(*one.key) for one in policy_for(protocol).decide(protocol, Findings()).candidates]
    return Evidence(1, protocol, protocol.hash, datetime(2030, 1, 2), holdout, grid, by_key, **fields or {})


def search_evidence(trained=True, ran_out=True):
    """A search whose one finalist misses the floor on top-1, or else one that found every model too slow."""
    protocol = make_protocol(
        ["small", "medium", "large"], search={"minutes": 15}, requirements={"top1": 0.9, "p99_ms": 30}
    )
    rows = [("large", "untrained-64px", None, 45), ("large", "untrained-96px", None, 90)]
    rows += [("medium", "untrained-160px", None, 41), ("small", "untrained-224px", None, 33)]
    if trained:
        rows += [("small", "step1", 0.55, 6), ("medium", "step2", 0.62, 17), ("small", "step3", 0.74, 11)]
        rows += [("small", "step4", 0.745, 11), ("large", "step5", 0.92, 90), ("small", "base", 0.82, 24)]
    tried = [
        Tried(
            name=f"{model}/{config}/orin/fp32",
            model=model,
            config=config,
            precision="fp32",
            val_top1=top1,
            p99_ms=p99_ms,
            finalist=config == "base",
            reason=None if config == "base" else f"It was dropped as {config}.",
        )
        for model, config, top1, p99_ms in rows
    ]
    search = SearchRecord(
        target="orin", minutes=15, ran_out=ran_out, account="The search has ended.", tried=tried
    )
    holdout = make_holdout(500)
    trials = {one.key: one for one in [make_trial(holdout, "small", right_on(0.8, 500), 24)] * trained}
    return Evidence(
        1, protocol, protocol.hash, datetime(2030, 1, 2), holdout, [*trials], trials, search=search
    )


def released(classes, **fields):
    return ModelFile(
        **dict.fromkeys(("sha256", "engine", "graph", "profile"), "old"),
        study="shelf",
        run_id=1,
        release=4,
        candidate="a/base/orin/fp32",
        seed=0,
        target="orin",
        runtime="onnxruntime",
        precision="fp32",
        preprocessing=PREPROCESSING,
        classes=classes,
        top1=0.85,
        **fields,
    )


def with_production(evidence, file, trial):
    """`trial` has the results of the file in production, which is the baseline. None if it was not scored."""
    changes = {"baseline": "production", "production": {"orin": file}}
    key = Key("production", file.config, "orin", file.precision)
    return replace(
        evidence,
        protocol=evidence.protocol.model_copy(update=changes),
        production={key: replace(trial, key=key)} if trial else {},
    )


def shipped(evidence, candidate=None):
    """What `export` would write, and the warnings that would come with it."""
    verdict = build_verdict(evidence)
    shipment = plan_shipment(evidence, verdict, candidate, None, None)
    return shipment, list(warnings_for(verdict, shipment))


TILES = ["free", "crack", "fray"]


def tile_outputs(seed, gap, defects, photographs=1, bias=0.0):
    """A quarter of the parts is defective, and lies `gap` standard deviations from the good ones."""
    labels = np.concatenate([1 + np.arange(defects) % 2, np.zeros(3 * defects, int)])
    scores = np.random.default_rng(seed).normal(size=len(labels)) + gap * ((labels > 0) - 0.5) + bias
    kind = np.where(labels > 0, labels, 1 + np.arange(len(labels)) % 2)
    logits = np.column_stack([0 * scores, scores - 3 * (kind != 1), scores - 3 * (kind != 2)])
    units = np.tile(np.arange(len(labels)), photographs)
    return Outputs(logits[units], labels[units], units if photographs > 1 else None)


def inspection_evidence(requirements, gap, defects=300, seed=0, folds=None, model="net", **keys):
    dataset = {"path": "/data/tiles", "good": "free", "folds": folds}
    protocol = make_protocol([model], dataset=dataset, requirements=requirements)
    test = tile_outputs(seed, gap, defects, **keys)
    validation = tile_outputs(100 + seed, gap, defects // 2, **keys)
    fitted = pass_reject.fit(validation, TILES, ["free"], protocol.requirements.listed)
    holdout = replace(make_holdout(len(test), TILES, units=test.units), labels=test.labels)
    trial = make_trial(holdout, model, ~test.wrong)
    own = {
        "predicted": test.logits.argmax(axis=1),
        "fitted": fitted,
        "outputs": lambda: test,
    }
    return make_evidence(holdout, [replace(trial, scored=[replace(trial.scored[0], **own)])], protocol)


def in_sql(verdict):
    """A function that queries the real views, over this verdict's rows alone."""
    connection = create_engine("sqlite://").connect()
    metadata.create_all(connection)
    for view in VIEWS:
        connection.exec_driver_sql(f"CREATE VIEW {view.stem} AS {view.read_text()}")
    connection.exec_driver_sql("DROP TABLE ep_stage")
    connection.exec_driver_sql("CREATE TABLE ep_stage AS SELECT 1 AS run_id, 1 AS result_id")
    for table, found in rows(verdict).items():
        if found:
            connection.execute(table.insert(), [row | {"result_id": 1} for row in found])
    return lambda query: [tuple(row) for row in connection.exec_driver_sql(query)]
