"""Which board this is, and how it is set up. Read without root; nothing is changed."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from typing import Any

from .cpu_lists import cpu_numbers
from .sysfs import answer, find, number, rooted, text

_PARTS = {
    "p3701-0000": "agx-orin-64gb",
    "p3701-0004": "agx-orin-32gb",
    "p3701-0005": "agx-orin-64gb",
    "p3701-0008": "agx-orin-industrial",
    "p3767-0000": "orin-nx-16gb",
    "p3767-0001": "orin-nx-8gb",
    "p3767-0003": "orin-nano-8gb",
    "p3767-0004": "orin-nano-4gb",
    "p3767-0005": "orin-nano-8gb",
    "p3834-0000": "thor-t4000",
    "p3834-0008": "thor-t5000",
}
# Tried in order on `compatible` and `model` together, when no part number tells the module.
_NAMES = {
    r"agx orin industrial": "agx-orin-industrial",
    r"agx orin|p3701": "agx-orin",
    r"orin nx": "orin-nx",
    r"orin nano": "orin-nano",
    r"tegra23[4x]|\borin\b": "orin",
    r"tegra26[4x]|\bthor\b": "thor",
    r"p3668|xavier nx": "xavier-nx",
    r"p2888|p2972|jetson-xavier|galen|jetson-agx|agx xavier": "agx-xavier",
    r"tegra194": "xavier",
    r"tegra186|\btx2|quill": "tx2",
    r"jetson[ _-]tx1|jetson-cv|p2371": "tx1",
    r"tegra210|jetson[ -]nano": "nano",
}
FAMILY_BY_CAPABILITY = {5.3: "nano", 6.2: "tx2", 7.2: "xavier", 8.7: "orin", 11.0: "thor"}
_JETPACKS = """
32.4.3=4.4 32.6.1=4.6 32.7.1=4.6.1 32.7.2=4.6.2 32.7.3=4.6.3 32.7.4=4.6.4 32.7.5=4.6.5 32.7.6=4.6.6
34.1.0=5.0DP 34.1.1=5.0.1DP 35.1.0=5.0.2 35.2.1=5.1 35.3.1=5.1.1 35.4.1=5.1.2 35.5.0=5.1.3 35.6.0=5.1.4
35.6.1=5.1.5 35.6.2=5.1.5 35.6.3=5.1.5 35.6.4=5.1.6 36.2.0=6.0DP 36.3.0=6.0 36.4.0=6.1 36.4.2=6.1 36.4.3=6.2
36.4.4=6.2.1 36.4.7=6.2.1 36.5.0=6.2.2 38.2.0=7.0 38.2.1=7.0 38.2.2=7.0 38.4.0=7.1 39.2.0=7.2 39.2.1=7.2.1
39.2.2=7.2.2
"""
RELEASE = "/etc/nv_tegra_release"


def _tree(name: str) -> str:
    return text(f"/sys/firmware/devicetree/base/{name}") or text(f"/proc/device-tree/{name}") or ""


def _part_numbers(compatible: str) -> list[str]:
    """A kit that emulates another module, as `p3701-0000-as-p3767-0003`, has that module's cores and clocks."""
    return re.findall(r"-as-(p\d{4}-\d{4})", compatible) or re.findall(r"p\d{4}-\d{4}", compatible)


def module() -> str | None:
    """The module, or its family if that is all there is to know. Docker hides the device tree."""
    compatible = _tree("compatible").lower()
    model = (_tree("model") or text("/tmp/nv_jetson_model") or os.environ.get("JETSON_MODEL_NAME", "")).lower()
    named = next((name for pattern, name in _NAMES.items() if re.search(pattern, f"{compatible} {model}")), None)
    if named in _PARTS.values() and "-as-" not in compatible:
        return named
    return next((_PARTS[part] for part in _part_numbers(compatible) if part in _PARTS), named)


def is_jetson() -> bool:
    own_kernel = rooted("") == "/" and "tegra" in os.uname().release
    return bool(module() or text(RELEASE) or own_kernel)


def l4t() -> str | None:
    match = re.search(r"R(\d+) \(release\), REVISION: ([\d.]*\d)", text(RELEASE) or "")
    if match:
        return f"{match[1]}.{match[2]}"
    database = f"--admindir={rooted('/var/lib/dpkg')}"
    return answer("dpkg-query", database, "-W", "-f=${Version}", "nvidia-l4t-core").split("-")[0] or None


def power_modes() -> dict[int, str]:
    """The modes that nvpmodel offers here, by their numbers."""
    # `nvpmodel -f` switches to another table of modes, and leaves its path here.
    table = text("/var/lib/nvpmodel/conf_file_path") or "/etc/nvpmodel.conf"
    modes = re.findall(r"(?m)^\s*<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=([^\s>]+)", text(table) or "")
    return {int(mode): name for mode, name in modes}


def power_mode() -> str | None:
    """By name: the same number means different modes on different modules."""
    status = re.search(r"pmode:(\d+)", text("/var/lib/nvpmodel/status") or "")
    modes = power_modes()
    if status and int(status[1]) in modes:
        return modes[int(status[1])]
    told = re.search(r"NV Power Mode: *(\S+)", answer(rooted("/usr/sbin/nvpmodel"), "-q"))
    return told[1] if told else None


def gpu_devfreq() -> str | None:
    # Thor's `gpu-nvd-0` is another clock domain.
    pattern = r"/(gpu-gpc-0|[0-9a-f]+\.(gpu|gp10b|gv11b|ga10b|gb10b))$"
    return next((path for path in find("/sys/class/devfreq/*") if re.search(pattern, path)), None)


def dla_folders() -> dict[int, str]:
    parents = ("bus/platform/devices", "devices/*host1x", "devices/platform/*host1x", "devices/platform/bus@0/*host1x")
    return {int(path[-1]): path for parent in parents for path in find(f"/sys/{parent}/*.nvdla[01]")}


def cpus(state: str) -> list[int]:
    """The cores that are "online", or "present"."""
    return cpu_numbers(text(f"/sys/devices/system/cpu/{state}") or "")


def clocks() -> tuple[bool | None, dict[str, int]]:
    """Whether the clocks are locked, and their caps in MHz. Offline CPUs keep unlocked limits."""
    gpu = gpu_devfreq()
    gpu_limits = (number(f"{gpu}/min_freq"), number(f"{gpu}/max_freq")) if gpu else (None, None)
    cpu_limits = [
        (number(f"{folder}/scaling_min_freq"), number(f"{folder}/scaling_max_freq"))
        for folder in (f"/sys/devices/system/cpu/cpu{cpu}/cpufreq" for cpu in cpus("online"))
    ]
    states = [low == high if low and high else None for low, high in (gpu_limits, *cpu_limits)]
    locked = None
    if False in states:
        locked = False
    elif cpu_limits and all(states):
        locked = True
    hertz = {
        "gpu": gpu_limits[1],
        "cpu": max((high or 0 for _, high in cpu_limits), default=0) * 1000,
        "emc": number("/sys/kernel/nvpmodel_clk_cap/emc")
        or number("/sys/kernel/nvpmodel_emc_cap/emc_iso_cap")
        or number("/sys/class/devfreq/bwmgr/max_freq"),
    }
    for core, folder in dla_folders().items():
        cap = f"clk_cap/dla{core}_core"
        hertz[f"dla{core}"] = number(f"{folder}/{cap}") or number(f"{folder}/acm/{cap}")
    # "No cap" is written as 0, as -1, or as the largest integer.
    return locked, {name: round(value / 1e6) for name, value in hertz.items() if value and 0 < value < 1e11}


def state() -> dict[str, Any]:
    """What can change while a session runs."""
    locked, caps = clocks()
    return {"power_mode": power_mode(), "clocks_locked": locked, "clock_caps_mhz": caps}


def facts() -> dict[str, Any]:
    release = l4t()
    identity = _tree("serial-number") or text("/etc/machine-id")
    return {
        "module": module(),
        "board": hashlib.sha256(f"pytest-jetson {identity}".encode()).hexdigest()[:8] if identity else None,
        "l4t": release,
        "jetpack": dict(pair.split("=") for pair in _JETPACKS.split()).get(release or ""),
        **state(),
    }


def lock_path() -> str:
    """The release file is one inode for all users, and for the containers that have it mounted."""
    release = rooted(RELEASE)
    return release if os.path.isfile(release) else os.path.join(tempfile.gettempdir(), "pytest-jetson.lock")
