"""Steps and drift over many nights. All figures are made up."""

import random

import pytest
from test_fleet import AGX, night

from pytest_jetson.report import charts
from pytest_jetson.report.history import add_to_histories


def history_of(runs):
    histories = {}
    for loaded in runs:
        add_to_histories(histories, loaded)
    (history,) = histories.values()
    return history.timeline()


def nights(medians, **by_night):
    for index, ms in enumerate(medians):
        loaded = night(AGX, 1, ms=ms, **{name: value(index) for name, value in by_night.items()})
        loaded.run.started = f"2026-{index // 28 + 1:02}-{index % 28 + 1:02}T02:00:00+00:00"
        yield loaded


def remarks(medians, **by_night):
    return [remark.text for remark in history_of(nights(medians, **by_night)).remarks]


@pytest.mark.parametrize(
    ("medians", "steps"),
    [
        ([1, 1.01, 0.99, 1.02, 1], []),
        ([1, 1, 2, 1, 2, 2, 1, 1], []),
        ([1, 1, 2, 2, 2, 1, 1, 1], [2, 5]),
        ([1, None, 1, None, 2], [4]),
        ([1] * 9 + [1.03] * 3, [9]),
        ([1] * 9 + [1.03] * 2, []),
        ([1] * 9 + [1.01] * 9, []),
        ([1] * 20 + [1.2] + [1] * 20 + [1.2], []),
        ([1.01**index for index in range(30)], []),
    ],
)
def test_a_step_lasts_and_neither_a_spike_nor_a_slope_is_one(medians, steps):
    runs = list(nights([ms or 1 for ms in medians]))
    for loaded, ms in zip(runs, medians):
        if ms is None:
            loaded.pairs[0].measurement.timing = None
    assert [step.night for step in history_of(runs).tracks[0].steps] == steps


def test_history_says_when_each_step_began_and_what_changed_then():
    runs = []
    for day in (5, 1, 2, 3, 4, 6, 7):
        upgraded = {"ms": 1.6, "tensorrt": "10.7.0"} if day >= 3 else {}
        retrained = {"top1": 0.85, "commit": "b"} if day >= 5 else {}
        runs.append(night(AGX, day, **upgraded, **retrained))
    history = history_of(runs)
    assert history.remarks == [
        ("2026-01-03: median 2.00 ms -> 1.60 ms (-20.0%); changed: TensorRT 10.3.0 -> 10.7.0", False),
        ("2026-01-05: top-1 90.0% -> 85.0%; changed: commit aaaaaaaaaa -> bbbbbbbbbb", True),
    ]
    marks = [
        [style for style, *_ in charts.timeline(history, each).dots if "new" not in style] for each in history.tracks
    ]
    assert marks == [["better"], ["worse"]]


def test_drift_is_told_with_the_versions_and_commits_between():
    (drift,) = remarks(
        [2 + 0.006 * index for index in range(60)],
        tensorrt=lambda index: "10.3.0" if index < 40 else "10.7.0",
        commit=lambda index: "abcd"[index // 15],
    )
    assert drift == (
        "drift from 2026-01-01 to 2026-03-04: median 2.02 ms -> 2.34 ms (+15.8%); "
        "changed: TensorRT 10.3.0 -> 10.7.0, commit aaaaaaaaaa -> dddddddddd (with 2 others run between)"
    )


def test_steps_under_the_tolerance_are_told_each_and_in_sum():
    drift, *steps = remarks(
        [2 * 1.03 ** (index // 10) for index in range(40)], commit=lambda index: "abcd"[index // 10]
    )
    assert "(+9.3%)" in drift and len(steps) == 3
    assert steps[1].endswith("(+3.0%), under its tolerance; changed: commit bbbbbbbbbb -> cccccccccc")


def test_a_step_is_not_charged_with_the_next_one():
    small, large = remarks([2] * 10 + [2.05] + [2.6] * 9)
    assert "2.00 ms -> 2.05 ms" in small and "2.05 ms -> 2.60 ms" in large


def test_a_drift_ends_at_the_commit_that_was_rolled_back_to():
    (drift,) = remarks([2 + 0.02 * index for index in range(12)], commit=lambda index: "abcb"[index // 3])
    assert drift.endswith("commit aaaaaaaaaa -> bbbbbbbbbb (with 1 other run between)")


@pytest.mark.parametrize(
    ("field", "old", "new", "cause"),
    [
        ("clock_caps_mhz", {"gpu": 1300}, {"gpu": 900}, "gpu clock cap 1300 MHz -> 900 MHz"),
        ("sm_count", 16, 8, "SMs 16 -> 8"),
        ("fingerprint", {"stage net: model": "a"}, {"stage net: model": "b"}, "stage net: model a -> b"),
        ("fingerprint", {"calibration cache": "a"}, {"calibration cache": "b"}, "calibration cache a -> b"),
        ("fingerprint", {"inputs": "a"}, {}, "nothing that is recorded"),
        ("libraries", {"cudart": "12", "cudnn": "9"}, {"cudart": "12"}, "cudnn 9 -> not loaded"),
        ("libraries", {"cudart": "12"}, {}, "nothing that is recorded"),
    ],
)
def test_a_step_names_whatever_both_nights_know_to_differ(field, old, new, cause):
    runs = list(nights([2, 3]))
    for loaded, value in zip(runs, (old, new)):
        measurement = loaded.pairs[0].measurement
        setattr(measurement if hasattr(measurement, field) else measurement.environment, field, value)
    (step,) = history_of(runs).remarks
    assert step.text.endswith(f"changed: {cause}")


@pytest.mark.parametrize("noise", [0.002, 0.02, 0.1])
def test_noise_with_rare_bad_nights_is_rarely_remarked_on(noise):
    chance = random.Random(0)
    remarked = 0
    for _ in range(150):
        medians = [chance.gauss(2, 2 * noise) for _ in range(60)]
        for index in chance.sample(range(59), 2):  # the last night may be the first of a real step
            medians[index] *= 1.3
        remarked += bool(remarks(medians))
    assert remarked <= 1


def test_runs_of_one_day_are_told_apart():
    runs = list(nights([2] * 3))
    for loaded, time, name in zip(runs, ("09:00", "14:30", "14:30"), "abc"):
        loaded.run.started, loaded.name = f"2026-01-01T{time}:00+00:00", name
    history = history_of(runs)
    assert [text for _, text in charts.timeline(history, history.tracks[0]).x_ticks] == ["09:00", "14:30 b", "14:30 c"]
