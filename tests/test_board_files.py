"""The board readers. They use sysfs, so what jetson_clocks and tegrastats printed is laid out as sysfs for them."""

import os
import re

import pytest
from boards import write

from pytest_jetson.worker import board, sensors, timing


@pytest.fixture
def put(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_JETSON_SYSROOT", str(tmp_path))
    monkeypatch.delenv("JETSON_MODEL_NAME", raising=False)
    return lambda path, content: write(tmp_path, path, content)


def sampled():
    with sensors.Sampler() as sampler:
        pass
    return sampler.summary()


def test_nothing_readable_is_unknown_never_no(put):
    assert not board.is_jetson()
    assert {value for value in {**board.facts(), **sampled()}.values() if value != {}} == {None}
    assert sensors.awake_dla_cores() is None


@pytest.mark.parametrize(
    ("compatible", "module"),
    [
        ("p3768-0000+p3767-0001-super p3767-0001 tegra234", "orin-nx-8gb"),
        ("carrier p3767-0004 tegra234", "orin-nano-4gb"),
        ("p3737-0000+p3701-0004 tegra234", "agx-orin-32gb"),
        ("p3737-0000+p3701-0000-as-p3767-0003 p3701-0000 tegra234", "orin-nano-8gb"),
        ("p3737-0000+p3701-0000 p3701-0000-as-p3701-0004 tegra234", "agx-orin-32gb"),
        ("carrier tegra234", "orin"),
        ("p3509-0000+p3668-0001 tegra194", "xavier-nx"),
        ("p2972-0000 tegra194", "agx-xavier"),
        ("quill tegra186", "tx2"),
        ("p3450-0000 tegra210", "nano"),
    ],
)
def test_the_module_comes_from_the_part_number(put, compatible, module):
    put("/proc/device-tree/compatible", "".join(f"nvidia,{name}\0" for name in compatible.split()))
    assert board.module() == module


def test_a_container_with_the_hosts_files_under_a_sysroot(put, tmp_path):
    put("/tmp/nv_jetson_model", "NVIDIA Jetson Orin NX Engineering Reference Developer Kit\0")
    put("/etc/nvpmodel/real.conf", "< POWER_MODEL ID=10 NAME=40W >\n")
    (tmp_path / "etc/nvpmodel.conf").symlink_to("/etc/nvpmodel/real.conf")
    put("/var/lib/nvpmodel/status", "pmode:0010 fmode:quiet")
    assert (board.module(), board.power_mode()) == ("orin-nx", "40W")


def test_the_table_of_modes_that_nvpmodel_was_switched_to(put):
    put("/etc/nvpmodel.conf", "< POWER_MODEL ID=1 NAME=7W >\n")
    put("/etc/nvpmodel/super.conf", "< POWER_MODEL ID=1 NAME=25W >\n")
    put("/var/lib/nvpmodel/status", "pmode:0001")
    put("/var/lib/nvpmodel/conf_file_path", "/etc/nvpmodel/super.conf\n")
    assert board.power_mode() == "25W"


def test_the_load_runs_until_the_power_monitors_average_holds_nothing_else(put):
    assert sensors.power_lag_s() == 0
    put("/sys/class/hwmon/hwmon1/name", "ina3221")
    assert sensors.power_lag_s() == 0.86
    put("/sys/class/hwmon/hwmon1/update_interval", 100)
    queries = iter([timing.Query(1.0, None, 1.0)] * 1000)
    assert timing.warm_up(queries, 0.05, 50, least_s=sensors.power_lag_s())
    assert len(list(queries)) == pytest.approx(800, abs=1)


def test_sensors_that_sleep_or_lie_are_left_out(put, tmp_path):
    for index, (name, value) in enumerate(
        [("PMIC-Die", 100000), ("cv0-thermal", -256000), ("tj-thermal", 51500), ("gpu-thermal", None)]
    ):
        folder = put(f"/sys/class/thermal/thermal_zone{index}/type", name).parent
        (folder / "temp").write_text(str(value)) if value else os.mkfifo(folder / "temp")
    keeper = os.open(folder / "temp", os.O_RDWR)  # so that a read answers EAGAIN
    put("/sys/class/thermal/cooling_device0/type", "hot-surface-alert")
    put("/sys/class/thermal/cooling_device0/cur_state", 1)
    put("/sys/class/hwmon/hwmon0/name", "soctherm_oc")
    put("/sys/class/hwmon/hwmon0/oc3_event_cnt", 40)
    put("/sys/bus/i2c/drivers/ina3221x/6-0040/iio:device0/rail_name_0", "POM_5V_IN")
    put("/sys/bus/i2c/drivers/ina3221x/6-0040/iio:device0/in_power0_input", 2160)
    with sensors.Sampler() as sampler:
        put("/sys/class/hwmon/hwmon0/oc3_event_cnt", 43)
    found = sampler.summary()
    os.close(keeper)
    assert [found[key] for key in ("temperature_c", "throttled", "overcurrent_events", "watts")] == [
        51.5,
        None,
        3,
        2.16,
    ]


IDENTITIES = {
    "dt-compatible_orin-nano_jp5": "orin-nano-8gb",
    "dt-compatible_thor": "thor-t5000",
    "dt-model_agx-orin-industrial": "agx-orin-industrial",
    "dt-model_agx-orin": "agx-orin",
    "dt-model_agx-orin_jp5": "agx-orin",
    "dt-model_nano": "nano",
    "dt-model_orin-nano_jp5": "orin-nano",
    "dt-model_thor": "thor",
}


def test_real_device_trees(put, corpus):
    found = {}
    for path in corpus.glob("board/dt-*"):
        file = put(f"/proc/device-tree/{path.stem[3:].split('_')[0]}", path.read_text())
        found[path.stem] = board.module()
        file.unlink()
    assert found == IDENTITIES


def test_real_release_files(put, corpus):
    jetpacks = []
    for path in sorted(corpus.glob("board/nv_tegra_release_*")):
        put("/etc/nv_tegra_release", path.read_text())
        assert board.l4t() == path.stem.split("_r")[-1]
        jetpacks.append(board.facts()["jetpack"])
    assert jetpacks == ["4.4", "4.6", "5.1.1", "6.2.1", "6.2.2", "7.0", "7.2"]


def test_real_nvpmodel_answers(put, corpus):
    modes = []
    for path in sorted(corpus.glob("board/nvpmodel-q*")):
        put("/usr/sbin/nvpmodel", f"#!/bin/sh\ncat '{path}'\n").chmod(0o755)
        modes.append(board.power_mode())
    assert modes == ["25W", "MODE_15W_DESKTOP", "25W", "MAXN_SUPER", "120W", "MODE_15W_6CORE"]


@pytest.mark.parametrize(
    ("name", "locked", "gpu_mhz"),
    [
        ("agx-orin_30w_locked", True, 612),
        ("agx-orin_30w_unlocked", False, 612),
        ("thor_locked", True, 1575),
        ("nano", False, 922),
        ("orin-nano_25w", False, 918),
    ],
)
def test_real_clock_states(put, corpus, name, locked, gpu_mhz):
    text = (corpus / f"board/jetson_clocks_{name}.txt").read_text()
    put("/sys/devices/system/cpu/online", re.search(r"Online CPUs: ([\d-]+)", text)[1])
    for unit, low, high in re.findall(r"(?m)^(cpu\d+|GPU|gpu-\w+-0)\b.*MinFreq=(\d+) MaxFreq=(\d+)", text):
        stem = (
            f"/sys/devices/system/cpu/{unit}/cpufreq/scaling_"
            if "cpu" in unit
            else f"/sys/class/devfreq/{unit.replace('GPU', '17000000.gpu')}/"
        )
        put(f"{stem}min_freq", low)
        put(f"{stem}max_freq", high)
    found, caps = board.clocks()
    assert (found, caps["gpu"]) == (locked, gpu_mhz)


@pytest.mark.parametrize(
    ("name", "line", "watts"),
    [("agx-orin_jp5", 0, 6.831), ("thor_full", 0, 13.484), ("orin-nano_maxn", 1, 7.404), ("xavier-nx", 1, 5.542)],
)
def test_real_rails_add_up_without_counting_twice(put, corpus, name, line, watts):
    text = (corpus / f"board/tegrastats_{name}.log").read_text().splitlines()[line]
    for index, (label, milliwatts) in enumerate(re.findall(r"(\w+) (\d+)mW/", text)):
        chip, channel = f"/sys/class/hwmon/hwmon{index // 3}", index % 3 + 1
        for file, content in {
            "name": "ina3221",
            f"in{channel}_label": label,
            f"in{channel}_input": 1000,
            f"curr{channel}_input": milliwatts,
        }.items():
            put(f"{chip}/{file}", content)
    assert sampled()["watts"] == watts
