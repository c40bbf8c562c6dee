"""Starting a study or a search, and the run that comes of it."""

import io
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruamel.yaml import YAML

from edgeproof.data.readers import Outline, outline
from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.db.query import query
from edgeproof.errors import InputError
from edgeproof.queries.verdicts import load_winner, require_verdict
from edgeproof.report import markdown, terminal
from edgeproof.report.console import PlainConsole, err
from edgeproof.study.application import ApplicationName
from edgeproof.study.load import load_study, validate_study
from edgeproof.study.runtimes import RuntimeName
from edgeproof.study.section import Precision
from edgeproof.study.writer import dataset_path, search_study, study_name
from edgeproof.system.writing import write_file
from edgeproof.verdict.schema import Verdict

if TYPE_CHECKING:
    import pandas

    from edgeproof.api.export import Export

PathLike = str | os.PathLike[str]


class RunVerdict(Verdict):
    """It prints as in a terminal, and shows its tables in a notebook."""

    @property
    def answer(self) -> str:
        """For the first target: "ship", "none_qualifies", "cannot_tell" or "keep_production"."""
        return self.targets[0].decision.answer

    @property
    def headline(self) -> str:
        return self.targets[0].decision.headline

    def __repr__(self) -> str:
        text = io.StringIO()
        terminal.show(self, PlainConsole(file=text, force_terminal=False, force_jupyter=False))
        return text.getvalue().strip()

    __str__ = __repr__

    def _repr_markdown_(self) -> str:
        return markdown.render(self)


@dataclass(frozen=True)
class StudyRun:
    run_id: int
    state: str
    """Once it has ended, "done", "failed" or "cancelled"."""

    @property
    def verdict(self) -> RunVerdict:
        """Which file to ship, and how sure that is."""
        return RunVerdict.model_construct(**dict(require_verdict(connect(), self.run_id)))

    @property
    def results(self) -> "pandas.DataFrame":
        """A row for each engine that was scored, from the view `results`."""
        return query(f"SELECT * FROM results WHERE run_id = {self.run_id:d} ORDER BY stage_id")

    def export(
        self,
        folder: PathLike,
        *,
        precision: Precision | None = None,
        application: ApplicationName | None = None,
        runtime: RuntimeName | None = None,
        candidate: str | None = None,
        weights: bool = False,
        images: bool = False,
        maps: bool = False,
    ) -> "Export":
        """Write the bundle, as `edgeproof export` does. `runtime` is that command's --for.

        Raises StageError, and writes nothing, for a file that does not qualify and is not the `candidate`.
        """
        from edgeproof.api.export import export

        return export(
            str(self.run_id),
            Path(folder).expanduser(),
            precision=precision,
            runtime=runtime,
            candidate=candidate,
            weights=weights,
            application=application,
            images=images,
            maps=maps,
        )


def run(study: PathLike | Mapping[str, Any], *, remeasure: bool = False, progress: bool = True) -> StudyRun:
    """Run what is missing of a study: the path of its file, or a mapping with the same keys.

    A mistake in the study raises InputError before any work starts. A failed stage does not raise: the other
    branches finish, and the state is "failed". Progress goes to standard error.
    """
    from edgeproof.flows import api

    if not isinstance(study, Mapping):
        return run_file(Path(study), remeasure, progress)
    ended = api.run(validate_study(study, "study", Path.cwd()), "study", Path.cwd(), remeasure, progress)
    return StudyRun(ended.run_id, ended.state)


def run_file(path: Path, remeasure: bool, progress: bool, dataset: Outline | None = None) -> StudyRun:
    from edgeproof.flows import api

    ended = api.run(load_study(path), str(path), path.absolute().parent, remeasure, progress, dataset)
    write_winner(ended.run_id, path)
    return StudyRun(ended.run_id, ended.state)


def find(
    data: PathLike,
    *,
    minutes: float = 60,
    good: str | Sequence[str] | None = None,
    region: Sequence[int] | None = None,
    folds: int | None = None,
    ssh: str | None = None,
    name: str | None = None,
    to: PathLike | None = None,
    progress: bool = True,
    **requirements: Any,
) -> StudyRun:
    """Search for the model to ship, as `edgeproof find` does: it writes the study `to` a file, and runs it.

    Any other keyword is a key of the study's `requirements`, as in `top1=0.9, p99_ms=30`.
    """
    dataset = {"good": good, "region": region, "folds": folds}
    path, listed = write_search(data, dataset, requirements, minutes, ssh, name, to)
    return run_file(path, False, progress, listed)


def open_run(name: int | str | None = None) -> StudyRun:
    """The run with that id, the latest run of the study with that name, or else the latest of all."""
    found = runs.find(connect(), None if name is None else str(name))
    return StudyRun(found.run_id, found.state)


def write_search(
    data: PathLike,
    dataset: Mapping[str, Any],
    requirements: Mapping[str, Any],
    minutes: float,
    ssh: str | None,
    name: str | None,
    to: PathLike | None,
) -> tuple[Path, Outline]:
    """List the dataset, and write a search's study. Keys of `dataset` that are None are left out."""
    data = Path(data).expanduser()
    name = name or study_name(data)
    to = Path(to or f"{name}.yaml").expanduser()
    given = {"path": dataset_path(data, to)} | {key: v for key, v in dataset.items() if v is not None}
    text = search_study(name, _plain(given), _plain(minutes), _plain(requirements), ssh)
    listed = outline(validate_study(YAML(typ="safe").load(text), "find", to.absolute().parent).dataset)
    try:
        write_file(to, text, "--to")
    except InputError as error:
        raise InputError(f"{error}{f' To run it as it is: edgeproof run {to}' * to.is_file()}") from None
    return to, listed


def write_winner(run_id: int, study: Path) -> None:
    """After a search, the plain study that reproduces its winner goes beside the search's own file."""
    if (winner := load_winner(connect(), run_id)) is None:
        return
    path = study.with_name(f"{study.stem}-winner.yaml")
    try:
        write_file(path, winner.study)
    except InputError as error:
        err.print(f"The winner's study was not written. {error}")
    else:
        err.print(f"Wrote {path}, a plain study that reproduces {winner.label}.")


def _plain(value: Any) -> Any:
    """As YAML can hold it. A notebook's numbers and lists are often numpy's."""
    return json.loads(
        json.dumps(value, default=lambda odd: odd.tolist() if hasattr(odd, "tolist") else str(odd))
    )
