"""llama.cpp's benchmark as a command, with the manual's suite: `nox -s llama`."""

import json
import re
import subprocess

import gguf
import pytest
from cases import REPOSITORY, RESNET
from gpt2 import HEAD, HEADS, LAYERS
from test_decoder import HUB, VOCABULARY, WEIGHTS

MERGES = "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5"
FIGURES = ["figure[prompt]", "figure[tokens_per_s]"]


def convert(path):
    """distilgpt2 in fp16, whose Conv1D layers hold their weights transposed."""
    vocabulary = json.loads(RESNET["download"](f"{HUB}/vocab.json", VOCABULARY))
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(LAYERS)
    writer.add_context_length(1024)
    writer.add_embedding_length(HEADS * HEAD)
    writer.add_feed_forward_length(4 * HEADS * HEAD)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_merges(RESNET["download"](f"{HUB}/merges.txt", MERGES).decode().splitlines()[1:])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, LAYERS)
    for name, array in RESNET["read_safetensors"](RESNET["download"](f"{HUB}/model.safetensors", WEIGHTS)).items():
        if array.ndim == 2 and ".wpe." not in name:
            array = (array.T if ".h." in name else array).astype("f2", order="C")
        if array.ndim <= 2:  # the others are masks
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.usefixtures("real_processes")
def test_it_is_recorded_passes_unchanged_and_fails_with_fewer_threads(project, tmp_path, monkeypatch, capsys):
    convert(tmp_path / "f16.gguf")
    subprocess.run(["llama-quantize", "f16.gguf", "q4.gguf", "Q4_0"], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("MODELS", str(tmp_path))
    monkeypatch.setenv("THREADS", "2")
    suite = re.search(r"(?s)```toml\n(.*?)```", (REPOSITORY / "docs/commands.md").read_text())[1]
    project.write("suites/llm.toml", suite.replace("rounds = 5", 'rounds = 12\ntolerance = "22%"'))  # for a shared CPU
    assert project.run("--jetson-update", "--jetson-strict").status == 0
    stored = project.stored("command")
    assert "libllama" in stored["libraries"] and str(tmp_path) not in json.dumps(stored)
    unchanged = project.run()
    project.edit("${THREADS:-4}", "1", "suites/llm.toml")
    fewer = project.run()
    with capsys.disabled():
        print(*(session.messages[name] for session in (unchanged, fewer) for name in FIGURES), sep="\n")
    assert unchanged.status == 0 and unchanged["figure[tokens_per_s]"] == "passed"
    assert fewer["figure[tokens_per_s]"] == "failed"
    assert fewer.says("figure[tokens_per_s]", "lower than its baseline", "-> -t 1")
