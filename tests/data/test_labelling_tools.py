"""What Label Studio, CVAT and Edge Impulse export."""

import csv
import io
import json

import pytest

from edgeproof.data.readers import list_dataset
from edgeproof.errors import InputError
from edgeproof.study.dataset import Dataset
from tests.data.images import write

CLASSES = {"part 1.jpg": ["crack"], "b.jpg": ["ok"], "c.jpg": []}


def listed(root, files, named="", folder="images"):
    images = {f"{folder}/{name}": b"" for name in CLASSES} if folder else {}
    listing = list_dataset(
        Dataset(path=write(root, images | {k: v.encode() for k, v in files.items()}) / named)
    )
    assert any("no label" in warning and "c.jpg" in warning for warning in listing.warnings)
    return [entry[:3] for entry in listing.entries]


def flat_tasks(address, classes, column):
    return [
        {"annotation_id": n, "annotator": 1, "id": n, "image": address(name), "lead_time": 1.5}
        | ({column: names[0] if len(names) == 1 else {"choices": names}} if names else {})
        for n, (name, names) in enumerate(classes.items())
    ]


def studio_csv(address, classes=CLASSES, column="choice"):
    tasks, text = flat_tasks(address, classes, column), io.StringIO()
    writer = csv.DictWriter(text, sorted(tasks[0]))
    writer.writeheader()
    writer.writerows(
        {k: json.dumps(v) if isinstance(v, dict) else v for k, v in task.items()} for task in tasks
    )
    return {"export.csv": text.getvalue()}


def studio_min(address, classes=CLASSES):
    return {"export.json": json.dumps(flat_tasks(address, classes, "defect"))}


def studio_json(address, classes=CLASSES):
    def note(names, **more):
        return {"result": [{"type": "choices", "value": {"choices": names}}] * bool(names), **more}

    tasks = [
        {
            "data": {"image": address(name)},
            "annotations": [note(names), note(["skipped"], was_cancelled=True)],
            "predictions": [note(["guess"])],
        }
        for name, names in classes.items()
    ]
    return {"export.json": json.dumps(tasks)}


ADDRESSES = {
    "upload": lambda name: f"/data/upload/3/0a1b2c3d-{name.replace(' ', '_')}",
    "local files": lambda name: f"/data/local-files/?d=shared%5Cline/{name.replace(' ', '%20')}",
    "bucket": lambda name: f"s3://parts/2024/{name}",
    "signed": lambda name: f"https://example.com/parts/{name.replace(' ', '%20')}?expires=1",
}
EXPECTED = [("images/b.jpg", "ok", "train"), ("images/part 1.jpg", "crack", "train")]


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize("export", [studio_csv, studio_min, studio_json])
def test_label_studio(tmp_path, export, address):
    files = export(ADDRESSES[address])
    with pytest.raises(InputError, match=f"name it as the dataset, such as {tmp_path / min(files)}"):
        listed(tmp_path, files)
    assert listed(tmp_path, files, min(files)) == EXPECTED


def cvat(classes=CLASSES, subsets=("default",) * 3, shape="tag"):
    images = (
        f'<image name="{name}" subset="{subset}">'
        + "".join(f'<{shape} label="{n}"/>' for n in names)
        + "</image>"
        for (name, names), subset in zip(classes.items(), subsets, strict=True)
    )
    return {"annotations.xml": f"<annotations><version>1.1</version>{''.join(images)}</annotations>"}


def test_cvat(tmp_path):
    assert listed(tmp_path / "task", cvat()) == EXPECTED
    project = dict.fromkeys(("images/Train/part 1.jpg", "images/Test/b.jpg", "images/Test/c.jpg"), "")
    assert listed(tmp_path / "project", project | cvat(subsets=("Train", "Test", "Test")), folder="") == [
        ("images/Test/b.jpg", "ok", "test"),
        ("images/Train/part 1.jpg", "crack", "train"),
    ]


@pytest.mark.parametrize("at_the_top", [True, False])
def test_edge_impulse(tmp_path, at_the_top):
    def info(paths):
        labels = {"a": {"type": "label", "label": "crack"}, "b": {"type": "label", "label": "ok"}}
        files = [
            {"path": path, "category": split, "label": labels.get(path[-5], {"type": "unlabeled"})}
            for path, split in paths
        ]
        return json.dumps({"version": 1, "files": files})

    rows = [("a.jpg", "training"), ("b.jpg", "training"), ("c.jpg", "training"), ("a.jpg", "testing")]
    files = {f"{split}/{name}": "" for name, split in rows}
    files |= {f"{split}/info.labels": info(row for row in rows if row[1] == split) for _, split in rows}
    if at_the_top:
        files["info.labels"] = info((f"{split}/{name}", split) for name, split in rows)
    assert listed(tmp_path, files, folder="") == [
        ("testing/a.jpg", "crack", "test"),
        ("training/a.jpg", "crack", "train"),
        ("training/b.jpg", "ok", "train"),
    ]


BOTH = CLASSES | {"b.jpg": ["ok", "crack"]}
MANIFEST = {"labels.csv": "path,label\npart 1.jpg,crack\nb.jpg,ok\n"}


@pytest.mark.parametrize(
    ("files", "message", "mended"),
    [
        (studio_csv(str, BOTH), "line 3: b.jpg is marked as crack, ok", studio_csv(str)),
        (studio_json(str, BOTH), "image 2: b.jpg is marked as crack, ok", studio_json(str)),
        (cvat(BOTH), "image 2: images/b.jpg is marked as crack, ok", cvat()),
        (cvat(shape="box"), "Boxes and outlines are not classes", cvat()),
        ({"annotations.xml": cvat()["annotations.xml"][:-9]}, "annotations.xml is damaged", cvat()),
        ({"coco.json": '{"images": [], "annotations": []}'}, "coco.json is not an export", MANIFEST),
        ({"odd.json": "[1, null]"}, "odd.json is not an export", MANIFEST),
    ],
)
def test_a_doubtful_export_is_refused_and_the_advice_works(tmp_path, files, message, mended):
    with pytest.raises(InputError, match=message):
        listed(tmp_path, files, min(files))
    assert listed(tmp_path, mended, min(mended)) == EXPECTED
