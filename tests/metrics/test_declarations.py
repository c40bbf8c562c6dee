"""A requirement is one declaration, and all else follows from it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import edgeproof
from edgeproof.errors import InputError
from edgeproof.metrics import METRICS
from edgeproof.study.load import validate_study

PACKAGE, PLUGINS = Path(edgeproof.__file__).parent, Path(__file__).parent / "plugins"


def test_a_new_requirement_is_one_file(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "edgeproof")
    shutil.copy(PLUGINS / "second_guess.py", copy / "metrics" / "declared")
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
    subprocess.run([sys.executable, PLUGINS / "use_it.py"], env=os.environ | {"PYTHONPATH": path}, check=True)


@pytest.fixture(scope="module")
def sources():
    files = (file for file in PACKAGE.rglob("*") if file.suffix in (".py", ".html", ".sql", ".j2"))
    return {file.relative_to(PACKAGE).as_posix(): file.read_text("utf-8") for file in files}


def stands_as_a_requirement(key, text):
    """A key such as top1 or p99_ms also names a measured column. It counts where it means the requirement."""
    if key.startswith(("max_", "min_", "worst_")):
        return bool(re.search(rf"\b{key}\b", text))
    uses = (
        rf'Metric\(\s*"{key}"',  # its declaration
        rf'(requirements|needs|limits)("\])?(\.|\["|\.get\("|, "){key}\b',  # reading its limit
        rf'(\.key|requirement) (==|!=|in|not in) [(\[{{]?("\w+", )*"{key}"',  # telling it from the others
        rf'(METRICS\[|amount\(|requirement=)"{key}"|"{key}" (not )?in judged',
    )
    return any(re.search(use, text) for use in uses)


@pytest.mark.parametrize("key", METRICS)
def test_a_key_stands_in_at_most_three_source_files(key, sources):
    files = [name for name, text in sources.items() if stands_as_a_requirement(key, text)]
    assert any(name.startswith("metrics/declared/") for name in files) and len(files) <= 3, files


@pytest.mark.parametrize(
    ("code", "counts"),
    [
        ("protocol.requirements.top1", True),
        ('verdict.protocol["requirements"]["top1"]', True),
        ('check.requirement in ("top5", "top1")', True),
        ('metric.key == "top1"', True),
        ('{"top1": candidate.top1.value}', False),
    ],
)
def test_a_limit_that_is_read_by_its_key_counts_and_a_measured_column_does_not(code, counts):
    assert stands_as_a_requirement("top1", code) == counts


def test_a_study_is_read_without_scipy():
    """Every command reads the schema, and so does a board."""
    code = "import sys, edgeproof.study.schema; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def study(needs, **dataset):
    keys = {"name": "a", "dataset": {"path": "/data", **dataset}, "search": {}, "requirements": needs}
    return validate_study(keys, "a.yaml", None)


def test_limits_for_the_study_and_for_classes_are_listed_with_the_misses_first():
    needs = {"p99_ms": 30, "max_missed": 0.02, "classes": {7: {"max_missed": 0.005, "recall": 0.9}}}
    assert [need.as_json for need in study(needs, good="free").requirements.listed] == [
        ("max_missed", 0.02, None),
        ("max_missed", 0.005, "7"),
        ("recall", 0.9, "7"),
        ("p99_ms", 30, None),
    ]


@pytest.mark.parametrize(
    ("needs", "good", "message"),
    [
        ({"max_missed": 0.02}, [], "needs to know which parts are good"),
        ({"max_missed": "2%"}, "free", "Write a fraction"),
        ({"max_missed": 1}, "free", "0.01 for 1%"),
        ({"classes": {"free": {"max_missed": 0.1}}}, "free", '"free" is a good class'),
        ({"classes": {"crack": {"recal": 0.1}}}, "free", 'Did you mean "recall"'),
        ({"classes": {"crack": {"recall": 90}}}, "free", "classes.crack.*looks like a percentage"),
        ({"max_unknown_accepted": 0.1}, "free", "a class of defect"),
    ],
)
def test_a_requirement_that_cannot_be_measured_is_refused(needs, good, message):
    with pytest.raises(InputError, match=message):
        study(needs, good=good)
