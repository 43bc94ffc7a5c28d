import os
import pickle

import numpy as np
import pytest
import torch

import tensor_loader
from support import FIXTURES, MLP, assert_same


def test_changes_are_measured_and_ranked(saved):
    before = {
        name: torch.randn(50, dtype=torch.float64) for name in ("slight", "great", "same", "cut", "old")
    }
    after = {"slight": before["slight"] * 1.001, "great": torch.randn(50).double(), "same": before["same"]}
    after |= {"cut": before["cut"][:9], "new": torch.ones(1)}
    diff = tensor_loader.diff(after, saved(before))
    assert (diff.equal, diff.equal_tensors, diff.only_in_a, diff.only_in_b) == (False, 1, ["new"], ["old"])
    cut, great, slight = diff.changed
    assert (cut.name, cut.a.shape, cut.b.shape, cut.relative_error) == ("cut", (9,), (50,), None)
    a, b = after["great"], before["great"]
    assert (great.name, great.differing, great.max_absolute) == ("great", 50, (a - b).abs().max())
    assert great.cosine == pytest.approx(torch.cosine_similarity(a, b, dim=0).item())
    assert slight.relative_error == pytest.approx(0.001)
    assert_same(torch.from_dlpack(pickle.loads(pickle.dumps(diff)).changed[1].b), b)
    with pytest.raises(TypeError, match="equal"):
        bool(diff)


def test_options_say_what_counts_as_equal():
    half = tensor_loader.open(MLP).cast("bf16")
    assert not tensor_loader.diff(half, MLP, rtol=0.004).equal
    assert not tensor_loader.diff(half, MLP, ignore_dtype=True).equal
    assert tensor_loader.diff(half, MLP, rtol=0.004, ignore_dtype=True).equal
    codes, real = FIXTURES / "quantized/awq-gemm", FIXTURES / "quantized/awq-gemm.dequantized.safetensors"
    assert tensor_loader.diff(codes, real).suggestion.dequantize
    assert tensor_loader.diff(codes, real, dequantize=True, rtol=0.01).equal


def test_subtree_that_would_pair_them_is_suggested():
    suggestion = tensor_loader.diff(MLP, torch.load(MLP)["model"]).suggestion
    assert suggestion == tensor_loader.Pairing("model", None, False, False, None, pairs=6)
    assert tensor_loader.diff(MLP, MLP).suggestion is None


def test_scan_lists_imports_and_runs_none(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    scan = tensor_loader.scan(saved({"w": torch.ones(1), "trap": Trap()}))
    assert not scan.clean and not (tmp_path / "ran").exists()
    assert [each.name.rpartition(".")[2] for each in scan.flagged] == ["mkdir"]
    assert tensor_loader.scan(str(MLP)).clean
    (tmp_path / "cut.pt").write_bytes(MLP.read_bytes()[:400])
    assert tensor_loader.scan(tmp_path / "cut.pt").problems


def test_statistics_count_what_is_not_finite(saved):
    path = saved(
        {
            "w": torch.tensor([1, 4, np.nan, -np.inf]),
            "n": torch.tensor([2**62 + 1]),
            "m": torch.ones(1, device="meta"),
        }
    )
    found = tensor_loader.statistics(path)
    assert found.keys() == {"w", "n"}
    assert found["w"] == tensor_loader.Statistics(min=1, max=4, mean=2.5, finite=2, nans=1, infinities=1)
    assert found["n"].max == 2**62 + 1
    assert tensor_loader.open(path)["w"][2:].statistics().mean is None


def test_inventory_is_sorted_and_folded():
    tied = np.ones(4, "f2")
    state = {f"h.{layer}.up": np.ones((2, 3), "f4") for layer in (10, 2, 11, 9)} | {
        "head": tied,
        "embed": tied,
    }
    inventory = tensor_loader.Weights.from_tensors(state).inventory()
    assert [fold.name for fold in inventory.folds] == ["embed", "h.{2,9-11}.up", "head"]
    assert inventory.folds[1][1:] == (
        "float32",
        (2, 3),
        None,
        ["h.2.up", "h.9.up", "h.10.up", "h.11.up"],
        24,
        96,
    )
    assert (inventory.parameters, inventory.nbytes) == (28, 104)
    assert tensor_loader.natural_sorted(state) == [name for fold in inventory.folds for name in fold.names]
