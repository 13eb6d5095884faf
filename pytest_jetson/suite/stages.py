"""The stages of a pipeline: which suites and variants they are, and what such a suite may not say."""

from __future__ import annotations

from dataclasses import fields
from typing import Iterator

from ..errors import JetsonError, Key
from .extends import value_at
from .matrix import Variant
from .members import FindSuite, Named, names_in, resolve, variant_in
from .schema import Build, Model
from .suite import Suite

KEY = ("model", "stages")
_OF_A_STAGE = [
    *(("build", field.name) for field in fields(Build) if field.name != "timeout_s"),
    ("latency", "builds"),
    ("latency", "cuda_graph"),
]


def _following(stage: Suite, variant: Variant) -> Variant:
    """The pipeline's target, precision and sparsity, at the stage's own sizes that are most like the pipeline's."""
    kind = {"target": variant.target, "precision": variant.precision, "sparsity": variant.sparsity}

    def likeness(own: Variant) -> tuple[int, int]:
        return len(own.axes.items() & kind.items()), len(own.sizes.items() & variant.sizes.items())

    return max(stage.variants, key=likeness).but(**kind)


def stages_of(suite: Suite, variant: Variant, find: FindSuite) -> dict[str, Named]:
    """By the names that its function knows them by."""
    found = {}
    for entry in suite.document.model.stages:
        name, _, pinned = entry.partition("/")
        stage = find(name.lower())
        stage.require_a_model()
        own = variant_in(stage, entry.lower()) if pinned else _following(stage, variant)
        found[name] = Named(stage, own.but(target="cpu") if variant.is_emulated else own, is_guest=True)
    return found


def suites_within(suite: Suite, find: FindSuite, path: tuple[str, ...] = ()) -> Iterator[Suite]:
    """Its stages, and theirs."""
    path = (*path, suite.name)
    for named in stages_of(suite, suite.variants[0], find).values():
        if named.suite.name in path:
            raise JetsonError(f"the stages make a cycle: {' -> '.join([*path, named.suite.name])}")
        yield named.suite
        yield from suites_within(named.suite, find, path)


def stage_problems(suite: Suite, find: FindSuite) -> Iterator[tuple[str, Key]]:
    """Those that show only beside the other suites."""
    try:
        within = list(suites_within(suite, find))
    except JetsonError as error:
        yield f"model.stages: {error}", KEY
        return
    for stage in within:
        if not (stage.document.model.runs_on_the_host or stage.document.model.pipeline):
            yield f"model.stages: {stage.name} has no ONNX model that ONNX Runtime runs, which the reference needs", KEY
    for name, key in names_in(suite):
        if key[0] == "concurrent" and resolve(suite, name, "", find).suite.document.model.pipeline:
            yield f"concurrent.variants: {name} is a pipeline, which only a [[workload]] runs beside others", key


def _idle_keys(suite: Suite) -> Iterator[Key]:
    """A shared file may hold them, for the stages that extend it too."""
    for key in _OF_A_STAGE:
        places: list[Key] = [key] if value_at(suite.merged.raw, key) is not None else []
        for index in range(len(suite.document.override)):
            if key[1] in suite.override_sets(index, key[0]):
                places.append(("override", index, *key))
        yield from (place for place in places if key[1] == "engine" or suite.where(place).path == suite.path)


def pipeline_problems(suite: Suite) -> Iterator[tuple[str, Key]]:
    """Those that show in its own file."""
    document = suite.document
    model = document.model
    if not model.pipeline:
        if model.stages:
            yield 'model.stages needs pipeline = "module:function"', KEY
        return
    if not model.stages:
        yield 'model.pipeline needs its suites, as in stages = ["detector", "reader"]', ("model", "pipeline")
    names = [entry.partition("/")[0].lower() for entry in model.stages]
    for name in {name for name in names if names.count(name) > 1}:
        yield f"model.stages has {name} twice; call it twice, or give the other variant a suite of its own", KEY
    for field in fields(Model):
        if getattr(model, field.name) and field.name not in ("pipeline", "stages"):
            yield f"a pipeline has no model.{field.name}; write it in a stage's suite", ("model", field.name)
    for key in _idle_keys(suite):
        yield f"a pipeline has no {key[-2]}.{key[-1]}; write it in a stage's suite", key
    if not document.inputs:
        yield "a pipeline needs a table for each input, as in [inputs.frame] with its shape", ("model", "pipeline")
