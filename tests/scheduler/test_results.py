"""Two studies at once on each database, and what their views then hold."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import edgeproof
from edgeproof.db.schema import VIEWS
from edgeproof.stats.scores import predict
from tests.servers import PASSWORD
from tests.support import CLASSES, QUICK_TIMING, make_dataset, rows, run_study, sql_recipes, write_study


@pytest.fixture(scope="module", params=["sqlite", "postgresql"], autouse=True)
def twins(request, tmp_path_factory):
    data = make_dataset(tmp_path_factory.mktemp("data"))
    for file in list((data / "test" / CLASSES[-1]).iterdir()):
        file.unlink()  # a class that can be predicted, and is never right
    Image.open(data / "train" / "bean" / "0.png").save(data / "test" / "bean" / "leak.jpg", quality=95)
    targets = [
        {"name": "cpu", "precisions": ["fp32", "fp16", "int8"], "batch_sizes": [1, 4], "timing": QUICK_TIMING}
    ]
    studies = [
        write_study(tmp_path_factory.mktemp(name), data, name=name, targets=targets)
        for name in ("shelf", "twin")
    ]
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor() as threads:
        patch.setenv("EDGEPROOF_HOME", str(tmp_path_factory.mktemp("home")))
        if request.param == "postgresql":
            patch.setenv("EDGEPROOF_DATABASE_URL", request.getfixturevalue("postgres").new_database())
        yield list(threads.map(run_study, studies))


def test_two_studies_at_once_compute_each_shared_stage_once():
    shared = "FROM stages WHERE kind NOT IN ('audit', 'verdict') GROUP BY name"
    assert {row["attempts"] for row in rows(f"SELECT sum(attempts) AS attempts {shared}")} == {1}


def test_the_metrics_are_scikit_learns():
    results = rows("SELECT * FROM results WHERE study = 'shelf'")
    assert len(results) == 3
    for result in results:
        where = f"WHERE evaluation_id = {result['evaluation_id']}"
        images = edgeproof.query(f"SELECT * FROM predictions {where}")
        truth, guess = images.label, images.predicted
        assert result["n_images"] == len(images) == 41
        assert result["top1"] == pytest.approx(metrics.accuracy_score(truth, guess))
        assert result["top5"] == pytest.approx((images.label_rank <= 5).mean())
        assert result["macro_top1"] == pytest.approx(
            metrics.recall_score(truth, guess, labels=truth.unique(), average="macro")
        )
        assert ((images.label_rank == 1) == (truth == guess)).all()
        clean = images[images.path != "test/bean/leak.jpg"]
        assert result["top1_without_leaks"] == pytest.approx(
            metrics.accuracy_score(clean.label, clean.predicted)
        )

        classes = edgeproof.query(f"SELECT * FROM class_results {where}")
        names = list(classes.class_name)
        assert set(names) == set(truth) | set(guess)
        expected = metrics.precision_recall_fscore_support(truth, guess, labels=names, zero_division=0)
        for column, values in zip(
            ("class_precision", "class_recall", "f1", "support"), expected, strict=True
        ):
            assert classes[column].fillna(0).tolist() == pytest.approx(values)
        assert (classes.class_recall.isna() == (classes.support == 0)).all()

        matrix = metrics.confusion_matrix(truth, guess, labels=names)
        cells = {(names[i], names[j]): matrix[i, j] for i, j in zip(*matrix.nonzero(), strict=True)}
        assert {
            (r["label"], r["predicted"]): r["n_images"] for r in rows(f"SELECT * FROM confusion {where}")
        } == cells


def test_results_carry_the_batch_of_one_and_say_what_is_emulated(twins):
    latency = edgeproof.query(f"SELECT * FROM latency WHERE run_id = {twins[0]}").set_index(
        ["precision", "batch_size"]
    )
    assert len(latency) == 6
    for result in rows(f"SELECT * FROM results WHERE run_id = {twins[0]}"):
        assert result["p99_ms"] == latency.p99_ms[result["precision"], 1] >= result["p50_ms"] > 0
        assert result["runtime"] == "onnxruntime" and result["device"]
        if result["precision"] != "fp16" or os.uname().machine == "x86_64":
            assert bool(result["emulated"]) == (result["precision"] == "fp16")


def test_no_view_shows_the_databases_password():
    for view in VIEWS:
        assert PASSWORD not in str(rows(f"SELECT * FROM {view.stem}"))


def test_the_recipes_of_the_manual(twins):
    found = {title: edgeproof.query(query) for title, query in sql_recipes().items()}
    results = edgeproof.query("SELECT * FROM results WHERE study = 'shelf'").set_index("precision")

    over_time = found.pop("A model's accuracy over time").set_index("precision")
    assert over_time.top1.to_dict() == pytest.approx(results.top1.to_dict())

    def recall(precision):
        query = f"SELECT * FROM class_results WHERE evaluation_id = {results.evaluation_id[precision]}"
        return edgeproof.query(query).set_index("class_name").class_recall.dropna()

    hurt = found.pop("The classes that INT8 hurt most")
    assert hurt.set_index("class_name").recall_lost.to_dict() == pytest.approx(
        (recall("fp32") - recall("int8")).to_dict()
    )
    assert hurt.recall_lost.is_monotonic_decreasing

    wrong = [
        {
            row["path"]
            for row in rows(f"SELECT path FROM predictions WHERE evaluation_id = {e} AND label <> predicted")
        }
        for e in results.evaluation_id
    ]
    assert set(found.pop("The images that every model misses").path) == set.intersection(*wrong) != set()

    by_mode = found.pop("Latency by power mode").set_index("precision")
    assert by_mode.p50_ms.to_dict() == pytest.approx(results.p50_ms.to_dict())

    lineage = found.pop("The lineage of one engine")
    assert list(dict.fromkeys(lineage.kind)) == [
        "audit",
        "fine_tune",
        "pack",
        "export",
        "calibrate",
        "quantize",
        "build",
    ]
    assert not found


def test_a_tie_ranks_as_the_prediction_does():
    predicted, confidence, rank = predict(np.array([[2, 2, 0], [2, 2, 0]], np.float32), np.array([0, 1]))
    assert predicted.tolist() == [0, 0] and rank.tolist() == [1, 2]
    assert confidence == pytest.approx(np.e**2 / (2 * np.e**2 + 1))
