"""The settings of the simulated board, and a log of what happens on it. All of its timings are made up."""

import functools
import json
import os
import re
import threading
import time
from pathlib import Path

ROOT = Path(os.environ["PYTEST_JETSON_SYSROOT"])
SETTINGS = json.loads((ROOT / "simulation.json").read_text())


def record(event, **facts):
    with (ROOT / "events.jsonl").open("a") as file:
        file.write(json.dumps({"event": event, "pid": os.getpid(), "at": time.monotonic(), **facts}) + "\n")


def count(event):
    return (ROOT / "events.jsonl").read_text().count(f'"event": "{event}"')


@functools.lru_cache(maxsize=None)
def neighbours_share():
    """Of the GPU, while this process runs. `neighbour` lists it for each one that asks; the last one repeats."""
    shares = SETTINGS.get("neighbour")
    if not shares:
        return 0
    record("neighbour")
    return shares[min(count("neighbour"), len(shares)) - 1]


def set_dla(core, state):
    for path in ROOT.glob(f"sys/bus/platform/devices/*.nvdla{core}/power/runtime_status"):
        path.write_text(f"{state}\n")


@functools.lru_cache(maxsize=None)
def throttle(factor):
    (ROOT / "sys/class/thermal/cooling_device0/cur_state").write_text("1\n")
    (ROOT / "sys/class/thermal/thermal_zone0/temp").write_text("99500\n")
    (ROOT / "sys/class/devfreq/17000000.gpu/cur_freq").write_text(f"{round(1300 / factor)}000000\n")


def hold_for_the_gpu(kb):
    """A Jetson's driver counts it in /proc/meminfo, and in no process's own figures.

    From JetPack 6 on it shows only as less available memory, and only as far as it exceeds `pool_kb`, the pages that
    the driver kept from earlier processes. Available memory is the page cache, less what the GPU took.
    """
    path = ROOT / "proc/meminfo"
    if not path.exists():
        return
    before = path.read_text()
    cached = re.search(r"(?m)^Cached: +(\d+)", before)
    after = re.sub(r"(NvMapMemUsed: +)\d+", rf"\g<1>{kb}", before)
    if cached:
        taken_kb = max(kb - SETTINGS.get("pool_kb", 0), 0)
        after = re.sub(r"(MemAvailable: +)\d+", rf"\g<1>{int(cached[1]) - taken_kb}", after)
    if after != before:
        partial = path.with_name(f"meminfo.{os.getpid()}.{threading.get_ident()}")
        partial.write_text(after)
        partial.replace(path)
