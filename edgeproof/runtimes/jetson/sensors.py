"""A Jetson's clocks, temperature, power and throttling. A sensor that is missing or fails reads as None."""

import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from edgeproof.runtimes.jetson.board import Board, read_number, read_text

OFFLINE_ZONE = -256_000
# The rails that add up to a module's draw, each counted once. The first set that a board has is used.
MODULE_RAILS = (
    ("VDD_IN",),  # Orin Nano and Orin NX: the other rails are parts of this one.
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin: VDDQ_VDD2_1V8AO is part of VIN_SYS_5V0.
    ("VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"),  # AGX Thor.
)
# Cooling devices that cap a clock. A fan, or an alert that only warns, slows nothing.
CLOCK_CAP = re.compile(r"cpufreq-|devfreq-")


class Reading(NamedTuple):
    at: float
    """On the monotonic clock, which all of a machine's processes share."""
    gpu_mhz: float | None
    cpu_mhz: float | None
    temperature_c: float | None
    watts: float | None
    overcurrent_events: int | None
    """Since boot. The chip slows itself at each one."""
    heat_capped: bool | None


class Sensors:
    """Finds the sensors once, by name: their numbers differ between boards and between boots."""

    def __init__(self, board: Board) -> None:
        monitors = [(read_text(node / "name"), node) for node in board.root.glob("sys/class/hwmon/*")]
        gpu = board.gpu_clock()
        self._gpu = [gpu / "cur_freq"] if gpu else []
        self._cpus = [node / "scaling_cur_freq" for node in board.cpu_clocks()]
        self._zones = list(board.root.glob("sys/class/thermal/thermal_zone*/temp"))
        self._rails = _module_rails(node for name, node in monitors if name == "ina3221")
        self._counters = [
            path for name, node in monitors if name == "soctherm_oc" for path in node.glob("oc*_event_cnt")
        ]
        self._caps = [
            node / "cur_state"
            for node in board.root.glob("sys/class/thermal/cooling_device*")
            if CLOCK_CAP.match(read_text(node / "type") or "")
        ]

    def power_interval_s(self) -> float:
        """How often the power monitor has a new average. NVIDIA's start-up script sets it to 0.43 s."""
        return max(_numbers(volts.with_name("update_interval") for volts, _ in self._rails), default=0) / 1e3

    def read(self) -> Reading:
        counters, caps = _numbers(self._counters), _numbers(self._caps)
        return Reading(
            at=time.monotonic(),
            gpu_mhz=_highest(_numbers(self._gpu), unit=1e6),
            cpu_mhz=_highest(_numbers(self._cpus), unit=1e3),
            temperature_c=_highest([t for t in _numbers(self._zones) if t > OFFLINE_ZONE], unit=1e3),
            watts=self._watts(),
            overcurrent_events=sum(counters) if counters and len(counters) == len(self._counters) else None,
            heat_capped=any(caps) if caps else None,
        )

    def _watts(self) -> float | None:
        rails = [_numbers(rail) for rail in self._rails]
        if not rails or any(len(rail) != 2 for rail in rails):
            return None  # A sum that lacks a rail would understate the power.
        return sum(millivolts * milliamps for millivolts, milliamps in rails) / 1e6


def _module_rails(monitors: Iterable[Path]) -> list[tuple[Path, Path]]:
    # Only channels 1 to 3 are rails. Channel 7 is a sum of shunt voltages.
    rails = {
        read_text(node / f"in{channel}_label"): (node / f"in{channel}_input", node / f"curr{channel}_input")
        for node in monitors
        for channel in (1, 2, 3)
    }
    names = next((names for names in MODULE_RAILS if all(name in rails for name in names)), ())
    return [rails[name] for name in names]


def _numbers(paths: Iterable[Path]) -> list[int]:
    return [number for number in map(read_number, paths) if number is not None]


def _highest(numbers: list[int], unit: float) -> float | None:
    return max(numbers) / unit if numbers else None
