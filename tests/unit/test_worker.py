"""What the worker reads and chooses around a timing."""

from types import SimpleNamespace

import pytest
from boards import write

from pytest_jetson.measure.live import typical_start
from pytest_jetson.worker import held, sensors, trt_backend
from pytest_jetson.worker.readings import Startup


def falling_evenly(at_s):
    return max(1 - at_s / 0.284, 0)


def halving(at_s):
    return 0.5 ** (at_s / 0.2)


@pytest.mark.parametrize(
    ("load_at", "load", "most_s"),
    [
        (lambda at_s: 0, 0, 0.06),
        (falling_evenly, 0, 0.5),
        (halving, 0, 2),
        (lambda at_s: max(falling_evenly(at_s), 0.03), 0.03, 1),
        (lambda at_s: 0.6, 0.6, 0.5),
    ],
    ids=["idle", "the job before", "a longer average", "the job before and a desktop", "a neighbour"],
)
def test_the_load_of_the_job_before_is_waited_out_and_a_neighbours_is_not(monkeypatch, load_at, load, most_s):
    slept = []
    monkeypatch.setattr(sensors, "time", SimpleNamespace(sleep=slept.append))
    monkeypatch.setattr(sensors.board, "gpu_devfreq", lambda: "/no/such/gpu")
    monkeypatch.setattr(sensors, "_gpu_load", lambda _: load_at(sum(slept)))
    assert sensors.idle_load() == pytest.approx(load, abs=0.005)
    assert sum(slept) < most_s


@pytest.mark.parametrize(("compute_ms", "count"), [(0.01, 100), (9.78, 25), (500, 4)])
def test_held_samples_fill_their_time_within_a_least_and_a_most(compute_ms, count):
    def nothing(*_):
        return None

    stream = SimpleNamespace(event=nothing, record=nothing, has_reached=nothing, elapsed_ms=lambda *_: compute_ms)
    times = held.held_times(SimpleNamespace(launch=nothing), stream, nothing, enqueue_ms=0.01, seconds=0.249)
    assert times == [compute_ms] * count


def test_a_containers_own_trtexec_comes_before_its_hosts(monkeypatch, tmp_path):
    installed = tmp_path / "container/usr/src/tensorrt/bin/trtexec"
    monkeypatch.setattr(trt_backend, "_TRTEXEC_PLACES", (str(installed),))
    monkeypatch.setenv("PYTEST_JETSON_SYSROOT", str(tmp_path / "host"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert trt_backend.find_trtexec() is None
    for root, path in ((tmp_path / "host", str(installed)), ("/", str(installed)), (tmp_path, "bin/trtexec")):
        program = write(root, path, "#!/bin/sh\n")
        program.chmod(0o755)
        assert trt_backend.find_trtexec() == str(program)


def test_memory_goes_by_the_starts_that_saw_the_gpu():
    blind = Startup(3, 40, is_ram_a_floor=True)
    assert typical_start([blind, Startup(5, 300), blind]) == Startup(3, 300)
    assert typical_start([blind] * 3) == blind
