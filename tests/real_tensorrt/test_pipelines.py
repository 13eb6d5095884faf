"""The example pipeline, and shapes that change from call to call."""

import json
import re
import shutil

import models
import pytest

CACHED = """net (float[1, 1, 4] x, float[1, P, 4] past) => (float[1, T, 4] present) {
    joined = Concat<axis=1>(past, x)
    present = Relu(joined)
}"""
GROWS = """
import numpy as np

def test_grows(jetson):
    for length in (2, 0, 64, 1):
        past = np.arange(4 * length).reshape(1, length, 4)
        present = jetson.engine("net").infer({"x": np.ones((1, 1, 4)), "past": past})["present"]
        assert present.tolist() == [[*past[0].tolist(), [1] * 4]]
"""


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_example_is_recorded_passes_again_and_names_slower_code(project, on_gpu, precision):
    project.copy_examples()
    shutil.rmtree("baselines")
    assert on_gpu("suites/reader.toml", "-k", precision, "--jetson-update").status == 0
    assert on_gpu("suites/reader.toml", "-k", precision).status == 0
    stored = json.loads(next(project.root.glob(f"run/[!.]*/*/reader/gpu-{precision}-dense.json")).read_text())
    print(stored["layers"])
    assert [row["calls"] >= 1 for row in stored["layers"][:2]] == [True, True]
    project.edit("    frame = inputs", "    sum(range(1_000_000))\n    frame = inputs", "suites/reader.py")
    test = f"latency[gpu-{precision}-dense]"
    message = on_gpu(f"suites/reader.toml::{test}").messages[test]
    assert re.search(r"where +\+.* ms  the code between the stages", message), message


def test_a_cache_grows_from_empty(project, on_gpu):
    text = '[inputs.past]\nshape = [1, "past", 4]\n[build]\nprofile.past = [0, 8, 64]'
    project.suite(text, "fp32", models.parse(CACHED), "dims.past = 8")
    assert on_gpu(project.write("test_it.py", GROWS)).status == 0
