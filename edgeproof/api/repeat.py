"""Making a bundle's file again from its study and its images, and comparing the two."""

import csv
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock
from ruamel.yaml import YAML

from edgeproof.api.export import export, finished_run
from edgeproof.bundle.loading import Bundle
from edgeproof.bundle.origin import ENVIRONMENT, IMAGES, STUDY, Origin
from edgeproof.data.readers import image_folder, list_dataset, outline
from edgeproof.data.readers.tree import walk
from edgeproof.db import stages
from edgeproof.db.connect import connect
from edgeproof.errors import EdgeproofError, InputError
from edgeproof.images.decode import on_disk, read_bytes
from edgeproof.images.video import FRAME_NAME
from edgeproof.production.releases import is_warm
from edgeproof.report import words
from edgeproof.scheduler.freeze import freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.study.dataset import Dataset
from edgeproof.study.load import load_study, validate_study
from edgeproof.system import settings
from edgeproof.system.hashing import hash_file
from edgeproof.system.scratch import scratch_folder


@dataclass(frozen=True)
class Repetition:
    run_id: int
    same: bool
    """Whether model.onnx is the same byte for byte, and its decision rule is the same."""
    headline: str
    differences: list[str]
    """In the scores, the images, the libraries and the machine."""


def repeat(
    bundle: str | os.PathLike[str], data: str | os.PathLike[str], *, ssh: str | None = None
) -> Repetition:
    """Train a bundle's model again on the same splits, and say whether the file is the same.

    `data` is the dataset, which may have moved or grown. `ssh` is a board for a TensorRT bundle.
    """
    then, data = Bundle(bundle), Path(data).expanduser().absolute()
    if not all((then.folder / name).exists() for name in (STUDY, IMAGES, ENVIRONMENT)):
        raise InputError(f"{then.folder} does not list its images and its study. Export it again.")
    if not data.exists():
        raise InputError(f"The dataset {data} does not exist. Name the one that the bundle was made from.")
    if any(map(is_warm, load_study(then.folder / STUDY).models)):
        raise InputError(
            f"{then.folder} was trained on from an earlier release, whose weights it does not hold. "
            "Only its own home can repeat that, with `edgeproof run`."
        )
    with FileLock(_links_folder(then).with_suffix(".lock")):  # or `gc` or another repeat could remove them
        return _repeat(then, data, ssh)


def _repeat(then: Bundle, data: Path, ssh: str | None) -> Repetition:
    origin = Origin.model_validate(then.json(ENVIRONMENT))
    keys = YAML(typ="safe", pure=True).load(then.folder / STUDY)
    listing, about_images = _link_images(then, data)
    keys["name"] = f"{keys['name'][:57]}.repeat"  # no part of the study's own history
    keys["dataset"] = keys["dataset"] | {"path": str(listing)}
    keys["targets"] = [_reachable(keys["targets"][0], ssh)]
    study = validate_study(keys, str(then.folder / STUDY), data.parent)
    with Machine() as machine:
        dataset = replace(outline(study.dataset), aspect=origin.frame_aspect or 1)
        protocol = freeze(study, str(then.folder / STUDY), machine, dataset)
    db, made = connect(), then.metrics
    run_id = finished_run(db, protocol)

    with scratch_folder() as scratch:
        export(
            str(run_id),
            scratch / "bundle",
            candidate=f"{made['model']}/{made['config']}",
            precision=made["precision"],
            runtime=made["runtime"],
            application=then.preprocessing.application,
        )
        now = Bundle(scratch / "bundle")
        same_graph = hash_file(then.folder / "model.onnx") == hash_file(now.folder / "model.onnx")
        both_scored = bool(made["checkpoint"] and now.metrics["checkpoint"])
        same = same_graph and (then.rule == now.rule or not both_scored)
        differences = [
            *(_scores(then, now) if both_scored else ()),
            *about_images,
            *_surroundings(origin, Origin.model_validate(now.json(ENVIRONMENT))),
        ]
    if same:
        headline = (
            f"The {'file' if made['runtime'] == 'onnxruntime' else 'graph'} is the same, byte for byte."
        )
    else:
        headline = (
            "The graph is the same, but its decision rule differs." if same_graph else "The file differs."
        )
    with db.read() as connection:
        if any(
            stage.reused and stage.kind == "fine_tune"
            for stage in stages.in_states(connection, run_id, "done")
        ):
            headline += " This home had the training stored, so it was not done again."
    if made["checkpoint"] and not both_scored:
        headline += (
            " No engine was built or scored, because there is no TensorRT here: name a board with --ssh."
        )
    return Repetition(run_id, same, headline, differences)


def _reachable(target: dict[str, Any], ssh: str | None) -> dict[str, Any]:
    """Without TensorRT, the network is scored on the CPU and only its TensorRT graph is made."""
    if ssh:
        return target | {"ssh": ssh}
    if target.get("runtime") == "tensorrt" and not find_spec("tensorrt"):
        return {"name": target["name"], "precisions": ["fp32"], "timing": target.get("timing", {})}
    return target


def _links_folder(bundle: Bundle) -> Path:
    (repeats := settings.home() / "repeats").mkdir(exist_ok=True)
    return repeats / hash_file(bundle.folder / IMAGES)[:16]


def _link_images(bundle: Bundle, data: Path) -> tuple[Path, list[str]]:
    """A manifest in the home, beside links to the images under their old names. With what has changed."""
    rows, root = bundle.table(IMAGES), image_folder(data)
    at_old_path = {row["path"]: _hash(root / on_disk(row["path"])) for row in rows}
    found = {sha256: path for path, sha256 in at_old_path.items() if sha256}
    if any(row["sha256"] not in found for row in rows):
        found |= {
            _hash(root / on_disk(path)): path for path in _images(data, root) if path not in at_old_path
        }
    lost = [row["path"] for row in rows if row["sha256"] not in found]
    if len(lost) > len(rows) / 2:
        raise InputError(
            f"{data} has only {len(rows) - len(lost):,} of the bundle's {len(rows):,} images. Name the "
            f"dataset that it was made from: {bundle.folder / IMAGES} lists the files and their hashes."
        )

    folder = _links_folder(bundle)
    shutil.rmtree(folder, ignore_errors=True)
    listed, links = [], set()
    for row in rows:
        if (source := found.get(row["sha256"])) is None and not at_old_path[row["path"]]:
            continue
        # A manifest may name files above its own folder, but no link is made outside ours.
        name = "/".join("_" if part in ("..", "/") else part for part in PurePosixPath(row["path"]).parts)
        link, file = folder / on_disk(name), root / on_disk(source or row["path"])
        if link not in links:
            link.parent.mkdir(parents=True, exist_ok=True)
            if FRAME_NAME.fullmatch(file.name):
                link.write_bytes(read_bytes(file))
            else:
                link.symlink_to(file)
            links.add(link)
        listed.append([name, row["label"], row["split"], row["group"]])
    with (folder / IMAGES).open("x", encoding="utf-8", newline="") as manifest:  # never through a link
        csv.writer(manifest).writerows([["path", "label", "split", "group"], *listed])
    changes = {
        "Edited since, and used as they are now": [path for path in lost if at_old_path[path]],
        "Not found, and left out": [path for path in lost if not at_old_path[path]],
    }
    return folder / IMAGES, [f"{what}: {words.listed(paths)}." for what, paths in changes.items() if paths]


def _images(data: Path, root: Path) -> set[str]:
    """Those in the folder, and those that only the dataset's reader finds, such as a video's frames."""
    paths = set(walk(root).images())
    with suppress(InputError):
        paths.update(entry.path for entry in list_dataset(Dataset(path=data, subfolders="merge")).entries)
    return paths


def _hash(path: Path) -> str:
    """Empty for a file that cannot be read."""
    with suppress(EdgeproofError):
        return hashlib.sha256(read_bytes(path)).hexdigest()
    return ""


def _scores(then: Bundle, now: Bundle) -> Iterator[str]:
    before, after = (
        {row["path"]: (row["predicted"], row.get("decision")) for row in bundle.table("predictions.csv")}
        for bundle in (then, now)
    )
    shared = before.keys() & after.keys()
    old, new = (bundle.metrics["checkpoint"]["top1"]["value"] for bundle in (then, now))
    if (changed := sum(before[path] != after[path] for path in shared)) or old != new:
        yield (
            f"Top-1 was {words.percent(old)} and is {words.percent(new)}. "
            f"The answer differs for {changed:,} of the {len(shared):,} test images."
        )


def _surroundings(then: Origin, now: Origin) -> Iterator[str]:
    if then.by_the_clock:
        yield (
            "Its training follows the clock, so no two runs take the same steps. It passed over the images "
            f"{then.epochs:.1f} times then, and {now.epochs:.1f} times now."
        )
    if then.weights_sha256 != now.weights_sha256:
        yield "The weights that training starts from have changed."
    for name, version in then.libraries.items():
        if version != now.libraries.get(name, version):
            yield f"{name} was {version}, and is {now.libraries[name]}."
    if then.devices != now.devices:
        yield f"It ran on {words.listed(then.devices)}, and now on {words.listed(now.devices)}."
    if then.threads != now.threads:
        yield f"It was trained on {then.threads} threads, and now on {now.threads}."
