import os
from pathlib import Path

import pytest

from edgeproof import runtimes
from edgeproof.doctor.tiny_model import tiny_model
from edgeproof.runtimes import engine_file
from edgeproof.runtimes.interface import BuildOptions

CHECKOUT = Path(__file__).parents[2]
STANDIN = Path(__file__).parent / "standin"
QUICK = {"timings": 20, "min_seconds": 0, "max_warmup_seconds": 0, "frame_size": [64, 48]}


def unavailable(reason):
    """A developer's machine may lack what a test needs. CI may not."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def environment(name):
    """A folder that tests/environments.sh makes."""
    if not (CHECKOUT / name / "stamp").exists():
        unavailable(f"{name} is missing: run tests/environments.sh")
    return CHECKOUT / name


def device_python():
    """Python 3.10 with numpy 1.26 and no torch, as on JetPack 6."""
    return environment(".venv-device") / "bin" / "python"


def fixed_batch(model):
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1
    return model


def build(runtime, folder, model=None, precision="fp32", **options):
    built = runtimes.get(runtime).build(model or tiny_model(), precision, BuildOptions(**options))
    engine_file.write(folder / "engine", built.header, built.payload)
    return built, folder / "engine"
