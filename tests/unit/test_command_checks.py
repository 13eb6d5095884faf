"""A command's keys, the reading of its output, the proof of its work on the GPU, and the gate on its figures."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import measurement

from pytest_jetson.checks.comparison import compare_figure
from pytest_jetson.checks.explain import explain
from pytest_jetson.checks.gpu_use import judge_gpu_use
from pytest_jetson.checks.latency import judge_against_baseline
from pytest_jetson.errors import JetsonError
from pytest_jetson.records.measurement import Execution, Quantity, Round, Timing
from pytest_jetson.suite.load import load_text
from pytest_jetson.worker import program_output
from pytest_jetson.worker.loaded_libraries import versions_of
from pytest_jetson.worker.messages import RunProgram, Search

RUN = '[command]\nrun = ["app"]\n'
FIGURE = f"{RUN}[figures.fps]\npattern = 'fps (\\d+)'\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            '[command]\nrun = "llama-bench -m q4.gguf"',
            ':2: command.run is not split by a shell; write a list, as in ["l',
        ),
        ('[command]\nrun = ["app", "-t", 4]', ":2: command.run: found 4; write text in quotes"),
        ('[command]\nrun = ["app", "|", "tee"]', "no shell reads it"),
        ('[command]\nrun = ["app", "${A"]', "write a variable as"),
        ("[command]\ngpu = true", "command.run is missing"),
        (f"{RUN}expect = '(a'", ":3: command.expect: '(a' is no regular expression"),
        (f"{RUN}expect = 'a|'", "that an empty output does not match"),
        (f'{RUN}forbid = "\\berror\\b"', "single quotes"),
        (f"{RUN}seconds = 9\ntimeout_s = 5", ":4: command.timeout_s would end it"),
        (f"{RUN}[model]\npath = 'a'", ":3: model is for a model"),
        (f"{RUN}[budget]\nmedian_ms = 1", ":4: budget.median_ms is for a model"),
        (f"{RUN}[[override]]\nwhen.precision = 'int8'", ":4: when.precision is for a model"),
        ("[model]\npath = 'a'\n[figures.a]\njson = 'a'", "this suite has no [command]"),
        (FIGURE, "needs better"),
        (f"{FIGURE}min = 1\ntolerance = '5%'", "needs better"),
        (f"{FIGURE}min = 1\njson = 'a'", "exactly one of json and pattern"),
        (f"{FIGURE}better = 'higher'\ntolerance = '100%'", "fall to nothing"),
        (f"{FIGURE}min = 2\n[[override]]\nfigures.fps.max = 1", "min is above its max"),
        (f"{FIGURE}min = 2\n[[override]]\nfigures.fsp.min = 1", "no [figures.fsp] to override"),
        (f"{FIGURE}min = 2\n[[override]]\nxfail.latency = 'a'", "unknown value 'latency'"),
        (f"{RUN}[figures.a]\npattern = '(a)(b)'\nmin = 1", "several groups"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, said):
    with pytest.raises(JetsonError) as error:
        load_text(Path("a.toml").absolute(), text)
    assert said in str(error.value)


def read(pieces, search=None, **more):
    logged = []
    output = program_output.Output(
        RunProgram([], "", 1, figures={"a": search} if search else {}, **more), logged.append
    )
    for piece in filter(None, pieces):
        output.add(piece, is_stdout=True)
    output.add(b"", is_stdout=True)
    run = Execution()
    output.fill_in(run)
    return run, "".join(logged)


INDENTED = json.dumps([{"ts": 1}, {"ts": 2.5, "all": [3, "4"], "no": None, "yes": True}], indent=2)


@pytest.mark.parametrize(
    ("text", "path", "expected"),
    [
        (INDENTED, "1.ts", [2.5]),
        (f"== CUDA ==\n[INFO] [a]\n{INDENTED}\nbye", "-1.all", [3, 4]),
        ('{"ts": 2}\n{"other": 1}\n[1] done\n{"ts": 1}', "ts", [1, 2]),
        (INDENTED, "2.ts", "holds nothing at 2.ts"),
        (INDENTED, "1.no", "found None"),
        (INDENTED, "1.yes", "found True"),
        (INDENTED, "1", "no finite number"),
        ('{"ts": [1, NaN]}', "ts", "found nan"),
        ('{"ts": 1.7e308}', "ts", "no finite number"),
        (INDENTED[:-9], "0.ts", "printed no JSON"),
    ],
)
def test_a_figure_in_json(text, path, expected):
    run, _ = read([text.encode()], Search(json=path))
    assert expected in run.missing["a"] if isinstance(expected, str) else run.figures["a"] == expected


@given(st.lists(st.integers(0, 60)))
def test_the_output_reads_alike_however_it_arrives(cuts):
    text = "é fps 12.5\r\n\x1b[1mfps 7\x1b(B\x1b[m\rkey s3cret\nbad\xff thing\nfps 9".encode()
    edges = [0, *sorted(cuts), None]
    pieces = [text[start:end] for start, end in zip(edges, edges[1:])]
    more = {"expect": ["7\nkey"], "forbid": ["^key"], "hidden": {"s3cret": "KEY"}}
    run, log = read(pieces, Search(pattern=r"fps ([\d.]+)"), **more)
    assert (run.figures, run.unmet, run.forbidden) == ({"a": [7, 9, 12.5]}, [], {"^key": "key ${KEY}"})
    assert log == "é fps 12.5\nfps 7\nkey ${KEY}\nbad\xff thing\nfps 9"


def test_output_past_the_limits_is_still_searched(monkeypatch):
    monkeypatch.setattr(program_output, "LOG_MB", 1)
    monkeypatch.setattr(program_output, "JSON_MB", 1)
    flood = [f"fps {index} {'.' * 40}\n".encode() * 1000 for index in range(61)]
    pieces = [*flood[:50], b"\nERROR\n", b"x" * (3 << 20), b"\n", *flood[50:]]
    run, log = read(pieces, Search(pattern=r"fps (\d+)"), forbid=["ERROR"])
    assert run.forbidden and run.figures["a"][::50] == [0, 30, 60]
    assert len(log) < 1.01 * (1 << 20) and "cut off at 1 MB" in log and "fps 60" in log
    assert "over 1 MB" in read(flood, Search(json="a"))[0].missing["a"]


def ran(*runs, idle=0.0, **more):
    return measurement(
        variant="command", timing=Timing(rounds=[Round(idle_load=idle, program=r) for r in runs]), **more
    )


def loaded(mean, peak=None, seconds=10, **more):
    return Execution(seconds, 0, gpu_s=mean * seconds, peak_gpu_load=mean if peak is None else peak, **more)


@pytest.mark.parametrize(
    ("now", "then", "outcome"),
    [
        (ran(loaded(0.8)), None, "passed"),
        (ran(loaded(0.00001, 0.001)), None, "passed"),
        (ran(loaded(0, woke_dla=True)), None, "passed"),
        (ran(loaded(0)), None, "failed"),
        (ran(loaded(0, held_gpu=True)), None, "unchecked"),
        (ran(Execution(10, 0)), None, "unchecked"),
        (ran(loaded(0.03, 0.2), idle=0.025), None, "unchecked"),
        (ran(loaded(0.3), idle=0.025), None, "passed"),
        (ran(loaded(0.0001, 0.01), loaded(0)), None, "passed"),
        (ran(loaded(0.8, seconds=1), loaded(0), loaded(0)), None, "failed"),
        (ran(loaded(0.8), loaded(0, held_gpu=True)), None, "unchecked"),
        (ran(loaded(0.002, 0.1)), ran(loaded(0.8)), "failed"),
        (ran(loaded(0.03, 0.2), idle=0.025), ran(loaded(0.8)), "failed"),
        (ran(loaded(0.04, 0.9, seconds=200)), ran(loaded(0.8)), "passed"),  # a slow disk
        (ran(loaded(0.8, seconds=0.5)), ran(loaded(0.8)), "passed"),  # less to do
        (ran(loaded(0.0001, 0.01)), ran(loaded(0.01)), "passed"),
        (ran(loaded(0.8)), ran(loaded(0.1, woke_dla=True)), "failed"),
    ],
)
def test_who_did_the_work(now, then, outcome):
    assert judge_gpu_use(now, then).outcome == outcome


@pytest.mark.parametrize(
    ("better", "old", "new", "outcome", "said"),
    [
        ("higher", 100, 95.1, "passed", "-4.9%"),
        ("higher", 100, 94.9, "failed", "5.1% lower"),
        ("higher", 100, 150, "passed", "50.0% higher"),
        ("higher", 100, 0, "failed", "100.0% lower"),
        ("lower", 100, 105.1, "failed", "5.1% higher"),
        ("lower", 0.001, 0.002, "failed", "100.0% higher"),  # no timer's error excuses it
        ("lower", 0, 0, "passed", "+0.0%"),
        ("lower", 0, 3, "failed", "higher than its baseline"),
    ],
)
def test_the_gate_follows_a_figures_direction(better, old, new, outcome, said):
    sides = [ran(*[Execution(1, 0, figures={"a": [value]})] * 3) for value in (old, new)]
    verdict = judge_against_baseline(compare_figure(*sides, Quantity("a", "", better)))
    assert verdict.outcome == outcome and said in verdict.headline


def test_a_changed_argument_is_shown_without_the_rest():
    old, new = (ran(options={"run": f"llama-bench -m {'x' * 50} -t {count} -o json"}) for count in (4, 1))
    assert ("changed", "run -t 4 -> -t 1") in explain(old, new)


def test_a_librarys_version_comes_from_its_wheel_its_name_or_its_size(tmp_path):
    site = tmp_path / "site-packages"
    files = {
        site / "nvidia/lib/libcudnn.so.9": "",
        tmp_path / "libcudart.so.12.6.68": "",
        tmp_path / "libllama.so": "abc",
    }
    files[site / "nvidia_cudnn_cu12-9.3.0.75.dist-info/RECORD"] = "nvidia/lib/libcudnn.so.9,sha256=a,1\n"
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert versions_of(map(str, files)) == {
        "libcudart": "12.6.68",
        "libcudnn": "nvidia_cudnn_cu12 9.3.0.75",
        "libllama": "of 3 bytes",
    }
