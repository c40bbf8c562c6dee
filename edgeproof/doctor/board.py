"""`doctor --ssh`: the same checks, with the device's part of each done on the board."""

import platform
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from edgeproof import runtimes
from edgeproof.doctor import engines, machine, trial
from edgeproof.doctor.diagnosis import Diagnosis
from edgeproof.errors import EdgeproofError
from edgeproof.remote.rig import SshRig
from edgeproof.report.console import err
from edgeproof.version import __version__


def checks(host: str) -> Iterator[Diagnosis]:
    yield Diagnosis(
        "ok",
        "workstation",
        f"edgeproof {__version__} on Python {platform.python_version()}, {platform.platform()}",
    )
    try:
        with closing(SshRig("onnxruntime", host, log=err.print)) as rig:
            there = rig.survey()
    except EdgeproofError as error:
        yield Diagnosis("failed", "ssh", str(error))
        return
    yield Diagnosis("ok", "ssh", f"{host}, Python {there.python}")
    yield from machine.system(there)
    yield machine.disk(there, "Free some space on the board.")
    yield from machine.jetson(there)
    for name in runtimes.NAMES:
        if absent := engines.absence(name, there):
            yield absent
            continue
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(SshRig(name, host, Path(folder).joinpath, err.print, alone=True)) as rig,
        ):
            yield from trial.checks(rig, Path(folder))
