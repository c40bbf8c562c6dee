"""An entry of `targets`: a runtime on a machine."""

import re
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator, model_validator

from edgeproof.study.runtimes import RUNTIMES, RuntimeName
from edgeproof.study.section import Name, PoolName, Precision, Section, distinct

LONGEST_SIDE = 8192
Pixels = Annotated[int, Field(ge=1, le=LONGEST_SIDE)]
ONLY_FOR = {key: name for name, runtime in RUNTIMES.items() for key in runtime.own_keys}


def ssh_destination(text: str) -> str:
    """The text as ssh takes it. Raises ValueError for what ssh, or a shell that it starts, could misread."""
    text = text.strip()
    address = text.removeprefix("ssh://").removesuffix("/")
    user, _, host = address.rpartition("@")
    if ":" in user:  # The text is not repeated, as it holds a password.
        raise ValueError("Leave the password out: edgeproof logs in with a key. Run `ssh-copy-id USER@HOST`.")
    if not re.fullmatch(r"(\w[\w.@+-]*@)?[\w\[:][\w.:%\[\]-]*", address, re.ASCII):
        raise ValueError(
            "Write only the destination, such as me@orin.local, me@orin.local:2222 or a Host of "
            "~/.ssh/config. Options such as a key or a jump host belong in that file."
        )
    # ssh takes a port only in a URL. A bare IPv6 address has several colons.
    has_port = re.fullmatch(r"(?:[^:\[]+|\[.+\]):([^:]*)", host)
    if has_port and not (has_port[1].isdecimal() and 0 < int(has_port[1]) < 1 << 16):
        raise ValueError("After the colon, write a port from 1 to 65535, as in me@orin.local:2222.")
    return f"ssh://{address}" if has_port or "[" in host else address


class Timing(Section):
    timings: int = Field(1000, ge=10, le=1_000_000)
    """The fewest timings at each batch size. An upper bound on p99 needs 299."""
    min_seconds: float = Field(1, ge=0, le=60)
    """A fast engine is timed for at least this long, or for ten times as many timings."""
    max_warmup_seconds: float = Field(5, ge=0, le=600)
    """Warm-up ends when the speed is steady, after a tenth of this at the soonest."""
    camera_fps: float | None = Field(None, ge=1, le=1000)
    """Also time one image at a time, arriving at this rate. Clocks fall in the gaps: it is often slower."""
    sustained_minutes: float | None = Field(None, gt=0, le=120)
    """Also run one image at a time without a pause for this long, to show what heat does."""
    frame_size: tuple[Pixels, Pixels] = (1280, 720)
    """The width and height of the frame on which preprocessing is timed. Unless you set it, a dataset of
    larger pictures is timed on their size."""

    @field_validator("frame_size", mode="before")
    @classmethod
    def _width_x_height(cls, size: Any) -> Any:
        sides = re.split(r"\s*[x×]\s*", size.lower()) if isinstance(size, str) else size
        if not isinstance(sides, list | tuple) or len(sides) != 2:
            raise ValueError("Write a width and a height in pixels, such as [1280, 720] or 1280x720.")
        return sides


class Target(Section):
    name: Name
    runtime: RuntimeName = "onnxruntime"
    pool: PoolName | None = None
    """The work pool of the device's worker. Without one, the stages run where the study's own do."""
    ssh: str | None = None
    """A board to reach with ssh, such as me@orin.local or a Host of ~/.ssh/config."""
    precisions: list[Precision] = Field(["fp32", "int8"], min_length=1)
    """Left out, TensorRT gets fp16 too."""
    batch_sizes: list[Annotated[int, Field(ge=1, le=1024)]] = Field([1], min_length=1, max_length=16)
    """The batch sizes to time. 1 is always among them: the latency requirement is for one image."""
    timing: Timing = Timing()
    threads: int | None = Field(None, ge=1, le=1024)
    """ONNX Runtime: the threads to time with. Left out, one for each core."""
    workspace_mb: int = Field(1024, ge=16, le=1 << 20)
    """TensorRT: the most scratch memory that one layer may use. The default suits an 8 GB board."""
    cuda_graphs: bool = False
    """TensorRT: time with a CUDA graph, which saves launching each kernel. Set it if your product does."""

    def for_application(self, application: str | None) -> "Target":
        """DeepStream uses only an engine's first profile, which takes one frame, so no other is timed."""
        return self.model_copy(update={"batch_sizes": [1]}) if application == "deepstream" else self

    @model_validator(mode="before")
    @classmethod
    def _precisions_of_the_runtime(cls, entry: Any) -> Any:
        if isinstance(entry, dict) and (runtime := RUNTIMES.get(str(entry.get("runtime")).lower())):
            return {"precisions": list(runtime.precisions), **entry}
        return entry

    @field_validator("ssh")
    @classmethod
    def _a_destination(cls, ssh: str | None) -> str | None:
        return None if ssh is None else ssh_destination(ssh)

    _each_once = field_validator("precisions")(distinct)

    @field_validator("batch_sizes")
    @classmethod
    def _rising_from_one(cls, sizes: list[int]) -> list[int]:
        return sorted({1, *sizes})

    @field_validator(*ONLY_FOR)
    @classmethod
    def _suits_the_runtime(cls, value: Any, info: ValidationInfo) -> Any:
        key = str(info.field_name)
        if (
            value != cls.model_fields[key].default
            and info.data.get("runtime", ONLY_FOR[key]) != ONLY_FOR[key]
        ):
            raise ValueError(f"Only {ONLY_FOR[key]} has this setting. Remove it, or change the runtime.")
        return value
