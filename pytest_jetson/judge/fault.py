"""The layer at fault when accuracy fails, from the emulation on the host."""

from __future__ import annotations

import itertools
import json
from dataclasses import replace
from typing import TYPE_CHECKING, Callable, Iterable, Sequence

from ..checks.accuracy import judge_accuracy
from ..checks.scoring import Scorer
from ..checks.verdict import Verdict, short
from ..errors import JetsonError
from ..measure.references import References
from ..model.messages import FindSuspects, Purpose
from ..suite import schema
from ..worker.frames import Arrays

if TYPE_CHECKING:
    from .live import LiveTrial

Cases = Callable[[], Iterable["tuple[tuple[Arrays, int], Arrays]"]]  # batches with their count, and references
_FEW_BATCHES = 32
_KEEP_STEPS = (1, 3, 8)


def per_sample(limits: schema.Accuracy) -> schema.Accuracy:
    """The limits that a single input can break."""
    return replace(limits, labels=None, logits=None, max_top1_drop=None, min_top1_agreement=None)


def in_data(trial: LiveTrial, verdict: Verdict) -> list[str]:
    graphs = trial.graphs
    limits = trial.settings.accuracy
    sample = verdict.sample or 0
    index = sample // trial.variant.batch
    if verdict.kind != "elements" or graphs.data.count <= _FEW_BATCHES * trial.variant.batch:
        return explain(
            trial, graphs.data.batch_of(sample), lambda: zip(graphs.data.batches(), References(graphs)), limits
        )
    worst = list(itertools.islice(zip(graphs.data.batches(), References(graphs)), index, index + 1))
    return explain(trial, graphs.data.batch_of(sample), lambda: worst, per_sample(limits))


def explain(trial: LiveTrial, batch: Arrays, cases: Cases, limits: schema.Accuracy) -> list[str]:
    """`batch` is the one to look into; `cases` are those on which a cure is tried."""
    if trial.suite.document.model.reference:
        return []
    try:
        with trial.bench.progress.step(f"looking for the layer at fault in {trial.graphs.title}"):
            return _explain(trial, batch, cases, limits)
    except JetsonError as error:
        return [f"the emulation cannot look into it: {short(str(error), 200)}"]


def _explain(trial: LiveTrial, batch: Arrays, cases: Cases, limits: schema.Accuracy) -> list[str]:
    graphs = trial.graphs
    variant = trial.variant

    def passes(keep: Sequence[str]) -> bool:
        scorer = Scorer(
            limits, variant.precision, variant.batch, trial.labels() if limits.labels else None, trial.bench.metrics()
        )
        with graphs.emulation(keep) as runner:
            for (inputs, count), expected in cases():
                scorer.add(runner.infer(inputs), expected, count)
        return not judge_accuracy(scorer.result, limits, variant.precision).failed

    if variant.target != "cpu" and passes(()):
        culprit = "a kernel of this TensorRT" if variant.dla_core is None else "DLA, or its compiler"
        culprit += ", or at its calibration" if variant.precision == "int8" else ""
        return [
            f"emulated on the CPU, {variant.precision} is within the limits on the same input: that points at {culprit}"
        ]
    if variant.precision == "fp32":
        return []
    emulation = graphs.converted(Purpose.EMULATION)
    found = graphs.workspace.call(FindSuspects(str(graphs.given.graph), str(emulation.graph), batch))
    kept = graphs.kept(graphs.given).nodes  # they only pass on what others lost
    found.losses = [loss for loss in found.losses if loss.node not in kept]
    found.keep = [name for name in found.keep if name not in kept]
    lines = []
    attempts = []
    if found.overflows:
        nodes = ", ".join(f"{short(s.node)} ({s.operator}, reaches {s.amount:.3g})" for s in found.overflows[:3])
        lines.append(f"in the emulation, first to leave the fp16 range (65504): {nodes}")
        attempts.append(tuple(found.keep))
    cure = attempts[0] if attempts and passes(attempts[0]) else None
    if not cure and found.losses:
        nodes = ", ".join(f"{short(s.node)} ({s.operator}, adds {s.amount:.2g})" for s in found.losses[:3])
        lines.append(f"in the emulation, losing the most in {variant.precision}: {nodes}")
        if graphs.qdq_key:
            return [*lines, f"its Q/DQ nodes come from model.{graphs.qdq_key}, and must be changed there"]
        ranked = [loss.node for loss in found.losses]
        wider = list(dict.fromkeys(tuple(dict.fromkeys(found.keep + ranked[:count])) for count in _KEEP_STEPS))
        cure = next((keep for keep in wider if passes(keep)), None)
        attempts += wider
    if not attempts:
        return []
    line = f"keep_fp32 = {json.dumps([*trial.settings.build.keep_fp32, *(cure or attempts[-1])], ensure_ascii=False)}"
    outcome = (
        "this mends it in the emulation"
        if cure
        else "these lose the most, though keeping them is not enough in the emulation"
    )
    return [*lines, f"under [build], {outcome}:", line]
