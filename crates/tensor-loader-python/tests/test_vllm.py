"""The parts of the vLLM plugin that need no vLLM. `cargo xtask vllm` runs it within the real one."""

import importlib.metadata
import shutil
import sys
from types import SimpleNamespace

import pytest
import torch

import tensor_loader
from support import FIXTURES, assert_same
from tensor_loader import _batches
from tensor_loader._vllm import arguments, register, sources


def test_the_wheel_has_the_entry_point():
    points = importlib.metadata.distribution("tensor-loader").entry_points
    assert points.select(group="vllm.general_plugins")["tensor_loader"].load() is register


def test_addresses(tmp_path):
    assert sources.address("lab/model", "refs/pr/3", "audio") == "hf://lab/model@refs%2Fpr%2F3/audio"
    assert sources.address(f"{sources.DISGUISE}s3://bucket/model/", "main") == "s3://bucket/model/"
    assert (
        sources.address("https://host/model/?sign=1", None, "head.pt") == "https://host/model/head.pt?sign=1"
    )
    assert sources.address(str(tmp_path), "main", None, "audio") == str(tmp_path / "audio")


def test_a_stream_reads_what_is_wanted_and_one_batch_ahead(saved, monkeypatch):
    state = {f"layer{index}": torch.randn(100) for index in range(9)}
    read, asked = sources.reader("pt", None), []
    monkeypatch.setattr(_batches, "BATCH_BYTES", 800)
    monkeypatch.setattr(sources, "reader", lambda *_: lambda batch: asked.extend(batch) or read(batch))
    weights = sources.open_model(str(saved({"epoch": 1, "state_dict": state})), keeps_codes=False)
    found = {}
    for name, tensor in sources.stream(weights, lambda name: name != "layer0"):
        assert len(asked) <= len(found) + 4
        found[name] = tensor
    del state["layer0"]
    assert_same(found, state)
    assert len(asked) == 8


def test_codes_stay_only_for_vllm_s_own_kernels():
    folder = str(FIXTURES / "quantized/gptq-8bit")
    assert sources.open_model(folder, keeps_codes=True).keys() == tensor_loader.open(folder).keys()
    assert not any(tensor.is_quantized for tensor in sources.open_model(folder, keeps_codes=False).values())


def test_side_files_are_copied_anew_when_they_change(tmp_path):
    model = shutil.copytree(FIXTURES / "architectures/mixtral", tmp_path / "model")
    first = arguments._copy_side_files(str(model), tmp_path / "cache")
    assert (first / "config.json").read_bytes() == (model / "config.json").read_bytes()
    assert not list(first.glob("*.safetensors"))
    assert arguments._copy_side_files(str(model), tmp_path / "cache") == first
    (model / "vocab.txt").write_text("a")
    second = arguments._copy_side_files(str(model), tmp_path / "cache")
    assert sorted((tmp_path / "cache").iterdir()) == sorted([first, second])


def test_a_bare_file_is_told_to_be_a_source(saved, tmp_path):
    with pytest.raises(ValueError, match="model-loader-extra-config"):
        arguments._copy_side_files(str(saved({"w": torch.ones(1)})), tmp_path)


def test_the_served_name_has_no_credentials(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(envs=SimpleNamespace(VLLM_CACHE_ROOT=tmp_path)))
    monkeypatch.setattr(arguments, "_copy_side_files", lambda *_: tmp_path)
    url = "https://me:secret@localhost/model/?signature=secret"
    given = SimpleNamespace(model=url, tokenizer=url, served_model_name=None, model_loader_extra_config=None)
    arguments._redirect(given)
    assert given.served_model_name == "https://localhost/model/"
    assert sources.address(given.model_weights) == url
