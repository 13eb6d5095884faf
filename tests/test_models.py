"""Where models come from, and the forms that real exports take."""

import hashlib
import http.server
import threading

import models
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

from pytest_jetson.model import graph, lower, quantise, sparsity

CHECKS = ("-k", "not latency")


def test_an_old_export_converts_to_every_precision_and_sparsity(project):
    project.suite(
        '[inputs.x]\nshape = ["batch", 4, 6, 10]',
        ["fp16", "bf16", "int8", "fp8"],
        models.awkward(),
        'sparsity = "sparse"',
    )
    session = project.run(*CHECKS, "--jetson-out=run")
    assert set(session.outcomes.values()) == {"passed"}
    assert project.stored("cpu-fp16-sparse", "run")["build"]["sparse_pruned"] == 2  # one is in the subgraph


def test_integer_inputs_named_axes_and_several_outputs(project):
    for length in (4, 6):
        project.data(f"ids{length}.npy", np.arange(5 * length).reshape(5, length))
    project.suite('[inputs.ids]\ndata = "ids{seq}.npy"', "int8", models.tokens(), "batch = 2\ndims.seq = [4, 6]")
    session = project.run(*CHECKS, "--jetson-out=run")
    assert set(session.outcomes.values()) == {"passed"}
    parts = project.stored("cpu-int8-dense-b2-seq6", "run")["accuracy"]["parts"]
    assert {name: part["shape"] for name, part in parts.items()} == {"hidden": [1, 6, 8], "pooled": [1, 8]}
    assert parts["pooled"]["sample"] == [0, 1, 2, 3, 4]


def test_outputs_cuts_off_a_tail_that_nothing_can_run(project):
    model = models.parse("net (float[1, 8] x) => (float[1, 8] y) { head = Relu(x) y = custom.Decode(head) }")
    project.suite(model=model, head='path = "net.onnx"\noutputs = "head"')
    assert set(project.run(*CHECKS).outcomes.values()) == {"passed"}
    project.edit('outputs = "head"', "")
    session = project.run()
    assert session.says("build[cpu-fp16-dense]", "ONNX Runtime cannot load the model")
    assert session.only("skipped") == ["accuracy[cpu-fp16-dense]", "latency[cpu-fp16-dense]"]


def test_external_data_counts_as_part_of_the_model(project):
    project.suite()
    onnx.save(models.conv_net(), "suites/net.onnx", save_as_external_data=True, location="net.bin", size_threshold=0)
    assert project.run("--jetson-update").status == 0
    weights = project.root / "suites/net.bin"
    weights.write_bytes(weights.read_bytes()[4:] + bytes(4))
    assert project.run("--jetson-mode=replay", "-k", "accuracy").says(
        "accuracy[cpu-fp16-dense]", "stale: external data net.bin"
    )
    weights.unlink()
    assert project.run("-k", "model").says("model", "net.bin: no such file")


def test_a_stored_reference_is_what_outputs_are_compared_with(project):
    inputs = np.random.RandomState(0).uniform(1, 2, (3, 8)).astype("f4")
    project.data("x.npy", inputs)
    np.savez("suites/expected.npz", y=inputs * [[1], [1], [2]])
    project.suite(
        '[inputs.x]\ndata = "x.npy"',
        "fp32",
        models.identity([8]),
        "batch = 2",
        'path = "net.onnx"\nreference = "expected.npz"',
    )
    assert project.run("-k", "accuracy").says(
        "accuracy[cpu-fp32-dense-b2]", "sample 2 (x.npy, row 2), has a relative error of 0.5", "1 of 3 fail"
    )


def test_a_factory_runs_again_only_when_it_or_a_file_that_it_read_changes(project):
    project.suite(head='factory = "make:net"')
    project.write(
        "suites/make.py",
        'import onnx, pathlib\ndef net():\n    return onnx.load(str(pathlib.Path(__file__).with_name("net.onnx")))',
    )
    assert ["1 factory run" in project.run("-k", "model").output for _ in range(2)] == [True, False]
    project.model(models.conv_net(seed=3))
    assert "1 factory run" in project.run("-k", "model").output
    project.write("suites/make.py", "def net():\n    return 1 / 0")
    assert project.run("-k", "model").says("model", "net.toml:2", "ZeroDivisionError", "make.py:2")


@pytest.fixture
def server():
    content = models.conv_net().SerializeToString()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests += 1
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:100] if served.requests <= served.broken else content)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests = served.broken = 0
        served.head = (
            f'url = "http://127.0.0.1:{served.server_port}/net.onnx"\nsha256 = "{hashlib.sha256(content).hexdigest()}"'
        )
        threading.Thread(target=served.serve_forever, daemon=True).start()
        yield served
        served.shutdown()


def test_a_download_is_retried_and_then_cached(project, server):
    server.broken = 1
    project.suite(head=server.head)
    assert project.run("-k", "model", "--device=orin")["model"] == "skipped"
    assert [project.run("-k", "model")["model"] for _ in range(2)] == ["passed", "passed"]
    assert server.requests == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("net.onnx", "absent", "404"), (r'sha256 = "', 'sha256 = "' + "0" * 64 + '" # ', "has sha256")],
)
def test_a_bad_download_leaves_nothing_behind(project, server, cold_cache, old, new, message):
    project.suite(head=server.head.replace(old, new))
    assert project.run("-k", "model").says("model", message)
    assert server.requests == 1
    assert not list((cold_cache / "downloads").iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 1\n", "git lfs pull"),
        (models.conv_net().SerializeToString()[:3000], "cut off"),
        (b"", "not a whole ONNX model"),
    ],
    ids=["pointer", "cut", "empty"],
)
def test_what_is_not_a_model_is_named(project, content, message):
    project.suite()
    (project.root / "suites/net.onnx").write_bytes(content)
    session = project.run()
    assert session.says("model", "net.toml:2", message)
    assert session["build[cpu-fp16-dense]"] == "failed"


@pytest.mark.parametrize(
    ("model", "text", "matrix", "message"),
    [
        (models.tokens(), "", "dims.seq = 4", 'write [inputs."ids"] range'),
        (models.tokens(), "", "", "has dynamic axes"),
        (models.conv_net(), "[inputs.X]", "", "did you mean 'x'?"),
        (models.conv_net(), "[inputs.x]\nshape = [1, 4, 9, 9]", "", "is fixed at"),
        (models.nms(), "", "batch = 2", "is fixed at [1, 12, 4]"),
        (models.conv_net(), "", "dims.seq = 4", 'no input has the axis "seq"'),
        (models.conv_net(), "[accuracy]\noutputs.logit.atol = 1", "", "did you mean 'logits'?"),
    ],
    ids=range(7),
)
def test_a_suite_that_does_not_fit_its_model(project, model, text, matrix, message):
    project.suite(text, model=model, matrix=matrix)
    assert project.run("-k", "model").says("model", message)


def pruned(model):
    for weight in sparsity.eligible(model, []):
        weight.prune()
    return model


def test_case_a_two_files_of_one_size_are_told_apart(project):
    project.model(pruned(models.conv_net()), "sparse.onnx")
    project.suite(matrix='sparsity = "sparse"', head='path = "net.onnx"\nsparse_path = "sparse.onnx"')
    session = project.run(*CHECKS)
    size = f"{(project.root / 'suites/net.onnx').stat().st_size:,} bytes"
    assert session.messages["model"].count(size) == 2
    assert session.says(
        "model", "0 of 3 eligible layers are 2:4", "3 of 3 eligible", "a zero takes as much room", "conv1"
    )
    assert session["accuracy[cpu-fp16-sparse]"] == "passed"  # against its own weights, which differ from the dense ones


def test_zeros_along_the_wrong_axis_are_not_sparse(project):
    model = pruned(models.conv_net())
    wrong = models.normal(8, 8, 3, 3).astype("f4")
    wrong[[0, 1, 4, 5]] = 0  # two of every four output channels
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(wrong, "w1"))
    project.model(model, "sparse.onnx")
    project.suite(head='path = "net.onnx"\nsparse_path = "sparse.onnx"')
    assert project.run("-k", "model").says("model", "sparse.onnx is not 2:4", "dense     conv1")
    project.edit("[matrix]", 'dense_layers = "conv1"\n[matrix]')
    assert project.run("-k", "model")["model"] == "passed"


@pytest.mark.parametrize(
    ("node", "shape", "axis"),
    [
        ("y = Conv(x, w)", (8, 8, 4, 4), 1),
        ("y = MatMul(x, w)", (8, 8), 0),
        ("y = MatMul(w, x)", (8, 8), 1),
        ("y = Gemm(x, w)", (8, 8), 0),
        ("y = Gemm <transB = 1> (x, w)", (8, 8), 1),
        ("y = Gemm <transA = 1> (w, x)", (8, 8), 0),
        ("t = Transpose(w) y = MatMul(x, t)", (8, 8), 1),
    ],
)
def test_pruning_keeps_the_largest_two_of_four_along_the_reduction_axis(node, shape, axis):
    dense = models.normal(*shape).astype("f4")
    model = pruned(models.parse(f"net (float[8, 8] x) => (float[8, 8] y) {{ {node} }}", w=dense))
    before, after = (
        np.moveaxis(w, axis, -1).reshape(-1, 4) for w in (dense, numpy_helper.to_array(model.graph.initializer[0]))
    )
    assert (after == np.where(np.abs(before) >= np.sort(np.abs(before))[:, 2:3], before, 0)).all()


def test_kept_nodes_pass_fp32_to_each_other():
    model = models.layer_norm()
    lower.lower(model, "fp16", {"square", "variance"}, emulate=False)
    onnx.checker.check_model(model, full_check=True)
    nodes = {node.name: node for node in model.graph.node}
    assert nodes["variance"].input[0] == nodes["square"].output[0]
    assert graph.inferred(model)["square"].elem_type == onnx.TensorProto.FLOAT


def test_entropy_calibration_clips_a_rare_outlier_and_minmax_does_not():
    model = models.parse("net (float[1, 4096] x) => (float[1, 4] y) { y = MatMul(x, w) }", w=models.normal(4096, 4))
    batches = [{"x": models.normal(1, 4096, seed=seed).astype("f4") * 64} for seed in range(8)]
    batches[3]["x"][0, 0] = 40
    assert quantise.calibrate(model, lambda: iter(batches), "minmax") == {"x": 40}
    assert 2.5 < quantise.calibrate(model, lambda: iter(batches), "entropy")["x"] < 10


def test_the_model_test_reads_the_labels_and_doubts_what_looks_like_a_mistake(project):
    project.data("x.npy", np.full((3, 4, 8, 8), 200, np.uint8))
    project.suite('[inputs.x]\ndata = "x.npy"\n[[override]]\nwhen.precision = "int8"\nskip = "never"')
    output = project.run("-k", "model").output
    assert "x.npy is uint8" in output and "the override at suites/net.toml:12 matches no variant" in output
    project.edit("[[override]]", "range = [0, 1]\n[[override]]")
    assert "runs from 200 to 200, beyond the input's range" in project.run("-k", "model").output
    project.data("labels.npy", [1, 2])
    project.edit("[[override]]", '[accuracy]\nlabels = "labels.npy"\n[[override]]')
    assert project.run("-k", "model").says("model", "2 labels for 3 samples")


def test_images_for_a_fixed_batch_say_what_to_write(project):
    Image.new("RGB", (4, 4), "red").save("suites/a.png")
    model = models.parse("net (uint8[4, 8, 8, 3] x) => (float[4, 8, 8, 3] y) { y = Cast <to = 1> (x) }")
    project.suite('[inputs.x]\ndata = "a.png"\nimage.scale = 1', "fp32", model)
    assert project.run("-k", "model").says("model", "write matrix.batch = 4")
    project.edit("[matrix]", "[matrix]\nbatch = 4")
    assert project.run("-k", "accuracy").only("passed") == ["accuracy[cpu-fp32-dense-b4]"]
