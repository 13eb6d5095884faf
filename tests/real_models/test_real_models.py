"""Real exports through the whole path, and through NVIDIA's real builder: `nox -s ocr_models large_models`.

With `-s` it prints each one's worst relative error, from which the default limits were set.
"""

import json

import pytest
import rtx
from cases import CASES

PRECISIONS = ["fp32", "tf32", "fp16", "bf16", "int8", "fp8"]
# Plain post-training quantisation ruins these, and the default limits must say so.
RUINED = {
    "minilm": ["int8"],
    "ocr-recogniser": ["int8", "fp8"],
}


@pytest.mark.parametrize("name", CASES)
def test_a_real_model(project, name):
    text = CASES[name](project.root / "suites") + f"[matrix]\nprecision = {PRECISIONS}\n[latency]\nrounds = 2\n"
    for precision in RUINED.get(name, ()):
        text += f'[[override]]\nwhen.precision = "{precision}"\nxfail.accuracy = "ruined"\n'
    suite = project.write(f"suites/{name}.toml", text)
    session = project.run("--jetson-out=run")
    results = json.loads((project.root / "run/run.json").read_text())["results"]
    with project.capsys.disabled():
        print(
            f"\n{name}:",
            {r["variant"].split("-")[1]: r["figures"]["relative_error"] for r in results if r["check"] == "accuracy"},
        )
    assert session.status == 0
    assert len(session.only("passed")) + len(session.only("xfailed")) == 1 + 2 * len(PRECISIONS)
    assert session.only("unchecked") == [f"latency[cpu-{precision}-dense]" for precision in ("fp32", "fp16", "int8")]
    sizes = dict(zip(PRECISIONS, rtx.build(*rtx.engine_jobs(suite).values())))
    assert all(isinstance(size, int) for size in sizes.values()), sizes
    assert sizes["fp16"] < 0.7 * sizes["fp32"], sizes  # the weights were not passed over
    # TensorRT-RTX stores the int8 weights of depthwise convolutions, which the OCR models have, much enlarged.
    assert sizes["int8"] < sizes["fp16"] or name.startswith("ocr"), sizes
