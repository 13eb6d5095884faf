"""`doctor --self-test`: a small model on every target and precision, with our timing beside trtexec's."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..checks.explain import is_enqueue_bound
from ..checks.verdict import Verdict, change, counted, lines, ms
from ..devices import PRECISIONS
from ..errors import JetsonError
from ..judge.bench import Bench
from ..judge.live import LiveTrial
from ..judge.trial import Stop
from ..measure.tensorrt_engine import TensorRTEngine
from ..records.measurement import Measurement
from ..records.trtexec import read_log
from ..report.tables import WORDS
from ..report.terminal import aligned
from ..suite.load import load

AGREEMENT = 0.15  # trtexec's medians differ by 3% among themselves

# The model is large enough for a narrow precision to pay, so a builder that uses none is at fault.
_SUITE = """
[model]
factory = "pytest_jetson.model.tiny:for_{backend}"
[matrix]
target = ["gpu", "dla0", "dla1"]
precision = {precisions}
[build]
min_precision_layers = 1
calibration_samples = 2
[accuracy]
samples = 2
[latency]
rounds = 2
"""


@dataclass
class SelfTest:
    report: str
    failed: bool
    builder_output: dict[str, str]  # by file name: each variant's log and inspector JSON


def _why_unlike(measurement: Measurement) -> str | None:
    """Why two healthy tools may time the same engine differently."""
    if measurement.environment.clocks_locked is False:
        return "the clocks are not locked; run: sudo jetson_clocks"
    if measurement.timing and measurement.timing.throttled:
        return "the board was throttled"
    if is_enqueue_bound(measurement) and measurement.variant.startswith("gpu"):  # DLA may book its wait as enqueueing
        return "the CPU sets the pace here, not the GPU"
    return None


def _against_trtexec(engine: TensorRTEngine, measurement: Measurement) -> Verdict:
    ours = measurement.typical("median_ms") or 0
    try:
        runs = list(read_log(engine.trtexec().splitlines()))
    except JetsonError as error:
        return Verdict("unchecked", str(error), figure=ms(ours))
    theirs = runs[0].figures.get("compute median") if runs else None
    if not theirs:
        reason = f"TensorRT {runs[0].version}: {runs[0].error}" if runs else "it printed nothing"
        return Verdict("unchecked", f"trtexec gave no timing ({reason})", figure=ms(ours))
    figure = f"{ms(ours)}, trtexec {ms(theirs)} ({change(ours / theirs)})"
    excuse = _why_unlike(measurement)
    if excuse:
        return Verdict("unchecked", f"our timing is not judged against trtexec's, since {excuse}", figure=figure)
    if abs(ours / theirs - 1) > AGREEMENT:
        return Verdict("failed", f"our timing and trtexec's are more than {AGREEMENT:.0%} apart", figure=figure)
    return Verdict("passed", figure=figure)


def _timing(trial: LiveTrial) -> Verdict:
    try:
        measurement = trial.timed()
    except Stop as stop:
        return stop.verdict
    except JetsonError as error:
        return trial.failure(error, "latency")
    if isinstance(trial.engine, TensorRTEngine):
        return _against_trtexec(trial.engine, measurement)
    return Verdict("passed", figure=ms(measurement.typical("median_ms") or 0))


def _verdicts(trial: LiveTrial) -> list[Verdict]:
    build = trial.judge("build")
    accuracy = trial.judge("accuracy")
    if trial.known and trial.known.build and not trial.ended:
        return [build, accuracy, _timing(trial)]
    return [build, accuracy, accuracy]


def _builder_output(trial: LiveTrial) -> dict[str, str]:
    """TensorRT's own lines alone: over SSH the log also holds what a login prints, such as the host's name."""
    found = {}
    if trial.graphs.log.is_file():
        own = re.findall(r"(?m)^\[.\] \[TRT\] .*\n", trial.graphs.log.read_text(errors="replace"))
        found[f"builds/{trial.variant.id}.log"] = "".join(own)
    if isinstance(trial.engine, TensorRTEngine) and trial.engine.inspected:
        found[f"builds/{trial.variant.id}.layers.json"] = trial.engine.inspected
    return found


def _conclusion(verdicts: list[Verdict]) -> str:
    unchecked = sum(verdict.outcome == "unchecked" for verdict in verdicts)
    if any(verdict.failed for verdict in verdicts):
        return "FAILED"
    if unchecked:
        return f"passed in part, with {counted(unchecked, 'test')} unchecked"
    return "passed"


def self_test(bench: Bench) -> SelfTest:
    path = bench.options.root / "self-test.toml"
    path.write_text(_SUITE.format(backend=bench.device.backend, precisions=list(PRECISIONS)))
    suite = load(path)
    assert suite is not None
    table = [["variant", "build", "accuracy", "timing"]]
    remarks: dict[tuple[str, ...], list[str]] = {}  # the variants that each one is about
    every: list[Verdict] = []
    builder_output: dict[str, str] = {}
    for variant in suite.variants_on(bench.device.module):
        trial = LiveTrial(bench, suite, variant)
        if trial.impossible(trial.environment.compute_capability):
            continue
        verdicts = _verdicts(trial)
        every += verdicts
        table.append([variant.id, *(f"{WORDS[v.outcome]} {v.figure}".strip() for v in verdicts)])
        builder_output.update(_builder_output(trial))
        for verdict in {v.headline: v for v in verdicts if v.outcome != "passed" and v.kind != "ended"}.values():
            details = [detail for detail in verdict.details if detail[0] != "log"]  # it goes with the folder
            remarks.setdefault((verdict.headline, *lines(details)), []).append(variant.id)
    told = [bench.scrub(f"{', '.join(variants)}: " + "\n".join(remark)) for remark, variants in remarks.items()]
    report = "\n".join([*aligned(table), "", *told, f"self-test: {_conclusion(every)}"])
    return SelfTest(report, any(verdict.failed for verdict in every), builder_output)
