"""What a program in Python expects of any object: pickling, spellings, progress and a table."""

import concurrent.futures
import io
import json
import multiprocessing.reduction
import pickle
import shutil
import time

import ml_dtypes
import numpy as np
import pytest
import safetensors
import torch

import tensor_loader
from support import FIXTURES, MLP, assert_same, raw, run_python
from tensor_loader import _progress


def again(value):
    return pickle.loads(pickle.dumps(value))


def test_weights_pickle_as_their_path_and_steps(monkeypatch, tmp_path):
    monkeypatch.chdir(FIXTURES / "lora/attention")
    base = tensor_loader.open("base")
    model = base.average("base", weights=[3]).with_lora("adapter", 0.5).state_dict().cast(torch.bfloat16)
    model = model.filtered(lambda name: "bias" not in name).renamed(lambda name: f"net.{name}").subtree("net")
    pickled = pickle.dumps(model)
    monkeypatch.chdir(tmp_path)
    assert_same(tensor_loader.load(pickle.loads(pickled)), tensor_loader.load(model))
    assert pickle.loads(pickled).notices == model.notices
    assert len(pickle.dumps(tensor_loader.open(MLP))) < len(str(MLP)) + 250


def test_options_and_contents_are_pickled_too():
    with pytest.raises(ValueError, match="expan"):
        tensor_loader.load(again(tensor_loader.open(MLP, limits={"expansion": 100})))
    for weights in (
        tensor_loader.open(io.BytesIO(MLP.read_bytes())),
        tensor_loader.Weights.from_tensors({"w": torch.ones(2, 3).T}),
    ):
        assert tensor_loader.diff(again(weights), weights).equal


def test_pickling_for_another_process_leaves_lent_memory_in_place():
    values = torch.arange(6.0)
    address, weights = values.data_ptr(), tensor_loader.Weights.from_tensors({"w": values})
    sent = pickle.loads(multiprocessing.reduction.ForkingPickler.dumps(weights))
    assert values.data_ptr() == address
    assert_same(tensor_loader.load(sent), {"w": values})


def test_tensors_pickle_with_their_steps_and_their_ties():
    weights, rows = tensor_loader.open(MLP).state_dict(), [5, 1]
    head = weights["head.weight"]
    tensor = (
        tensor_loader.stack([head[rows, ::2], head[-2:, :8]], -1).to("half").transpose(0, -1).reshape(-1, 4)
    )
    rows.clear()
    assert (again(tensor).shape, again(tensor).tobytes()) == ((8, 4), tensor.tobytes())
    state = tensor_loader.load(again(dict(weights)))
    assert state["head.weight"] is state["embed.weight"]
    assert_same(
        again(tensor_loader.safe_open(MLP, "pt")).get_tensor("model.head.weight"), state["head.weight"]
    )


def test_long_chain_of_steps_is_freed_without_recursion():
    tensor = tensor_loader.open(MLP)["model.head.weight"]
    for _ in range(50_000):
        tensor = tensor.codes()
    assert tensor.shape == (100, 16)


def test_spawned_worker_reads_what_it_is_sent():
    tensor = tensor_loader.open(MLP).filtered(lambda name: "head" in name)["model.head.weight"][3:5]
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(tensor_loader.Tensor.tobytes, tensor).result() == tensor.tobytes()


def test_dtype_is_a_name_that_equals_each_librarys_type():
    tensor = tensor_loader.open(MLP)["model.head.weight"]
    for same in "float32", torch.float32, np.float32, np.dtype("f4"):
        assert tensor.dtype == same and same == tensor.dtype and not tensor.dtype != same  # noqa: SIM202
    for other in "float16", torch.float16, np.int32, np.dtype(">f4"), float, None, 4:
        assert tensor.dtype != other and other != tensor.dtype
    assert tensor.to("bf16").dtype in (torch.bfloat16,) and tensor.to("bf16").dtype == ml_dtypes.bfloat16
    assert json.dumps(again(tensor.dtype)) == '"float32"' and {"float32": 1}[tensor.dtype] == 1


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("fp16", "float16"),
        ("half", "float16"),
        ("torch.half", "float16"),
        ("float", "float32"),
        (float, "float64"),
        ("auto", "float32"),
    ],
)
def test_types_have_their_usual_spellings(spelling, name):
    assert tensor_loader.open(MLP)["model.head.weight"].to(spelling).dtype == name
    assert tensor_loader.load(MLP, dtype=spelling)["head.weight"].dtype == getattr(torch, name)


def test_auto_is_the_type_that_the_configuration_names(tmp_path):
    shutil.copytree(FIXTURES / "architectures/mixtral", tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16"}))
    assert {tensor.dtype for tensor in tensor_loader.load(tmp_path, dtype="auto").values()} == {
        torch.bfloat16
    }


def test_one_length_may_be_left_open():
    tensor = tensor_loader.open(MLP)["model.head.weight"]
    shapes = [
        tensor.reshape([-1]),
        tensor.reshape(-1),
        tensor.reshape(8, -1),
        tensor.reshape(shape=(-1, 2)),
        tensor.permute(-1, 0),
    ]
    assert [each.shape for each in shapes] == [(1600,), (1600,), (8, 200), (800, 2), (16, 100)]
    for wrong in [-1, -1], [-1, 7], [-2, 800], [0, -1]:
        with pytest.raises(ValueError, match="shape"):
            tensor.reshape(wrong)


@pytest.mark.parametrize(
    "index",
    [
        torch.tensor([2]),
        torch.tensor(2),
        np.array([3, -1, 0, 1, 1]),
        [],
        (slice(1, 3), torch.tensor([4])),
        (None, ..., [5, 0], None),
        (..., range(2), slice(None, None, 2)),
    ],
    ids=str,
)
def test_index_that_is_a_tensor_keeps_its_axis(saved, index):
    whole = torch.randn(4, 5, 6)
    assert_same(torch.from_dlpack(tensor_loader.open(saved(whole))["tensor"][index]), whole[index])


@pytest.mark.parametrize(
    "index",
    [torch.tensor([1]), torch.tensor([[1]]), torch.tensor(True), torch.arange(4) > 1, (0, [1]), ([0], [1])],
    ids=str,
)
def test_slices_take_any_index_as_in_safetensors(tmp_path, index):
    tensor_loader.save({"w": torch.randn(4, 5)}, path := tmp_path / "a.safetensors")
    found, expected = (
        module.safe_open(path, "pt").get_slice("w")[index] for module in (tensor_loader, safetensors)
    )
    assert_same(found, expected)


def test_handler_written_for_safetensors_catches_our_errors():
    with pytest.raises(safetensors.SafetensorError) as raised:
        tensor_loader.safe_open(MLP, "pt").get_tensor("nothing")
    assert isinstance(raised.value, KeyError) and type(again(raised.value)) is raised.type
    with pytest.raises(FileNotFoundError, match=r"^No such file or directory: nothing$"):
        tensor_loader.safe_open("nothing", "pt")


def test_jax_takes_a_tensor_and_gives_arrays_to_save(tmp_path):
    jnp = pytest.importorskip("jax.numpy")
    tensor = tensor_loader.open(MLP)["model.head.weight"].to(jnp.bfloat16)
    tensor_loader.save({"w": jnp.asarray(tensor)}, tmp_path / "a.pt")
    assert raw(torch.load(tmp_path / "a.pt")["w"]) == tensor.tobytes()


def test_import_loads_only_the_compiled_half_and_still_offers_all():
    program = """
import sys, tensor_loader
print(*sorted(name for name in sys.modules if name.startswith("tensor_loader")))
from tensor_loader import *
print(save.__name__, "load" in dir(tensor_loader), hasattr(tensor_loader, "nothing"), "torch" in sys.modules)
"""
    assert run_python("-c", program) == "tensor_loader tensor_loader._native\nsave True False False\n"


def test_notebook_gets_a_folded_table_with_escaped_names():
    state = {f"h.{layer}.<script>\n": np.ones(2) for layer in range(300)}
    table = tensor_loader.Weights.from_tensors(state)._repr_html_()
    assert r"h.{0-299}.&lt;script&gt;\n<" in table and "600 parameters" in table and table.count("<tr>") == 2


@pytest.mark.parametrize(
    ("is_terminal", "variable", "choice", "shows"),
    [
        (True, "", None, True),
        (False, "", None, False),
        (True, "0", None, False),
        (True, "", False, False),
        (False, "0", True, True),
    ],
)
def test_long_work_shows_a_bar_unless_it_is_turned_off(monkeypatch, is_terminal, variable, choice, shows):
    class Screen(io.StringIO):
        def isatty(self):
            return is_terminal

    class SlowFile:
        def write(self, data):
            # Until the bar is there, or else long enough for it to have come.
            time.sleep(0 if screen.getvalue() else 0.25 * len(data) / (8 << 20))

    monkeypatch.setattr("sys.stderr", screen := Screen())
    monkeypatch.setattr(_progress, "_DELAY_SECONDS", 0)
    monkeypatch.setenv("TENSOR_LOADER_PROGRESS", variable)
    with tensor_loader.show_progress(choice):
        tensor_loader.save(np.zeros(1 << 21), SlowFile(), format="npy")
    if shows:
        assert "writing [" in screen.getvalue() and "/16.78 MB" in screen.getvalue()
        assert screen.getvalue().endswith(" \r")
    else:
        assert screen.getvalue() == ""
