"""NVIDIA's real parser and builder, which TensorRT-RTX offers without a GPU. No engine can be run.

As a script it builds one job with the backend's own build path, and prints the outcome as JSON.
"""

import json
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from pytest_jetson.model.messages import Purpose
from pytest_jetson.worker.messages import Backend, Job
from pytest_jetson.worker.protocol import WorkerError


def engine_jobs(suite_path):
    """What the host prepares of each variant for a strongly typed TensorRT, as jobs by variant."""
    from pytest_jetson.machines.machine import Machine
    from pytest_jetson.machines.progress import Progress
    from pytest_jetson.machines.workspace import Workspace
    from pytest_jetson.measure.fingerprint import Fingerprints
    from pytest_jetson.measure.graphs import Graphs
    from pytest_jetson.measure.model_files import ModelFiles
    from pytest_jetson.suite.load import load

    suite, workspace, jobs = load(Path(suite_path).absolute()), Workspace(Progress(print)), {}
    try:
        sources, prints = ModelFiles(workspace, suite, False), Fingerprints(suite)
        for variant in suite.variants:
            graphs = Graphs(sources, prints, variant, suite.settings(()), Machine(workspace), workspace.scratch / "log")
            graph = str(graphs.converted(Purpose.ENGINE).graph)
            jobs[variant.id] = Job(Backend.TENSORRT, graph, "", variant.precision, True, sparse=variant.sparse)
    finally:
        workspace.close()
    return jobs


def build(*jobs):
    """In a process of its own, as TensorRT keeps one logger. For each job: the bytes of its weights, or the error."""
    done = subprocess.run(
        [sys.executable, __file__], input=json.dumps([asdict(job) for job in jobs]), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    from pytest_jetson.worker import trt_build
    from pytest_jetson.worker.trt_api import Api

    api, outcomes = Api(), []
    assert api.has_strong_types and not api.weakly_typed
    for fields in json.load(sys.stdin):
        try:
            assert bytes(trt_build.build(api, Job(**fields), b"not a timing cache", None).plan)
            outcomes.append(int(re.findall(r"Total Weights Memory: (\d+)", "\n".join(api.log))[-1]))
        except WorkerError as error:
            outcomes.append(str(error))
    print(json.dumps(outcomes))
