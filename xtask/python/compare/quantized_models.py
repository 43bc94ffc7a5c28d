"""The projections of a language model as random codes and scales. The values are the same on every run."""

import json
from typing import Any

import numpy as np
import torch

from compare.models import layer_shapes

LAYERS, GROUP = 20, 128
NF4_BLOCK = 64

Parts = dict[str, Any]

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


SETTINGS: dict[str, dict[str, Any]] = {
    "gptq": {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "desc_act": True, "sym": True},
    "awq": {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm"},
    "fp8": {"quant_method": "fp8", "weight_block_size": [GROUP, GROUP]},
    "nf4": {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
}


def model(scheme: str) -> tuple[Parts, dict[str, Any]]:
    """Its tensors and its settings."""
    parts_of = {"gptq": gptq, "awq": awq, "fp8": fp8, "nf4": nf4}[scheme]
    layers = [(name, shape) for name, shape in layer_shapes(LAYERS, 0) if name.endswith("proj.weight")]
    tensors = {
        name.removesuffix("weight") + key: torch.as_tensor(part)
        for name, shape in layers
        for key, part in parts_of(*shape).items()
    }
    return tensors, SETTINGS[scheme]
