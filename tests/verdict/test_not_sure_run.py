"""A real run with a threshold: the verdict, SQL and the bundle agree."""

import json
import shutil
import subprocess
import sys

import pytest

from edgeproof.cli.app import main
from edgeproof.errors import InputError
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study
from tests.production.support import score
from tests.support import computed, make_dataset, picture, rows, run_study, write_study


def test_the_bundle_refuses_the_very_images_that_the_verdict_counted(tmp_path):
    data, other = make_dataset(tmp_path / "data", val=6), tmp_path / "other"
    other.mkdir()
    for index in range(30):
        picture(6 + index % 2, index).save(other / f"{index}.png")
    limits = {"max_error": 0.3, "min_answered": 0.2, "max_unknown_accepted": 0.6}
    with Machine() as machine:
        plain = run_study(write_study(tmp_path, data), machine)
        keys = {"requirements": limits}
        path = write_study(tmp_path, data, **keys)
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {"dataset": {"path": "data", "unknown": "other"}})
        )
        run = run_study(path, machine)
    assert not [name for name in computed(run) if name.startswith(("fine_tune", "build", "benchmark"))]
    assert [row["run_id"] for row in rows("SELECT run_id FROM thresholds")] == [run, run]

    name, bundle = "net/quick/cpu/int8", tmp_path / "bundle"
    (stored,) = rows(f"SELECT * FROM thresholds WHERE candidate = '{name}'")
    checks = rows(f"SELECT requirement, measured FROM requirements WHERE candidate = '{name}'")
    assert {row["requirement"]: row["measured"] for row in checks} == {
        "max_error": stored["error"],
        "min_answered": stored["answered"],
        "max_unknown_accepted": stored["unknown_accepted"],
    }
    assert 0 < stored["answered"] < 1

    def answers(files):
        done = subprocess.run(
            [sys.executable, bundle / "classify.py", *files], capture_output=True, check=True
        )
        return [line.split("\t")[1] for line in done.stdout.decode().splitlines()]

    assert main(["export", str(run), "--to", str(bundle), "--candidate", name]) == 0
    tests = sorted(data.glob("test/*/*"))
    judging = [other / row["path"] for row in rows("SELECT path FROM images WHERE split = 'unknown_test'")]
    said = answers(tests + judging)
    wrong = [word != file.parent.name for word, file in zip(said, tests, strict=False) if word != "not sure"]
    assert (len(wrong) / len(tests), sum(wrong) / len(wrong)) == (stored["answered"], stored["error"])
    assert sum(word != "not sure" for word in said[len(tests) :]) / len(judging) == stored["unknown_accepted"]

    # As field photographs, the same images give the same figures, from the bundle or from a release.
    field = shutil.copytree(data / "test", tmp_path / "field")
    (field / "new-product").mkdir()
    for file in judging:
        shutil.copy(file, field / "new-product")
    assert main(["promote", str(run), "--candidate", name]) == 0
    with Machine() as machine:
        for source in (bundle, "tiny"):
            _, report = score(source, field, machine)
            assert report.not_sure == report.test_not_sure and report.not_sure.error == stored["error"]
            assert f"the file answers {stored['answered']:.1%}" in report.reason
            assert not any("trained or validated" in note for note in report.notes)
        assert any("trained or validated" in note for note in score(bundle, data / "val", machine)[1].notes)

    # The same folder, now for a study without a threshold, must not keep the old one.
    assert main(["export", str(plain), "--to", str(bundle), "--candidate", name]) == 0
    assert "not sure" not in answers(tests)
    assert "runner_up" not in (bundle / "predictions.csv").read_text()

    for view in ("predictions", "class_results", "confusion"):
        assert not rows(f"SELECT * FROM {view} JOIN validations USING (evaluation_id)")
    validated = rows("SELECT * FROM validation_predictions JOIN validations USING (evaluation_id)")
    assert validated
    for row in validated:
        assert row["runner_up"] != row["predicted"]
        assert row["runner_up_confidence"] <= row["confidence"]
        assert (row["runner_up"] == row["label"]) == (row["label_rank"] == 2)


@pytest.mark.parametrize(
    ("limits", "cause"),
    [({"max_unknown_accepted": 0.1}, "`unknown` under `dataset`"), ({"max_error": 0}, "0.01")],
)
def test_a_limit_that_nothing_could_show_is_refused(tmp_path, limits, cause):
    with pytest.raises(InputError, match=cause):
        load_study(write_study(tmp_path, tmp_path, requirements=limits))
