"""A workload's frames, from the slices that a worker tells to the verdict."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import gist

from pytest_jetson.checks import soak
from pytest_jetson.checks.workload import judge_workload
from pytest_jetson.machines import progress
from pytest_jetson.measure.tally import Tally
from pytest_jetson.records.workload import Course, Frames, Paced, Throttling
from pytest_jetson.suite.schema import Workload
from pytest_jetson.worker import memory, timing
from pytest_jetson.worker.messages import Slice
from pytest_jetson.worker.readings import Moment


def tallied(latencies_ms, rate_hz=10, deadline_ms=100, pieces=1, seconds=None):
    seconds = seconds or len(latencies_ms) / rate_hz
    due = np.arange(len(latencies_ms)) / rate_hz
    rows = np.stack([due, due, due + np.array(latencies_ms) / 1000], axis=1)
    tally = Tally([Paced("a", rate_hz, deadline_ms)], seconds, 0)
    for piece in np.array_split(rows, pieces):
        tally.add(Slice(Moment(seconds + deadline_ms / 1000), False, {"0": piece}))
    return tally.finish(is_whole=True)


@given(st.lists(st.floats(0.01, 5000).filter(lambda ms: abs(ms - 100) > 1e-6), min_size=1), st.integers(1, 9))
def test_the_figures_are_those_of_all_the_frames_however_they_came(latencies, pieces):
    frames = tallied(latencies, pieces=pieces).members[0].together
    ranked = sorted(latencies)
    assert (frames.count, frames.missed) == (len(ranked), sum(ms > 100 for ms in ranked))
    expected = [ranked[int(np.ceil(share * len(ranked))) - 1] for share in (0.5, 0.99, 1)]
    assert [frames.p50_ms, frames.p99_ms, frames.max_ms] == pytest.approx(expected, rel=0.002)


def test_frames_that_never_ran_are_missed():
    frames = tallied([1] * 60, seconds=10).members[0].together
    assert (frames.count, frames.missed, frames.unfinished, frames.max_ms) == (100, 40, 40, 4100)


def test_a_series_has_each_windows_median_and_maximum():
    member = tallied([1] * 500 + [2, 2, 2, 2, 9] * 100, pieces=7).members[0]
    assert member.p50_ms == [1] * 50 + [pytest.approx(2, rel=0.002)] * 50 and member.max_ms == [1] * 50 + [9] * 50
    assert (member.first_tenth.count, member.last_tenth.count) == (100, 100)


def frames(ms=1.0, missed=0, count=1000):
    return Frames(count, missed, ms, ms, ms, 0, typical_ms=ms)


def course(missed=0, last_ms=1.0, tenth=100, **more):
    member = Paced("a", 10, 100, None, frames(missed=missed), frames(count=tenth), frames(last_ms, count=tenth))
    return Course(100, 100, True, [member], **more)


def judged(found, **limits):
    return judge_workload(Workload(name="w", run=(), **limits), found)


def test_misses_are_allowed_up_to_their_share():
    assert gist(judged(course(missed=1))) == ("passed", "within its limits for 100 s", ())
    assert gist(judged(course(missed=2))) == (
        "failed",
        "a missed 2 of 1000 deadlines (0.20%; max_missed 0.1%)",
        ("run", 0),
    )
    assert judged(course(missed=1), max_missed=0).failed


def test_the_typical_latency_neither_jumps_between_two_modes_nor_follows_a_stall():
    typical = [tallied(each).members[0].together.typical_ms for each in ([1] * 49 + [2] * 51, [1] * 51 + [2] * 49)]
    assert typical == pytest.approx([1.5125, 1.4875], rel=0.002)
    assert tallied([1] * 99 + [900]).members[0].together.typical_ms == 1


def test_flat_out_a_stall_counts_by_its_time():
    def stalled(seconds, rate_hz=None):
        return Course(100, 100, True, [Paced("a", rate_hz, 5, None, replace(frames(missed=1), missed_s=seconds))])

    assert judged(stalled(60)).headline == "a missed 1 of 1000 deadlines (60.00% of the time; max_missed 0.1%)"
    assert [judged(each).outcome for each in (stalled(0.09), stalled(60, rate_hz=10))] == ["passed"] * 2
    assert tallied([1, 150, 250]).members[0].together.missed_s == 0.4


def test_a_member_that_falls_behind_is_noted():
    assert "a does not keep its rate: it fell 20 frames behind" in judged(course(last_ms=2001)).advice
    assert soak.falling_behind(course(last_ms=400).members[0]) is None


def test_progress_keeps_its_detail_whoever_ticks(monkeypatch):
    monkeypatch.setattr(progress, "FIRST_AFTER_S", 0)
    monkeypatch.setattr(progress, "THEN_EVERY_S", 0)
    said = []
    shown = progress.Progress(said.append)
    with shown.step("soak"):
        shown.tick("5 s")
        shown.tick(hindrance="waiting")
        with shown.step("upload"):
            shown.tick()
        shown.tick()
    assert [line.split(" (")[0] for line in said] == ["soak: 5 s", "soak: waiting", "upload", "soak: 5 s"]


def test_a_member_without_frames_or_a_run_that_was_cut_short_is_unchecked():
    assert judged(Course(100, 100, True, [Paced("a", 10, 100)])).outcome == "unchecked"
    assert gist(judged(replace(course(), is_whole=False, ran_s=40)))[:2] == (
        "unchecked",
        "interrupted after 40 s of 100 s; what was measured until then is kept",
    )


@pytest.mark.parametrize(
    ("found", "outcome"),
    [
        (course(last_ms=1.09), "passed"),
        (course(last_ms=1.11), "failed"),
        (course(last_ms=1.11, tenth=2), "unchecked"),
        (course(throttling=Throttling(10)), "passed"),
        (course(throttling=Throttling(9.9)), "unchecked"),
        (course(last_ms=1.11, throttling=Throttling(9.9)), "failed"),
        (course(last_ms=1.11, taken_share=0.06), "unchecked"),
        (course(last_ms=1.11, taken_share=0.04), "failed"),
        (course(taken_share=0.5), "passed"),
    ],
)
def test_the_last_tenth_against_the_first(found, outcome):
    assert judged(found, max_slowdown=0.1).outcome == outcome


@pytest.mark.parametrize("figure", ["temperature_c", "watts", "ram_mb"])
def test_a_limit_on_the_board_reads_its_own_peak_and_needs_it(figure):
    key = f"max_{figure}"
    found = course(**{f"peak_{figure}": 50})
    assert judged(found, **{key: 50}).outcome == "passed" and judged(found).figures[figure] == 50
    assert gist(judged(found, **{key: 49}))[::2] == ("failed", (key,))
    assert gist(judged(course(), **{key: 50}))[::2] == ("unchecked", (key,))


def test_throttling_is_told_with_its_cost():
    hot = course(throttling=Throttling(50.2, 99.4), gpu_mhz=[1300] * 50 + [650] * 50)
    hot.members[0].p50_ms = [2] * 50 + [3] * 50
    assert soak.throttling(hot) == (
        "throttling began after 50.2 s, at 99.4 C: the GPU's clock went from 1300 to 650 MHz; "
        "a went from 2.00 ms to 3.00 ms (+50.0%)"
    )
    assert [soak.span(seconds) for seconds in (119, 125, 7500)] == ["119 s", "2 min 5 s", "2 h 5 min"]


@pytest.mark.parametrize(
    ("series", "note"),
    [
        (list(range(500, 600)), "memory keeps growing: from 500 to 599 MB, about 3600 MB an hour"),
        ([500] * 30 + [900] * 70, None),
        ([500 + index / 20 for index in range(100)], None),
        ([500, 900] * 50, None),
        ([5000 + index for index in range(100)], None),
        ([], None),
    ],
)
def test_only_memory_that_keeps_growing_is_noted(series, note):
    assert soak.growing_memory(course(ram_mb=series)) == note


@pytest.mark.parametrize(
    ("before", "now", "held_mb", "is_blind"),
    [
        ({"NvMapMemUsed": 50, "MemAvailable": 9000}, {"NvMapMemUsed": 350, "MemAvailable": 1000}, 420, None),
        ({"NvMapMemUsed": 900}, {"NvMapMemUsed": 400}, 130, True),  # another process ended
        ({"MemAvailable": 9000}, {"MemAvailable": 8680}, 420, None),  # 20 MB of the fall are the process's own
        ({"MemAvailable": 9000}, {"MemAvailable": 9500}, 130, True),  # another process ended
        ({"MemAvailable": 9000}, {"MemAvailable": 8980}, 130, True),  # the driver's pool gave it all
        ({"MemAvailable": 9000}, {"MemAvailable": 8965}, 135, True),  # a drift as large as the engine, and no context
        ({}, {}, None, None),
    ],
)
def test_on_a_jetson_the_gpus_memory_is_the_change_in_the_systems(monkeypatch, before, now, held_mb, is_blind):
    def reads(name, *figures):
        in_bytes = [{key: mb << 20 for key, mb in each.items()} for each in figures]
        monkeypatch.setattr(memory, name, iter(in_bytes).__next__)

    monkeypatch.setattr(memory.board, "is_jetson", lambda: True)
    reads("system", before, now)
    reads("of_process", {"RssAnon": 60}, {"RssAnon": 80, "VmRSS": 120, "VmHWM": 125})
    gauge = memory.Gauge()
    gauge.watch_gpu(object())
    gauge.least_gpu_bytes = 10 << 20
    assert (gauge.read_mb(), gauge.peak_mb, gauge.is_blind) == (held_mb, held_mb and held_mb + 5, is_blind)


def test_a_jetsons_cpu_has_no_gpu_share_to_miss(monkeypatch):
    monkeypatch.setattr(memory.board, "is_jetson", lambda: True)
    monkeypatch.setattr(memory, "of_process", lambda: {"VmRSS": 120 << 20})
    gauge = memory.Gauge()
    assert (gauge.read_mb(), gauge.is_blind) == (120, None)


@pytest.mark.parametrize(("free_after", "is_blind"), [(900, None), (1000, None), (1500, True)])
def test_a_discrete_gpu_is_blind_only_if_its_free_memory_rose(monkeypatch, free_after, is_blind):
    monkeypatch.setattr(memory.board, "is_jetson", lambda: False)
    monkeypatch.setattr(memory, "of_process", lambda: {"VmRSS": 120 << 20})
    gauge = memory.Gauge()
    gauge.watch_gpu(SimpleNamespace(free_bytes=iter([1000 << 20, free_after << 20]).__next__))
    gauge.least_gpu_bytes = 1 << 20
    gauge.read_mb()
    assert gauge.is_blind is is_blind


def test_a_floor_can_break_a_limit_on_memory_and_never_meet_it():
    found = course(peak_ram_mb=50, peak_watts=9, is_ram_a_floor=True)
    assert [judged(found, max_ram_mb=limit).outcome for limit in (49, 50)] == ["failed", "unchecked"]
    other_limits = judged(found, max_watts=10)
    assert other_limits.outcome == "passed" and ("peaks", "9 W, at least 50 MB") in other_limits.details


def test_a_round_lasts_its_time_however_many_inferences_that_is(monkeypatch):
    monkeypatch.setattr(timing, "MOST_KEPT", 1000)
    queries = (timing.Query(1 if index < 4000 else 2, None, 0.125) for index in itertools.count())
    taken = timing.take(queries, seconds=2)
    assert (taken.count, len(taken.kept)) == (16000, 1000)
    assert np.mean([query.compute_ms for query in taken.kept]) == pytest.approx(1.75, abs=0.05)


def with_tenths(first, last):
    return Course(100, 100, True, [Paced("a", 10, 100, None, frames(), first, last)])


@pytest.mark.parametrize(
    ("first", "last", "outcome"),
    [
        (frames(2, count=3), frames(3, count=3), "passed"),
        (frames(2, count=3), frames(3.1, count=3), "failed"),
        (frames(2), frames(2, count=2), "unchecked"),
        (None, frames(), "unchecked"),
        (frames(), None, "unchecked"),
        (frames(0), frames(), "unchecked"),
        (frames(), frames(0), "unchecked"),
    ],
)
def test_a_slowdown_needs_three_frames_and_a_typical_time_in_both_tenths(first, last, outcome):
    verdict = judged(with_tenths(first, last), max_slowdown=0.5)
    assert (verdict.outcome, verdict.key) == (outcome, () if outcome == "passed" else ("max_slowdown",))


MISSED = "a missed 2 of 1000 deadlines (0.20%; max_missed 0.1%)"
SLOWED = "a is +50.0% in the last tenth against the first (max_slowdown 10%)"


def beside(alone):
    return Course(100, 100, True, [Paced("a", 10, 100, alone, frames(missed=2))])


@pytest.mark.parametrize(
    ("found", "limits", "expected", "figure"),
    [
        (course(2), {"max_slowdown": 0.1}, ("failed", MISSED, ("run", 0)), "2 of 1000 frames missed"),
        (beside(frames()), {}, ("failed", f"{MISSED}, and none when it ran alone", ("run", 0)), None),
        (beside(frames(missed=1)), {}, ("failed", MISSED, ("run", 0)), None),
        (
            course(last_ms=1.5, throttling=Throttling(120)),
            {"max_slowdown": 0.1},
            ("failed", f"{SLOWED}; throttling began after 2 min 0 s", ("max_slowdown",)),
            "+50.0% in the last tenth",
        ),
        (course(peak_watts=9), {"max_watts": 8}, ("failed", "it reached 9 W (max_watts 8)", ("max_watts",)), "9 W"),
        (
            Course(100, 100, True, [Paced("a", together=frames()), Paced("b", 10, 100)]),
            {},
            ("unchecked", "b ran no frame; raise seconds", ("run", 1)),
            "ran 100 s",
        ),
    ],
)
def test_a_workload_names_the_limit_that_it_breaks_and_its_cause(found, limits, expected, figure):
    verdict = judged(found, **limits)
    assert gist(verdict) == expected and figure in (None, verdict.figure)


def test_a_neighbour_makes_failures_inconclusive_and_keeps_them_in_sight():
    verdict = judged(course(2, 1.5, taken_share=0.5), max_slowdown=0.1)
    assert gist(verdict)[::2] == ("unchecked", ("run", 0)) and verdict.headline.startswith(f"inconclusive: {MISSED}")
    assert (verdict.details[0], verdict.details[-1]) == (
        ("also", SLOWED),
        ("note", "something else took 50% of the GPU"),
    )


def test_each_member_is_told_in_its_phases_and_junit_gets_the_worst():
    paced = Paced("a", 10, 100, frames(), replace(frames(2, missed=5), unfinished=3))
    found = Course(100, 100, True, [paced, Paced("b", together=frames(3, count=7))], Throttling(50))
    verdict = judged(found, max_missed=0.01)
    assert verdict.details == [
        ("member", "a at 10 Hz, deadline 100 ms"),
        ("together", "p50 2.00 ms, p99 2.00 ms, max 2.00 ms, 5 of 1000 missed (3 never ran)"),
        ("alone", "p50 1.00 ms, p99 1.00 ms, max 1.00 ms, 0 of 1000 missed"),
        ("member", "b flat out"),
        ("together", "p50 3.00 ms, p99 3.00 ms, max 3.00 ms, 7 frames"),
        ("note", "throttling began after 50 s"),
    ]
    assert [line.split(":")[0] for line in verdict.advice[1:]] == ["a together", "a alone", "b together"]
    assert verdict.figures == {"missed": 0.005, "p99_ms": 3, "throttled_at_s": 50}
    assert [label for label, _ in judged(course()).details] == ["member", "alone"]


def test_throttling_has_no_cost_without_a_time_before_it_and_a_backlog_counts_from_five_frames():
    hot = course(throttling=Throttling(0.5), gpu_mhz=[650] * 100)
    hot.members[0].p50_ms = [3] * 100
    assert soak.throttling(hot) == "throttling began after 0.5 s"
    lasts = (frames(1499), frames(1500), None)
    assert [bool(soak.falling_behind(with_tenths(frames(1000), last).members[0])) for last in lasts] == [
        False,
        True,
        False,
    ]
