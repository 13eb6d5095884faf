"""`--jetson-builder`: what NVIDIA's parser and builder make of a variant's graph."""

from __future__ import annotations

import functools
import importlib.util
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from ..errors import UsageError
from ..machines.progress import Work
from ..machines.workspace import Step
from ..model.messages import ListOperators
from ..worker.messages import Backend, Job, Tried, TryToBuild
from .context import Context
from .graphs import Graph, Graphs


def check_builder(context: Context) -> None:
    """With a real TensorRT at hand, the option has nothing to add."""
    if not context.live:
        raise UsageError("--jetson-builder needs the models, but this session replays; use it with --device=cpu")
    if context.device.module == "cpu" and not importlib.util.find_spec("tensorrt_rtx"):
        raise UsageError(
            "--jetson-builder needs TensorRT-RTX; install pytest-jetson with the extra 'builder', "
            "or run: pip install 'tensorrt-rtx-cu13==1.7.*'"
        )


@functools.lru_cache(maxsize=None)
def _versions() -> list[str]:
    found = (each for each in metadata.distributions() if "tensorrt" in (each.metadata["Name"] or "").lower())
    return sorted(f"{each.metadata['Name']} {each.version}" for each in found)


def operators(graphs: Graphs, graph: Graph) -> dict[str, str]:
    """Each with the first node that has it."""
    step = Step(f"reading {graphs.title}")
    return graphs.workspace.remembered(graph.key, ListOperators(str(graph.graph)), step).first_node


def try_to_build(context: Context, graphs: Graphs) -> Tried:
    graph = graphs.strongly_typed()
    variant = graphs.variant
    job = Job(Backend.TENSORRT, graph.key, precision=variant.precision, strongly_typed=True, sparse=variant.sparse)
    job.tf32 = variant.precision != "fp32"
    job.profile = graphs.profile_shapes()

    def make(_: Path) -> Tried:
        with context.host.start(graphs.log, graphs.settings.build.timeout_s) as child:
            return child.call(TryToBuild(replace(job, graph=str(graph.graph)), list(operators(graphs, graph))))

    step = Step(f"building {graphs.title} with TensorRT-RTX", Work.BUILD)
    return graphs.workspace.entry("facts", (job, _versions()), Tried, make, step, context.options.rebuild).facts
