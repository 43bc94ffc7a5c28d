"""What several tests need."""

import subprocess
import sys
from pathlib import Path

import torch

FIXTURES = Path(__file__).parents[3] / "fixtures"
MLP = FIXTURES / "torch/mlp.pt"


def raw(tensor):
    """The row-major bytes, which tell even NaNs and signed zeros apart."""
    flat = tensor.detach().resolve_conj().reshape(-1).clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint8).numpy().tobytes()


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected:
            assert_same(found[name], expected[name])
    else:
        assert (found.dtype, found.shape, raw(found)) == (expected.dtype, expected.shape, raw(expected))


def run_python(*arguments):
    """Runs another interpreter, and gives what it printed."""
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True, timeout=600)


def mixtral(**settings):
    """A small model whose file has other names and shapes than its module."""
    import transformers

    sizes = {"vocab_size": 50, "hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "num_local_experts": 11}
    return transformers.MixtralForCausalLM(transformers.MixtralConfig(**sizes | settings)).eval()


def on_meta(model):
    with torch.device("meta"):
        return type(model)(model.config).eval()
