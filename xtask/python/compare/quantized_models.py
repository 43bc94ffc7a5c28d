"""The projections of a language model as random codes and scales. The values are the same on every run."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from compare.models import layer_shapes

LAYERS, GROUP = 20, 128
NF4_BLOCK = 64

Parts = dict[str, Any]
Maker = Callable[[int, int], Parts]

chance = np.random.default_rng(0)


def codes(rows: int, columns: int, dtype: Any = np.int32) -> Any:
    return chance.integers(0, 256, (rows, columns * np.dtype(dtype).itemsize), np.uint8).view(dtype)


def scales(*shape: int, dtype: Any = np.float32) -> Any:
    return chance.uniform(0.001, 0.01, shape).astype(dtype)


def gptq(outputs: int, inputs: int) -> Parts:
    return {
        "qweight": codes(inputs // 8, outputs),
        "qzeros": np.full((inputs // GROUP, outputs // 8), 0x77777777, np.int32),
        "scales": scales(inputs // GROUP, outputs, dtype=np.float16),
        "g_idx": chance.permutation(inputs).astype(np.int32) // GROUP,
    }


def awq(outputs: int, inputs: int) -> Parts:
    return {
        "qweight": codes(inputs, outputs // 8),
        "qzeros": codes(inputs // GROUP, outputs // 8),
        "scales": scales(inputs // GROUP, outputs, dtype=np.float16),
    }


def fp8(outputs: int, inputs: int) -> Parts:
    finite = codes(outputs, inputs, np.uint8)
    finite[finite & 0x7F == 0x7F] = 0
    return {
        "weight": torch.from_numpy(finite).view(torch.float8_e4m3fn),
        "weight_scale_inv": scales(outputs // GROUP, inputs // GROUP),
    }


def nf4(outputs: int, inputs: int) -> Parts:
    state = {"quant_type": "nf4", "blocksize": NF4_BLOCK, "dtype": "bfloat16", "shape": [outputs, inputs]}
    return {
        "weight": codes(outputs * inputs // 2, 1, np.uint8),
        "weight.absmax": scales(outputs * inputs // NF4_BLOCK),
        "weight.quant_map": np.linspace(-1, 1, 16, dtype=np.float32),
        "weight.quant_state.bitsandbytes__nf4": np.frombuffer(json.dumps(state).encode(), np.uint8).copy(),
    }


def fp8_with(key: str, shape: Callable[[int, int], tuple[int, ...]]) -> Maker:
    return lambda *size: {"weight": fp8(*size)["weight"], key: scales(*shape(*size))}


def exponents(*shape: int) -> Any:
    return chance.integers(115, 125, shape, np.uint8)


def mxfp8(outputs: int, inputs: int) -> Parts:
    return {"weight": fp8(outputs, inputs)["weight"], "weight_scale": exponents(outputs, inputs // 32)}


def mxfp4(outputs: int, inputs: int) -> Parts:
    """As DeepSeek V4 has its experts."""
    powers = torch.from_numpy(exponents(outputs, inputs // 32)).view(torch.float8_e8m0fnu)
    return {"weight": codes(outputs, inputs // 2, np.int8), "scale": powers}


def nvfp4(outputs: int, inputs: int) -> Parts:
    return {
        "weight": codes(outputs, inputs // 2, np.uint8),
        "weight_scale": torch.from_numpy(exponents(outputs, inputs // 16)).view(torch.float8_e4m3fn),
        "weight_scale_2": scales(),
    }


def int8(outputs: int, inputs: int) -> Parts:
    return {"weight": codes(outputs, inputs, np.int8), "weight_scale": scales(outputs, 1)}


def for_comfy(parts_of: Maker, **settings: Any) -> Maker:
    marker = np.frombuffer(json.dumps(settings).encode(), np.uint8)
    return lambda *size: parts_of(*size) | {"comfy_quant": marker.copy()}


BLOCKS = {"quant_method": "fp8", "weight_block_size": [GROUP, GROUP]}
# What makes the parts of a layer, and the model's settings.
SCHEMES: dict[str, tuple[Maker, dict[str, Any]]] = {
    "gptq": (gptq, {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "desc_act": True, "sym": True}),
    "awq": (awq, {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm"}),
    "fp8": (fp8, BLOCKS),
    "nf4": (nf4, {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}),
    "fp8-dividing": (
        fp8_with("weight_scale_inv", lambda outputs, _: (outputs,)),
        {"quant_method": "fp8", "weight_scale_semantics": "inverse"},
    ),
    "mxfp8": (mxfp8, {"quant_method": "modelopt", "quant_algo": "MXFP8"}),
    "mxfp4": (mxfp4, BLOCKS | {"expert_dtype": "fp4"}),
    "nvfp4": (nvfp4, {"quant_method": "modelopt", "quant_algo": "W4A16_NVFP4"}),
    "comfy-fp8": (fp8_with("scale_weight", lambda *_: ()), {}),
    "comfy-int8": (for_comfy(int8, format="int8_tensorwise"), {}),
    "comfy-rotated": (for_comfy(int8, format="int8_tensorwise", convrot=True), {}),
    "comfy-nvfp4": (for_comfy(nvfp4, format="nvfp4"), {}),
    "comfy-mxfp8": (for_comfy(mxfp8, format="mxfp8"), {}),
}


def model(scheme: str) -> tuple[Parts, dict[str, Any]]:
    """Its tensors and its settings."""
    parts_of, settings = SCHEMES[scheme]
    layers = [(name, shape) for name, shape in layer_shapes(LAYERS, 0) if name.endswith("proj.weight")]
    tensors = {
        name.removesuffix("weight") + key: torch.as_tensor(part)
        for name, shape in layers
        for key, part in parts_of(*shape).items()
    }
    return tensors, settings
