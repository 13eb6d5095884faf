"""The manual's examples are run, and its reference is complete."""

import re
import shlex

import pytest
from test_suite import keys

from conftest import REPOSITORY
from pytest_jetson import plugin
from pytest_jetson.checks.comparison import compare_latency
from pytest_jetson.checks.latency import judge_against_baseline
from pytest_jetson.checks.verdict import lines
from pytest_jetson.cli import main
from pytest_jetson.records.record_files import read_measurement
from pytest_jetson.suite.load import load
from pytest_jetson.suite.schema import json_schema

PAGES = [page for folder in (".", "docs", "benchmarks") for page in sorted((REPOSITORY / folder).glob("*.md"))]


def blocks(language):
    return [
        pytest.param(text, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, text in enumerate(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8")))
    ]


@pytest.mark.parametrize("text", blocks("toml"))
def test_a_suite_in_the_manual_parses(project, text):
    project.write("suites/_orin.toml", "")
    project.write("app/pgie_config.txt", "[property]\nonnx-file=a")
    assert load(
        project.write("suites/a.toml", text if re.search(r"\[(model|command)\]", text) else f'model.path = "a"\n{text}')
    ).variants


@pytest.mark.parametrize("text", blocks("python"))
def test_python_in_the_manual_runs(project, text):
    project.copy_examples()
    if text.startswith("# conftest.py"):
        project.write("conftest.py", text)
        limit = "scores.errors.max = 2" if "pytest_jetson_scores" in text else "metrics.largest_gap.max = 0.1"
        project.edit("[accuracy]", f"[accuracy]\nsamples = 20\n{limit}", "suites/digits.toml")
        session = project.run("suites/digits.toml::accuracy[cpu-fp16-dense]")
    else:
        session = project.run(project.write("test_example.py", text))
    assert session.status == 0 and session.only("passed")


@pytest.mark.parametrize("text", blocks("console"))
def test_a_transcript_is_what_the_command_prints(project, text):
    project.copy_examples()
    command, *expected = text.splitlines()
    output = project.run(*shlex.split(command)[2:]).output
    assert [line for line in expected if line != "..." and line not in output] == []


def test_every_command_in_the_manual_and_the_workflows_has_real_options(project, capsys):
    texts = [path.read_text(encoding="utf-8") for path in (*PAGES, *(REPOSITORY / "docs/workflows").iterdir())]
    ours = {f"--jetson-{name}" for name in (*plugin._VALUES, *plugin._LISTS, *plugin._SWITCHES)}
    assert set(re.findall(r"--jetson-[a-z]+(?:-[a-z]+)*", " ".join(texts))) == ours
    commands = re.findall(
        r"(?m)(?:^|`|/|- )pytest-jetson (init|doctor|tune|import|accept|prune|diff|report|bundle|schema)\b([^`#\n]*)",
        "\n".join(texts),
    )
    assert len({name for name, _ in commands}) == 10
    for name, rest in commands:
        with pytest.raises(SystemExit):
            main([name, "--help"])
        own = re.sub('".*?"', "", rest)  # a quoted command has options of its own
        assert set(re.findall(r"--[a-z-]+", own)) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out))


def test_the_reference_names_every_key_and_links_lead_somewhere():
    reference = (REPOSITORY / "docs/suites.md").read_text(encoding="utf-8")
    assert {key for key in keys(json_schema()) if not re.search(rf"\b{key}\b", reference)} == set()
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readmes_failure_is_what_the_plugin_says_of_two_real_engines():
    old, new = (read_measurement(REPOSITORY / f"tests/slowdown/{name}.json", False) for name in ("baseline", "slower"))
    verdict = judge_against_baseline(compare_latency(old, new, 0.05), "confirmed by a rebuild")
    message = [f"suites/large.toml:6: {new.variant}: {verdict.headline}", *lines(verdict.details)]
    shown = re.search(r"(?s)```text\n(.*?)  \.\.\.", (REPOSITORY / "README.md").read_text(encoding="utf-8"))[1]
    assert shown.splitlines() == message
