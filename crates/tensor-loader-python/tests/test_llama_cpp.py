"""Models to and from GGUF. Each fixture is a folder, and what llama.cpp's converter made of it."""

import pytest
import torch
import transformers

import tensor_loader
from support import FIXTURES

MODELS = FIXTURES / "llama-cpp"
NAMES = ["llama3", "mixtral", "qwen2-moe", "gemma3", "phi3"]


@pytest.mark.parametrize("name", NAMES)
def test_load_into_fills_a_model_from_its_gguf(name):
    expected = transformers.AutoModelForCausalLM.from_pretrained(MODELS / name, dtype=torch.bfloat16)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(expected.config, dtype=torch.bfloat16)
    assert tensor_loader.load_into(model, MODELS / f"{name}.gguf") == ([], [])
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_a_folder_is_saved_as_the_converter_would_and_comes_back(tmp_path):
    tensor_loader.open(MODELS / "mixtral").save(tmp_path / "model.gguf")
    assert tensor_loader.diff(tmp_path / "model.gguf", MODELS / "mixtral.gguf").equal
    assert tensor_loader.diff(tmp_path / "model.gguf", MODELS / "mixtral").equal

    tensor_loader.open(tmp_path / "model.gguf").save(f"{tmp_path}/back/")
    original, back = map(transformers.AutoTokenizer.from_pretrained, (MODELS / "mixtral", tmp_path / "back"))
    text = "The files are kept in a földer."
    assert back(text).input_ids == original(text).input_ids
