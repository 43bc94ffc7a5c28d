"""Quantizing from Python. The library's own tests hold the codes to their producers."""

import pickle
import struct

import numpy as np
import pytest
import torch

import tensor_loader
from support import FIXTURES

LLAMA = FIXTURES / "quantizing/llama"


def test_folder_is_quantized_with_other_types_for_some_and_tells_its_cost(tmp_path):
    small = tensor_loader.open(LLAMA).quantized(
        "int8", tensor_types={r"down_pro.": "fp8", "(?i)ATTN": "keep"}
    )
    assert small.quantization_report().relative_error is None
    small.save(tmp_path)
    report = small.quantization_report()
    kinds = {layer.name.split(".")[-2]: layer.scheme for layer in report.layers}
    assert kinds == {"down_proj": "fp8", "gate_proj": "int8", "up_proj": "int8"}
    worst = tensor_loader.diff(tmp_path, LLAMA, dequantize=True).changed[0]
    assert worst.name == report.layers[0].name
    assert worst.relative_error == pytest.approx(report.layers[0].relative_error, rel=0.05)
    assert tensor_loader.diff(pickle.loads(pickle.dumps(small)), small).equal
    assert tensor_loader.open(LLAMA).quantization_report() is None


def test_tensor_becomes_blocks_that_follow_an_importance_matrix(tmp_path):
    values = torch.randn(4, 256)
    tensor = tensor_loader.Weights.from_tensors({"w": values})["w"]
    importance = np.where(np.arange(256) % 8, 1e-3, 1).astype("<f4")
    (tmp_path / "imatrix.dat").write_bytes(struct.pack("<ii1sii", 1, 1, b"w", 1, 256) + importance.tobytes())

    def error(blocks):
        assert (blocks.scheme, blocks.shape) == ("Q4_K", (4, 144))
        return (torch.from_dlpack(blocks.dequantized()) - values)[:, ::8].norm()

    assert error(tensor.quantized("Q4_K", imatrix=tmp_path / "imatrix.dat")) < error(tensor.quantized("Q4_K"))


def test_codes_have_their_scales_as_parts():
    values = torch.randn(4, 32)
    codes = tensor_loader.Weights.from_tensors({"w": values})["w"].quantized("int8")
    scale = pickle.loads(pickle.dumps(codes.parts()[0]))
    torch.testing.assert_close(torch.from_dlpack(codes) * torch.from_dlpack(scale), values, atol=0.02, rtol=0)


def test_unknown_scheme_is_refused_with_those_that_there_are():
    with pytest.raises(ValueError, match="Q4_K_M"):
        tensor_loader.open(LLAMA).quantized("Q9")
