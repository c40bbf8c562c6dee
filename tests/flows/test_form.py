"""A study means the same in the form, in a file, and in the parameters that a deployment has stored."""

import json

import pytest

from edgeproof.errors import InputError
from edgeproof.flows.form import from_form, study_schema
from edgeproof.flows.study import resolve_form
from edgeproof.study.load import validate_study
from edgeproof.study.paths import nearest_path
from edgeproof.study.schema import Study

LEAST = {
    "name": "shelf",
    "dataset": {"path": "/data/shelf"},
    "models": [{"name": "net", "weights": "timm:x"}],
}


def read(keys):
    return validate_study(keys, "study", folder=None)


def controls(schema):
    yield schema
    for inner in (*schema.get("properties", {}).values(), *schema.get("anyOf", ())):
        yield from controls(inner)
    if "items" in schema:
        yield from controls(schema["items"])


def test_the_form_has_every_key_and_fills_in_only_what_switches_a_search_on():
    schema = study_schema()
    assert schema["properties"].keys() == Study.model_fields.keys()
    assert schema["required"] == ["name", "dataset"]
    assert schema["properties"].pop("search")["anyOf"][1]["properties"]["minutes"]["default"] == 60
    for control in controls(schema):
        assert "default" not in control
        assert control.keys() & {"type", "enum", "anyOf"} and "$ref" not in control


def test_a_switch_stands_only_for_a_key_that_is_off_unless_set():
    keys = study_schema()["properties"]["configs"]["items"]["anyOf"][1]["properties"]
    assert keys["freeze_backbone"]["type"] == "boolean"
    assert keys["flip"]["enum"] == keys["mixed_precision"]["enum"] == [True, False, "auto"]
    assert keys["epochs"]["description"].endswith("Default: 10.")


def test_what_is_left_empty_is_left_out():
    orin = {"name": "orin", "runtime": "tensorrt"}
    empty = {"search": None, "limits": None, "configs": [], "seeds": [], "only": []}
    sent = LEAST | empty | {"targets": [orin | {"timing": None, "precisions": []}]}
    assert from_form(sent) == LEAST | {"targets": [orin]}
    assert read(from_form(sent)).targets[0].precisions == ["fp32", "fp16", "int8"]


def test_a_search_needs_no_models_and_no_configs():
    search = {"name": "shelf", "dataset": {"path": "/data/shelf"}, "search": {}}
    assert read(from_form(search | {"models": [], "configs": []})) == read(search)


@pytest.mark.parametrize("only_what_was_written", [True, False])
def test_stored_parameters_keep_their_meaning(only_what_was_written):
    """`deploy` stores what was written. The first release's form sent every key, with null for some."""
    configs = [
        {"name": "plain", "flip": False, "mixed_precision": False, "early_stopping": None, "lr": "auto"}
    ]
    targets = [{"name": "orin", "runtime": "tensorrt", "precisions": ["fp32", "int8"]}]
    study = read(LEAST | {"configs": configs, "targets": targets, "seeds": [0]})
    stored = json.loads(study.model_dump_json(exclude_unset=only_what_was_written))
    assert read(from_form(stored)).model_dump() == study.model_dump()


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        ({}, ["name", "dataset", "models"]),
        (LEAST | {"models": []}, ["models"]),
        (LEAST | {"models": [None]}, ["models[0].name", "models[0].weights"]),
    ],
)
def test_the_missing_fields_are_named(sent, named):
    with pytest.raises(InputError) as raised:
        read(from_form(sent))
    lines = str(raised.value).splitlines()
    assert [line.split(": ")[1] for line in lines] == named
    assert all("required" in line and "remove" not in line for line in lines)


def test_spaces_and_newlines_around_a_value_are_dropped_unless_a_real_path_has_them(tmp_path):
    typed = {"name": " shelf\n", "dataset": "/data/shelf \n", "prefer": "Speed "}
    assert read(LEAST | typed) == read(LEAST | {"prefer": "speed"})
    (tmp_path / "odd ").mkdir()
    assert read(LEAST | {"dataset": {"path": f"{tmp_path}/odd "}}).dataset.path == tmp_path / "odd "


@pytest.mark.parametrize("typed", ["photos/shlef", "Photos/Shelf", "fotos/shelf"])
def test_a_mistyped_path_is_told_the_one_that_exists(tmp_path, typed):
    (tmp_path / "photos" / "shelf").mkdir(parents=True)
    assert nearest_path(tmp_path / typed) == f"Did you mean {tmp_path}/photos/shelf?"
    assert nearest_path(tmp_path / "photos/x/y") == f"The nearest folder that exists is {tmp_path}/photos."


def test_one_refusal_names_a_bad_value_a_missing_folder_and_unknown_weights(home, tmp_path):
    keys = {
        "name": "three",
        "dataset": {"path": str(tmp_path / "missing")},
        "models": [{"name": "net", "weights": "timm:no_such_network"}],
        "configs": [{"name": "quick", "epochs": -1}],
    }
    with pytest.raises(InputError) as refusal:
        resolve_form(keys)
    for key in ("configs[0].epochs", "dataset.path", "models[0].weights"):
        assert f"study: {key}: " in str(refusal.value)
