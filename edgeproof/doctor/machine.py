"""What is installed on a machine, what it can reach, and what its board reports."""

from collections.abc import Callable, Iterator
from pathlib import Path

from edgeproof.doctor.finding import Finding
from edgeproof.errors import EdgeproofError
from edgeproof.runtimes.survey import Survey, survey
from edgeproof.scheduler.machine import check_gpus
from edgeproof.system import settings
from edgeproof.version import __version__

TRAINING = ("torch", "torchvision", "timm")
NVIDIA_DRIVER = Path("/proc/driver/nvidia")
GB = 1 << 30
LOW_DISK = 2 * GB


def versions(here: Survey) -> Iterator[Finding]:
    yield Finding("ok", "edgeproof", f"{__version__} on Python {here.python}")
    yield from system(here)
    yield _attempt("training", lambda: training(here))


def training(here: Survey) -> Finding:
    if not set(TRAINING) <= set(here.libraries):
        return Finding(
            "absent", "training", "needs torch, torchvision and timm; a device's worker does without"
        )
    libraries = ", ".join(f"{name} {here.libraries[name]}" for name in TRAINING)
    if gpus := check_gpus():
        return Finding("ok", "training", f"{libraries}; took training steps on {', '.join(gpus)}")
    if here.jetson or NVIDIA_DRIVER.exists():
        fix = (
            "Run `deployments/jetson/setup.sh --torch`" if here.jetson else "Install a CUDA build of PyTorch"
        )
        detail = f"{libraries}; on the CPU, since it sees no GPU. {fix}, and check CUDA_VISIBLE_DEVICES."
        return Finding("warning", "training", detail)
    return Finding("ok", "training", f"{libraries}; on the CPU")


def system(machine: Survey) -> Iterator[Finding]:
    detail = f"{machine.system}, {machine.cpus} CPUs, {machine.memory_bytes / GB:.1f} GB"
    yield Finding("ok", "system", detail, machine.model_dump(mode="json", exclude={"jetson"}))
    listed = (f"{name} {version}" for name, version in machine.libraries.items() if name not in TRAINING)
    yield Finding("ok", "libraries", ", ".join(listed))


def disk(machine: Survey, fix: str) -> Finding:
    detail = f"{machine.folder}, {machine.free_bytes / GB:.1f} GB free"
    if machine.free_bytes < LOW_DISK:
        return Finding("warning", "home", f"{detail}. {fix}")
    return Finding("ok", "home", detail)


def services() -> Iterator[Finding]:
    from edgeproof.db import connect
    from edgeproof.flows import server

    fix = "Run `edgeproof gc`, or move EDGEPROOF_HOME to a larger disk."
    yield _attempt("home", lambda: disk(survey(settings.home()), fix))
    yield _attempt("database", lambda: Finding("ok", "database", connect.describe()))
    yield _attempt("prefect", lambda: Finding("ok", "prefect", server.describe()))


def jetson(machine: Survey) -> Iterator[Finding]:
    if not (board := machine.jetson):
        return
    state, reading = board.state, board.reading
    release = f"JetPack {board.jetpack or 'unknown'} (Jetson Linux {board.release or 'unknown'})"
    facts = board.model_dump() | {"reading": reading._asdict()}
    yield Finding("ok", "board", f"{board.model or 'Jetson'}, {release}", facts)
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


def _attempt(name: str, check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except EdgeproofError as error:
        return Finding("failed", name, str(error))
