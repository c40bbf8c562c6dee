"""What is installed on a machine, what it can reach, and what its board reports."""

from collections.abc import Callable, Iterator
from pathlib import Path

from edgeproof.doctor.check import Check
from edgeproof.errors import EdgeproofError
from edgeproof.runtimes.survey import Survey, survey
from edgeproof.scheduler.machine import check_gpus
from edgeproof.system import settings
from edgeproof.version import __version__

TRAINING = ("torch", "torchvision", "timm")
NVIDIA_DRIVER = Path("/proc/driver/nvidia")
GB = 1 << 30
LOW_DISK = 2 * GB


def versions(here: Survey) -> Iterator[Check]:
    yield Check("ok", "edgeproof", f"{__version__} on Python {here.python}")
    yield from system(here)
    yield _attempt("training", lambda: training(here))


def training(here: Survey) -> Check:
    if not set(TRAINING) <= set(here.libraries):
        return Check(
            "absent", "training", "needs torch, torchvision and timm; a device's worker does without"
        )
    libraries = ", ".join(f"{name} {here.libraries[name]}" for name in TRAINING)
    if gpus := check_gpus():
        return Check("ok", "training", f"{libraries}; took training steps on {', '.join(gpus)}")
    if here.jetson or NVIDIA_DRIVER.exists():
        fix = (
            "Run `deployments/jetson/setup.sh --torch`" if here.jetson else "Install a CUDA build of PyTorch"
        )
        detail = f"{libraries}; on the CPU, since it sees no GPU. {fix}, and check CUDA_VISIBLE_DEVICES."
        return Check("warning", "training", detail)
    return Check("ok", "training", f"{libraries}; on the CPU")


def system(machine: Survey) -> Iterator[Check]:
    detail = f"{machine.system}, {machine.cpus} CPUs, {machine.memory_bytes / GB:.1f} GB"
    yield Check("ok", "system", detail, machine.model_dump(mode="json", exclude={"jetson"}))
    listed = (f"{name} {version}" for name, version in machine.libraries.items() if name not in TRAINING)
    yield Check("ok", "libraries", ", ".join(listed))


def disk(machine: Survey, fix: str) -> Check:
    detail = f"{machine.folder}, {machine.free_bytes / GB:.1f} GB free"
    if machine.free_bytes < LOW_DISK:
        return Check("warning", "home", f"{detail}. {fix}")
    return Check("ok", "home", detail)


def services() -> Iterator[Check]:
    from edgeproof.db import connect
    from edgeproof.flows import server

    fix = "Run `edgeproof gc`, or move EDGEPROOF_HOME to a larger disk."
    yield _attempt("home", lambda: disk(survey(settings.home()), fix))
    yield _attempt("database", lambda: Check("ok", "database", connect.describe()))
    yield _attempt("prefect", lambda: Check("ok", "prefect", server.describe()))


def jetson(machine: Survey) -> Iterator[Check]:
    if not (board := machine.jetson):
        return
    state, reading = board.state, board.reading
    release = f"JetPack {board.jetpack or 'unknown'} (Jetson Linux {board.release or 'unknown'})"
    facts = board.model_dump() | {"reading": reading._asdict()}
    yield Check("ok", "board", f"{board.model or 'Jetson'}, {release}", facts)
    if mode := state.get("power_mode"):
        yield Check("ok", "power mode", f"{mode}; `sudo nvpmodel -m ID` sets another from /etc/nvpmodel.conf")
    else:
        yield Check("warning", "power mode", "`nvpmodel -q` gave none, so timings will not record it.")
    if limits := state.get("gpu_mhz"):
        free = "; it follows the load until `sudo jetson_clocks` locks it" if "-" in limits else ", locked"
        yield Check("ok", "gpu clock", f"{limits} MHz{free}")
    sensed = {
        "GPU clock": reading.gpu_mhz,
        "temperature": reading.temperature_c,
        "power": reading.watts,
        "over-current events": reading.overcurrent_events,
        "thermal caps": reading.heat_capped,
    }
    if missing := [name for name, value in sensed.items() if value is None]:
        yield Check("warning", "sensors", f"Cannot read, so will store as NULL: {', '.join(missing)}.")
    else:
        yield Check("ok", "sensors", f"{reading.temperature_c:.0f} C, {reading.watts:.1f} W")
    if reading.heat_capped:
        yield Check("warning", "throttling", "Heat is capping the clocks now. Check the fan and the airflow.")
    if events := reading.overcurrent_events:
        fix = "If timings are flagged as throttled, choose a lower power mode."
        yield Check("warning", "throttling", f"{events} over-current events since boot. {fix}")


def _attempt(name: str, run: Callable[[], Check]) -> Check:
    try:
        return run()
    except EdgeproofError as error:
        return Check("failed", name, str(error))
