import gc
import random

import ml_dtypes
import numpy as np
import pytest
import torch

import tensor_loader
from support import FIXTURES, MLP, assert_same, raw

NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64"
NAMES += " complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu"


@pytest.mark.parametrize("name", NAMES.split())
@pytest.mark.parametrize("shape", [(3, 4), (), (0, 2)])
def test_tensor_leaves_through_dlpack_and_numpy_in_its_own_type(saved, name, shape):
    expected = (torch.rand(shape) * 9).to(getattr(torch, name))
    path = saved({"weight": expected})
    tensor = tensor_loader.open(path)["weight"]
    assert (tensor.dtype, tensor.shape, tensor.ndim, tensor.nbytes) == (
        name,
        shape,
        len(shape),
        expected.nbytes,
    )
    assert_same(torch.from_dlpack(tensor), expected)
    assert_same(torch.from_dlpack(tensor.__dlpack__()), expected)
    assert_same(tensor_loader.load(path)["weight"], expected)
    for array in (np.asarray(tensor), tensor_loader.load(path, "np")["weight"]):
        assert (array.dtype.name, array.shape, array.tobytes()) == (name, shape, raw(expected))
        assert array.flags.writeable and array.flags.aligned


def test_type_that_a_library_lacks_is_refused_by_name(saved):
    path = saved({"weight": torch.arange(4, dtype=torch.uint8).view(torch.bits8)})
    assert tensor_loader.load(path)["weight"].view(torch.uint8).tolist() == [0, 1, 2, 3]
    with pytest.raises(BufferError, match="bits8"):
        tensor_loader.open(path)["weight"].__dlpack__()
    with pytest.raises(TypeError, match="bits8"):
        tensor_loader.load(path, "np")


def test_indexing_agrees_with_numpy(saved):
    whole = torch.arange(5 * 6 * 7).reshape(7, 6, 5).permute(2, 1, 0)
    tensor, chance = tensor_loader.open(saved(whole))["tensor"], random.Random(1)

    def item():
        bound = [None, *range(-8, 9)]
        part = slice(chance.choice(bound), chance.choice(bound), chance.choice([None, 1, 2, 3, 9]))
        return chance.choice([part, part, part, chance.randrange(-7, 7), None, ...])

    for _ in range(1000):
        found, expected = tensor, whole.numpy()
        for _ in range(2):
            index = tuple(item() for _ in range(chance.randrange(5)))
            try:
                expected = np.asarray(expected[index])
            except IndexError:
                with pytest.raises(IndexError):
                    found[index]
                break
            found = found[index]
            np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


@pytest.mark.parametrize(
    ("index", "error"),
    [
        ([[0]], TypeError),
        ((0, [0]), TypeError),
        ([100], IndexError),
        (True, TypeError),
        (slice(0, 2, -1), ValueError),
    ],
)
def test_other_indices_are_refused(index, error):
    with pytest.raises(error):
        tensor_loader.open(MLP)["model.head.weight"][index]


@pytest.mark.parametrize(
    "dtype", ["bfloat16", torch.bfloat16, ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16)]
)
def test_lazy_steps_compose(dtype):
    tensor = tensor_loader.open(MLP)["model.head.weight"][np.int64(4) : 8].to(dtype)
    expected = torch.load(MLP)["model"]["head.weight"][4:8].bfloat16()
    assert_same(torch.from_dlpack(tensor.permute([1, 0]).reshape([8, 8])), expected.T.reshape(8, 8))


def test_quantized_tensor_gives_its_codes_or_its_values():
    tensor = tensor_loader.open(FIXTURES / "gguf/blocks.gguf")["Q4_K"]
    assert (tensor.dtype, tensor.scheme, tensor.is_quantized) == ("uint8", "Q4_K", True)
    values = np.asarray(tensor.dequantized())
    assert (values.dtype, values.shape) == (np.float32, tensor.value_shape)
    np.testing.assert_array_equal(np.asarray(tensor[1:].dequantized()), values[1:], strict=True)


@pytest.mark.parametrize("take", [torch.from_dlpack, np.from_dlpack, np.asarray])
def test_result_is_writable_and_alone_and_outlives_its_file(saved, take):
    path = saved({"weight": torch.ones(1 << 21)})
    contents, weights = path.read_bytes(), tensor_loader.open(path)
    first, second = take(weights["weight"]), take(weights["weight"])
    first[:] = 7
    assert path.read_bytes() == contents
    assert take(weights["weight"]).sum() == 1 << 21
    del weights
    gc.collect()
    path.write_bytes(b"")
    assert (first.sum(), second.sum()) == (7 << 21, 1 << 21)


def test_promise_of_no_copy_is_not_given():
    tensor = tensor_loader.open(MLP)["model.head.weight"]
    with pytest.raises(ValueError):
        np.asarray(tensor, copy=False)
    for request in ({"copy": False}, {"dl_device": (2, 0)}):
        with pytest.raises(BufferError):
            tensor.__dlpack__(**request)
    assert np.array(tensor, dtype=np.float64, copy=True).dtype == np.float64
