"""Datasets as they are downloaded, with their labels in files. Listing them decodes nothing."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from edgeproof.cli.app import main
from edgeproof.data.readers import image_folder, list_dataset
from edgeproof.errors import InputError
from edgeproof.images.decode import open_image
from edgeproof.study.dataset import Dataset
from tests.data.images import audited, encoded, scene, write

EXPECTED = {("train/1.jpg", "Cat", "train"), ("train/2.jpg", "dog", "train"), ("test/1.jpg", "dog", "test")}
IMAGES = "train/1.jpg train/2.jpg test/1.jpg"


def listing(root, files, images=IMAGES, named=""):
    write(root, dict.fromkeys(images.split(), b"") | {name: text.encode() for name, text in files.items()})
    return list_dataset(Dataset(path=root / named))


def entries(*arguments, **options):
    return {entry[:3] for entry in listing(*arguments, **options).entries}


@pytest.mark.parametrize(
    "files",
    [
        {
            "train/_classes.csv": "filename, Cat, dog, Unlabeled\n1.jpg, 1, 0, 0\n2.jpg, 0, 1, 0\n",
            "test/_classes.csv": "filename, dog, Cat\n1.jpg, 1, 0\n",
        },
        {
            "train/metadata.csv": "file_name,label\n1.jpg,Cat\n2.jpg,dog\n",
            "test/metadata.jsonl": '{"file_name": "1.jpg", "label": "dog", "tags": [1]}\n\n',
        },
        {"metadata.csv": "file_name,label\ntrain/1.jpg,Cat\ntrain/2.jpg,dog\ntest/1.jpg,dog\n"},
        {"train.txt": "train/1.jpg Cat\r\ntrain\\2.jpg  dog\r\n", "test.txt": "test/1.jpg\tdog"},
        {"meta/train_list.txt": "1 Cat\n2 dog\n", "meta/val_list.txt": "test/1.jpg,dog\n"},
        {"train.csv": "id,breed\n1,Cat\n2,dog\n", "test_labels.csv": "image_id;Cat;dog\n1;0;1\n"},
    ],
    ids=["Roboflow", "Hugging Face", "one metadata file", "lists", "lists of ids", "tables of ids"],
)
def test_each_form_gives_the_same_dataset(tmp_path, files):
    assert entries(tmp_path, files) == EXPECTED


def test_a_named_manifest_keeps_the_splits_of_its_images_folders(tmp_path):
    rows = "path,label\ndev/train/1.jpg,a\ndev/train/2.jpg,b\ndev/{}/1.jpg,b\n"
    for folder, split in (("TestImages", "test"), ("test_tube", "train")):
        files, images = (
            {"labels.csv": rows.format(folder)},
            f"dev/train/1.jpg dev/train/2.jpg dev/{folder}/1.jpg",
        )
        assert (f"dev/{folder}/1.jpg", "b", split) in entries(tmp_path / folder, files, images, "labels.csv")


def test_splits_in_camel_case_are_splits_and_other_such_names_are_classes(tmp_path):
    found = entries(tmp_path / "a", {}, "TrainData/cat/1.jpg TrainData/dog/1.jpg testData/cat/1.jpg")
    assert {entry[1:] for entry in found} == {("cat", "train"), ("dog", "train"), ("cat", "test")}
    found = entries(tmp_path / "b", {}, "FreightTrain/1.jpg TestTube/1.jpg")
    assert {entry[1:] for entry in found} == {("FreightTrain", "train"), ("TestTube", "train")}


def test_ids_are_found_in_train_and_the_unlabelled_images_are_named(tmp_path):
    files = {"train.csv": "id,label\n1,0\n2,1\n3,1\n4,0\n", "test.csv": "id\n1\n3\n"}
    found = listing(tmp_path, files, f"{IMAGES} test/3.jpg train/4.png", "train.csv")
    # There is no train/3, and test/3.jpg must not stand in for it.
    assert [entry[:2] for entry in found.entries] == [
        ("3", "1"),
        ("train/1.jpg", "0"),
        ("train/2.jpg", "1"),
        ("train/4.png", "0"),
    ]
    assert found.warnings == [
        "Left out, since they have no label: test/1.jpg, test/3.jpg.",
        "Not read: test.csv. To read the labels of several splits, name their folder.",
    ]


def test_lists_give_class_folders_their_splits(tmp_path):
    files = {"train.txt": "cat/my cat.jpg 0\ndog/1.jpg 1\n", "test.txt": "dog/2.jpg 1\n"}
    write(tmp_path, {"cat/my cat.jpg": b""})
    assert entries(tmp_path, files, "dog/1.jpg dog/2.jpg") == {
        ("cat/my cat.jpg", "cat", "train"),
        ("dog/1.jpg", "dog", "train"),
        ("dog/2.jpg", "dog", "test"),
    }


def test_metadata_overrules_folders_that_mix_its_classes_and_is_otherwise_named(tmp_path):
    files = {"metadata.csv": "file_name,label\npart1/1.jpg,a\npart1/2.jpg,b\npart2/3.jpg,a\n"}
    images = "part1/1.jpg part1/2.jpg part2/3.jpg"
    assert {label for _, label, _ in entries(tmp_path, files, images)} == {"a", "b"}
    [warning] = listing(tmp_path, {"metadata.csv": "file_name,text\npart1/1.jpg,A cat\n"}, images).warnings
    assert warning.endswith("were not read: metadata.csv.")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("train/_classes.csv", "filename,a,b\n1.jpg,1,1\n", "line 2: 1.jpg is marked as a, b"),
        ("train/metadata.jsonl", '{"file_name": "1.jpg", "label": [0, 1]}', 'line 1: .* one "label"'),
        ("train/_classes.csv", "filename,a,b\n1.jpg,1,0\n2.jpg,?,1\n", 'line 3: the column "a" has "\\?"'),
        ("train/metadata.jsonl", "[1]", "line 1: this is not a JSON object"),
        ("list.txt", "train/1.jpg 0\ntrain/2.jpg 0 1\n", "line 2: .* more than one column after the path"),
        ("list.csv", "path,width,height\ntrain/1.jpg,64,48\n", "no column of labels among width, height"),
        ("list.csv", "id,label\n9,a\n", '"9" could be masks/9.png or photos/9.jpg'),
        ("list.csv", "path,label\ntrain/1.jpg,train\ntest/1.jpg,test\n", "are names of splits"),
        (
            "list.csv",
            "fname,label,is_valid\ntrain/1.jpg,a,True\ntrain/2.jpg,b,False\n",
            "seems to mark a split",
        ),
        ("list.txt", "photos/9.jpg cat train\nmasks/9.png cat test\n", "line 1: .* a label and a split"),
        ("list.txt", "photos/9.jpg train cat\nmasks/9.png val cat\n", "line 1: .* a label and a split"),
    ],
)
def test_a_doubtful_label_file_is_refused_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        listing(tmp_path, {name: text}, f"{IMAGES} photos/9.jpg masks/9.png", "" if "/" in name else name)


def shard(path, labels, first_seed=0, **columns):
    images = [{"bytes": encoded(scene(first_seed + i)), "path": "../../x.png"} for i in range(len(labels))]
    features = {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": images, "label": labels, **columns}, metadata=metadata), path)


def test_one_parquet_file_gives_its_rows_splits_and_groups(tmp_path):
    shard(tmp_path / "all.parquet", [0, 1, 1], Split=["train", "Train", "test"], group_id=[7, None, 8])
    found = list_dataset(Dataset(path=tmp_path / "all.parquet")).entries
    assert [entry[1:4] for entry in found] == [
        ("cat", "train", "7"),
        ("dog", "train", ""),
        ("dog", "test", "8"),
    ]
    shard(tmp_path / "odd.parquet", [0, 1], split=[0, 1])
    with pytest.raises(InputError, match='split is "0"'):
        list_dataset(Dataset(path=tmp_path / "odd.parquet"))


def test_parquet_shards(tmp_path):
    root = tmp_path / "download"
    shard(root / "data/train-00000-of-00002.parquet", [0])
    shard(root / "data/train-00001-of-00002.parquet", [1], 1)
    shard(root / "data/validation-00000-of-00001.parquet", [1], 2)
    shard(root / "data/test-00000-of-00001.parquet", [-1, -1], 3)
    result = audited(root)
    assert (result.classes, result.counts) == (["cat", "dog"], {"train": 2, "val": 0, "test": 1})
    [image] = result.manifest("test").images
    assert (image.label, open_image(image_folder(root), image).tobytes()) == ("dog", scene(2).tobytes())
    assert result.warnings[0].endswith("data/test-00000-of-00001.parquet (2 rows).")

    (root / "data/train-00001-of-00002.parquet").write_text("version https://git-lfs")
    with pytest.raises(InputError, match=r"00002\.parquet cannot be unpacked as parquet"):
        audited(root)
    shard(root / "small/train.parquet", [0])
    with pytest.raises(InputError, match="more than one dataset"):
        audited(root)


def test_missing_shards_are_named_and_the_one_that_is_there_can_be_used(tmp_path):
    shard(only := tmp_path / "data/train-00001-of-00003.parquet", [0, 1])
    with pytest.raises(InputError, match=r"train-00000-of-00003.parquet, train-00002-of-00003.parquet\."):
        list_dataset(Dataset(path=tmp_path))
    found = list_dataset(Dataset(path=only))
    assert len(found.entries) == 2
    assert "only a part" in found.warnings[0]


@pytest.mark.parametrize("info", ['{"info": {"features": null}}', '{"info": null}', "[]", "not JSON"])
def test_parquet_with_other_field_names_and_no_features(tmp_path, info):
    images = [{"data": encoded(scene(seed)), "path": None} for seed in (0, 1)]
    table = pa.table({"image": images, "label": [0, 1]}, metadata={"huggingface": info})
    pq.write_table(table, tmp_path / "all.parquet")
    found = list_dataset(Dataset(path=tmp_path / "all.parquet"))
    assert [(found.root / entry.path).read_bytes() for entry in found.entries] == [i["data"] for i in images]


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_a_parquet_file_that_swells_is_refused_and_leaves_nothing(tmp_path, home, use_dictionary):
    table = pa.table({"image": [bytes(5 << 20)] * 6, "label": [0, 1] * 3})
    pq.write_table(table, tmp_path / "all.parquet", compression="zstd", use_dictionary=use_dictionary)
    with pytest.raises(InputError, match="times its size"):
        list_dataset(Dataset(path=tmp_path / "all.parquet"))
    assert not list(home.rglob("*.img"))


def test_gc_frees_what_was_unpacked_and_it_is_unpacked_again(tmp_path, home):
    shard(tmp_path / "data/train.parquet", [0, 1])
    shard(tmp_path / "data/test.parquet", [0, 1], 2)
    before = audited(tmp_path / "data")
    assert main(["gc", "--caches", "--delete"]) == 0
    assert not [*home.rglob("*.png"), *home.glob("audit/*.db")]
    assert audited(tmp_path / "data") == before
