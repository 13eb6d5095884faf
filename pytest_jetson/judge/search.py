"""Looking for an input that breaks the accuracy limits, with Hypothesis."""

from __future__ import annotations

import contextlib
import itertools
import math
from pathlib import Path
from typing import TYPE_CHECKING, Iterator, NamedTuple

import hypothesis
import numpy as np
from hypothesis import strategies as st

from ..checks.accuracy import judge_accuracy
from ..checks.scoring import Scorer
from ..checks.verdict import Verdict, counted
from ..data.dataset import bounds, stack
from ..data.signature import Port
from ..errors import JetsonError
from ..files import shown, write_atomically
from ..machines.child import ChildError
from ..measure.runner import Runner
from ..records.store import pack, unpack
from ..suite.schema import Search
from ..worker.digests import digest_arrays
from ..worker.frames import Arrays
from ..worker.protocol import Fault
from . import fault

if TYPE_CHECKING:
    from .live import LiveTrial

STEPS = 64  # a range is drawn in this many steps each way from zero
REAL_SAMPLES = 16
SHRINK_RUNS = 150


class Recipe(NamedTuple):
    """A whole tensor from a few numbers, so that a large input is cheap to draw and shrinks well."""

    ground: str
    level: int
    noise: int
    seed: int
    spikes: tuple[tuple[int, int], ...]  # where, in thousandths of the tensor, and at what level

    def __str__(self) -> str:
        ground = {
            "constant": f"a constant at {self.level / STEPS:.0%} of the range",
            "extremes": "the ends of the range",
        }
        parts = [ground.get(self.ground, "a real sample"), self.noise and f"{self.noise / STEPS:.0%} noise"]
        return " with ".join(str(part) for part in (*parts, self.spikes and counted(len(self.spikes), "spike")) if part)


def _recipes(has_samples: bool) -> st.SearchStrategy[Recipe]:
    levels = st.integers(-STEPS, STEPS)
    return st.builds(
        Recipe,
        st.sampled_from(["sample"] * has_samples + ["constant", "extremes"]),
        levels,
        st.just(0) | st.integers(0, STEPS),
        st.integers(0, 999),
        st.lists(st.tuples(st.integers(0, 999), levels), max_size=3).map(tuple),
    )


def _tensor(port: Port, recipe: Recipe, real: list[np.ndarray]) -> np.ndarray:
    from_data = real and not port.spec.range
    low, high = (min(float(s.min()) for s in real), max(float(s.max()) for s in real)) if from_data else bounds(port)
    zero = 0 if low < 0 < high else (low + high) / 2
    generator = np.random.RandomState(recipe.seed)
    shape = port.sample_shape

    def at(level: int) -> float:
        return zero + level / STEPS * (high - zero if level > 0 else zero - low)

    if recipe.ground == "sample":
        values = real[recipe.seed % len(real)].astype(np.float64)
    elif recipe.ground == "extremes":
        values = np.where(generator.random_sample(shape) < 0.5 + recipe.level / STEPS / 2, float(high), float(low))
    else:
        values = np.full(shape, float(at(recipe.level)))
    if recipe.noise:
        values = np.array(values + generator.uniform(-1, 1, shape) * (recipe.noise / STEPS) * (high - low) / 2)
    for place, level in recipe.spikes:
        values.flat[place * values.size // 1000] = at(level)
    if port.dtype.startswith("float"):
        # Values that fp16 holds exactly: rounding of the input itself is no fault of the engine's.
        exact = np.clip(values, -65504, 65504).astype(np.float16)
        values = np.where(np.abs(values) < 65504, exact, values)
    return np.asarray(np.clip(values if port.dtype.startswith("float") else np.rint(values), low, high), port.dtype)


class _Found(Exception):
    pass


class _Hunt:
    def __init__(self, trial: LiveTrial, engine: Runner, reference: Runner) -> None:
        self.trial = trial
        self.engine = engine
        self.reference = reference
        self.limits = fault.per_sample(trial.settings.accuracy)
        self.counted = 0
        self.worst = 0.0

    def attempt(self, batch: Arrays) -> tuple[Verdict | None, float]:
        """No verdict for an input on which fp32 itself fails, or says nothing."""
        variant = self.trial.variant
        try:
            expected = self.reference.infer(batch)
        except ChildError as error:
            if error.fault is not Fault.REFUSED:
                raise
            return None, 0
        if not all(np.isfinite(array).all() for array in expected.values()):
            return None, 0
        scorer = Scorer(self.limits, variant.precision, variant.batch, None, self.trial.bench.metrics())
        scorer.add(self.engine.infer(batch), expected, variant.batch)
        verdict = judge_accuracy(scorer.result, self.limits, variant.precision)
        if verdict.outcome == "unchecked":
            return None, 0
        largest = max((e or 0 for part in scorer.result.parts.values() for e in part.error), default=0)
        self.counted = self.counted + 1
        self.worst = max(self.worst, largest)
        self.trial.bench.progress.tick(counted(self.counted, "input"))
        return verdict, largest

    def explore(self, spec: Search) -> tuple[Arrays, Verdict, str] | None:
        graphs = self.trial.graphs
        samples = list(itertools.islice(graphs.data.samples(), REAL_SAMPLES))
        real = {port.name: [s[port.name] for s in samples] if port.spec.data else [] for port in graphs.ports}
        tried: dict[tuple[Recipe, ...], tuple[Verdict | None, float]] = {}  # so that Hypothesis sees no flakiness
        finds: list[tuple[Recipe, ...]] = []
        trouble: list[JetsonError] = []

        def batch(recipes: tuple[Recipe, ...]) -> Arrays:
            sample = {port.name: _tensor(port, recipe, real[port.name]) for port, recipe in zip(graphs.ports, recipes)}
            return stack(graphs.ports, [sample], self.trial.variant.batch)

        @hypothesis.seed(spec.seed)
        @hypothesis.settings(
            max_examples=spec.examples,
            database=None,
            derandomize=False,
            deadline=None,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.target, hypothesis.Phase.shrink],
            suppress_health_check=list(hypothesis.HealthCheck),
            report_multiple_bugs=False,
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(st.tuples(*(_recipes(bool(real[port.name])) for port in graphs.ports)))
        def within_limits(recipes: tuple[Recipe, ...]) -> None:
            if recipes not in tried and not trouble and len(tried) < spec.examples + SHRINK_RUNS:
                try:
                    tried[recipes] = self.attempt(batch(recipes))
                except JetsonError as error:
                    trouble.append(error)
            verdict, largest = tried.get(recipes, (None, 0))
            if verdict is None:
                hypothesis.reject()  # so that it does not use up one of the examples
            hypothesis.target(float(largest))
            if verdict.failed:
                finds.append(recipes)
                raise _Found

        with contextlib.suppress(_Found, hypothesis.errors.Unsatisfiable):
            within_limits()
        if trouble:
            raise trouble[0]
        found = tried[finds[-1]][0] if finds else None
        return (batch(finds[-1]), found, "; ".join(map(str, finds[-1]))) if found else None


def _saved(folder: Path, ports: list[Port]) -> Iterator[tuple[Path, Arrays]]:
    """The earlier finds that still fit the model."""
    for path in sorted(folder.glob("*.npz")):
        arrays = unpack(path)
        if all(
            p.name in arrays and (arrays[p.name].size, arrays[p.name].dtype.name) == (math.prod(p.shape), p.dtype)
            for p in ports
        ):
            yield path, {port.name: arrays[port.name].reshape(port.shape) for port in ports}


def search(trial: LiveTrial) -> Verdict:
    spec = trial.settings.search
    graphs = trial.graphs
    if spec is None:
        return Verdict("skipped", "no search is set for it here", ("search",))
    if trial.suite.document.model.reference:
        return Verdict("unchecked", "a search needs a model that ONNX Runtime can run; remove [search]", ("search",))
    folder = trial.bench.options.root / ".jetson" / "finds" / trial.suite.name / trial.variant.id
    with trial.engine.runner() as engine, graphs.on_cpu(graphs.fp32) as reference, trial.bench.progress.step(
        f"searching {graphs.title}"
    ):
        hunt = _Hunt(trial, engine, reference)
        find = None
        for _, earlier in _saved(folder, graphs.ports):
            verdict = hunt.attempt(earlier)[0]
            if verdict and verdict.failed:
                find = earlier, verdict, "an earlier find"
                break
        find = find or hunt.explore(spec)
        if not find and not hunt.counted:
            return Verdict(
                "unchecked", "fp32 itself gave nothing to judge by on any input; narrow the inputs' range", ("search",)
            )
        if not find:
            return Verdict("passed", f"no bad input among {hunt.counted}", figure=f"error {hunt.worst:.2g}")
        batch, verdict, description = find
        expected = reference.infer(batch)
    path = folder / f"{digest_arrays(batch)[:12]}.npz"
    write_atomically(path, pack({p.name: batch[p.name] if p.batched else batch[p.name][None] for p in graphs.ports}))
    cause = fault.explain(trial, batch, lambda: [((batch, trial.variant.batch), expected)], hunt.limits)
    details = [
        ("input", description),
        *(detail for detail in verdict.details if detail[0] != "samples"),
        *(("fault", line) for line in cause),
        (
            "saved",
            f"{shown(path)}: it is tried first next time; to keep it, copy it beside the suite and add it to data",
        ),
    ]
    return Verdict("failed", f"found an input on which {verdict.headline}", ("search",), details, verdict.figure)
