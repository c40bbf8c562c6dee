"""On the board: installs the libraries that it lacks into our own folder, with no sudo.

A library that the board's Python already has, in a version that will do, is used as it is. TensorRT is always
the board's own. This file uses only the standard library.
"""

import fcntl
import importlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from edgeproof.errors import StageError, TransientError
from edgeproof.remote.supervisor import locked

JETSON_RELEASE = Path("/etc/nv_tegra_release")
CUDA_PROGRAMS = "/usr/local/cuda/bin"


class Need(NamedTuple):
    name: str
    oldest: str
    below: str | None = None

    def __str__(self) -> str:
        return f"{self.name}>={self.oldest}" + (f",<{self.below}" if self.below else "")

    def is_met(self) -> bool:
        found = next(iter(metadata.distributions(name=self.name)), None)
        if found is None:
            return False
        version = _numbers(found.version)
        return version >= _numbers(self.oldest) and not (self.below and version >= _numbers(self.below))


def needs(jetson: bool) -> dict[str, list[Need]]:
    """By the folder that they are installed in."""
    # The Python packages that JetPack installs with apt are built for numpy 1.
    numpy = Need("numpy", "1.26", "2" if jetson else None)
    return {
        "common": [
            numpy,
            Need("pillow", "10.3"),
            Need("psutil", "5.9"),
            Need("pydantic", "2.11"),
            Need("onnx", "1.17"),
        ],
        # From 1.21 on, it is reported to abort on a Jetson whose power mode has parked cores.
        "onnxruntime": [numpy, Need("onnxruntime", "1.20", "1.21" if jetson else None)],
        "pycuda": [numpy, Need("pycuda", "2025.1.2")],  # the first that compiles with CUDA 13
    }


@dataclass(frozen=True)
class Installer:
    folder: Path
    scratch: Path
    log: Callable[[str], None]
    workstations_pip: Callable[[], Path | None]  # a zip of it, for a board that has no pip
    between_timings: Callable[[], AbstractContextManager[None]]

    def prepare(self, runtime: str) -> None:
        """Afterwards, this process and its children can import all that the runtime needs."""
        if runtime == "tensorrt" and not find_spec("tensorrt"):
            raise StageError(
                f"{sys.executable} cannot find TensorRT. On a Jetson, run `sudo apt install nvidia-jetpack`; "
                "python3 must be the system's own, not conda's. With another NVIDIA GPU, run `python3 -m pip "
                "install --user tensorrt`. Without one, give the target `runtime: onnxruntime`."
            )
        self._provide("common")
        if runtime == "onnxruntime":
            self._provide("onnxruntime")
        elif runtime == "tensorrt":
            from edgeproof.runtimes.tensorrt import library

            library.load()  # A TensorRT that cannot work is refused before pycuda is compiled for minutes.
            if not find_spec("pycuda"):
                self._provide("pycuda")

    def _provide(self, group: str) -> None:
        wanted = needs(JETSON_RELEASE.exists())[group]
        root = self.folder / "libraries"
        root.mkdir(exist_ok=True)
        place = root / f"{group}-{sys.implementation.cache_tag}"
        # After our code and the common libraries, and before the system's.
        position = 1 if group == "common" else 2
        sys.path.insert(position, str(place))
        if not all(need.is_met() for need in wanted):
            with self.between_timings(), locked(root, fcntl.LOCK_EX):
                importlib.invalidate_caches()
                # Another login may have installed them meanwhile.
                if not all(need.is_met() for need in wanted):
                    sys.path.remove(str(place))
                    # numpy is always named, or pip would bring any version of it with the others.
                    fresh = self._install(
                        [need for need in wanted if need.name == "numpy" or not need.is_met()]
                    )
                    for earlier in root.glob(f"{group}-*"):
                        shutil.rmtree(earlier.rename(self.scratch / earlier.name))
                    os.sync()  # A power cut must not leave empty files under the final name.
                    fresh.rename(place)
                    sys.path.insert(position, str(place))
        importlib.invalidate_caches()
        if group == "common":
            sys.modules.pop("google", None)  # apt's old protobuf registers its folder when Python starts.

    def _install(self, missing: list[Need]) -> Path:
        names = ", ".join(need.name for need in missing)
        environment = os.environ | {
            "TMPDIR": str(self.scratch),
            "PATH": f"{CUDA_PROGRAMS}:{os.environ['PATH']}",
        }
        if any(need.name == "pycuda" for need in missing):
            require_compilers(environment["PATH"])
        if not find_spec("pip"):
            environment["PYTHONPATH"] = str(self._borrowed_pip())
        self.log(f"Installing {names} in {self.folder}. This is done once, and may take several minutes.")
        fresh = self.scratch / "libraries"
        command = [
            *(sys.executable, "-m", "pip", "install", "--target", str(fresh), "--no-user", "--no-input"),
            *(
                "--no-cache-dir",
                "--no-compile",
                "--disable-pip-version-check",
                "--prefer-binary",
                "--retries=2",
            ),
            *map(str, missing),
        ]
        done = subprocess.run(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        if "No space left on device" in done.stdout:
            raise TransientError(
                f"The disk is full, so {names} could not be installed. Free 1 GB in {self.folder}."
            )
        if done.returncode:
            log = self.folder / "pip.log"  # The scratch folder goes when this login ends.
            log.write_text(done.stdout, "utf-8")
            raise StageError(
                f"pip could not install {names}.\n{pip_failure(done.stdout)} Its whole log is {log}."
            )
        return fresh

    def _borrowed_pip(self) -> Path:
        if not (archive := self.workstations_pip()):
            raise StageError(
                "Neither the board nor this machine has pip. Run `sudo apt install python3-pip` on the board."
            )
        with zipfile.ZipFile(archive) as files:
            files.extractall(self.scratch / "borrowed")
        return self.scratch / "borrowed"


def pip_failure(log: str) -> str:
    """The lines of pip's output that name the cause, and the fix."""
    lines = [line.strip() for line in log.strip().splitlines()]
    # After a failed build, pip's last lines say no more than that. The compiler's come well before them.
    causes = [line for line in lines if re.search(r"error:|cannot find -l", line)][:4]
    if "Failed building wheel" not in log:
        causes = lines[-6:]
        fix = (
            "The board must reach a package index this once. Connect it to the internet, or name a mirror "
            "or a folder of wheels in its ~/.config/pip/pip.conf."
        )
    elif "Killed signal" in log:
        fix = "The compiler ran out of memory. Stop other programs, the desktop among them, and try again."
    elif re.search(r"cu\w+\.h: No such file|cannot find -lcu", log):
        fix = (
            "CUDA's headers or libraries are missing. On a Jetson, run `sudo apt install nvidia-jetpack`. "
            "Elsewhere, install the CUDA toolkit in /usr/local/cuda."
        )
    else:
        fix = "It was downloaded, but did not compile. A pycuda that you install yourself is used as it is."
    return "".join(f"  {line[:300]}\n" for line in causes) + fix


def require_compilers(path: str) -> None:
    """pycuda has no wheels."""
    packages = {
        "nvidia-jetpack": shutil.which("nvcc", path=path),
        "build-essential": shutil.which("g++", path=path),
        "python3-dev": Path(sysconfig.get_path("include"), "Python.h").exists(),
    }
    if missing := [name for name, found in packages.items() if not found]:
        elsewhere = " Other machines than Jetsons get nvcc from the CUDA toolkit." * (
            "nvidia-jetpack" in missing
        )
        raise StageError(
            "pycuda must be compiled, and the tools for that are missing. Run `sudo apt install "
            f"{' '.join(missing)}`." + elsewhere
        )


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
