"""How often a map's peak is on the marked defect: ours, Captum's Grad-CAM, and a random pixel.

    pip install captum
    python -m benchmarks.heat_maps draw spots --size 224    # or bring any study with `dataset.masks`
    edgeproof run spots/study.yaml
    edgeproof explain spots
    python -m benchmarks.heat_maps compare spots.explain

All three are judged on the images and masks of that run of `explain`, by the same rule. Grad-CAM uses the
PyTorch weights from which the shipped file was made, and is enlarged bilinearly, as is usual.
"""

import json
from pathlib import Path

import cyclopts
import numpy as np

from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.db.store import Store
from edgeproof.explain.marks import pointed
from edgeproof.images.packs import Pack, PackIndex
from edgeproof.queries.explanations import load_explanation
from edgeproof.study.resolved import ResolvedStudy

app = cyclopts.App(help=__doc__)


@app.command
def draw(folder: Path, size: int = 224) -> None:
    """Write parts with and without a spot, their masks, and a study that fine-tunes a ResNet-18 on them."""
    from tests.explain.spots import write_parts

    write_parts(folder, {"train": 50, "val": 100, "test": 20}, size)
    study = {
        "name": folder.name,
        "dataset": {"path": "data", "masks": "masks"},
        "models": [{"name": "resnet18", "weights": "timm:resnet18.a1_in1k"}],
        "configs": [{"name": "short", "epochs": 3, "image_size": size, "fit_head": True, "augment": "none"}],
        "seeds": [0],
        "targets": [{"name": "cpu", "precisions": ["fp32"], "timing": {"timings": 20}}],
    }
    (folder / "study.yaml").write_text(json.dumps(study))


@app.command
def compare(run: str, layer: str = "layer4") -> None:
    """`layer` is the last one before the pooling."""
    import torch
    from captum.attr import LayerAttribution, LayerGradCam

    from edgeproof.models.networks import load_network

    db = connect()
    store, row = Store(db), runs.find(db, run)
    found = load_explanation(db, row.run_id)
    if not (found and (ours := found.marked)):
        raise SystemExit(f"{run} is no run of `edgeproof explain` with masks.")
    (file,) = ResolvedStudy.model_validate(row.protocol).production.values()
    index = store.fetch(str(runs.artifact(db, row.run_id, "pack", "pack", split="field")))
    pack = Pack(PackIndex.model_validate_json(index.read_bytes()), store.fetch)
    marks = np.load(store.fetch(str(runs.artifact(db, row.run_id, "marks", "masks"))))
    network = load_network(store.fetch(str(file.checkpoint)))[0].eval().requires_grad_(False)
    last = network.get_submodule(layer).requires_grad_()
    grad_cam = LayerGradCam(network, last)

    crops, points = list(pack.crops()), []
    for at, mask in zip(marks["marked"][: ours.n_images], marks["masks"], strict=False):
        image = torch.from_numpy(pack.preprocessing.normalize(crops[at][None]))
        cells = grad_cam.attribute(image, file.classes.index(pack.images[at].label), relu_attributions=True)
        heat = LayerAttribution.interpolate(cells, mask.shape, "bilinear")[0, 0].detach().numpy()
        points.append(pointed(heat, mask))
    near, _, on, _ = np.mean(points, axis=0)

    print(f"{ours.n_images} images, {file.candidate}\n")
    print("| map | near the defect | on it |\n| --- | --- | --- |")
    print(f"| edgeproof, {found.method.replace('_', ' ')} | {ours.near:.0%} | {ours.on:.0%} |")
    print(f"| Captum's Grad-CAM | {near:.0%} | {on:.0%} |")
    print(f"| chance | {ours.near_by_chance:.0%} | {ours.on_by_chance:.0%} |")


if __name__ == "__main__":
    app()
