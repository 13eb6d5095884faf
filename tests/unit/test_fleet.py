"""What a report over many runs judges, its grid, and the brief summary. All figures are made up."""

import re
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest

from pytest_jetson.checks.outcome import conclusion
from pytest_jetson.records.measurement import Environment, Measurement, Round, Timing
from pytest_jetson.records.run import Origin, Outcome, Reason, Result, Run, Scope
from pytest_jetson.records.store import RecordKey
from pytest_jetson.report import html, markdown
from pytest_jetson.report.brief import in_brief
from pytest_jetson.report.fleet import Fleet
from pytest_jetson.report.grid import grid_of
from pytest_jetson.report.runs import LoadedRun, Pair

AGX, SLOW, NANO = "agx-orin-64gb/MAXN", "agx-orin-64gb/MODE_15W", "orin-nano-8gb/15W"
VARIANT = "gpu-fp16-dense"
OK, FAILED, SKIPPED, UNCHECKED = Outcome.PASSED, Outcome.FAILED, Outcome.SKIPPED, Outcome.UNCHECKED


def result(check, outcome=OK, suite="net", **more):
    return Result(f"{suite}.toml::{check}[{VARIANT}]", suite, check, VARIANT, outcome, Origin.MEASURED, **more)


def night(board, day, outcome=OK, suite="net", ms=2.0, watts=20, top1=0.9, tensorrt="10.3.0", commit="a"):
    module, mode = board.split("/")
    timing = Timing(rounds=[Round(median_ms=ms, watts=watts, qps=1000 / ms)])
    measured = Measurement(suite, VARIANT, Origin.MEASURED, Environment(module, mode, tensorrt=tensorrt), timing=timing)
    results = [result("accuracy", OK, suite, figures={"top1": top1}), result("budget", outcome, suite)]
    run = Run(f"2026-01-{day:02}T02:00:00+00:00", [], results, board=board, commit=commit * 40)
    return LoadedRun("run", run, [Pair(RecordKey(module, mode, suite, VARIANT), measured, None, False, True)])


def asked(loaded, *paths, filters=(), only=None, has_gaps=False):
    loaded.run.scope = Scope(list(paths), list(filters), has_gaps)
    loaded.run.results = [each for each in loaded.run.results if only in (None, each.check)]
    return loaded


def held_back(day):
    loaded = night(AGX, day)
    loaded.run.results = [replace(each, outcome=SKIPPED, reason=Reason.HEAVY) for each in loaded.run.results]
    return asked(loaded, ".")


def with_budget(loaded, **changes):
    loaded.run.results[1] = replace(loaded.run.results[1], **changes)
    return loaded


def replay(day, outcome=OK):
    loaded = night(AGX, day, outcome)
    loaded.run.header = ["device agx-orin-64gb, replay of baselines (MAXN); no engine runs here"]
    return loaded


def unreached(day):
    header = ["device agx-orin-64gb, live"]
    return LoadedRun("run", Run(f"2026-01-{day:02}T02:00:00+00:00", header, problems=["no TensorRT"]), [])


def fleet_of(runs):
    fleet = Fleet()
    for loaded in runs:
        fleet.add(loaded)
    return fleet


@pytest.mark.parametrize(
    ("runs", "headline"),
    [
        ([night(NANO, 1, FAILED), night(AGX, 9)], "FAILED: 1 of 4"),
        ([night(SLOW, 1, FAILED), night(AGX, 2)], "FAILED: 1 of 4"),
        ([night(AGX, 1, FAILED), night(AGX, 2), night(NANO, 1)], "PASSED: 4 of 4"),
        ([asked(night(AGX, 1, FAILED, "lanes"), "suites/a"), asked(night(AGX, 2), "suites/b")], "FAILED: 1 of 4"),
        ([asked(night(AGX, 1, FAILED, "retired"), "suites/a.toml"), asked(night(AGX, 2), "suites")], "PASSED: 2 of 2"),
        ([night(AGX, 1, FAILED), asked(night(AGX, 2), ".", filters=["-k acc"], only="accuracy")], "FAILED: 1 of 2"),
        ([night(AGX, 1, FAILED), asked(night(AGX, 2), ".", has_gaps=True, only="budget")], "PASSED: 2 of 2"),
        ([night(AGX, 1, FAILED), asked(night(AGX, 2), ".", has_gaps=True, only="accuracy")], "FAILED: 1 of 2"),
        ([night(AGX, 1, FAILED), held_back(2), held_back(3)], "FAILED: 1 of 2"),
        ([held_back(1), night(AGX, 2), held_back(3)], "PASSED: 2 of 2"),
        ([night(AGX, 1, FAILED), night(AGX, 2, UNCHECKED), night(AGX, 3, UNCHECKED)], "FAILED: 1 of 2"),
        ([night(AGX, 1, FAILED), night(AGX, 2, UNCHECKED), night(AGX, 3)], "PASSED: 2 of 2"),
        ([night(AGX, 1), night(AGX, 2, UNCHECKED)], "PASSED IN PART: 1 of 2"),
        ([night(AGX, 1, Outcome.ERROR), night(AGX, 2, UNCHECKED)], "FAILED: 1 of 2"),
        *(
            ([with_budget(night(AGX, 1, FAILED), reason=reason), night(AGX, 2, later)], headline)
            for reason in (Reason.BROKEN, Reason.NOT_COMPARABLE, Reason.NO_ENGINE, Reason.DISK)
            for later, headline in ((UNCHECKED, "FAILED: 1 of 2"), (OK, "PASSED: 2 of 2"))
        ),
        ([with_budget(night(AGX, 1, FAILED), verdict=UNCHECKED), night(AGX, 2, UNCHECKED)], "PASSED IN PART: 1 of 2"),
        ([night(AGX, 1, FAILED), with_budget(night(AGX, 2, Outcome.XFAILED), reason=Reason.NO_ENGINE)], "PASSED: 1"),
        ([with_budget(night(AGX, day, FAILED), reason=Reason.BROKEN) for day in (1, 2)], "FAILED: 1 of 2"),
        ([night(AGX, 1, FAILED), night(AGX, 2, SKIPPED)], "PASSED: 1 of 2"),
        ([night(AGX, 1, FAILED), with_budget(night(AGX, 2, SKIPPED), reason=Reason.ENDED)], "FAILED: 1 of 2"),
        ([night(AGX, 1, FAILED), with_budget(night(AGX, 2, FAILED), verdict=UNCHECKED)], "FAILED: 1 of 2"),
        (
            [night(AGX, 1, FAILED), with_budget(night(AGX, 2, FAILED), reason=Reason.BROKEN), night(AGX, 3, UNCHECKED)],
            "FAILED: 1 of 2",
        ),
        (
            [
                with_budget(replay(1, FAILED), test=f"net.toml::budget[{AGX}/{VARIANT}]", board=AGX),
                asked(replay(2), "net.toml"),
            ],
            "PASSED: 2 of 2",
        ),
        ([night(AGX, 1, FAILED), replay(2)], "FAILED: 1 of 4"),
        ([unreached(1), asked(night(AGX, 2), "suites/net.toml")], "FAILED: no TensorRT"),
        ([night(AGX, 1), unreached(2), night(NANO, 3)], "FAILED: no TensorRT"),
        ([unreached(1), night(AGX, 2)], "PASSED: 2 of 2"),
    ],
)
def test_a_failure_counts_until_its_test_is_judged_again_on_its_board_or_is_gone(runs, headline):
    fleet = fleet_of(runs)
    assert conclusion(fleet.whole).startswith(headline)
    assert markdown.render(fleet, []).startswith(f"# {headline}") and f">{headline}" in html.render(fleet, [])


def days_ago(days, loaded):
    loaded.run.started = (datetime.now(timezone.utc) - timedelta(days=days)).isoformat()
    return loaded


def test_neither_a_replay_nor_a_few_tests_make_old_results_look_new():
    def caveats(*runs):
        grid = grid_of(fleet_of([night(NANO, 1), *runs]))
        return [re.sub(r"\d+", "N", text or "") for text in (grid.caveats[AGX], grid.rows["net"][0].caveat)]

    old = days_ago(30, night(AGX, 1))
    few = days_ago(0, asked(night(AGX, 1), ".", filters=["-k acc"], only="accuracy"))
    assert caveats(old, days_ago(0, replay(1))) == ["last ran N days ago"] * 2
    assert caveats(old, few) == ["", "some tests last ran N days ago"]
    assert caveats(old, days_ago(0, night(AGX, 1))) == ["", ""]
    cut_short = days_ago(1, night(AGX, 1))
    cut_short.run.problems = ["the session was interrupted"]
    assert caveats(cut_short, days_ago(0, replay(1))) == ["interrupted"] * 2


def test_the_grid_has_the_failing_row_first_and_names_the_lowest_mode_that_is_enough():
    runs = [night(AGX, 1, watts=40), night(SLOW, 1, ms=5, watts=12), night(NANO, 1)]
    zebras = [night(AGX, 1, suite="zebra", watts=40), night(SLOW, 1, FAILED, "zebra", watts=12)]
    runs += [asked(loaded, "zebra.toml") for loaded in zebras]
    grid = grid_of(fleet_of(runs))
    assert (grid.boards, list(grid.rows)) == ([AGX, SLOW, NANO], ["zebra", "net"])
    assert [cell.is_enough for cell in grid.rows["net"]] == [False, True, False]
    enough, failing, absent = grid.rows["zebra"]
    assert (enough.is_enough, failing.is_enough, failing.status, absent) == (True, False, "FAILED budget", None)
    assert grid.rows["net"][1].figures == ["5.00 ms", "60 mJ", "top-1 90.0%"]


@pytest.mark.parametrize(
    ("figures", "axis"),
    [
        ({"relative_error": 0.1}, "worst error"),
        ({"relative_error": 0.1, "map": 0.4}, "mAP in %"),
        ({"relative_error": 0.1, "psnr": 31, "reference_psnr": 32}, "psnr"),
    ],
)
def test_speed_is_charted_against_the_figure_that_the_grid_shows(figures, axis):
    loaded = night(AGX, 1)
    pair = loaded.pairs[0]
    loaded.pairs.append(replace(pair, key=RecordKey(*AGX.split("/"), "net", "gpu-int8-dense")))
    loaded.run.results = [replace(result("accuracy", figures=figures), variant=p.key.variant) for p in loaded.pairs]
    assert f"Accuracy against speed: {axis}" in html.render(fleet_of([loaded]), [])


def test_the_brief_summary_has_failures_then_changes_then_a_line_for_each_other_suite():
    results = [result("build", Outcome.UNCHECKED, f"quiet{i}", message="unchecked: no recording") for i in range(13)]
    results.append(result("latency", OK, "faster", advice=["9% faster", "a note"], changes=["9% faster"]))
    results.append(result("latency", FAILED, "slower", message="18% slower\n  where ..."))
    text = in_brief(results)
    assert [" ".join(line.split()) for line in text[:5]] == [
        "slower 1 FAILED",
        f"latency[{VARIANT}] FAILED 18% slower",
        "faster 1 ok, 1 note",
        f"latency[{VARIANT}] changed: 9% faster",
        "quiet0 1 unchecked",
    ]
    assert len(text) == 4 + 13 + 3 and "unchecked: no recording [13 tests]" in text
