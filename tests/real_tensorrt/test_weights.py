"""ResNet-18's trained weights, on photographs."""

import pytest
from cases import resnet18


@pytest.fixture
def check(project, on_gpu):
    """Builds one variant and judges its outputs. Returns the session and what was stored of the build."""
    model = resnet18(project.root / "suites")

    def run(precision, sparsity="dense", build="", model_keys=""):
        matrix = f'[matrix]\nprecision = "{precision}"\nsparsity = "{sparsity}"\nbatch = 32\n'
        keys = f"[build]\nmin_precision_layers = 10\n{build}\n"
        head = model.replace("[model]\n", f"[model]\n{model_keys}\n")
        project.write("suites/net.toml", head + matrix + keys)
        session = on_gpu("-k", "not latency")
        return session, project.stored(f"gpu-{precision}-{sparsity}-b32", "run")["build"]

    return run


def test_fp16(project, check):
    session, _ = check("fp16")
    assert len(session.only("passed")) == 3
    assert 1e-5 < project.figures("accuracy[gpu-fp16-dense-b32]")["relative_error"] < 0.01


def test_our_ranges_as_a_calibration_cache(project, check):
    session, build = check("int8", build='calibrator = "percentile"')
    assert len(session.only("passed")) == 3 and build["route"] == "calibrator"
    assert project.figures("accuracy[gpu-int8-dense-b32]")["relative_error"] > 0.01


def test_two_in_four(check):
    session, build = check("fp16", "sparse", "min_sparse_layers = 1")
    assert len(session.only("passed")) == 3
    assert 1 <= build["sparse_chosen"] <= build["sparse_eligible"] <= build["sparse_pruned"]


def test_sparse_int8_is_right_or_is_given_a_cure_that_works(check):
    test = "accuracy[gpu-int8-sparse-b32]"
    limit = "\n[accuracy]\nmax_relative_error = 0.15"  # the faulty kernel stays within the default
    session, _ = check("int8", "sparse", limit)
    if session[test] == "failed":
        assert session.says(test, "adds a residual shortcut at the wrong scale", "model.dense_layers")
        session, _ = check("int8", "sparse", limit, model_keys='dense_layers = ["*.conv2"]')
    assert len(session.only("passed")) == 3, session.output
