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
