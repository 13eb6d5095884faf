"""Clocks, temperature, throttling and power, sampled while an engine is timed."""

from __future__ import annotations

import re
import threading
import time
from statistics import fmean, median
from typing import Any, Callable

from . import board
from .readings import Moment, Sensors
from .sysfs import find, number, text

# Each read of a rail is an I2C transfer, so not much more often than this.
INTERVAL_S = 0.05
# The rails that add up to the module's draw; the first set that is complete holds. Others overlap these.
_TOTALS = (
    ("POM_5V_IN",),
    ("VDD_IN",),
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),
    ("VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"),
    ("GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"),
)
_AVERAGING_MS = 430  # of an INA3221, as JetPack sets it up
_GLANCE_SAMPLES = 8
_LOAD_SAMPLES = 5
_LOAD_INTERVAL_S = 0.01
LOAD_MEMORY_S = 0.3  # the driver averages 17 samples of 16.7 ms
_LOAD_WAITS = 5
_LOAD_STILL_FALLING = 0.8  # of the reading before
_THROTTLES = re.compile(r"cpufreq|devfreq|throttle-alert|(cpu|gpu)-balanced")


def _hwmon(name: str) -> list[str]:
    return [path for path in find("/sys/class/hwmon/*") if text(f"{path}/name") == name]


def _power_monitors() -> list[str]:
    return _hwmon("ina3221") or find("/sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*")


def _rails() -> dict[str, tuple[str, str | None]]:
    """By label: the files for millivolts and milliamps, or the one for milliwatts."""
    rails: dict[str, tuple[str, str | None]] = {}
    for chip in _power_monitors():
        for channel in (1, 2, 3):
            files = (f"{chip}/in{channel}_input", f"{chip}/curr{channel}_input")
            rails[text(f"{chip}/in{channel}_label") or "NC"] = files
    for chip in find("/sys/bus/i2c/drivers/ina3221x/*/iio:device*"):
        for channel in (0, 1, 2):
            rails[text(f"{chip}/rail_name_{channel}") or "NC"] = (f"{chip}/in_power{channel}_input", None)
    rails.pop("NC", None)
    return rails


def power_lag_s() -> float:
    """How long a load must run before the rails show it alone: the average under way, and one whole one."""
    intervals = [number(f"{chip}/update_interval") or _AVERAGING_MS for chip in _power_monitors()]
    return 2 * max(intervals, default=0) / 1000


def _watts(first: str, second: str | None) -> float | None:
    value = number(first)
    factor = number(second) if second else 1000
    return None if value is None or factor is None else value * factor / 1e6


def _overcurrent_events() -> int | None:
    counts = [number(path) for chip in _hwmon("soctherm_oc") for path in find(f"{chip}/oc?_event_cnt")]
    return sum(count or 0 for count in counts) if any(count is not None for count in counts) else None


def awake_dla_cores() -> set[int] | None:
    states = {core: text(f"{folder}/power/runtime_status") for core, folder in board.dla_folders().items()}
    if not any(state in ("active", "suspended") for state in states.values()):
        return None
    return {core for core, state in states.items() if state == "active"}


def dla_cores_left_awake() -> set[int] | None:
    """After a wait for those that an earlier job woke."""
    deadline = time.monotonic() + 2
    while awake_dla_cores() and time.monotonic() < deadline:
        time.sleep(INTERVAL_S)
    return awake_dla_cores()


def _gpu_load(devfreq: str) -> float | None:
    thousandths = number(f"{devfreq}/device/load")  # Thor lacks the file
    return None if thousandths is None else thousandths / 1000


def scaled_load(devfreq: str | None) -> float | None:
    """As a share of the full clock, since a desktop keeps an unlocked GPU at a quarter of that."""
    load = _gpu_load(devfreq) if devfreq else None
    if not load:
        return load
    now = number(f"{devfreq}/cur_freq")
    most = number(f"{devfreq}/max_freq")
    return load * min(now / most, 1) if now and most else load


def _steadied(read: Callable[[], float | None]) -> float | None:
    loads = []
    for _ in range(_LOAD_SAMPLES):
        load = read()
        if load is None:
            return None
        loads.append(load)
        time.sleep(_LOAD_INTERVAL_S)
    return round(median(loads), 4)


def idle_load(
    read: Callable[[], float | None] = lambda: scaled_load(board.gpu_devfreq()), memory_s: float = LOAD_MEMORY_S
) -> float | None:
    """The board's figure for the GPU's load, while we leave it idle.

    The figure is a moving average, so at first it may still show the job that had the hardware before us.
    It is read again until it has stopped falling.
    """
    load = _steadied(read)
    for _ in range(_LOAD_WAITS):
        if not load:
            break
        earlier = load
        time.sleep(memory_s)
        load = _steadied(read)
        if load and load > earlier * _LOAD_STILL_FALLING:
            break
    return load


def _by_type(pattern: str) -> dict[str, str]:
    """Thermal zones or cooling devices: the name of each, by its folder."""
    return {folder: text(f"{folder}/type") or folder.rpartition("/")[2] for folder in find(pattern)}


def _cpu_ticks() -> tuple[int, int] | None:
    """Since the boot: the ticks of all cores together, and those of them that were idle or waited for a disk."""
    words = (text("/proc/stat") or "").split()[1:9]
    if len(words) < 8 or not all(word.isdigit() for word in words):
        return None
    ticks = [int(word) for word in words]
    return sum(ticks), ticks[3] + ticks[4]


class Sampler:
    """Samples in a thread while it is entered; TensorRT and ctypes release the GIL."""

    def __init__(self) -> None:
        self._gpu = board.gpu_devfreq()
        self._rails = _rails()
        zones = _by_type("/sys/class/thermal/thermal_zone*")
        self._zones = {zone: name for zone, name in zones.items() if "pmic" not in name.lower()}  # it reads a constant
        coolers = _by_type("/sys/class/thermal/cooling_device*")
        self._coolers = {cooler: name for cooler, name in coolers.items() if _THROTTLES.search(name)}
        self._seen: dict[str, dict[str, list[float]]] = {"gpu": {}, "heat": {}, "cooling": {}, "rail": {}}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def _note(self, kind: str, name: str, value: float | None) -> None:
        if value is not None:
            self._seen[kind].setdefault(name, []).append(value)

    def _sample(self) -> None:
        if self._gpu:
            self._note("gpu", "hertz", number(f"{self._gpu}/cur_freq"))
        for zone, name in self._zones.items():
            millidegrees = number(f"{zone}/temp")
            if millidegrees and millidegrees > -100_000:  # a sensor that is asleep reads -256 degrees
                self._note("heat", name, millidegrees / 1000)
        for cooler, name in self._coolers.items():
            self._note("cooling", name, number(f"{cooler}/cur_state"))
        for label, files in self._rails.items():
            self._note("rail", label, _watts(*files))

    def _run(self) -> None:
        self._sample()
        while not self._stop.wait(INTERVAL_S):
            self._sample()

    def __enter__(self) -> Sampler:
        self._events = _overcurrent_events()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _temperatures(self) -> dict[str, float]:
        return {name: round(max(values), 1) for name, values in self._seen["heat"].items()}

    def _throttling(self) -> list[str]:
        return [name for name, states in self._seen["cooling"].items() if max(states) > 0]

    def _figures(self) -> dict[str, Any]:
        rails = {label: round(fmean(values), 3) for label, values in self._seen["rail"].items()}
        total = next((labels for labels in _TOTALS if all(label in rails for label in labels)), None)
        hertz = self._seen["gpu"].get("hertz")
        return {
            "gpu_mhz": round(median(hertz) / 1e6) if hertz else None,
            "temperature_c": max(self._temperatures().values(), default=None),
            "throttled": bool(self._throttling()) if self._seen["cooling"] else None,
            "watts": round(sum(rails[label] for label in total), 3) if total else None,
            "rail_watts": rails,
        }

    def summary(self) -> dict[str, Any]:
        """What a round keeps."""
        events = _overcurrent_events()
        new_events = None if events is None or self._events is None else events - self._events
        return {**self._figures(), "overcurrent_events": new_events}

    def moment(self, at_s: float) -> Moment:
        """One reading, which leaves nothing behind, so that it can be taken for hours."""
        self._sample()
        figures = self._figures()
        del figures["rail_watts"]
        for readings in self._seen.values():
            readings.clear()
        return Moment(at_s, **figures)

    def glance(self) -> Sensors:
        """Every sensor of a board that we leave idle, for `doctor`."""
        before = _cpu_ticks()
        for _ in range(_GLANCE_SAMPLES):
            self._sample()
            if self._gpu:
                self._note("gpu", "load", _gpu_load(self._gpu))
            time.sleep(INTERVAL_S)
        after = _cpu_ticks()
        loads = self._seen["gpu"].get("load")
        cpu_load = None
        if before and after and after[0] > before[0]:
            cpu_load = 1 - (after[1] - before[1]) / (after[0] - before[0])
        awake = awake_dla_cores()
        return Sensors(
            **self._figures(),
            gpu_load=fmean(loads) if loads else None,
            cpu_load=cpu_load,
            cpus_online=board.cpus("online"),
            cpus_present=board.cpus("present"),
            temperatures_c=self._temperatures(),
            throttling=self._throttling(),
            overcurrent_events=_overcurrent_events(),
            awake_dla_cores=None if awake is None else sorted(awake),
            has_power_monitor=bool(_power_monitors() or self._rails),
        )
