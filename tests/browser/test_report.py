"""The HTML report in Chromium: `nox -s browser`. Its runs are of simulated boards, so their figures are made up.

`REPORT_SHOTS` names a folder that gets the page and pictures of it.
"""

import itertools
import json
import os
import re
import shutil
from datetime import datetime, timedelta, timezone
from pathlib import Path

import models
import pytest
from playwright.sync_api import sync_playwright

NIGHTS = 30
STEP = 18  # the night from which int8 is quicker and fp32 slower
TIMES = ("median_ms", "p99_ms", "held_ms", "latency_ms")
LLM = """
[command]
run = ["echo", "41.5 tokens/s"]
gpu = false
[figures.tokens_per_s]
pattern = '([\\d.]+) tokens'
better = "higher"
unit = "tokens/s"
[latency]
rounds = 2
"""
PIPELINE = """
[model]
pipeline = "chain:run"
stages = ["net"]
[inputs.x]
shape = ["batch", 32, 12, 12]
[matrix]
precision = "fp16"
[latency]
rounds = 2
round_s = 0.02
"""
BOXES = "found => found.map(each => ({...each.getBoundingClientRect().toJSON(), text: each.textContent}))"


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def copy_of(run, name, days_ago, label="", **more):
    folder = shutil.copytree(run, Path("runs", name))
    started = (datetime.now(timezone.utc) - timedelta(days=days_ago)).isoformat()
    edit(folder / "run.json", lambda run: run.update(started=started, board=f"agx-orin-64gb{label}/MAXN", **more))
    (folder / "agx-orin-64gb").rename(folder / f"agx-orin-64gb{label}")
    return folder


def as_on_night(night):
    def change(measured):
        factor = {"gpu-int8-dense": 1.3 if night < STEP else 1, "gpu-fp32-dense": 0.8 if night < STEP else 1}
        for one in measured["timing"]["rounds"]:
            one.update({name: one[name] * factor.get(measured["variant"], 1) for name in TIMES if name in one})
            for samples in one.get("program", {}).get("figures", {}).values():
                samples[0] *= 1 + 0.004 * (NIGHTS - night)
        measured["environment"]["cuda"] = f"12.{night // 2}"

    return change


def fleet_report(project, board):
    project.suite("[budget]\nmedian_ms = 500", ["fp32", "fp16", "int8"], models.wide_net())
    project.write("suites/llm.toml", LLM)
    project.write("suites/chain.toml", PIPELINE)
    project.write("suites/chain.py", "def run(inputs, stages):\n    return stages['net'].infer(inputs)\n")
    assert project.run("--jetson-update").status == 0
    assert project.run("--jetson-out=good").status == 0
    board.simulate(slow={"conv0": 1})
    project.edit("[budget]", "[[override]]\nwhen.precision = 'int8'\naccuracy.max_relative_error = 1e-6\n[budget]")
    selected = "accuracy and int8 or latency and fp16"
    assert (
        len(project.run("suites/net.toml", "-k", selected, "--jetson-rebuild", "--jetson-out=bad").only("failed")) == 2
    )
    project.run("suites/net.toml", "-k", "fp16", "--jetson-update")  # the report must still show what was judged
    for night in range(NIGHTS):
        for path in copy_of("good", f"night{night}", NIGHTS - night).glob("agx*/*/*/*.json"):
            edit(path, as_on_night(night))
    copy_of("good", "old", 80, "@attic")
    copy_of("good", "cut", 0, "@bench", problems=["the session was interrupted"])
    copy_of("good", "c", 0, "@cart"), copy_of("good", "d", 0, "@drone")
    copy_of("good", "before", 1, "@yard"), copy_of("bad", "bad", 0, "@yard")
    assert project.cli("report", *Path("runs").iterdir(), "--out=report.html")[0] == 0
    return project.root / "report.html"


@pytest.fixture
def page(project, board, monkeypatch):
    report = fleet_report(project, board)
    monkeypatch.delenv("TMPDIR")  # its path is too long for Chromium's socket
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(report.as_uri())
        if os.environ.get("REPORT_SHOTS"):
            shutil.copy(report, os.environ["REPORT_SHOTS"])
        yield page


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 844})
    if os.environ.get("REPORT_SHOTS"):
        page.screenshot(path=f"{os.environ['REPORT_SHOTS']}/{width}.png")


def check_the_grid(page):
    heads = page.locator(".grid thead th").all_inner_texts()
    assert "last ran 80 days ago" in heads[2] and "interrupted" in heads[3] and "⚠" not in heads[1] + heads[4]
    assert "tokens/s" in page.locator(".grid tr", has_text="llm").inner_text()
    assert " ms" in page.locator(".grid tr", has_text="chain").inner_text()
    red = page.locator(".grid td.failed")
    assert "latency[gpu-fp16-dense]" in red.inner_text() and "accuracy[gpu-int8-dense] error" in red.inner_text()
    box = red.bounding_box()
    page.mouse.click(box["x"] + box["width"] - 8, box["y"] + box["height"] - 8)
    assert "net.toml::" in page.locator(":target").inner_text()


def check_the_failure(page):
    page.locator("pre.command").click()
    copied = page.evaluate("getSelection().toString()").strip()
    assert copied == "pytest 'suites/net.toml::latency[gpu-fp16-dense]' --jetson-update"
    assert "on the board that it failed on" in page.inner_text("body") and "<cache> is " in page.inner_text("body")
    details = page.locator("details.suite[open] details[open]", has_text="gpu-fp16-dense")
    assert "the limit of +5%" in details.inner_text()
    layers = details.locator("table", has_text="layers that changed most").locator("tbody tr").all_inner_texts()
    assert layers and all("+0.0000" not in row for row in layers) and "conv0" in layers[0]


def check_a_green_suite(page):
    suite = page.locator("details.suite", has=page.locator("summary", has_text="net on agx-orin-64gb@cart"))
    suite.locator("summary").first.click()
    for cell in suite.locator("tr", has_text="gpu-fp16-dense").first.locator("td").all_inner_texts()[1:]:
        assert re.search("limits: (max_relative_error 0.05|tolerance 5% from|median_ms 500)", cell), cell
    rows = [row.split("\t") for row in suite.locator("table", has_text="energy").locator("tr").all_inner_texts()]
    assert rows[0][:4] == ["variant", "median", "energy", "accuracy"]
    assert all(len({row[column] for row in rows}) == 4 for column in (1, 2, 3))
    counts = page.locator("li", has_text="0 replayed").inner_text()
    assert f"of {sum(int(part.split()[0]) for part in counts.split(', '))} tests" in page.inner_text("h1")


def check_the_history(page):
    page.get_by_role("link", name="History").click()
    assert page.locator(":target").inner_text() == "History"
    for variant, style, other in (("gpu-int8-dense", "better", "worse"), ("gpu-fp32-dense", "worse", "better")):
        history = page.locator("details", has=page.locator("summary", has_text=f"64gb/MAXN/net/{variant}"))
        latency, error = history.locator("figure").all()
        assert latency.locator(f".plot circle.{style}").count() == 1 and f"for the {style}" in latency.inner_text()
        assert latency.locator(f"circle.{other}").count() == error.locator("circle.worse, circle.better").count() == 0
    assert "tokens_per_s" in page.locator("li.worse", has_text="drift").inner_text()
    assert page.locator("h3", has_text="agx-orin-64gb@attic/MAXN").count() == 1


def check_the_plots(page, width):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for plot in page.locator(".plot").all():
        boxes = plot.locator("text").evaluate_all(BOXES)
        assert [box for box in boxes if box["height"] < 12 or box["left"] < 0 or box["right"] > width] == []
        for a, b in itertools.combinations(boxes, 2):
            is_apart = a["right"] <= b["left"] or b["right"] <= a["left"] or abs(a["top"] - b["top"]) >= 11
            assert is_apart, (a, b)


def test_the_report_is_right_at_a_glance(page):
    resize(page, 1920)
    for check in (check_the_grid, check_the_failure, check_a_green_suite, check_the_history):
        check(page)
    check_the_plots(page, 1920)
    assert (
        page.locator(".scroll").evaluate_all(
            "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
        )
        == 0
    )
    page.evaluate("scrollTo(0, 0)")
    resize(page, 360)
    box = page.locator(".grid td.failed").bounding_box()
    assert box["x"] + box["width"] <= 360 and box["y"] + box["height"] <= 844
    check_the_plots(page, 360)
    page.emulate_media(media="print", color_scheme="dark")
    assert page.locator(".grid td.failed").evaluate("each => getComputedStyle(each).color") == "rgb(195, 32, 26)"
