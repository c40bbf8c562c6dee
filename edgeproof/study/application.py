"""The programs that can prepare frames and run the shipped file."""

from importlib.util import find_spec
from typing import Any, Literal

from pydantic import BaseModel

ApplicationName = Literal["opencv", "deepstream", "triton"]
TITLES = {"opencv": "OpenCV", "deepstream": "DeepStream", "triton": "Triton"}
PROBABILITIES = "probabilities"  # the name of the output of a graph for an application

NO_OPENCV = (
    "Images are prepared with OpenCV for an application, and this machine's Python has no cv2. "
    "Run `pip install opencv-python-headless` or, on a Jetson, `sudo apt install python3-opencv`."
)


class Adapted(BaseModel):
    """The earlier run whose file `export` remakes: in another precision, or for another program."""

    run_id: int
    rivals: int  # the candidates that it was picked from, which its bounds must still allow for
    graph_only: bool = False  # the study has no target with that runtime, so nothing is measured


def has_opencv() -> bool:
    return find_spec("cv2") is not None


def takes_bytes(application: str | None) -> bool:
    """Whether its graph takes uint8 frames. nvinfer can only hand over planes of floats."""
    return application in ("opencv", "triton")


def as_input(frames: Any, application: str) -> Any:
    """BGR frames, shaped (batch, height, width, 3), as the application hands them to its graph."""
    import numpy as np

    if takes_bytes(application):
        return np.ascontiguousarray(frames)
    return frames[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32, order="C")
