"""Reads all that a run found into the plain values that a verdict is made from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import select

from edgeproof.comparing.differences import StoredRun
from edgeproof.db import plans, rows, runs
from edgeproof.db.connect import Database
from edgeproof.db.info import Info
from edgeproof.db.rows import StageRow
from edgeproof.db.store import Store
from edgeproof.db.tables.audit import AuditInfo, image_slice, leak
from edgeproof.db.tables.core import attempt, output, result, stage
from edgeproof.db.tables.quantization import Int8Info
from edgeproof.db.tables.scores import ValidationInfo
from edgeproof.db.tables.threshold import RuleInfo
from edgeproof.db.tables.timing import EngineInfo
from edgeproof.db.tables.training import TrainingInfo, epoch
from edgeproof.errors import StageError
from edgeproof.images.manifest import Manifest
from edgeproof.metrics.outputs import Outputs
from edgeproof.metrics.rule import DecisionRule, FittedRule
from edgeproof.queries.history import load_history
from edgeproof.queries.search import load_search
from edgeproof.queries.stored import load_json
from edgeproof.queries.timings import load_timing
from edgeproof.stats.units import units_of
from edgeproof.study.folds import further_folds, in_fold, split_fold
from edgeproof.study.model_file import PRODUCTION, ModelFile
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.verdict.evidence import Curve, Evidence, Fold, Holdout, Key, Results, Scored
from edgeproof.verdict.schema import Environment, Failure, LeakPair, Note


@dataclass(frozen=True)
class _Stage(StageRow):
    """With the facts of its result and of the attempt that made it. They are None unless it is done."""

    result_id: int
    info: dict[str, Any]
    host: str
    device: str | None
    device_id: str | None
    libraries: dict[str, str]
    edgeproof_version: str


def load_evidence(db: Database, run_id: int) -> Evidence:
    reader = _RunReader(db, run_id)
    protocol, run = reader.protocol, reader.run
    holdout = reader.holdout()
    references, trials = {}, {}
    production: dict[Key, Results] = {}
    if holdout:
        for planned in reader.candidates:
            key, seeds = Key(*planned.key), planned.seeds
            if key[:2] not in references and (scored := reader.scored("reference", key[:2], seeds, holdout)):
                references[key.model, key.config] = scored
            if (trial := reader.trial(key, seeds, holdout)).scored:
                trials[key] = replace(trial, folds=reader.folds(key, seeds[0]))
        # Without `seen`, production might be scored on its own training images. It then counts as not scored.
        if (seen := load_json(db, run_id, "recognize", "seen")) is not None:
            holdout = _without(holdout, seen)
            for file in protocol.production.values():
                production |= {trial.key: trial for trial in reader.released(file, holdout)}
        n_foreign = len(reader.classes) - len(holdout.classes)
        holdout = replace(holdout, classes=list(reader.classes), n_foreign=n_foreign)
    audit = reader.stage("audit")
    # A search leaves stages of models and configs that it went on without.
    places = {(entry.model, config) for entry in reader.candidates for config in (None, entry.config)}
    places |= {key[:2] for key in production}
    relevant = [row for row in reader.stages if row.model is None or (row.model, row.config) in places]
    evidence = Evidence(
        run_id=run_id,
        protocol=protocol,
        protocol_hash=run.protocol_hash,
        started_at=run.started_at,
        holdout=holdout,
        candidates=[Key(*planned.key) for planned in reader.candidates],
        trials=trials,
        references=references,
        failures=list(_failures(reader.stages)),
        warnings=list(_warnings(relevant)),
        environments=_environments(relevant),
        weights_hashes={
            str(row.model): sha256
            for row in reader.done.values()
            if row.kind == "fine_tune" and (sha256 := TrainingInfo(**row.info).weights_sha256)
        },
        short_side=AuditInfo(**audit.info).short_side if audit else None,
        git_commit=run.git_commit,
        curves=reader.curves(),
        search=load_search(db, run_id, protocol),
        production=production,
    )
    return replace(evidence, history=load_history(db, evidence)) if holdout else evidence


def load_stored_run(db: Database, run_id: int) -> StoredRun:
    """With every split's images, which a verdict has no need of."""
    manifests = {split: load_manifest(db, run_id, split) for split in ("train", "val", "test")}
    splits = {split: manifest.images if manifest else [] for split, manifest in manifests.items()}
    return StoredRun(load_evidence(db, run_id), splits)


def load_manifest(db: Database, run_id: int, split: str) -> Manifest | None:
    sha256 = runs.artifact(db, run_id, "audit", split)
    return Manifest.read(Store(db).fetch(sha256)) if sha256 else None


class _RunReader:
    def __init__(self, db: Database, run_id: int) -> None:
        self.db, self.store = db, Store(db)
        made_on = [
            attempt.c[name] for name in ("host", "device", "device_id", "libraries", "edgeproof_version")
        ]
        with db.read() as connection:
            self.run = runs.get(connection, run_id)
            self.candidates = [entry for entry in plans.candidates(connection, run_id) if not entry.reason]
            self.stages = rows.every(
                _Stage,
                connection,
                select(stage, result.c.info, *made_on)
                .outerjoin(result, result.c.result_id == stage.c.result_id)
                .outerjoin(attempt, attempt.c.attempt_id == result.c.attempt_id)
                .where(stage.c.run_id == run_id, ~stage.c.closing)
                .order_by(stage.c.stage_id),
            )
            files = select(output).join(stage, stage.c.result_id == output.c.result_id)
            self.outputs = {
                (row.result_id, row.name): row.sha256
                for row in connection.execute(files.where(stage.c.run_id == run_id, stage.c.kind != "pack"))
            }
        self.protocol = ResolvedStudy.model_validate(self.run.protocol)
        self.done = {
            (row.kind, row.model, row.config, row.seed, row.target, row.precision): row
            for row in self.stages
            if row.state == "done" and (row.split in (None, "test", "unknown_test") or row.kind == "validate")
        }
        self.manifest = load_manifest(db, run_id, "test")
        # The dataset's classes, then any others that a model can predict.
        self.classes = {name: at for at, name in enumerate(self.manifest.classes if self.manifest else ())}
        # The audit's units, by path. A run of an earlier release has none.
        self._parts = load_json(db, run_id, "audit", "units") or {}

    def stage(self, kind: str, key: Sequence[str] = (), seed: int | None = None) -> _Stage | None:
        """That stage if it is done. `key` is a candidate's, or only its model and config."""
        model, config, target, precision = (key[at] if at < len(key) else None for at in range(4))
        return self.done.get((kind, model, config, seed, target, precision))

    def _file(self, row: _Stage, name: str) -> Path:
        return self.store.fetch(self.outputs[row.result_id, name])

    def _holdout(self, manifest: Manifest, pairs: Sequence[tuple[int, int]] = ()) -> Holdout:
        """`pairs` are further images that count as one."""
        paths = [item.path for item in manifest.images]
        return Holdout(
            classes=manifest.classes,
            paths=paths,
            hashes=[item.sha256 for item in manifest.images],
            labels=np.array([self.classes[item.label] for item in manifest.images]),
            leaked=np.zeros(len(paths), bool),
            units=units_of([str(self._parts.get(path, "")) for path in paths], pairs=pairs),
        )

    def folds(self, key: Key, seed: int) -> list[Fold] | None:
        """None unless the study has further folds, and all of them have finished."""
        found = []
        for fold in further_folds(self.protocol.dataset.folds):
            if not (stored := load_json(self.db, self.run.run_id, "folds", in_fold("test", fold))):
                return None
            holdout = self._holdout(Manifest.model_validate(stored))
            files = self.scored("evaluate", key._replace(config=in_fold(key.config, fold)), [seed], holdout)
            if not files or (self.protocol.needs_rule and not files[0].fitted):
                return None
            found.append(Fold(holdout, files[0]))
        return found or None

    def holdout(self) -> Holdout | None:
        if not (self.manifest and self.manifest.images and (audit := self.stage("audit"))):
            return None
        position = {item.path: index for index, item in enumerate(self.manifest.images)}
        with self.db.read() as connection:
            pairs = connection.execute(select(leak).filter_by(result_id=audit.result_id, split="test")).all()
            cells = connection.execute(select(image_slice).filter_by(result_id=audit.result_id)).all()
        pairs = sorted(
            (pair for pair in pairs if pair.path in position),
            key=lambda pair: (pair.path, -(pair.similarity or 0), pair.kind, pair.match),
        )
        leaks = [LeakPair(path=pair.path, match=pair.match, kind=pair.kind) for pair in pairs if pair.leaked]
        leaked = np.zeros(len(position), bool)
        leaked[[position[pair.path] for pair in leaks]] = True
        copies = [(position[pair.path], position[pair.match]) for pair in pairs if pair.match in position]
        slices: dict[str, list[str]] = defaultdict(lambda: [""] * len(position))
        groups: dict[str, list[int]] = defaultdict(list)
        for cell in (cell for cell in cells if cell.path in position):
            if cell.slice != "group":
                slices[cell.slice][position[cell.path]] = cell.value
            elif cell.value:
                groups[cell.value].append(position[cell.path])
        together = [(first, other) for first, *others in groups.values() for other in others]
        return replace(
            self._holdout(self.manifest, copies + together),
            leaked=leaked,
            slices=dict(sorted(slices.items())),
            leaks=leaks,
            grouped=bool(together),
        )

    def curves(self) -> dict[tuple[str, str, int], Curve]:
        query = (
            select(stage.c.model, stage.c.config, stage.c.seed, epoch.c.val_top1, epoch.c.val_loss)
            .join(epoch, epoch.c.result_id == stage.c.result_id)
            .where(stage.c.run_id == self.run.run_id, stage.c.kind == "fine_tune")
            .where(epoch.c.val_top1.is_not(None), epoch.c.val_loss.is_not(None))
            .order_by(epoch.c.epoch)
        )
        points = defaultdict(list)
        with self.db.read() as connection:
            for model, config, seed, top1, loss in connection.execute(query):
                points[model, config, seed].append((top1, loss))
        return {place: Curve(*zip(*found, strict=True)) for place, found in points.items()}

    def _with_rule(self, scored: Scored, row: _Stage, key: Sequence[str]) -> Scored:
        """Adds its rule and its logits, if every stage that the rule is fitted and judged on has finished."""
        fit, unknown = (self.stage(kind, key, scored.seed) for kind in ("fit_rule", "unknown"))
        file = self.protocol.released(key[1])
        fitted = self._shipped_rule(file) if file else RuleInfo(**fit.info).fitted if fit else None
        needs_unknown = self.protocol.scores_unknown_objects and not split_fold(key[1])[1]
        if fitted is None or (needs_unknown and unknown is None):
            return scored

        def outputs() -> Outputs:
            objects = Outputs.read(self._file(unknown, "logits")) if unknown else None
            return replace(Outputs.read(self._file(row, "logits")), unknown=objects)

        return replace(scored, fitted=fitted, outputs=outputs)

    def _shipped_rule(self, file: ModelFile) -> FittedRule | None:
        """A file without a rule always answers. One that was not made for an inspection cannot do one."""
        rule = file.rule or DecisionRule(score="probability", temperature=1, threshold=0)
        suits = self.protocol.needs_rule and rule.inspects == bool(self.protocol.dataset.good)
        return FittedRule(fit="holds", rule=rule) if suits else None

    def released(self, file: ModelFile, holdout: Holdout) -> Iterator[Results]:
        """Its own trial, and its FP32 graph's, as far as they were scored."""
        checkpoint = file.checkpoint or file.fp32_graph or file.graph
        for precision in {file.precision, "fp32"}:
            trial = self.trial(Key(PRODUCTION, file.config, file.target, precision), [file.seed], holdout)
            for scored in trial.scored:
                columns = scored.columns[: len(file.classes)]  # `evaluate` added the classes that it lacks
                yield replace(trial, scored=[replace(scored, checkpoint=checkpoint, columns=columns)])

    def trial(self, key: Key, seeds: Sequence[int], holdout: Holdout) -> Results:
        def by_seed(kind: str) -> dict[int, _Stage]:
            return {seed: row for seed in seeds if (row := self.stage(kind, key, seed))}

        scored = self.scored("evaluate", key, seeds, holdout)
        # Runs from before the stage `validate` keep the score that training gave, which is in floating point.
        if validated := {seed: ValidationInfo(**row.info) for seed, row in by_seed("validate").items()}:
            for at, file in enumerate(scored):
                info = validated.get(file.seed, ValidationInfo())
                scored[at] = replace(file, validation_top1=info.top1, validation_loss=info.loss)
        have, lacking = (
            {file.checkpoint for file in scored},
            [s for s in seeds if s not in by_seed("evaluate")],
        )
        timed = by_seed("benchmark") | by_seed("retime")  # a longer timing replaces one that left p99 open
        with self.db.read() as connection:
            timings = {seed: load_timing(connection, row.result_id) for seed, row in timed.items()}
        return Results(
            key,
            scored,
            timings,
            sizes={seed: EngineInfo(**row.info).engine_bytes for seed, row in by_seed("build").items()},
            collapsed=any(
                Int8Info(**row.info).collapsed
                for row in self.done.values()
                if (row.kind, row.model, row.config, row.target) == ("quantize", *key[:3])
            ),
            missing_seeds=[seed for seed in lacking if self._checkpoint(key, seed)[0] not in have],
        )

    def scored(self, kind: str, key: Sequence[str], seeds: Sequence[int], holdout: Holdout) -> list[Scored]:
        """Seeds with one and the same checkpoint count once: their agreement says nothing."""
        found: dict[str, Scored] = {}
        for seed in seeds:
            row, (checkpoint, validation) = self.stage(kind, key, seed), self._checkpoint(key, seed)
            if row is None or checkpoint in found:
                continue
            with np.load(self._file(row, "predictions")) as arrays:
                # A model's outputs may come in any order, so they are joined to our classes by name.
                places = [
                    self.classes.setdefault(name, len(self.classes)) for name in arrays["classes"].tolist()
                ]
                ours = np.array(places, np.int32)
                if not np.array_equal(ours[arrays["label"]], holdout.labels):
                    raise StageError(f"The predictions of {row.name} are not for this run's test images.")
                answers = (
                    ours[arrays["predicted"]],
                    arrays["label_rank"].astype(np.int32),
                    arrays["confidence"],
                )
            built = self.stage("build", key, seed)
            graph = self.outputs.get((built.result_id, "graph")) if built else None
            file = Scored(seed, row.result_id, checkpoint, validation, *answers, ours, graph=graph)
            found[checkpoint] = self._with_rule(file, row, key)
        return list(found.values())

    def _checkpoint(self, key: Sequence[str], seed: int) -> tuple[str, float | None]:
        """The hash of the weights that ship, and their validation score. An ONNX file has no training."""
        for kind, name in (("qat", "weights"), ("fine_tune", "weights"), ("export", "onnx")):
            if row := self.stage(kind, key[:2], seed):
                return self.outputs[row.result_id, name], TrainingInfo(**row.info).val_top1
        return "", None


def _without(holdout: Holdout, seen: dict[str, tuple[str, str]]) -> Holdout:
    """The test images that production learned from are leaks, for every model alike."""
    found = np.array([path in seen for path in holdout.paths]) & ~holdout.leaked
    pairs = [
        LeakPair(path=path, match=f"production's {seen[path][0]}", kind=seen[path][1])
        for path in np.array(holdout.paths, object)[found]
    ]
    return replace(holdout, leaked=holdout.leaked | found, leaks=[*holdout.leaks, *pairs], n_seen=len(pairs))


def _failures(stages: Sequence[_Stage]) -> Iterator[Failure]:
    for row in stages:
        if row.state == "failed":
            cause = (row.error or "").strip()
            yield Failure(stage_id=row.stage_id, stage=row.name, target=row.target, error=cause)


def _warnings(stages: Sequence[_Stage]) -> Iterator[Note]:
    # A doubt about how a model reads its images outweighs any other warning.
    for row in sorted(stages, key=lambda row: row.kind != "conventions"):
        for text in Info(**row.info or {}).warnings:
            yield Note(text=text, about=row.name.split(" ", 1)[1:])


def _environments(stages: Sequence[_Stage]) -> list[Environment]:
    """One for each machine and target. A reused result names the machine and the versions that made it."""
    groups: dict[tuple[str | None, str, str | None], list[_Stage]] = defaultdict(list)
    for row in stages:
        if row.state == "done":
            groups[row.target if row.device_id else None, row.host, row.device].append(row)
    environments = []
    for (target, host, device), members in groups.items():
        versions: dict[str, set[str]] = defaultdict(set)
        for row in members:
            for name, version in {"edgeproof": row.edgeproof_version, **row.libraries}.items():
                versions[name].add(version)
        environments.append(
            Environment(
                stages=list(dict.fromkeys(row.kind for row in members)),
                target=target,
                host=host,
                device=device,
                libraries={name: ", ".join(sorted(found)) for name, found in sorted(versions.items())},
            )
        )
    return environments
