import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch

import tensor_loader
from support import FIXTURES, MLP, assert_same

INDICES = [0, -1, slice(1, 3), (slice(None), slice(None, None, 2)), (..., 1), (1, 2), slice(2, 99), [2, 0]]


@pytest.fixture(params=[{"format": "pt", "a.b": "1"}, None])
def path(request, tmp_path):
    tensors = {
        "z": torch.randn(4, 5).double(),
        "module.a": torch.randn(3, 5).half(),
        "m": torch.ones(3, 3).bool(),
    }
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors", request.param)
    return tmp_path / "model.safetensors"


def test_tensors_and_slices_are_those_of_safetensors(path):
    with tensor_loader.safe_open(path, framework="pt") as ours, safetensors.safe_open(path, "pt") as theirs:
        for method in ("keys", "offset_keys", "metadata"):
            assert getattr(ours, method)() == getattr(theirs, method)()
        assert_same(ours.get_tensors(), theirs.get_tensors())
        for name in theirs.offset_keys():
            assert_same(ours.get_tensor(name), theirs.get_tensor(name))
            for index in INDICES:
                assert_same(ours.get_slice(name)[index], theirs.get_slice(name)[index])


@pytest.mark.parametrize("framework", ["np", "numpy", "flax", "mlx"])
def test_other_frameworks_get_their_own_arrays(path, framework):
    pytest.importorskip({"flax": "jax", "np": "numpy"}.get(framework, framework))
    found = tensor_loader.safe_open(path, framework).get_slice("module.a")[1:, :2]
    expected = safetensors.safe_open(path, framework).get_slice("module.a")[1:, :2]
    assert type(found) is type(expected)
    np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


def test_types_and_shapes_are_spelt_as_in_safetensors():
    path = FIXTURES / "torch/dtypes.safetensors"
    ours, theirs = tensor_loader.safe_open(path, "pt"), safetensors.safe_open(path, "pt")
    for name in theirs.offset_keys():
        found, expected = ours.get_slice(name), theirs.get_slice(name)
        assert (found.get_dtype(), found.get_shape()) == (expected.get_dtype(), expected.get_shape())
        assert_same(ours.get_tensor(name), theirs.get_tensor(name))


def test_any_format_opens_and_is_closed_again():
    with tensor_loader.safe_open(MLP, "pt") as file:
        assert file.metadata() == {"epoch": "3", "loss": "0.4172"}
        part = file.get_slice("model.head.weight")
        with pytest.raises(KeyError):
            file.get_tensor("head")
    assert_same(part[:2], torch.load(MLP)["model"]["head.weight"][:2])
    with pytest.raises(ValueError, match="closed"):
        file.keys()
