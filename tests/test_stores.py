"""Caches heal, damaged baselines are refused, and both stay small."""

import json
import os
import shutil
from pathlib import Path

import models
import numpy as np
import pytest

from conftest import REPOSITORY
from pytest_jetson.machines import workspace
from pytest_jetson.records.store import Store

ACCURACY = "accuracy[cpu-fp16-dense]"
ONLY = ("-k", "accuracy")
REPLAY = ("--jetson-mode=replay", "--jetson-strict")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-2] ^= 0x40
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_byte, Path.unlink, lambda path: os.truncate(path, path.stat().st_size // 2)])
def test_a_damaged_cache_heals(project, board, cold_cache, damage):
    project.suite(precision="int8")
    first = project.run(*ONLY)
    for path in list(cold_cache.glob("[!.]*/*/[!.]*")):
        damage(path)
    second = project.run(*ONLY)
    assert second.status == 0 and second.messages == first.messages and "1 reference, 1 build" in second.output


def test_other_conversion_code_shares_nothing_in_the_cache(project, board, cold_cache, monkeypatch):
    project.suite()
    project.run(*ONLY)
    monkeypatch.setattr(workspace, "code_digest", lambda *folders: "a later commit")
    assert "1 conversion, 1 reference, 1 build" in project.run(*ONLY).output


COUPLED = "net (float[N, 20] x) => (float[N, 20] y) { mean = ReduceMean <axes = [0]> (x) y = Add(x, mean) }"


@pytest.mark.parametrize(("model", "kept"), [(models.identity([20]), 1), (models.parse(COUPLED), 3)])
def test_one_reference_serves_every_batch_size_unless_samples_affect_each_other(project, cold_cache, model, kept):
    project.suite(precision="fp32", model=model, matrix="batch = [3, 1, 8]")
    assert set(project.run(*ONLY).outcomes.values()) == {"passed"}
    assert len(list(cold_cache.glob("references/*"))) == kept


def test_references_keep_to_the_caches_limit(project, cold_cache):
    project.suite("[accuracy]\nmin_top1_agreement = '1%'", matrix='sparsity = "sparse"\nbatch = [1, 2]')
    session = project.run(*ONLY, "-o", "jetson_cache_gb=1e-8")
    assert session.status == 0 and "more than jetson_cache_gb" in session.output
    assert not list(cold_cache.glob("references/*"))


@pytest.fixture
def released(project):
    shutil.copytree(REPOSITORY / "tests/released/format-1", project.root, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m["accuracy"]["parts"]["y"].pop("error"), "parts.y.error: found 0 values where 3 belong"),
        (lambda m: m["accuracy"]["classes"]["rank"].pop(), "classes.rank: found 2 values"),
        (lambda m: m["accuracy"].update(samples=9), "where 9 belong"),
        (lambda m: m["accuracy"].update(batch=0), "1 or more"),
        (lambda m: m["accuracy"]["parts"]["y"].update(broken={"x": "y"}), "not a sample's number"),
        (lambda m: m.update(variant="cpu-int8-dense"), "it is a measurement of cpu-int8-dense"),
        (lambda m: m.update(source="guessed"), "source: found 'guessed'"),
        (lambda m: m.pop("fingerprint"), "stale"),
        (lambda m: m.pop("accuracy"), "accuracy is missing"),
        (lambda m: m.pop("build"), "build is missing"),
        (lambda m: m["timing"].pop("rounds"), "timing is missing"),
        (lambda m: m["accuracy"].pop("parts"), "holds no output"),
    ],
)
def test_a_baseline_that_has_lost_figures_is_refused(project, released, damage, message):
    project.rewrite("cpu-fp16-dense", damage)
    session = project.run("suites", *REPLAY)
    assert session[ACCURACY] == "failed" and session.says(ACCURACY, message)
    assert session["accuracy[cpu-int8-dense]"] == "passed"


def test_kept_outputs_must_be_the_measurements_own(project, released):
    fp16, int8 = sorted(project.root.glob("baselines/*/*/net/*.npz"))
    shutil.copy(int8, fp16)
    project.edit("[accuracy]", "[accuracy]\nrtol = 9")
    assert project.run("suites", *REPLAY).says(ACCURACY, "does not match its checksum")


def test_many_samples_leave_the_json_reviewable(project):
    project.data("x.npy", np.random.RandomState(0).uniform(1, 2, (3000, 10)).astype("f4"))
    project.suite('[inputs.x]\ndata = "x.npy"\n[accuracy]', model=models.identity([10]), matrix="batch = 500")
    test = "accuracy[cpu-fp16-dense-b500]"
    for _ in range(2):
        assert project.run("--jetson-update").status == 0
    (figures,) = project.root.glob("baselines/*/*/net/*.gz")
    stored = project.stored("cpu-fp16-dense-b500")
    assert len(json.dumps(stored)) < 8000 and (stored["format"], stored["accuracy"]["samples"]) == (2, 3000)
    assert project.run(*REPLAY).status == 0
    project.edit("[accuracy]", "[accuracy]\nmax_relative_error = 1e-9")
    assert project.run(*REPLAY).says(test, "3000 of 3000 fail", "(x.npy, row")
    flip_a_byte(figures)
    assert project.run(*REPLAY).says(test, "damaged")
    figures.unlink()
    assert project.run(*REPLAY).says(test, ".gz, which is absent")


def test_what_the_first_release_recorded_on_a_board_replays_fresh_and_serves_as_a_baseline(project, board):
    shutil.copytree(REPOSITORY / "tests/released/format-1-board", project.root, dirs_exist_ok=True)
    assert len(Store(project.root).read_run().results) == 18
    replay = project.run("suites", "--device=orin", *REPLAY)
    assert replay.status == 0 and "14 passed, 4 skipped" in replay.output
    project.edit(
        "[latency]", '[latency]\ntolerance = "500%"', "suites/boxes.toml"
    )  # its times were made up another way
    session = project.run("suites/boxes.toml", "--jetson-strict", "-k", "accuracy or latency")
    assert session.status == 0 and session.says("latency[gpu-fp16-dense]", "against its baseline")
    assert session.output.count("not judged") == 1 and "has no errors of the detections" in session.output
    project.edit("cuda_graph = true", "", "suites/photos.toml")
    assert project.run("suites", "--device=orin", *REPLAY).only("failed") == [
        "budget[gpu-fp16-dense]",
        "budget[gpu-int8-dense]",
        "concurrent[both]",
    ]


def test_a_released_recording_of_format_2_replays(project):
    shutil.copytree(REPOSITORY / "tests/released/format-2", project.root, dirs_exist_ok=True)
    assert project.stored("cpu-fp16-dense-b400")["format"] == 2
    assert project.run(*REPLAY)["accuracy[cpu-fp16-dense-b400]"] == "passed"


def test_a_released_recording_of_a_command_replays_fresh_and_serves_as_a_baseline(project, board):
    shutil.copytree(REPOSITORY / "tests/released/command", project.root, dirs_exist_ok=True)
    assert project.run("--device=orin", *REPLAY).only("passed") == ["run", "figure[fps]"]
    assert project.run("--jetson-strict").says("figure[fps]", "+0.0% against its baseline")
