"""What is installed on a machine, what it can reach, and what its board reports."""

from collections.abc import Callable, Iterator
from pathlib import Path

from edgeproof.doctor.diagnosis import Diagnosis
from edgeproof.errors import EdgeproofError
from edgeproof.runtimes.survey import Survey, survey
from edgeproof.scheduler.machine import check_gpus
from edgeproof.system import settings
from edgeproof.version import __version__

TRAINING = ("torch", "torchvision", "timm")
NVIDIA_DRIVER = Path("/proc/driver/nvidia")
GB = 1 << 30
LOW_DISK = 2 * GB


def versions(here: Survey) -> Iterator[Diagnosis]:
    yield Diagnosis("ok", "edgeproof", f"{__version__} on Python {here.python}")
    yield from system(here)
    yield _attempt("training", lambda: training(here))


def training(here: Survey) -> Diagnosis:
    if not set(TRAINING) <= set(here.libraries):
        return Diagnosis(
            "absent", "training", "needs torch, torchvision and timm; a device's worker does without"
        )
    libraries = ", ".join(f"{name} {here.libraries[name]}" for name in TRAINING)
    if gpus := check_gpus():
        return Diagnosis("ok", "training", f"{libraries}; took training steps on {', '.join(gpus)}")
    if here.jetson or NVIDIA_DRIVER.exists():
        fix = (
            "Run `deployments/jetson/setup.sh --torch`" if here.jetson else "Install a CUDA build of PyTorch"
        )
        detail = f"{libraries}; on the CPU, since it sees no GPU. {fix}, and check CUDA_VISIBLE_DEVICES."
        return Diagnosis("warning", "training", detail)
    return Diagnosis("ok", "training", f"{libraries}; on the CPU")


def system(machine: Survey) -> Iterator[Diagnosis]:
    detail = f"{machine.system}, {machine.cpus} CPUs, {machine.memory_bytes / GB:.1f} GB"
    yield Diagnosis("ok", "system", detail, machine.model_dump(mode="json", exclude={"jetson"}))
    listed = (f"{name} {version}" for name, version in machine.libraries.items() if name not in TRAINING)
    yield Diagnosis("ok", "libraries", ", ".join(listed))


def disk(machine: Survey, fix: str) -> Diagnosis:
    detail = f"{machine.folder}, {machine.free_bytes / GB:.1f} GB free"
    if machine.free_bytes < LOW_DISK:
        return Diagnosis("warning", "home", f"{detail}. {fix}")
    return Diagnosis("ok", "home", detail)


def services() -> Iterator[Diagnosis]:
    from edgeproof.db import connect
    from edgeproof.flows import server

    fix = "Run `edgeproof gc`, or move EDGEPROOF_HOME to a larger disk."
    yield _attempt("home", lambda: disk(survey(settings.home()), fix))
    yield _attempt("database", lambda: Diagnosis("ok", "database", connect.describe()))
    yield _attempt("prefect", lambda: Diagnosis("ok", "prefect", server.describe()))


def jetson(machine: Survey) -> Iterator[Diagnosis]:
    if not (board := machine.jetson):
        return
    state, reading = board.state, board.reading
    release = f"JetPack {board.jetpack or 'unknown'} (Jetson Linux {board.release or 'unknown'})"
    facts = board.model_dump() | {"reading": reading._asdict()}
    yield Diagnosis("ok", "board", f"{board.model or 'Jetson'}, {release}", facts)
    if mode := state.get("power_mode"):
        yield Diagnosis(
            "ok", "power mode", f"{mode}; `sudo nvpmodel -m ID` sets another from /etc/nvpmodel.conf"
        )
    else:
        yield Diagnosis("warning", "power mode", "`nvpmodel -q` gave none, so timings will not record it.")
    if limits := state.get("gpu_mhz"):
        free = "; it follows the load until `sudo jetson_clocks` locks it" if "-" in limits else ", locked"
        yield Diagnosis("ok", "gpu clock", f"{limits} MHz{free}")
    sensed = {
        "GPU clock": reading.gpu_mhz,
        "temperature": reading.temperature_c,
        "power": reading.watts,
        "over-current events": reading.overcurrent_events,
        "thermal caps": reading.heat_capped,
    }
    if missing := [name for name, value in sensed.items() if value is None]:
        yield Diagnosis("warning", "sensors", f"Cannot read, so will store as NULL: {', '.join(missing)}.")
    else:
        yield Diagnosis("ok", "sensors", f"{reading.temperature_c:.0f} C, {reading.watts:.1f} W")
    if reading.heat_capped:
        yield Diagnosis(
            "warning", "throttling", "Heat is capping the clocks now. Check the fan and the airflow."
        )
    if events := reading.overcurrent_events:
        fix = "If timings are flagged as throttled, choose a lower power mode."
        yield Diagnosis("warning", "throttling", f"{events} over-current events since boot. {fix}")


def _attempt(name: str, run: Callable[[], Diagnosis]) -> Diagnosis:
    try:
        return run()
    except EdgeproofError as error:
        return Diagnosis("failed", name, str(error))
