import json

import pytest

from edgeproof.cli.app import main

A = "path,label,predicted\nx/1.jpg,NA,NA\nx/2.jpg,007,007\nx/3.jpg,=b,=b\nx/4.jpg,NA,007\n"
B = "path,label,predicted\nx/4.jpg,NA,007\nx/3.jpg,=b,NA\nx/2.jpg,007,NA\nx/1.jpg,NA,NA\n"


@pytest.fixture
def compare(tmp_path, capsys):
    def run(a, b=B):
        for name, text in (("a.csv", a), ("b.csv", b)):
            (tmp_path / name).write_text(text, encoding="utf-8")
        status = main(["compare", str(tmp_path / "a.csv"), str(tmp_path / "b.csv"), "--json"])
        out, err = capsys.readouterr()
        return json.loads(out) if status == 0 else (status, err)

    return run


@pytest.mark.parametrize(
    "text",
    [
        A,
        "\ufeffOur model\n\n"
        + A.replace(",", ";").replace("path;label;predicted", "File;True label;Prediction"),
        A.replace("x/", ".\\x\\"),
        A.replace("=b", "'=b"),
    ],
)
def test_files_are_joined_by_path_however_they_were_saved(compare, text):
    result = compare(text)
    assert (result["a"]["top1"]["value"], result["difference"], result["outcome"]) == (
        0.75,
        0.5,
        "inconclusive",
    )


@pytest.mark.parametrize("marks", [("0", "1", "0", "0"), ("FALSE", "True", "", "no")])
def test_images_that_a_file_marks_as_leaked_are_left_out(compare, marks):
    result = compare("\n".join(map(",".join, zip(A.splitlines(), ("Leaked", *marks), strict=True))))
    assert (result["n_images"], result["difference_with_leaks"]["value"]) == (3, 0.5)
    assert result["difference"] == pytest.approx(1 / 3)


def test_seeds_may_come_in_any_order(compare):
    rows = [f"{row},{seed}" for seed, text in enumerate((A, B)) for row in text.splitlines()[1:]]
    result = compare("\n".join(["path,label,predicted,seed", *sorted(rows)]))
    assert (result["a"]["n_seeds"], result["difference"]) == (2, 0.25)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (A.replace("x/4", "x/5"), "images only in A: 1, x/5.jpg"),
        (A.replace("4.jpg,NA", "4.jpg,007"), "with another label: 1, x/4.jpg"),
        (A + "x/1.jpg,NA,NA\n", "line 6: x/1.jpg is listed again"),
        (A.replace("NA,NA", "NA,na"), '"na" looks like the label "NA"'),
        (A.replace("NA,NA", "NA,NA."), '"NA." looks like the label "NA"'),
        (A.replace("NA,NA", "NA,\uff2e\uff21"), 'looks like the label "NA"'),
        (A.replace("007,007", "007,7.0"), '"7.0" looks like the label "007"'),
        ("path,label,predicted\nx/1.jpg,cat,3\n", "no prediction is among the labels"),
        ("path,label,predicted,seed\n1,a,a,0\n2,a,a,0\n1,a,a,1\n", "seed 1 has no row for 2"),
        ("path,label,predicted,seed\n1,a,a,0\n1,b,a,1\n", "line 3: 1 has the label"),
        ("path,label,predicted,seed\n1,a,a,0\n2,a,a,\n", "line 3: this row has no seed"),
        ("path,label,predicted,leaked\n1,a,a,maybe\n", 'line 2: leaked is "maybe"'),
        ("path,label\n1,a\n", "predicted"),
    ],
)
def test_a_file_that_could_mislead_is_refused_with_the_cause(compare, text, cause):
    status, message = compare(text)
    assert status == 2 and cause in message
