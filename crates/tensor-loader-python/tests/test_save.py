"""What `save` writes is read back by the libraries whose formats they are."""

import io
import json
import pathlib
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import tensor_loader
from support import FIXTURES, MLP, assert_same, run_python

READERS = {
    "safetensors": safetensors.torch.load_file,
    "pt": torch.load,
    "npz": lambda path: {name: torch.from_numpy(array) for name, array in np.load(path).items()},
    "gguf": tensor_loader.load,
}


class Producer:
    """Of a library that we know nothing of."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **request):
        return self.array.__dlpack__(**request)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OnDevice:
    """As CuPy's arrays, it leaves its device only on request. `copies` notes the size of each."""

    def __init__(self, array, copies):
        self.array, self.copies, self.shape, self.dtype = array, copies, array.shape, array.dtype

    def __getitem__(self, index):
        return OnDevice(self.array[index], self.copies)

    def __dlpack__(self, *, dl_device=None, **request):
        if dl_device != (1, 0):
            raise BufferError("it is on a device")
        self.copies.append(self.array.nbytes)
        return self.array.copy().__dlpack__()

    def __dlpack_device__(self):
        return 2, 0


@pytest.mark.parametrize("extension", READERS)
def test_tied_and_strided_tensors_are_read_back(tmp_path, extension):
    whole = torch.randn(6, 10)
    state = {"whole": whole, "tied": whole.detach(), "transposed": whole.T, "gaps": whole[1::2, 3:9:3]}
    state |= {"broadcast": torch.arange(3).expand(4, 3), "parameter": torch.nn.Parameter(whole.half())}
    path = tmp_path / f"model.{extension}"
    assert tensor_loader.save(state, path) == [str(path)]
    found = READERS[extension](path)
    assert_same(found, state)
    assert (found["tied"].data_ptr() == found["whole"].data_ptr()) == (extension == "pt")


def test_every_type_of_pytorch_keeps_its_bits(tmp_path):
    names = "bool uint8 uint16 uint64 int8 int32 bfloat16 float64 complex64 complex128"
    names += " float8_e4m3fn float8_e8m0fnu"
    state = {name: (torch.rand(3, 4) * 9).to(getattr(torch, name)).T for name in names.split()}
    waves = torch.randn(5, dtype=torch.complex64)
    state |= {"waves": waves, "conjugated": waves.conj(), "negated": waves.conj().imag}
    state |= {"scalar": torch.tensor(2.5), "empty": torch.empty(0, 3)}
    tensor_loader.save(state, tmp_path / "all.pt")
    assert_same(torch.load(tmp_path / "all.pt"), {name: each.resolve_neg() for name, each in state.items()})


def test_arrays_of_numpy_in_any_order_are_read_back(tmp_path):
    # Larger than a fetch, and with rows that no fetch ends on.
    large = np.arange(5 * 701 * 401, dtype=np.float64).reshape(5, 701, 401)
    fields = np.array([(1, 2.5), (3, 4.5)], dtype="u1,f4")
    state = {"fortran": np.asfortranarray(large[0]), "backwards": large[::-1, :, ::-1], "field": fields["f1"]}
    state |= {
        "big": large.astype(">i4").T,
        "scalar": np.float64(1.5),
        "read-only": np.frombuffer(b"abcd", "u1"),
    }
    state |= {"bfloat16": large[0, :3].astype(ml_dtypes.bfloat16).T, "empty": np.empty((2, 0), ">f4")}
    tensor_loader.save(state, tmp_path / "a.safetensors")
    found = safetensors.numpy.load_file(tmp_path / "a.safetensors")
    assert found.keys() == state.keys()
    for name, array in state.items():
        expected = np.asarray(array, array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(found[name], expected, strict=True)


def test_any_producer_of_dlpack_is_saved(tmp_path):
    array = np.arange(12, dtype=np.int16).reshape(3, 4)
    views = {"plain": array, "strided": array.T[1:], "backwards": array[::-1]}
    state = {name: Producer(view) for name, view in views.items()}
    tensor_loader.save(state | {"lazy": tensor_loader.open(MLP)["model.mlp.2.bias"]}, tmp_path / "a.npz")
    expected = views | {"lazy": torch.load(MLP)["model"]["mlp.2.bias"].numpy()}
    for name, found in np.load(tmp_path / "a.npz").items():
        np.testing.assert_array_equal(found, expected.pop(name), strict=True)
    assert not expected


def test_array_on_a_device_comes_over_once_and_in_pieces(tmp_path):
    array, copies = np.arange(3 * 2_500_001, dtype=np.float32).reshape(3, -1), []
    tensor_loader.save(OnDevice(array, copies), tmp_path / "a.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), array, strict=True)
    assert max(copies) <= (4 << 20) + 8
    assert sum(copies) <= array.nbytes + 8 * len(copies)


def test_lazy_weights_follow_a_tensor_whose_memory_moves(tmp_path):
    tensor = torch.arange(3 << 20).reshape(3, -1)
    state = {"w": tensor, "tied": tensor, "transposed": tensor.T}
    weights, expected = tensor_loader.Weights.from_tensors(state), {k: v.clone() for k, v in state.items()}
    tensor.resize_(4 << 20).share_memory_()
    weights.save(tmp_path / "a.pt")
    found = torch.load(tmp_path / "a.pt")
    assert_same(found, expected)
    assert found["tied"].data_ptr() == found["w"].data_ptr()
    assert_same(torch.from_dlpack(weights["w"].transpose(0, 1)[5::7, 1:]), expected["transposed"][5::7, 1:])

    freed = torch.ones(8)
    lazy = tensor_loader.Weights.from_tensors({"w": freed})["w"]
    freed.untyped_storage().resize_(4)
    with pytest.raises(ValueError, match="freed"):
        lazy.tobytes()


def test_failure_of_a_device_comes_out_as_it_is_and_spares_the_old_file(tmp_path):
    class Failing(OnDevice):
        def __getitem__(self, index):
            raise ZeroDivisionError("the device is lost")

    (tmp_path / "a.npy").write_bytes(b"old")
    with pytest.raises(ZeroDivisionError, match="lost"):
        tensor_loader.save(Failing(np.zeros(1 << 21), []), tmp_path / "a.npy")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_model_is_not_copied():
    program = r"""
import os, re, numpy as np, tensor_loader
def resident(field):
    return int(re.search(field + r":\s*(\d+)", open("/proc/self/status").read())[1]) << 10
# Each core has a buffer.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
whole = np.ones((1 << 12, 1 << 12, 2))
state = {"plain": whole, "strided": whole[:, : 1 << 11], "backwards": whole[::-2]}
before = resident("VmRSS")
tensor_loader.save(state, open(os.devnull, "wb"), format="safetensors")
print(resident("VmHWM") - before)
"""
    # The smallest of them has 134 MB.
    assert int(run_python("-c", program)) < 100e6


def test_shards_have_an_index_and_replace_the_earlier_model(tmp_path):
    state = {f"layer.{number}": torch.randn(250) for number in range(5)}
    tensor_loader.save(state, tmp_path / "model.safetensors")
    files = tensor_loader.save(state, tmp_path / "model.safetensors", {"by": "us"}, max_shard_size="2kB")
    assert sorted(map(pathlib.Path, files)) == sorted(tmp_path.iterdir())
    weight_map = json.loads((tmp_path / "model.safetensors.index.json").read_text())["weight_map"]
    assert len(set(weight_map.values())) == 3
    for name, shard in weight_map.items():
        with safetensors.safe_open(tmp_path / shard, "pt") as file:
            assert_same(file.get_tensor(name), state[name])
            assert file.metadata() == {"by": "us", "format": "pt"}
    with pytest.raises(FileExistsError):
        tensor_loader.save(state, tmp_path / "model.safetensors", overwrite=False)


def test_nested_dict_is_written_flat_and_fills_its_like(tmp_path):
    def checkpoint(epoch):
        return {"model": torch.nn.Linear(2, 3).state_dict(), "epoch": epoch, "betas": (0.5, 0.25 * epoch)}

    saved, resumed, path = checkpoint(3), checkpoint(0), tmp_path / "last.pt"
    with pytest.warns(UserWarning, match="flat"):
        tensor_loader.save(saved, path)
    assert set(torch.load(path)) == {"model.weight", "model.bias", "epoch", "betas"}
    tensor_loader.load_into(resumed, path)
    assert_same(resumed.pop("model"), saved.pop("model"))
    assert resumed == saved


def test_module_is_cast_into_a_file_object_or_a_folder(tmp_path):
    module, file = torch.nn.BatchNorm1d(3), io.BytesIO()
    tensor_loader.save(module, file, format="safetensors", dtype="fp16")
    tensor_loader.save(module, tmp_path, dtype=torch.float16)
    assert_same(safetensors.torch.load(file.getvalue()), module.half().state_dict())
    assert_same(safetensors.torch.load_file(tmp_path / "model.safetensors"), module.state_dict())


def test_model_of_ctranslate2_is_written_in_another_type(tmp_path):
    source = FIXTURES / "ct2/seq2seq-folder"
    tensor_loader.save(source, tmp_path / "half", requantize="float16")
    half = tensor_loader.open(tmp_path / "half")
    assert (half.format, half.files) == ("ctranslate2", tensor_loader.open(source).files)
    assert {tensor.dtype for tensor in half.values() if tensor.ndim == 2} == {"float16"}
    for changed in half.filtered(lambda name: "encoder" in name), half.cast("float32"):
        with pytest.raises(ValueError, match="whole"):
            changed.save(tmp_path / "other", requantize="int8")


def test_shards_of_jax_are_joined(tmp_path):
    whole = np.arange(24).reshape(4, 6)

    def spread(*indices):
        shards = [SimpleNamespace(index=index, data=Producer(whole[index])) for index in indices]
        return SimpleNamespace(
            __dlpack__=None, shape=(4, 6), addressable_shards=shards, devices=lambda: range(8)
        )

    grid = [np.s_[row : row + 2, column : column + 3] for column in (3, 0) for row in (0, 2)]
    tensor_loader.save(spread(*grid, *grid), tmp_path / "a.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), whole, strict=True)
    with pytest.raises(ValueError, match="other processes"):
        tensor_loader.save(spread(*grid[:2]), tmp_path / "a.npy")


def test_path_is_converted_with_a_warning_of_what_stays_behind(tmp_path):
    with pytest.warns(UserWarning, match="metadata left behind") as warned:
        tensor_loader.save(MLP, tmp_path / "a.safetensors")
    assert warned[0].filename == __file__
    expected = {f"model.{name}": tensor for name, tensor in torch.load(MLP)["model"].items()}
    assert_same(safetensors.torch.load_file(tmp_path / "a.safetensors"), expected)
    with pytest.raises(ValueError, match="replace the source"):
        tensor_loader.open(tmp_path / "a.safetensors").save(tmp_path / "a.safetensors")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("state", "error", "cause"),
    [
        (lambda: {"w": torch.empty(2, device="meta")}, ValueError, "'w'.*meta"),
        (
            lambda: {"w": torch.quantize_per_tensor(torch.ones(2), 1.0, 0, torch.qint8)},
            ValueError,
            "'w'.*scales",
        ),
        (lambda: {"w": np.ma.array([1, 2], mask=[0, 1])}, ValueError, "'w'.*mask"),
        (lambda: {"w": np.array(["text"])}, ValueError, "'w'.*str"),
        (lambda: {"w": object()}, TypeError, "'w' is a object"),
        (lambda: {"a.b": np.ones(1), "a": {"b": np.ones(1)}}, ValueError, "'a.b'"),
        (lambda: {"w": np.ones(1), "epoch": 3}, ValueError, "epoch"),
        (lambda: {"w": np.ones(1, complex)}, ValueError, "hint: .*skip_unsupported"),
        (lambda: FIXTURES / "gguf/blocks.gguf", ValueError, r"hint: `dequantized\(\)`"),
    ],
)
def test_what_would_be_lost_is_refused_by_name(tmp_path, state, error, cause):
    with pytest.raises(error, match=cause):
        tensor_loader.save(state(), tmp_path / "a.safetensors")
    assert not list(tmp_path.iterdir())


def test_steps_take_paths_and_arrays(saved):
    first, second, third = (
        {"w": torch.full([3], value), "n": torch.tensor(int(value))} for value in (1.0, 4.0, 10.0)
    )
    mean = tensor_loader.open(saved(first)).average(saved(second), third, weights=[2, 0.5])
    assert_same(tensor_loader.load(mean), {"w": torch.full([3], 4.0), "n": torch.tensor(1)})
    assert_same(tensor_loader.load(mean.with_tensors({"w": np.zeros(3, "f4")}))["w"], torch.zeros(3))
    with pytest.raises(ValueError, match="counts 1"):
        mean.average(second, weights=[1, 1])

    folder = FIXTURES / "lora/attention"
    base = tensor_loader.open(folder / "base")
    assert tensor_loader.diff(
        base.with_lora(folder / "adapter"), folder / "merged.safetensors", atol=1e-5
    ).equal
    assert tensor_loader.diff(base.with_lora(str(folder / "adapter"), 0), base).equal
    assert base.filtered_files(lambda name: False).files == []
    assert tensor_loader.open(MLP).filtered_metadata(lambda name: name != "loss").metadata == {"epoch": 3}
