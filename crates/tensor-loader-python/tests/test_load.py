import concurrent.futures
import multiprocessing

import pytest
import safetensors.torch
import torch

import tensor_loader
from support import FIXTURES, MLP, assert_same


def test_checkpoint_gives_its_state_dict_in_order_and_tied():
    state, expected = tensor_loader.load(MLP), torch.load(MLP)["model"]
    assert list(state) == list(expected)
    assert_same(state, expected)
    assert state["head.weight"].data_ptr() == state["embed.weight"].data_ptr()


def test_dtype_casts_only_floats_and_keeps_ties(saved):
    weight, steps = torch.randn(3, 4), torch.tensor(300)
    state = tensor_loader.load(
        saved({"a.weight": weight, "b.weight": weight, "steps": steps}), dtype="bfloat16"
    )
    assert_same(state, {"a.weight": weight.bfloat16(), "b.weight": weight.bfloat16(), "steps": steps})
    assert state["a.weight"].data_ptr() == state["b.weight"].data_ptr()


def test_dequantize_gives_real_values():
    path = FIXTURES / "gguf/blocks.gguf"
    with pytest.warns(UserWarning, match="still quantized"):
        assert tensor_loader.load(path, dtype="float16")["Q8_0"].dtype == torch.uint8
    expected = torch.from_dlpack(tensor_loader.open(path)["Q8_0"].dequantized()).double()
    assert_same(tensor_loader.load(path, dtype=torch.float64, dequantize=True)["Q8_0"], expected)


def test_each_result_has_a_storage_of_its_own(saved, tmp_path):
    whole = torch.arange(8.0)
    state = tensor_loader.load(saved({"a.weight": whole[:6], "b.weight": whole[2:]}))
    state["a.weight"].zero_()
    assert_same(state["b.weight"], whole[2:])
    assert state["b.weight"].untyped_storage().nbytes() == 24
    safetensors.torch.save_file(state, tmp_path / "again.safetensors")


def test_tensor_without_data_is_on_the_meta_device(saved):
    path = saved({"a.weight": torch.empty(2, 3, device="meta"), "b.weight": torch.ones(2)})
    assert [(tensor.is_meta, tensor.shape) for tensor in tensor_loader.load(path).values()] == [
        (True, (2, 3)),
        (False, (2,)),
    ]
    assert all(tensor.is_meta for tensor in tensor_loader.load(path, device="meta").values())
    with pytest.raises(ValueError, match=r"a\.weight"):
        tensor_loader.load(path, "np")


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_skipped_entry_is_warned_of(saved):
    path = saved(
        {"weight": torch.ones(2), "ragged": torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])}
    )
    with pytest.warns(UserWarning, match="ragged"):
        assert list(tensor_loader.load(path)) == ["weight"]


def test_one_of_several_models_is_picked_by_its_subtree(saved):
    path = saved({"model": {"weight": torch.ones(2)}, "ema": {"weight": torch.zeros(2)}})
    with pytest.raises(ValueError, match="subtree"):
        tensor_loader.load(path)
    assert_same(tensor_loader.load(tensor_loader.open(path).subtree("ema")), {"weight": torch.zeros(2)})
    assert tensor_loader.load(saved({})) == {}


@pytest.mark.parametrize(
    "options", [{"framework": "caffe"}, {"framework": "np", "device": "cuda"}, {"dtype": "real"}]
)
def test_bad_option_is_refused_before_the_file_is_opened(options):
    with pytest.raises(ValueError):
        tensor_loader.load("no such file", **options)


def total(path):
    return float(tensor_loader.load(path, "np", dtype="float64")["weight"].sum())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_workers_load_at_once(saved):
    path = saved({"weight": torch.ones(3 << 20)})
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        assert list(threads.map(total, [path] * 3)) == [3 << 20] * 3
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert workers.map_async(total, [path] * 2).get(120) == [3 << 20] * 2
