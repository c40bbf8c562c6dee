"""What is installed on this machine, what it can reach, and what its board reports."""

import platform
import shutil
from collections.abc import Callable, Iterator
from importlib import metadata

import psutil

from edgeproof import settings
from edgeproof.cli.checkup.finding import Finding
from edgeproof.errors import EdgeproofError
from edgeproof.runtimes.jetson.board import Board
from edgeproof.runtimes.jetson.sensors import Sensors
from edgeproof.version import __version__

LIBRARIES = ("prefect", "sqlalchemy", "numpy", "pillow", "onnx", "onnxruntime", "pycuda")
TRAINING = ("torch", "torchvision", "timm")
GB = 1 << 30
LOW_DISK = 2 * GB


def versions() -> Iterator[Finding]:
    yield Finding("ok", "edgeproof", f"{__version__} on Python {platform.python_version()}")
    memory = psutil.virtual_memory().total / GB
    yield Finding("ok", "system", f"{platform.platform()}, {psutil.cpu_count()} CPUs, {memory:.1f} GB")
    yield Finding("ok", "libraries", ", ".join(_installed(LIBRARIES)))
    training = _installed(TRAINING)
    if len(training) == len(TRAINING):
        yield Finding("ok", "training", ", ".join(training))
    else:
        yield Finding(
            "absent", "training", "needs torch, torchvision and timm; a device's worker does without"
        )


def services() -> Iterator[Finding]:
    from edgeproof.db import connect
    from edgeproof.flows import server

    yield _attempt("home", _home)
    yield _attempt("database", lambda: Finding("ok", "database", connect.describe()))
    yield _attempt("prefect", lambda: Finding("ok", "prefect", server.describe()))


def jetson(board: Board) -> Iterator[Finding]:
    if not board.is_jetson():
        return
    state, reading = board.state(), Sensors(board).read()
    release = f"JetPack {board.jetpack() or 'unknown'} (Jetson Linux {board.release() or 'unknown'})"
    yield Finding("ok", "board", f"{board.model() or 'Jetson'}, {release}")
    if mode := state.get("power_mode"):
        yield Finding(
            "ok", "power mode", f"{mode}; `sudo nvpmodel -m ID` sets another from /etc/nvpmodel.conf"
        )
    else:
        yield Finding("warning", "power mode", "`nvpmodel -q` gave none, so timings will not record it.")
    if limits := state.get("gpu_mhz"):
        free = "; it follows the load until `sudo jetson_clocks` locks it" if "-" in limits else ", locked"
        yield Finding("ok", "gpu clock", f"{limits} MHz{free}")
    sensed = {
        "GPU clock": reading.gpu_mhz,
        "temperature": reading.temperature_c,
        "power": reading.watts,
        "over-current events": reading.overcurrent_events,
        "thermal caps": reading.heat_capped,
    }
    if missing := [name for name, value in sensed.items() if value is None]:
        yield Finding("warning", "sensors", f"Cannot read, so will store as NULL: {', '.join(missing)}.")
    else:
        yield Finding("ok", "sensors", f"{reading.temperature_c:.0f} C, {reading.watts:.1f} W")
    if reading.heat_capped:
        yield Finding(
            "warning", "throttling", "Heat is capping the clocks now. Check the fan and the airflow."
        )
    if events := reading.overcurrent_events:
        fix = "If timings are flagged as throttled, choose a lower power mode."
        yield Finding("warning", "throttling", f"{events} over-current events since boot. {fix}")


def _home() -> Finding:
    home = settings.home()
    free = shutil.disk_usage(home).free
    detail = f"{home}, {free / GB:.1f} GB free"
    if free < LOW_DISK:
        return Finding(
            "warning", "home", f"{detail}. Run `edgeproof gc`, or move EDGEPROOF_HOME to a larger disk."
        )
    return Finding("ok", "home", detail)


def _attempt(name: str, check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except EdgeproofError as error:
        return Finding("failed", name, str(error))


def _installed(names: tuple[str, ...]) -> list[str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in names}
    return [f"{name} {distribution.version}" for name, distribution in found.items() if distribution]
