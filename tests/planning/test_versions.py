"""A stage's `version` must rise when its output changes, or studies would reuse results of the old code."""

import json

import pytest

from edgeproof.tasks import KINDS, stage_kind
from tests.planning.outputs import RECORD, differs, fingerprints, unexplained

RECORDED = json.loads(RECORD.read_text())
HOW = "Then record it: python -m tests.planning.outputs"


@pytest.fixture(scope="module")
def found(tmp_path_factory, shared_dataset):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        return fingerprints(tmp_path_factory.mktemp("study"), shared_dataset)


@pytest.mark.parametrize("kind", RECORDED)
def test_the_output_is_that_of_the_version(found, kind):
    assert kind not in unexplained(RECORDED, found), f"The output of {kind} changed. Raise its version. {HOW}"
    assert found[kind]["version"] == RECORDED[kind]["version"] and not differs(RECORDED[kind], found[kind]), (
        HOW
    )


def test_every_kind_that_is_reused_is_recorded():
    # `fetch` has no output.
    assert {kind for kind in KINDS if stage_kind(kind).reusable} - {"fetch"} == RECORDED.keys()


def test_a_change_is_laid_to_the_first_kind_that_shows_it():
    def changed(kind, **keys):
        return {kind: RECORDED[kind] | {"numbers": [1.01 * one for one in RECORDED[kind]["numbers"]]} | keys}

    assert unexplained(RECORDED, RECORDED | changed("fine_tune") | changed("export")) == ["fine_tune"]
    assert unexplained(RECORDED, RECORDED | changed("fine_tune", version=99) | changed("export")) == []
