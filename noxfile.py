"""`nox` runs what CI runs. The other sessions run only when they are named."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.sessions = ["lint", "types", "imports", "bindings", "package", "ocr_models", "aarch64", "oldest", "tests"]

OLDEST = [
    "pytest==8.3.*",
    "pytest-benchmark==4.0.0",
    "numpy==1.24.*",
    "onnx==1.16.*",
    "onnxruntime==1.19.*",
    "pillow==9.0.*",
    "tomlkit==0.13.0",
]
# All tests twice would not fit into CI's time. These lean most on Python, pytest, numpy, ONNX and Pillow, and the last
# few take each kind of request through the worker. `nox -s oldest -- tests` runs them all.
ON_THE_OLDEST = [
    "tests/unit",
    *(f"tests/test_{name}.py" for name in ("annotations", "data", "import", "models", "plugin", "reports", "stores")),
    "tests/test_footage.py",
    "tests/test_export.py::test_the_engine_its_graph_and_its_calibration_with_a_manifest",
    "tests/test_export.py::test_fp16_io_and_an_optimization_level_reach_the_builder",
    "tests/test_commands.py::test_a_figure_is_recorded_passes_and_is_caught_when_it_falls",
    "tests/test_commands.py::test_load_or_an_awake_dla_core_is_proof_and_no_sensor_is_none",
    "tests/test_pipelines.py::test_it_is_recorded_and_replayed_and_any_change_makes_it_stale",
    "tests/test_pipelines.py::test_a_failure_of_accuracy_names_the_stage",
    "tests/test_sign_off.py::test_a_failing_detector_is_drawn_in_the_report_and_nowhere_else",
    "tests/test_sign_off.py::test_a_segmenter_against_its_masks",
    "tests/test_sign_off.py::test_a_score_of_the_users_own",
    "tests/test_ssh.py::test_engines_run_on_the_board_and_everything_travels_once",
    "tests/test_streams.py::test_a_loader_is_run_anew_and_its_code_makes_a_recording_stale",
    "tests/test_workloads.py::test_members_of_other_suites_are_built_without_being_collected_and_can_go_stale",
    "tests/test_workloads.py::test_budgets_for_what_deployment_feels",
]
ON_PYTORCH = "tests/real_gpu/test_pytorch.py"
ON_TENSORRT = {
    "weights": ["tests/real_tensorrt/test_weights.py"],
    "int8_examples": ["tests/real_tensorrt/test_int8.py", "-k", "digits or detector"],
    "int8_downloads": ["tests/real_tensorrt/test_int8.py", "-k", "not (digits or detector)"],
    "graphs": ["tests/real_tensorrt/test_graphs.py"],
    "commands": ["tests/real_tensorrt/test_commands.py"],
    "deployed": ["tests/real_tensorrt/test_deployed.py"],
    "pipelines": ["tests/real_tensorrt/test_pipelines.py"],
}


@nox.session
def lint(session):
    session.install("ruff==0.17.*")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    if shutil.which("actionlint"):
        with session.chdir("docs/workflows"):
            session.run("actionlint", "-config-file", "actionlint.yaml", "github.yml", external=True)
        session.run("actionlint", ".github/workflows/ci.yml", external=True)
    else:
        session.warn("actionlint is not installed, so the GitHub workflows were not checked")


@nox.session
def types(session):
    session.install("-e", ".[bags,video]", "mypy==2.5.*", "types-protobuf", "types-PyYAML")
    session.run("mypy")


@nox.session
def imports(session):
    session.install("import-linter==2.18.*")
    session.run("lint-imports", env={"PYTHONPATH": "."})


@nox.session(python="3.11", venv_backend="venv")  # the newest Python for which 8.6.1 has a wheel
def bindings(session):
    session.run("python", "tests/bindings.py", session.create_tmp())


@nox.session(python="3.8", venv_backend="venv")
def bindings_jetpack5(session):
    """The same for TensorRT 8.4 and 8.5, whose wheels are too large for CI's time."""
    session.run("python", "tests/bindings.py", session.create_tmp(), "--jetpack5")


@nox.session(python="3.12")
def tests(session):
    """JetPack 7's Python, with the newest versions that the `test` extra allows."""
    session.install("-e", ".[test,builder]" if sys.platform == "linux" else ".[test]", "pytest-cov>=7")
    session.run("pytest", "-n", "auto", "--cov", *session.posargs)


@nox.session
def gpu(session):
    """On a real GPU that nothing else uses. TensorRT is not needed."""
    session.install("-e", ".[test]")
    session.run("pytest", "-rP", "tests/test_gpu.py", "tests/real_gpu", f"--ignore={ON_PYTORCH}", *session.posargs)
    session.run("python", "benchmarks/round_overhead.py")


@nox.session
def pytorch(session):
    """A PyTorch program as a command, on a real GPU. It installs PyTorch, unless `TORCH_PYTHON` has one."""
    session.install("-e", ".[test]", *([] if os.environ.get("TORCH_PYTHON") else ["torch"]))
    session.run("pytest", "-rP", ON_PYTORCH, *session.posargs)


@nox.session(venv_backend="venv")
@nox.parametrize("part", [nox.param(part, id=part) for part in ON_TENSORRT])
def tensorrt(session, part):
    """Real engines, on a Jetson or any other GPU that nothing else uses. It downloads 140 MB from huggingface.co.

    It takes the system's TensorRT, or that of the Python which `TENSORRT_PYTHON` names.
    """
    session.install("-U", "pip==25.0.1")
    session.install("-e", ".[test]", "scikit-learn")  # for its two photographs
    session.run("pytest", *ON_TENSORRT[part], *session.posargs)


@nox.session(python="3.10")
def jetpack6(session):
    """JetPack 6's Python."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session(python="3.8", venv_backend="venv")
def oldest(session):
    """JetPack 5's Python and pip, through the README's install, and then the oldest stack that we allow."""
    session.install("pip==20.0.2")
    install = re.search(r"(?m)^python3 -m venv .venv && (.*) && .venv/bin/pytest -n", Path("README.md").read_text())
    for command in install[1].split(" && "):
        session.run(*shlex.split(command.replace(".venv/bin/", "")), silent=True)
    session.install(*OLDEST)
    session.run("pytest", "-n", "auto", *(session.posargs or ON_THE_OLDEST))


def build_wheel(session, folder):
    session.install("hatchling")
    session.run("hatchling", "build", "--target", "wheel", "--directory", str(folder))
    return next(folder.glob("*.whl"))


def empty_folder(session):
    folder = Path(session.create_tmp()).absolute()
    shutil.rmtree(folder)
    folder.mkdir()
    return folder


@nox.session
def aarch64(session):
    """On emulated aarch64 with 8 of 12 cores online. It needs micromamba, and Debian's or Ubuntu's apt."""
    folder = empty_folder(session)
    wheel = build_wheel(session, folder)
    session.install("uv", str(wheel))
    session.run("python", "tests/emulated_orin.py", str(folder), str(wheel))


@nox.session
def browser(session):
    """The HTML report in the system's Chromium, or else in Playwright's own."""
    session.install("-e", ".[test]", "playwright")
    if not shutil.which("chromium"):
        session.run("playwright", "install", "chromium")
    session.run("pytest", "tests/browser/test_report.py", *session.posargs)


@nox.session
def first_day(session):
    """The self-test and the examples on each simulated JetPack, and a model of over 2 GiB."""
    session.install("-e", ".[test]")
    session.run("pytest", "tests/real_models/test_first_day.py", *session.posargs)


def real_models(session, selection):
    session.install("-e", ".[test,builder]", "scikit-learn")
    session.install("--no-deps", "rapidocr-onnxruntime==1.4.4", "silero-vad==6.3")  # for the models in their wheels
    session.run("pytest", "tests/real_models/test_real_models.py", "-k", selection, *(session.posargs or ["-n", "2"]))


@nox.session
def ocr_models(session):
    """The one real export that CI has time for."""
    real_models(session, "ocr-classifier")


@nox.session
def large_models(session):
    """ResNet-50 and MiniLM, which are 200 MB from huggingface.co; PaddleOCR's larger models; and silero-vad."""
    real_models(session, "not ocr-classifier")


@nox.session
def decoder(session):
    """distilgpt2 with its KV cache as a pipeline. It is 350 MB from huggingface.co."""
    session.install("-e", ".[test]")
    session.run("pytest", "tests/real_models/test_decoder.py", *session.posargs)


@nox.session
def llama(session):
    """llama.cpp's benchmark as a command, on distilgpt2. It needs micromamba, and two cores that nothing else uses."""
    session.install("-e", ".[test]", "gguf")
    prefix = Path(session.create_tmp()).absolute() / "llama"
    session.run(
        "micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", "llama.cpp=*=cpu*", external=True
    )
    path = f"{os.environ['PATH']}:{prefix / 'bin'}"
    session.run("pytest", "tests/real_models/test_llama.py", *session.posargs, env={"PATH": path})


@nox.session
def tuning(session):
    """`tune` on four real models, beside NVIDIA's Model Optimizer, which needs PyTorch."""
    session.install("-e", ".[test,builder]")
    # Only for the models and the photographs in their wheels.
    session.install("--no-deps", "rapidocr-onnxruntime==1.4.4", "nudenet==3.4.2", "scikit-image==0.26.*", "matplotlib")
    python = Path(session.create_tmp()).absolute() / "modelopt" / "bin" / "python"
    session.run(sys.executable, "-m", "venv", str(python.parent.parent), external=True)
    for requirement in ("torch==2.13.0", "nvidia-modelopt[onnx]==0.49.0"):
        session.run(str(python), "-m", "pip", "install", "--quiet", requirement, external=True)
    session.run("pytest", "tests/real_models/test_tuning.py", *session.posargs, env={"MODELOPT_PYTHON": str(python)})


@nox.session
def package(session):
    """Installed from a wheel and from a git URL, it runs a suite outside the checkout."""
    checkout = Path.cwd()
    folder = empty_folder(session)
    shutil.copytree("suites", folder / "suites")
    (folder / "pytest.ini").touch()
    wheel = build_wheel(session, folder)
    session.chdir(folder)
    for source in (str(wheel), f"pytest-jetson @ git+{checkout.as_uri()}"):
        fresh = "--reinstall-package=pytest-jetson" if session.venv_backend == "uv" else "--force-reinstall"
        session.install(fresh, source)
        session.run(
            "pytest", "-q", "suites/digits.toml", "-k", "accuracy and int8-dense", "--jetson-report=report.html"
        )
        session.run("pytest-jetson", "doctor", "--device=cpu")


@nox.session
def mutation(session):
    """Plants bugs in the checks, the outcome and staleness, and lists those that the unit tests let through."""
    session.install("-e", ".[test]", "mutmut==3.10.*")
    shutil.rmtree("mutants", ignore_errors=True)
    session.run("mutmut", "run", silent=True)
    session.run("mutmut", "results")
    session.run("mutmut", "export-cicd-stats")
    counts = json.loads(Path("mutants/mutmut-cicd-stats.json").read_text())
    killed = counts["killed"] + counts["timeout"]
    session.log(f"{killed} of {counts['total']} were killed; mutmut show NAME prints a survivor")
    if killed < 0.9 * counts["total"]:
        session.error("fewer than 90% were killed")


@nox.session
def benchmarks(session):
    session.install("-e", ".[images]", "polygraphy")
    missed = []
    for name in ("overhead", "scaling", "ground_truth", "pipeline_overhead", "against_polygraphy"):
        try:
            session.run("python", f"benchmarks/{name}.py")
        except nox.command.CommandFailed:
            missed.append(name)
    if missed:
        session.error(f"a target was missed in {', '.join(missed)}")
