"""The example notebook, and the functions that it uses."""

import ast
import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import edgeproof
from edgeproof.api.runs import write_search
from edgeproof.data import readers
from edgeproof.study import schema
from edgeproof.study.load import load_study
from tests.support import CLASSES, QUICK_TIMING, tiny_study

NOTEBOOK = Path(__file__).parents[2] / "examples" / "notebook.ipynb"


async def execute(notebook, **parameters):
    """As Jupyter does, inside an event loop. Returns the names, and what each cell shows."""
    names, shown = {}, []
    for cell in (cell for cell in json.loads(notebook.read_text())["cells"] if cell["cell_type"] == "code"):
        code = ast.parse("".join(cell["source"]))
        last = code.body.pop() if isinstance(code.body[-1], ast.Expr) else None
        exec(compile(code, notebook.name, "exec"), names)
        shown += [eval(ast.unparse(last), names)] if last else []
        names |= parameters if "parameters" in cell["metadata"].get("tags", ()) else {}
    return names, shown


@pytest.fixture(scope="module")
def notebook(tmp_path_factory, shared_dataset):
    """The search is given a tiny model in place of the catalogue's, which it would download."""
    folder, fill_in = tmp_path_factory.mktemp("notebook"), schema.with_search_defaults
    tiny = {key: tiny_study(shared_dataset)[key] for key in ("models", "configs")}
    tiny["targets"] = [{"name": "cpu", "precisions": ["fp32"], "timing": QUICK_TIMING, "threads": 1}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        patch.setattr(
            schema, "with_search_defaults", lambda keys: fill_in(keys if "models" in keys else keys | tiny)
        )
        patch.setattr(readers, "list_dataset", listing := Mock(wraps=readers.list_dataset))
        patch.chdir(folder)
        names, shown = asyncio.run(execute(NOTEBOOK, data=str(shared_dataset), requirements={"top1": 0.2}))
        assert listing.call_count == 1  # and once by the audit, in its own process
        yield folder, names["run"], shown


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::pytest.PytestUnraisableExceptionWarning")
def test_the_notebook_goes_from_a_folder_to_a_prediction(notebook):
    folder, run, (verdict, results, exported, prediction) = notebook
    assert (run.state, verdict.answer, verdict.qualifies) == ("done", "ship", True)
    assert (
        verdict.headline in str(verdict)
        and len(repr(verdict)) < 2000
        and "| --- |" in verdict._repr_markdown_()
    )
    assert results["top1"].max() == pytest.approx(exported.metrics["checkpoint"]["top1"]["value"])
    assert prediction.decision == "answer" and list(prediction.probabilities) == list(CLASSES)
    assert prediction.confidence == max(prediction.probabilities.values())
    assert edgeproof.open_run(verdict.study) == run
    assert load_study(folder / f"{verdict.study}-winner.yaml").search is None


def test_load_needs_no_torch_no_prefect_and_no_home(notebook, shared_dataset, tmp_path):
    code = (
        "import sys; sys.modules.update(torch=None, prefect=None, sqlalchemy=None); import edgeproof;"
        "print(edgeproof.load(sys.argv[1]).predict(sys.argv[2]).label)"
    )
    command = [sys.executable, "-c", code, notebook[0] / "bundle", shared_dataset / "test/apple/0.png"]
    printed = subprocess.check_output(command, env=os.environ | {"EDGEPROOF_HOME": str(tmp_path / "home")})
    assert printed.decode().strip() == notebook[2][-1].label and not (tmp_path / "home").exists()


def test_mistakes_name_their_cause(notebook, shared_dataset):
    with pytest.raises(edgeproof.InputError, match='Did you mean "top1"'):
        edgeproof.find(shared_dataset, top_1=0.9)
    with pytest.raises(edgeproof.InputError, match="fp32, fp16, int8"):
        notebook[1].export("other", precision="INT4")
    with pytest.raises(edgeproof.InputError, match="not a whole bundle"):
        edgeproof.load("nowhere")


def test_a_search_takes_numpys_numbers(home, shared_dataset, tmp_path):
    dataset, needs = (
        {"region": np.array([0, 0, 32, 32]), "good": ("apple",)},
        {"max_missed": np.float32(0.25)},
    )
    path, _ = write_search(shared_dataset, dataset, needs, np.int64(5), None, "a", tmp_path / "a.yaml")
    study = load_study(path)
    assert (study.dataset.region, study.requirements.max_missed) == ((0, 0, 32, 32), 0.25)


def test_the_public_names_are_listed_and_documented():
    assert {"find", "run", "load", "query", "compare"} <= set(dir(edgeproof))
    assert all(getattr(edgeproof, name).__doc__ for name in edgeproof.__all__)
