"""Check that a program feeds this model as it was fed when it was scored, and name the mistake if not.

    python selftest.py           checks this bundle's files, classify.py and model.onnx on this machine
    python selftest.py FOLDER    checks what your program made of the pictures in selftest/

For selftest/0.png, have your program save the tensor that it hands to the model as FOLDER/0.npy, or its raw
bytes as FOLDER/0.bin, and likewise for the others. To check the model's outputs too, save them as 0.out.npy
or 0.out.bin (float32). The exit status is 1 if anything is wrong. Checking a folder needs only numpy.
"""

import itertools
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from edgeproof.bundle.manifest import read_manifest

HERE = Path(__file__).resolve().parent
try:
    read_manifest(HERE)
except ValueError as error:
    print(f"Wrong files: this is not a whole bundle, because {error}. Copy or export it again.")
    sys.exit(1)
SETTINGS = json.loads((HERE / "preprocessing.json").read_bytes())
APPLICATION = SETTINGS.get("application")
ROUNDING = 0.5  # the mean difference, in levels of 255, that is put down to another version of a library
FRAMINGS = {
    "squash": "the whole picture was stretched to the size, with no crop",
    "center": "the largest central part was cut out",
    "border": "the whole picture was padded to the size, with no crop",
    "frame": "the whole frame was used, and not the region that camera.json names",
}


def as_pixels(tensors: Any, channels_last: bool) -> Any:
    """Tensors read in that layout, with the expected scale undone: (pictures, channels, pixels)."""
    channels = 1 if SETTINGS.get("channels") == "grey" and not APPLICATION else 3
    values = tensors.astype(np.float64).reshape(len(tensors), -1)
    if channels_last:
        values = values.reshape(len(values), -1, channels).transpose(0, 2, 1)
    values = values.reshape(len(values), channels, -1)
    if APPLICATION:
        return values
    mean, std = (np.array(SETTINGS[name])[:channels, None] for name in ("mean", "std"))
    return 255 * (values * std + mean)


def likeness(found: Any, wanted: Any) -> float:
    """The correlation of each picture's channels, averaged. No mistake of scale changes it."""
    found, wanted = (pixels - pixels.mean(axis=2, keepdims=True) for pixels in (found, wanted))
    sizes = np.sqrt((found**2).sum(axis=2) * (wanted**2).sum(axis=2))
    return float(((found * wanted).sum(axis=2) / np.maximum(sizes, 1e-12)).mean())


def input_mistakes(tensors: list[Any], expected: Any) -> list[str]:
    """Tries every combination of the usual mistakes, and names those of the one that fits best."""
    shape, last = expected.shape[1:], APPLICATION in ("opencv", "triton")
    if odd := [tensor for tensor in tensors if tensor.size != expected[0].size]:
        return [f"size: a tensor has the shape {odd[0].shape}, not {shape}. Check the resize and the crop."]
    given = np.stack([tensor.ravel() for tensor in tensors])
    with np.load(HERE / "selftest" / "framings.npz") as others:
        framings = {name: as_pixels(values, last) for name, values in {"": expected, **others}.items()}
    layouts = {False: as_pixels(given, last), True: as_pixels(given, not last)}
    fits = {
        (moved, swapped, framing): likeness(layouts[moved][:, :: -1 if swapped else 1], framings[framing])
        for moved, swapped, framing in itertools.product((False, True), (False, True), framings)
    }
    moved, swapped, framing = best = max(fits, key=lambda key: fits[key])
    if not fits[best] > 0.7:
        return ["pictures: these tensors do not show the pictures in selftest/. Are they turned or mixed up?"]
    found, wanted = layouts[moved][:, :: -1 if swapped else 1], framings[framing]
    contrast = found.std(axis=(0, 2)) / wanted.std(axis=(0, 2))

    mistakes = []
    if moved or (tensors[0].ndim > 2 and tensors[0].shape[-3:] != shape[-3:]):
        mistakes.append(
            f"layout: the model takes {'NHWC' if last else 'NCHW'}, contiguous and shaped {shape}."
        )
    if swapped:
        takes_bgr = last or (not APPLICATION and SETTINGS.get("channels") == "bgr")
        right, wrong = ("BGR", "RGB") if takes_bgr else ("RGB", "BGR")
        mistakes.append(f"channel order: the tensors are {wrong}, and the model takes {right}.")
    if framing:
        mistakes.append(
            f"crop: {FRAMINGS[framing]}. README.md gives the steps that the model was scored with."
        )
    if np.abs(contrast - 1).max() > 0.15 or np.abs((found - wanted).mean(axis=(0, 2))).max() > 4:
        mistakes.append(
            f"scale: the values run from {given.min():.4g} to {given.max():.4g}, and should run from "
            f"{expected.min():.4g} to {expected.max():.4g}. "
            + ("The graph normalizes by itself." if APPLICATION else "Divide by 255, then use mean and std.")
        )
    elif given.dtype != expected.dtype:
        mistakes.append(f"type: the tensors are {given.dtype}, and the model takes {expected.dtype}.")
    if not mistakes and (difference := np.abs(found - wanted).mean()) > ROUNDING:
        words = f"resize: the pixels differ by {difference:.1f} levels of 255 on average"
        if APPLICATION != "deepstream" or fits[best] < 0.9:
            return [f"{words}. Another filter or library does that, and it changes some answers."]
        print(f"Note: {words}. DeepStream's scaler was only approximated: README.md says what that costs.")
    return mistakes


def softmax(values: Any) -> Any:
    powers = np.exp(values - values.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def output_mistakes(outputs: list[Any], expected: Any) -> list[str]:
    if any(output.size != expected.shape[1] for output in outputs):
        return [f"outputs: each should hold {expected.shape[1]} numbers, one for each line of labels.txt."]
    found = np.stack([output.ravel() for output in outputs])
    if not APPLICATION:
        found, expected = softmax(found), softmax(expected)
    elif np.abs(found - softmax(expected)).max() < np.abs(found - expected).max() / 2:
        return ["outputs: a softmax was applied to them. The graph already gives probabilities."]
    # Another processor rounds otherwise, and INT8 makes much of that.
    precision = json.loads((HERE / "metrics.json").read_bytes())["precision"]
    allowed = {"fp32": 0.02, "fp16": 0.05, "int8": 0.2}[precision]
    if not (difference := np.abs(found - expected).max()) <= allowed:
        return [f"outputs: a probability is off by {difference:.2f}. Is this the bundle's own model?"]
    return []


def saved(folder: Path, name: str, size: int) -> Any:
    if (path := folder / f"{name}.npy").exists():
        return np.load(path)
    if (path := folder / f"{name}.bin").exists():
        return np.fromfile(path, np.float32 if path.stat().st_size == 4 * size else np.uint8)
    return None


def from_folder(folder: Path, tensors: Any, outputs: Any) -> tuple[list[Any], list[Any]]:
    found = [saved(folder, str(number), tensor.size) for number, tensor in enumerate(tensors)]
    for number, tensor in enumerate(found):
        if tensor is None:
            sys.exit(f"{folder} has neither {number}.npy nor {number}.bin.\n\n{__doc__}")
    given = [saved(folder, f"{number}.out", output.size) for number, output in enumerate(outputs)]
    return found, [] if any(output is None for output in given) else given


def from_example(pictures: list[Path]) -> tuple[list[Any], list[Any]]:
    sys.dont_write_bytecode = True
    classify = __import__("classify")
    tensors = [classify.preprocess(classify.read(str(picture)), SETTINGS) for picture in pictures]
    return tensors, list(map(classify.on_cpu(HERE / "model.onnx"), tensors))


def main(arguments: list[str]) -> int:
    if len(arguments) > 1 or (arguments and not Path(arguments[0]).is_dir()):
        sys.exit(__doc__)
    wanted_outputs = np.load(HERE / "selftest" / "outputs.npy")
    pictures = [HERE / "selftest" / f"{number}.png" for number in range(len(wanted_outputs))]
    wanted = np.stack([np.load(picture.with_suffix(".npy")) for picture in pictures])
    tensors, outputs = (
        from_folder(Path(arguments[0]), wanted, wanted_outputs) if arguments else from_example(pictures)
    )
    mistakes = input_mistakes(tensors, wanted) or (
        output_mistakes(outputs, wanted_outputs) if outputs else []
    )
    for mistake in mistakes:
        print(f"Wrong {mistake}")
    if not mistakes:
        print(f"Passed: the {'tensors and outputs' if outputs else 'tensors'} of all pictures are right.")
    return int(bool(mistakes))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
