from collections import Counter

import pytest
from PIL import Image

from edgeproof.images.manifest import Item
from edgeproof.images.packs import shard_ranges
from edgeproof.images.sampling import spread_over_classes
from edgeproof.planning.plan import plan
from edgeproof.scheduler.freeze import _timed_as_it_will_run, check_dataset
from edgeproof.study.load import load_study
from edgeproof.study.model import Weights
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import KINDS
from tests.support import tiny_study, write_study

VIEW = Preprocessing(image_size=32, resize=32, interpolation="bilinear", mean=(0, 0, 0), std=(1, 1, 1))
ORIN = {"name": "orin", "runtime": "tensorrt", "pool": "jetson"}


def protocol(**keys):
    return ResolvedStudy(
        **tiny_study("/data", **keys), weights={"net": Weights(name="timm:test_resnet", preprocessing=VIEW)}
    )


def test_the_plan_shares_what_it_can():
    stages = plan(protocol(seeds=[0, 1], targets=[ORIN, {"name": "cpu"}]))
    assert Counter(stage.kind for stage in stages) == {
        "audit": 1,
        "pack": 4,
        **dict.fromkeys(("fine_tune", "reference", "export", "calibrate"), 2),
        "quantize": 4,
        **dict.fromkeys(("build", "validate", "evaluate", "benchmark"), 10),
        "verdict": 1,
    }
    assert {stage.kind for stage in stages} <= set(KINDS)
    assert all(
        edge.source in [one.name for one in stages[:position]]
        for position, stage in enumerate(stages)
        for edge in stage.inputs.values()
    )
    assert "build net/quick/seed1 orin int8" in {stage.name for stage in stages}


@pytest.mark.parametrize(
    ("pool", "default", "expected"), [(None, None, None), (None, "local", "local"), ("gpu", "local", "gpu")]
)
def test_device_stages_go_to_the_targets_pool_and_the_rest_to_the_studys(pool, default, expected):
    for stage in plan(protocol(pool=pool, targets=[ORIN, {"name": "cpu"}]), default):
        on_orin = stage.target == "orin" and stage.kind in (
            "build",
            "validate",
            "evaluate",
            "benchmark",
        )
        assert stage.pool == ("jetson" if on_orin else expected)


def test_a_protocol_keeps_its_hash_through_storage_and_spelled_out_defaults():
    frozen = protocol()
    assert ResolvedStudy.model_validate(frozen.model_dump(mode="json")).hash == frozen.hash
    assert protocol(min_gain=0.005).hash == frozen.hash != protocol(min_gain=0.01).hash


def items(counts):
    return [Item(path=f"{c}/{i}", label=c, sha256=f"{c}{i}") for c, n in counts.items() for i in range(n)]


def test_calibration_images_are_spread_over_the_classes_and_seeded():
    images = items({"common": 1000, "usual": 300, "rare": 20})
    drawn = spread_over_classes(images, 500, seed=0)
    assert Counter(image.label for image in drawn) == {"common": 240, "usual": 240, "rare": 20}
    assert drawn == spread_over_classes(images[::-1], 500, seed=0) != spread_over_classes(images, 500, seed=1)
    assert len(spread_over_classes(images + images, 5000, seed=0)) == len(images)


def test_an_added_image_changes_one_shard():
    def shards(paths):
        return {tuple(paths[rows.start : rows.stop]) for rows in shard_ranges(paths, 224)}

    paths = [f"test/{index:05}.jpg" for index in range(3000)]
    before, after = shards(paths), shards(sorted([*paths, "test/01000b.jpg"]))
    assert sorted(path for shard in before for path in shard) == paths
    assert len(before) > 10 and len(before - after) == 1


@pytest.mark.parametrize(
    ("picture", "timing", "timed"),
    [
        ((300, 200), {}, (1280, 720)),
        ((4000, 3000), {}, (4000, 3000)),
        ((4000, 3000), {"frame_size": "1280x720"}, (1280, 720)),
    ],
)
def test_preprocessing_is_not_timed_on_frames_smaller_than_the_datasets(tmp_path, picture, timing, timed):
    for name in ("a/1.jpg", "a/2.jpg", "b/1.jpg", "b/2.jpg"):
        (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", picture).save(path)
    study = load_study(write_study(tmp_path, tmp_path / "data", targets=[{"name": "cpu", "timing": timing}]))
    (target,) = _timed_as_it_will_run(study, check_dataset(study, "study.yaml").size).targets
    assert target.timing.frame_size == timed
