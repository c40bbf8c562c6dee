"""What `score` says of the field, on made-up answers."""

from dataclasses import replace

import numpy as np
import pytest

from edgeproof.images.appearance import MEASURES, WIDTH
from edgeproof.production import field_page
from edgeproof.production.field import Field, judge_field
from edgeproof.production.field_schema import FieldReport
from edgeproof.study.model_file import Profile

CLASSES = ["good", "crack"]


def answers(labels, predicted=None, decisions=None, seed=0):
    """A `Field`, and the `Profile` of test images with the same answers. All look alike, but for noise."""
    rng, n = np.random.default_rng(seed), len(labels)
    looks, confidence, predicted = (
        rng.normal(0.5, 0.1, (n, WIDTH)),
        rng.uniform(0.5, 1, n),
        predicted or labels,
    )
    field = Field(
        [f"{at}.jpg" for at in range(n)],
        np.array(labels, object),
        np.array(predicted, object),
        confidence,
        looks,
        None,
        {},
        decisions and np.array(decisions),
    )
    return field, Profile(
        labels=labels,
        predicted=predicted,
        confidence=confidence.tolist(),
        groups=[""] * n,
        decisions=decisions or [],
        appearance=dict(zip(MEASURES, looks.T.tolist(), strict=False)),
    )


def page_of(found):
    facts = dict.fromkeys(("edgeproof_version", "photographs", "folder", "study", "candidate", "sha256"), "x")
    wording = {"headline": field_page.headline(found), "reason": field_page.reason(found), "notes": []}
    origin = {"run_id": 2, "file_run_id": 1, "release": 1, "runtime": "onnxruntime", "device": "CPU"}
    return field_page.render(
        FieldReport(**dict(found), **facts, **wording, **origin, unreadable={}), {}, None
    )


@pytest.mark.parametrize(
    ("n_field", "n_test", "darker", "said", "tone"),
    [
        (300, 600, 0, "No drift is seen.", "good"),
        (90, 24, 0.05, "Cannot tell whether they have drifted.", "open"),
        (10, 600, 0, "Cannot tell whether they have drifted.", "open"),
        (300, 600, 0.1, "The photographs have drifted.", "bad"),
    ],
)
def test_no_drift_is_said_only_where_it_is_shown(n_field, n_test, darker, said, tone):
    field, _ = answers(CLASSES * (n_field // 2))
    field.looks[:, 0] -= darker
    found = judge_field(field, answers(CLASSES * (n_test // 2), seed=1)[1], CLASSES)
    assert field_page.headline(found).endswith(said) and found.tone == tone
    assert page_of(found).count('class="found"') == found.drifted  # only what has moved stands out


def test_the_headline_warns_of_a_class_that_the_file_lacks_and_it_does_not_fill_the_gallery():
    field, _ = answers([*CLASSES * 30, *["new"] * 40], ["crack", *(CLASSES * 50)[1:]])
    field.confidence[0] = 0.1
    found = judge_field(field, answers(CLASSES * 300, seed=1)[1], CLASSES)
    assert field_page.headline(found).startswith("40 of the 100 labelled photographs are of a class that")
    assert found.tone == "bad" and {mistake.label for mistake in found.mistakes} == {"good", "new"}


def test_photographs_that_were_picked_for_being_hard_give_no_claim():
    field, _ = answers(CLASSES * 24, ["good"] * 48)
    test = answers(CLASSES * 300, seed=1)[1]
    assert judge_field(field, test, CLASSES).tone == "bad"
    found = judge_field(replace(field, picked=True), test, CLASSES)
    assert (found.top1, found.drifted, found.clearly_worse, found.tone) == (0.5, False, False, "open")


def test_an_inspection_leads_with_its_misses_and_false_rejects():
    """Top-1 is the same on both sides. Only the rule's decisions differ."""
    labels = ["good"] * 200 + ["crack"] * 100
    _, test = answers(labels, decisions=["pass"] * 190 + ["reject"] * 108 + ["pass"] * 2, seed=1)
    field, _ = answers(labels, decisions=["pass"] * 190 + ["review"] * 4 + ["reject"] * 86 + ["pass"] * 20)
    found = judge_field(field, test, CLASSES, good=["good"])
    assert field_page.headline(found).startswith(
        "The miss rate is 20.0% in the field, clearly above 2.0% in the test. "
        "The false-reject rate is 3.0% in the field, against 5.0% in the test."
    )
    assert (found.tone, found.clearly_worse, found.not_sure.missed) == ("bad", False, 0.2)
    assert "passed</span>" in page_of(found)

    unlabelled = judge_field(replace(field, labels=np.full(300, "", object)), test, CLASSES, good=["good"])
    assert not unlabelled.rates and "pass for 70.0%" in field_page.reason(unlabelled)


def test_a_path_with_a_right_to_left_folder_keeps_its_order():
    field, test = answers(CLASSES, CLASSES[::-1])
    page = page_of(judge_field(replace(field, paths=["train/تفاح/0269.jpg", "b.jpg"]), test, CLASSES))
    assert "train/<bdi>تفاح</bdi>/0269.jpg" in page


@pytest.mark.parametrize(
    ("n_cracks", "darker", "drifted"), [(3, 0, False), (150, 0, False), (3, 0.1, True), (280, 0, True)]
)
def test_a_line_with_fewer_defects_than_the_test_split_has_not_drifted(n_cracks, darker, drifted):
    field, _ = answers(["good"] * (300 - n_cracks) + ["crack"] * n_cracks)
    field.looks[:, 0] -= darker
    field.looks[field.labels == "crack", 1] += 0.3  # cracks have more contrast, in the test split too
    _, test = answers(CLASSES * 300, seed=1)
    measure = list(MEASURES)[1]
    test.appearance[measure] = [x + 0.3 * (at % 2) for at, x in enumerate(test.appearance[measure])]
    assert judge_field(field, test, CLASSES, good=["good"]).drifted == drifted
