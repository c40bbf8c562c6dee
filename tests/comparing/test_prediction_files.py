import json

import pytest

from edgeproof.cli.app import main

A = "path,label,predicted\nx/1.jpg,NA,NA\nx/2.jpg,007,007\nx/3.jpg,=b,=b\nx/4.jpg,NA,007\n"
B = "path,label,predicted\nx/4.jpg,NA,007\nx/3.jpg,=b,NA\nx/2.jpg,007,NA\nx/1.jpg,NA,NA\n"


@pytest.fixture
def compare(tmp_path, capsys):
    def run(a, b=B, *flags):
        for name, text in (("a.csv", a), ("b.csv", b)):
            (tmp_path / name).write_text(text, encoding="utf-8")
        status = main(["compare", str(tmp_path / "a.csv"), str(tmp_path / "b.csv"), "--json", *flags])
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
        A.replace("\n", ",.9\n").replace("predicted,.9", "pred_label,prob"),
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
        ("path,label,guess,prob\nx/1.jpg,NA,007,.9\n", "no column of predictions"),
        ("path,label,predicted\n1,a,a\n2,,a\n", "line 3: this row has no label"),
        ("path,label,true_label,pred\n1,a,a,a\n2,b,a,b\n", 'line 3: the columns "label" and "true_label"'),
        ("path,target,y_true,pred\n1,a,b,a\n2,b,a,b\n", "could both be the true class"),
        ("path,label,gt,pred\n1,a,a,a\n2,b,a,b\n", "could both be the true class"),
        ("filename,label,prob\n1.jpg,NA,1\n1.jpg,NA,1\n", "--fullname"),
        ("filename,index,prob\n1.jpg,3,1\n", "only 3 classes"),
        ("filename,label,prob\n9.jpg,NA,1\n", "no image in common"),
    ],
)
def test_a_file_that_could_mislead_is_refused_with_the_cause(compare, text, cause):
    status, message = compare(text)
    assert status == 2 and cause in message


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


@pytest.mark.parametrize(
    "text",
    [
        "filename,label,prob\n1.jpg,NA,.9\n2.jpg,007,.9\n3.jpg,=b,.9\n4.jpg,007,.9\n",
        "filename,index,prob\n1.jpg,2,.9\n2.jpg,0,.9\n3.jpg,1,.9\n4.jpg,0,.9\n",
        "filename,index,logit\n1.jpg,[2 0],[3 1]\n2.jpg,[0 1],[3 1]\n3.jpg,[1 0],[3 1]\n4.jpg,[0 2],[3 1]\n",
        "filename,label,prob\n1.jpg,['NA' 'b'],1\n2.jpg,['007' 'b'],1\n"
        "3.jpg,['=b' 'b'],1\n4.jpg,['b' 'NA'],1\n",
        "filename,label_0,label_1,prob_0\n1.jpg,NA,b,1\n2.jpg,007,b,1\n3.jpg,=b,b,1\n4.jpg,b,NA,1\n",
        "file,label,prob,truth\n1.jpg,NA,1,NA\n2.jpg,007,1,007\n3.jpg,=b,1,=b\n4.jpg,007,1,NA\n",
        A.replace("x/", "/home/me/data/x/"),
        "path,label,target,pred\n1.jpg,NA,0,NA\n2.jpg,007,1,007\n3.jpg,=b,2,=b\n4.jpg,NA,0,007\n",
    ],
)
def test_timms_files_and_other_spellings_of_the_paths_are_joined_to_the_other_side(compare, text):
    assert compare(text)["difference"] == 0.5 == -compare(B, text)["difference"]


@pytest.mark.parametrize(
    ("classes", "indexes"), [("0 1 2 4", "0 1 2 3"), ("1 2 3 4", "0 1 2 3"), ("0 217 482", "0 217 482")]
)
def test_timms_indexes_count_the_classes_even_where_those_are_numbers(compare, classes, indexes):
    truth = table("path,label,predicted", ((at, name, name) for at, name in enumerate(classes.split())))
    timm = table("filename,index,prob", ((at, index, 0.9) for at, index in enumerate(indexes.split())))
    assert compare(timm, truth)["a"]["top1"]["value"] == 1


@pytest.mark.parametrize(("header", "last"), [("path", "NA"), ("path", "007"), ("filename", "NA")])
def test_a_label_beside_a_probability_is_refused_where_it_may_be_the_truth(compare, header, last):
    rows = [(f"x/{number}.jpg", label, 0.3) for number, label in enumerate(("NA", "007", "=b", last), 1)]
    status, message = compare(table(f"{header},label,prob", rows))
    assert status == 2 and "could be the true class or the model's answer" in message
    assert compare(table(f"{header},predicted,prob", rows))["a"]["top1"]["value"] == (
        1 if last == "NA" else 0.75
    )


def test_a_bare_name_that_fits_two_images_is_refused_and_so_are_two_files_without_truth(compare):
    timm, full = "filename,label,prob\n1.jpg,a,1\n", "path,label,predicted\na/1.jpg,a,a\nb/1.jpg,b,b\n"
    for pair in ((timm, full), ("path,label,predicted\n1.jpg,a,a\n", full)):
        assert "1.jpg could be a/1.jpg or b/1.jpg" in compare(*pair)[1]
    assert "Neither file" in compare(timm, timm)[1]


def test_predictions_shifted_by_one_never_pass_for_a_bad_model(compare):
    def file(guess, name=str):
        return table("path,label,predicted", ((i, name(i % 10), name(guess(i))) for i in range(200)))

    good = file(lambda i: i % 10)
    for step, foreign in ((1, "10"), (-1, "-1")):
        status, message = compare(file(lambda i, step=step: i % 10 + step), good)
        assert status == 2 and "shifted by one" in message and f'"{foreign}" is no label' in message
    letters = "abcdefghij".__getitem__
    named = compare(file(lambda i: (i + 1) % 10, letters), file(lambda i: i % 10, letters))
    assert "shifted by one" in named["conclusion"]
    assert compare(file(lambda i: i // 7 % 10), good)["conclusion"] == "A is worse than B."

    labels = [i * i % 17 % 7 for i in range(200)]
    late, right = (
        table("path,label,predicted", ((i, labels[i], labels[i - lag]) for i in range(200))) for lag in (1, 0)
    )
    assert "the row above" in compare(late, right)["conclusion"]


def test_common_compares_on_the_images_that_both_have_with_one_label(compare):
    grown = A.replace("4.jpg,NA", "4.jpg,007") + "x/5.jpg,new,new\n"
    assert "add --common, to compare on the 3 images" in compare(grown)[1]
    result = compare(grown, B, "--common")
    assert (result["n_images"], result["difference"]) == (3, pytest.approx(2 / 3))
    assert "only in A: 1, x/5.jpg" in str(result["notes"]) and "nothing of new" in str(result["notes"])
    assert compare(A.replace("x/", "y/"), B, "--common")[0] == 2


def test_the_frames_of_a_group_count_once_whichever_side_names_the_groups(compare):
    def file(wrong_videos, column):
        rows = ((i, "a", "ab"[i // 15 < wrong_videos], f"video{i // 15}") for i in range(600))
        return table(f"path,label,predicted,{column}", rows)

    assert compare(file(0, "note"), file(3, "note"))["outcome"] == "better"
    for columns in (("group", "note"), ("note", "Group")):
        result = compare(*map(file, (0, 3), columns))
        assert (result["outcome"], result["p_value"]) == ("inconclusive", pytest.approx(0.25))
