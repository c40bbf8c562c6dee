"""What the README and the manual tell a user to type."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from edgeproof.cli.app import build, main
from edgeproof.db.schema import VIEWS
from edgeproof.planning.plan import plan
from edgeproof.scheduler.freeze import freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study, validate_study
from examples import grocery50
from tests.support import QUICK_TIMING, make_dataset, rows, run_study, tiny_study, write_study

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
# These start servers or train. Here they are only parsed: other tests and `make wheel` run them.
RUN_ELSEWHERE = {
    "demo",
    "run",
    "retry",
    "up",
    "worker",
    "deploy",
    "doctor",
    "migrate",
    "find",
    "explain",
    "promote",
    "repeat",
    "score",
}
FLAGS_RUN_ELSEWHERE = {"--delete", "--application", "--next-study"}


def blocks(*languages):
    pattern = re.compile(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for page in PAGES for block in pattern.findall(page.read_text("utf-8"))]


def commands():
    lines = (line.removeprefix("$ ") for block in blocks("sh", "console") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("edgeproof ")]


@pytest.fixture(scope="module")
def machine():
    with Machine() as machine:
        yield machine


@pytest.fixture(scope="module")
def desk(machine, tmp_path_factory):
    """The folder and the three runs that the manual speaks of, with tiny models behind the names."""
    folder = tmp_path_factory.mktemp("desk")
    data = make_dataset(folder / "data" / "shelf")
    models = [
        {"name": name, "weights": "timm:test_resnet", "pretrained": False}
        for name in ("resnet50", "mobilenet")
    ]
    for epochs in (3, 4):
        configs = [tiny_study(data)["configs"][0] | {"epochs": epochs}]
        targets = [{"name": "cpu", "timing": QUICK_TIMING}]
        run_study(
            write_study(folder, data, name="shelf", models=models, configs=configs, targets=targets), machine
        )
    tutorial = YAML(typ="safe").load(CHECKOUT / "examples" / "rank-stability.yaml") | {"seeds": [0]}
    tutorial["models"] = [models[0] | {"name": model["name"]} for model in tutorial["models"]]
    tutorial["configs"] = [config | {"image_size": 32, "epochs": 1} for config in tutorial["configs"]]
    tutorial["targets"][0]["timing"] = QUICK_TIMING
    (folder / "study.yaml").write_text(json.dumps(tutorial))
    run_study(folder / "study.yaml", machine)
    (folder / "study.yaml").unlink()
    shutil.copy(data / "test" / "apple" / "0.png", folder / "photo.jpg")
    for name in ("theirs.csv", "ours.csv"):
        (folder / name).write_text("path,label,predicted\na.jpg,cat,cat\nb.jpg,dog,cat\nc.jpg,dog,dog\n")
    return folder


def test_every_command_parses():
    assert len(commands()) > 20
    for arguments in commands():
        build(arguments[0]).parse_args(arguments, exit_on_error=False)


def test_the_commands_run(desk, monkeypatch):
    monkeypatch.chdir(desk)
    stand_for = {"12": "1", "15": "2", "tiles": "shelf"}
    for arguments in commands():
        if arguments[0] not in RUN_ELSEWHERE and not FLAGS_RUN_ELSEWHERE & set(arguments):
            typed = [re.sub(r"^(12|15|tiles)\b", lambda hit: stand_for[hit[0]], word) for word in arguments]
            assert main(typed) == 0, typed
    assert subprocess.check_output([sys.executable, "bundle/classify.py", "photo.jpg"], text=True).startswith(
        "photo.jpg"
    )


def test_the_queries_run(desk):
    assert sum(len(rows(query)) for query in blocks("sql")) > 0


def test_the_study_fragments_are_valid(tmp_path):
    for block in blocks("yaml"):
        keys = YAML(typ="safe").load(block)
        assert validate_study(tiny_study("data") | keys, block, tmp_path).model_fields_set >= keys.keys()


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            file = page.parent / target if target else page
            assert file.exists(), (page.name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
                ], (page.name, anchor)


def test_every_view_is_in_the_manual():
    page = (CHECKOUT / "docs" / "sql.md").read_text("utf-8")
    assert [view.stem for view in VIEWS if f"`{view.stem}`" not in page] == []


@pytest.mark.parametrize(
    ("example", "trainings", "engines"),
    [("retail", 6, 18), ("rank-stability", 27, 27), ("resnet50-weights", 3, 3)],
)
def test_the_examples_plan(machine, example, trainings, engines, monkeypatch):
    monkeypatch.setattr(machine, "device", lambda runtime, ssh: None)  # no board is asked
    study = load_study(CHECKOUT / "examples" / f"{example}.yaml")
    kinds = Counter(stage.kind for stage in plan(freeze(study, example, machine)))
    assert (kinds["fine_tune"], kinds["build"], kinds["benchmark"]) == (trainings, engines, engines)


def test_grocery50_is_flattened_from_the_published_layout(tmp_path, monkeypatch):
    def make(source):
        monkeypatch.setattr(sys, "argv", ["grocery50.py", str(source), str(tmp_path / "shelf")])
        grocery50.main()

    for split, count in grocery50.IMAGES.items():
        for product, size in {"Fruit/Kiwi": count - 1, "Fruit/Pear/Anjou": 1, "Fruit/Lime": 2}.items():
            (folder := tmp_path / "dataset" / split / product).mkdir(parents=True)
            for number in range(size):
                (folder / f"{number}.jpg").touch()
    with pytest.raises(SystemExit, match="2"):
        make(tmp_path)
    make(tmp_path / "dataset")
    made = Counter("/".join(image.parts[-3:-1]) for image in tmp_path.glob("shelf/*/*/*"))
    assert (made["val/Kiwi"], made["val/Anjou"], made.total()) == (190, 1, 3324)
