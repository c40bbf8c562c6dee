import pytest

from edgeproof.cli.app import main
from edgeproof.errors import InputError
from edgeproof.study.load import load_study, validate_study
from tests.support import make_dataset

STUDY = """\
name: shelf
dataset:
  path: data
models:
  - {name: net, weights: "timm:resnet18.a1_in1k"}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "shelf.yaml").write_text(text, encoding)
        return load_study(tmp_path / "shelf.yaml")

    return load


def test_three_keys_are_enough_and_paths_start_at_the_file(load, tmp_path):
    study = load(STUDY)
    assert study.dataset.path == tmp_path / "data"
    assert (study.seeds, study.calibration.images, study.targets[0].runtime) == (
        [0, 1, 2],
        500,
        "onnxruntime",
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_notepad_reads_the_same(load, encoding):
    assert load(STUDY.replace("\n", "\r\n"), encoding) == load(STUDY)


def test_values_read_as_people_mean_them(load):
    study = load(
        STUDY.replace("shelf", "no")
        + "seeds: [010]\nconfigs: [{name: c, lr: 1e-3, augment: Strong}]\n"
        + "targets: [{name: t, runtime: TensorRT, precisions: [FP16, Int8]}]\n"
    )
    assert (study.name, study.seeds, study.configs[0].lr, study.configs[0].augment) == (
        "no",
        [10],
        0.001,
        "strong",
    )
    assert (study.targets[0].runtime, study.targets[0].precisions) == ("tensorrt", ["fp16", "int8"])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("seed: [1]", 'seed: unknown key. Did you mean "seeds"?'),
        ("Seeds: [1]", 'Seeds: unknown key. Did you mean "seeds"?'),
        ("configs: [{name: c, epoch: 3}]", 'configs[0].epoch: unknown key. Did you mean "epochs"?'),
        ("limits: {zzz: 3}", "limits.zzz: unknown key. The keys here are: stage_minutes"),
        ("requirements: {top1: 90}", "requirements.top1: 90 looks like a percentage. Write a fraction: 0.9."),
        ("requirements: {top1: 90%}", "requirements.top1: 90% is a percentage"),
        ("requirements: {top1: 0,9}", "If it follows a decimal comma, write a point"),
        ("requirements: {top1: true}", "requirements.top1: found true, where a number belongs"),
        ("min_gain: .nan", "min_gain: "),
        ("seeds: 3", "seeds: found 3, where a list belongs"),
        ("seeds: [1, 1]", "seeds: 1 is listed 2 times"),
        ("seeds: []", "seeds: the list is empty"),
        ("seeds:", "seeds: it has no value"),
        ("seeds: [-1]", "seeds[0]: found -1. It should be greater than or equal to 0."),
        ("configs: [{epochs: 3}]", "configs[0].name: this key is required"),
        (
            "configs: [{name: 1.10}]",
            "configs[0].name: found 1.1, where text belongs. Put the value in quotes.",
        ),
        ("configs: [{name: a/b}]", 'configs[0].name: "a/b" cannot be a name'),
        ("configs: [light]", "configs[0]: found 'light', where keys and values belong"),
        (
            "targets: [{name: t, precisions: [int4]}]",
            "targets[0].precisions[0]: found 'int4'. It should be 'fp32'",
        ),
        ("baseline: nett", 'baseline: "nett" is not in this study. Write one of: net, production.'),
        ("baseline: net/default/cpu/fp16", '"fp16" is not in this study. Write one of: fp32, int8.'),
        ("pool: studies", 'pool: The pool name "studies" is reserved'),
        ("min_gain: !!bool maybe", "it cannot be read"),
        ("min_gain:\xa00.01", "no-break space"),
        ("name: again", 'line 6: found duplicate key "name". Keep one of the two.'),
        ("limits:\n\tstage_minutes: 1", "line 7: YAML does not allow a tab here"),
        ("---\nname: second", "Keep one study per file"),
        ("seeds: !!python/object/apply:os.getcwd []", "line 6: could not determine a constructor"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, extra, message):
    with pytest.raises(InputError) as raised:
        load(f"{STUDY}{extra}\n")
    assert "shelf.yaml: " in str(raised.value) and message in str(raised.value)


def test_every_mistake_is_listed_once(load):
    with pytest.raises(InputError) as raised:
        load(STUDY.replace("models", "model") + "configs: [{name: c, lr: fast}]")
    assert [line.split(": ")[1] for line in str(raised.value).splitlines()] == ["configs[0].lr", "model"]


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)),
        "a: &a [*a]",
        "[" * 5000,
        "# " + "x" * 200_000,
    ],
    ids=["aliases", "a loop", "nesting", "bytes"],
)
def test_a_file_past_the_limits_is_refused(load, text):
    with pytest.raises(InputError, match="limit"):
        load(text)


def test_a_form_has_no_folder_for_a_relative_path():
    study = {"name": "s", "dataset": "data", "models": [{"name": "n", "weights": "timm:resnet18"}]}
    with pytest.raises(InputError, match=r"dataset\.path: .*whole path"):
        validate_study(study, "study", folder=None)


def test_init_writes_a_study_that_fits_and_never_overwrites(home, tmp_path, capsys):
    data = make_dataset(tmp_path / "shelf: 2024 #1", train=4)
    assert main(["init", str(data), "--to", str(tmp_path / "new.yaml")]) == 0
    study = load_study(tmp_path / "new.yaml")
    assert (study.dataset.path, study.name, study.calibration.images) == (data, "shelf-2024-1", 24)
    (tmp_path / "new.yaml").write_text("mine")
    assert main(["init", str(data), "--to", str(tmp_path / "new.yaml")]) == 2
    assert (tmp_path / "new.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("path: data", "path: gone"), "dataset.path: "),
        (("timm:resnet18.a1_in1k", "timm:resnet81"), "models[0].weights: "),
    ],
)
def test_run_refuses_a_bad_study_before_any_work(home, tmp_path, capsys, change, message):
    make_dataset(tmp_path / "data", train=2, val=1, test=1)
    (tmp_path / "shelf.yaml").write_text(STUDY.replace(*change))
    assert main(["run", str(tmp_path / "shelf.yaml")]) == 2
    assert f"shelf.yaml: {message}" in capsys.readouterr().err
    assert main(["status"]) == 2
    assert "no run yet" in capsys.readouterr().err


def test_a_link_to_a_dataset_stays_a_link(tmp_path):
    (tmp_path / "v3").mkdir()
    (tmp_path / "current").symlink_to("v3")
    (tmp_path / "study.yaml").write_text("name: shelf\ndataset: current\nsearch: {minutes: 5}\n")
    assert load_study(tmp_path / "study.yaml").dataset.path == tmp_path.resolve() / "current"
