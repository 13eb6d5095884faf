"""The rule for exporting an engine, and what is told of a new baseline."""

from dataclasses import replace

import pytest
from made_up import measurement, timing

from pytest_jetson.checks.release import Candidate, Demand, vouching_for, why_withheld
from pytest_jetson.checks.replacement import changes_taken, warnings
from pytest_jetson.kind_table import KINDS
from pytest_jetson.records.measurement import Build, Member, Standing, Startup
from pytest_jetson.records.run import Outcome, Reason, Result
from pytest_jetson.records.workload import Course, Frames, Paced

VARIANT = "gpu-fp16-dense"
ENGINE = f"net/{VARIANT}"
PASSED = {"build": Standing.PASSED, "accuracy": Standing.PASSED}
CANDIDATE = Candidate("net", VARIANT, measurement(2, build=Build(engine_sha256="a"), verdicts=PASSED), None, "a")
EVERY_KIND = [kind.name for kind in KINDS]
NAMES = {kind.name: f"{kind.name}[{VARIANT if kind.per_variant else 'x'}]" for kind in KINDS}
DEMANDS = [Demand("net", name, check, [VARIANT]) for check, name in NAMES.items()]


def result(check, outcome=Outcome.PASSED, suite="net", name=None, **more):
    more = {"engines": {ENGINE: "a"}, "verdict": outcome, "variant": VARIANT, **more}
    return Result(f"{suite}.toml::{name or NAMES[check]}", suite, check, outcome=outcome, **more)


def withheld(*changed, without=None, candidate=CANDIDATE):
    results = {each.test: each for each in [*(result(check) for check in NAMES if check != without), *changed]}
    return why_withheld(candidate, DEMANDS, list(results.values()))


def test_an_engine_that_passed_everything_is_exported():
    assert withheld() is None


@pytest.mark.parametrize("check", EVERY_KIND)
@pytest.mark.parametrize(
    ("outcome", "more", "words"),
    [
        (Outcome.FAILED, {}, "failed"),
        (Outcome.ERROR, {}, "failed"),
        (Outcome.UNCHECKED, {}, "is unchecked"),
        (Outcome.FAILED, {"verdict": Outcome.UNCHECKED}, "is unchecked"),
        (Outcome.XFAILED, {}, "is expected to fail"),
        (Outcome.SKIPPED, {"verdict": None}, "was skipped"),
        (Outcome.SKIPPED, {"reason": Reason.ENDED}, "was skipped"),
        (Outcome.SKIPPED, {"reason": Reason.HEAVY}, "was skipped"),
    ],
)
def test_every_kind_of_test_must_pass(check, outcome, more, words):
    title = check if VARIANT in NAMES[check] else NAMES[check]
    assert withheld(result(check, outcome, **more)) == f"its {title} test {words}"


@pytest.mark.parametrize("check", EVERY_KIND)
def test_deselected_is_not_passed(check):
    assert withheld(without=check).endswith("test did not run")


@pytest.mark.parametrize("check", EVERY_KIND)
def test_a_test_that_is_not_for_this_board_holds_nothing_back_unless_every_board_needs_it(check):
    assert bool(withheld(result(check, Outcome.SKIPPED))) == (check in ("build", "accuracy", "latency"))


@pytest.mark.parametrize("check", EVERY_KIND)
def test_a_pass_of_the_engine_before_a_rebuild_counts_only_where_the_rebuild_was_judged_again(check):
    reason = withheld(result(check, engines={ENGINE: "earlier"}))
    assert reason is None if check in PASSED else reason.endswith("ran on the engine before its rebuild")


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (result("fixture", Outcome.FAILED, name="test_app"), "its fixture test failed"),
        (result("fixture", Outcome.SKIPPED, name="test_app", engines={ENGINE: "earlier"}), None),
        (result("workload", Outcome.FAILED, suite="robot", variant=None), "its workload[x] test failed"),
        (result("compare", Outcome.FAILED, name="compare[y]", variant="gpu-int8-dense"), None),
        (result("budget", Outcome.FAILED, suite="other", engines={f"other/{VARIANT}": "b"}), None),
    ],
)
def test_a_failure_that_its_suite_does_not_demand_counts_if_it_is_of_this_engine(other, reason):
    assert withheld(other) == reason
    assert vouching_for(CANDIDATE, DEMANDS, [other]) == ([other] if reason else [])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"checksum": None}, "the engine that was judged is not at hand"),
        ({"measurement": replace(CANDIDATE.measurement, build=Build(engine_sha256="b"))}, "is not at hand"),
        ({"measurement": None}, "measuring it failed"),
        ({"measurement": replace(CANDIDATE.measurement, error="it died")}, "measuring it failed"),
        ({"measurement": replace(CANDIDATE.measurement, verdicts={"build": Standing.PASSED})}, "its accuracy test"),
        ({"variant": "gpu-int8-dense"}, "its suite's tests are not known"),
    ],
)
def test_the_file_must_be_the_engine_that_was_judged(changes, reason):
    assert reason in withheld(candidate=replace(CANDIDATE, **changes))


@pytest.mark.parametrize(
    ("first", "reason", "is_held"), [(3, None, True), (2, None, False), (3, "new baseline", False)]
)
def test_of_several_builds_the_one_that_is_exported_must_hold_against_the_baseline(first, reason, is_held):
    rounds = timing(first, 2, 2, first, 2, 2)
    for index, one in enumerate(rounds.rounds):
        one.build = index % 3 + 1
    candidate = replace(CANDIDATE, measurement=replace(CANDIDATE.measurement, timing=rounds), baseline=measurement(2))
    found = withheld(result("latency", reason=reason and Reason(reason)), candidate=candidate)
    assert "this one is +50.0% against the baseline" in found if is_held else found is None


def paced(missed):
    member = Paced("cam", together=Frames(100, missed, 1, 2, 3, 0))
    return measurement(workload=Course(1, 1, True, [member]), members=[Member("cam")])


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (None, measurement(2), [("median", "2.00 ms")]),
        (measurement(2), measurement(2.02), [("median", "2.00 ms -> 2.02 ms (+1.0%)")]),
        (measurement(2), measurement(3), [("median", "2.00 ms -> 3.00 ms (+50.0%), slower beyond its tolerance")]),
        (measurement(2), measurement(), [("latency", "the new baseline has none")]),
        (
            measurement(board={"tensorrt": "8.6", "clocks_locked": True}),
            measurement(board={"tensorrt": "10.3", "clocks_locked": False}),
            [("changed", "clocks locked -> unlocked"), ("changed", "TensorRT 8.6 -> 10.3")],
        ),
        (
            measurement(build=Build(precisions={"fp16": 3})),
            measurement(build=Build(precisions={"fp32": 3})),
            [("changed", "precision changed since the baseline: fp16 layers 3 -> 0, fp32 layers 0 -> 3")],
        ),
        (
            measurement(build=Build(memory_mb=100), startup=Startup(50, 900)),
            measurement(build=Build(memory_mb=104), startup=Startup(100)),
            [("load_ms", "50 -> 100 (+100.0%)"), ("ram_mb", "900 -> unknown")],
        ),
        (
            measurement(2, figures={"watts": 15}),
            measurement(2, figures={"watts": 25}),
            [("median", "2.00 ms -> 2.00 ms (+0.0%)"), ("watts", "15 -> 25 (+66.7%)")],
        ),
        (paced(0), paced(0), []),
        (paced(0), paced(27), [("cam", "p99 2.00 ms, 0 of 100 missed -> p99 2.00 ms, 27 of 100 missed")]),
        (None, measurement(members=[Member("a", together=timing(4))]), [("a", "4.00 ms together")]),
    ],
)
def test_what_a_new_baseline_changes_is_told(old, new, told):
    assert changes_taken(old, new) == told


def test_a_rise_of_the_tail_alone_is_told_too():
    old, new = (measurement(2, figures={"p99_ms": p99}) for p99 in (2.1, 4.2))
    new.timing.tail_tolerance = 0.25
    assert changes_taken(old, new)[1] == ("p99", "2.10 ms -> 4.20 ms (+100.0%), slower beyond its tolerance")


def test_a_newer_baseline_and_a_regression_are_warned_of():
    earlier, later = (measurement(taken=f"2026-01-0{day}T10:00:00.000+00:00") for day in (1, 2))
    assert warnings(earlier, later) == warnings(later, later) == warnings(None, later) == []
    assert warnings(later, replace(earlier, regressions=["mAP fell"])) == [
        ("accepted a regression", "mAP fell"),
        ("warning", "its baseline is newer (2026-01-02T10:00:00) than this measurement (2026-01-01T10:00:00)"),
    ]
