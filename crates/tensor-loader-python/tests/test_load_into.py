import copy
import os
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import tensor_loader
from support import FIXTURES, assert_same


def network():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Linear(5, 6))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_module_is_filled_in_place_as_by_load_state_dict(saved, dtype, layout):
    source, ours = network(), network().to(dtype, memory_format=layout)
    source[1](torch.randn(2, 4, 3, 3))
    theirs, addresses = copy.deepcopy(ours), [each.data_ptr() for each in ours.parameters()]
    theirs.load_state_dict(source.state_dict())
    assert tensor_loader.load_into(ours, saved({"model": source.state_dict(), "epoch": 3})) == ([], [])
    assert_same(ours.state_dict(), theirs.state_dict())
    assert addresses == [each.data_ptr() for each in ours.parameters()]


def test_every_mismatch_is_reported_before_anything_is_written(saved):
    state, model = network().state_dict(), network()
    before = copy.deepcopy(model.state_dict())
    state["extra.weight"] = state.pop("0.bias")
    with pytest.raises(
        tensor_loader.MismatchError, match=r"(?s)0\.bias.*extra\.weight.*\(5, 6\).*\(6, 5\)"
    ) as raised:
        tensor_loader.load_into(model, saved(state | {"2.weight": torch.ones(5, 6)}))
    error = raised.value
    assert (error.missing_keys, error.unexpected_keys, error.misshapen_keys) == (
        ["0.bias"],
        ["extra.weight"],
        ["2.weight"],
    )
    for unfit in (torch.ones(30), torch.ones(6, 5, dtype=torch.complex64), torch.empty(6, 5, device="meta")):
        with pytest.raises(ValueError, match=r"2\.weight"):
            tensor_loader.load_into(model, saved(state | {"2.weight": unfit}), strict=False)
    assert_same(model.state_dict(), before)

    assert tensor_loader.load_into(model, saved(state), strict=False) == (["0.bias"], ["extra.weight"])
    assert_same(model[2].weight, state["2.weight"])


def test_what_cannot_be_written_is_refused(saved):
    path = saved({"weight": torch.ones(2, 2)})
    read_only = np.broadcast_to(np.float32(0), (2, 2))
    for weight in (
        torch.empty(2, 2, device="meta"),
        torch.eye(2).to_sparse(),
        torch.zeros(1).expand(2, 2),
        read_only,
    ):
        with pytest.raises(ValueError, match="'weight' cannot be filled"):
            tensor_loader.load_into({"weight": weight}, path)
    with pytest.raises(TypeError):
        tensor_loader.load_into(path, {})


def test_one_name_fills_tied_weights(saved):
    model = nn.Sequential(nn.Embedding(4, 2), nn.Linear(2, 4, bias=False))
    model[1].weight = model[0].weight
    for target in (model, model.state_dict()):
        weight = torch.randn(4, 2)
        assert tensor_loader.load_into(target, saved({"0.weight": weight})) == ([], [])
        assert_same(model[1].weight, weight)


def test_later_of_overlapping_tensors_wins(saved):
    memory = torch.zeros(6)
    target = {"a": memory[:4], "b": memory[2:], "c": memory[5:]}
    tensor_loader.load_into(
        target, saved({"a": torch.ones(4), "b": torch.full([4], 2), "c": torch.tensor([3])})
    )
    assert memory.tolist() == [1, 1, 2, 2, 2, 3]


def test_strided_destination_is_filled_across_chunks(saved, monkeypatch):
    monkeypatch.setattr(tensor_loader._fill, "_BUFFER_BYTES", 32 << 10)
    values = torch.randn(7, 301, 13)
    memory = torch.zeros(14, 13, 301)
    target = {
        "gaps": memory[::2].transpose(1, 2),
        "byte": torch.zeros(6, dtype=torch.uint8)[::2],
        "conjugate": torch.zeros((), dtype=torch.complex128).conj(),
        "fortran": np.zeros(values.shape, np.float64, order="F"),
        "swapped": np.zeros(values.shape, ">f4"),
        "plain": np.zeros(values.shape, np.float32),
    }
    state = dict.fromkeys(target, values) | {
        "byte": torch.tensor([1, 2, 3]),
        "conjugate": torch.tensor(1 + 2j),
    }
    tensor_loader.load_into(target, saved(state))
    for name, expected in state.items():
        assert target[name].tolist() == expected.tolist(), name
    assert not memory[1::2].any()


def test_autograd_learns_of_the_write(saved):
    layer = nn.Linear(2, 2)
    output = layer(torch.ones(1, 2, requires_grad=True)).sum()
    tensor_loader.load_into(layer, saved(nn.Linear(2, 2).state_dict()))
    with pytest.raises(RuntimeError, match="inplace"):
        output.backward()
    with torch.inference_mode():
        frozen = nn.Linear(2, 2).to(memory_format=torch.contiguous_format)
    tensor_loader.load_into(frozen, saved(layer.state_dict()))
    assert_same(frozen.state_dict(), layer.state_dict())


def test_wrappers_on_either_side_leave_no_trace(saved):
    for wrap_source, wrap_model in [
        (nn.DataParallel, nn.Module.cpu),
        (nn.Module.cpu, nn.DataParallel),
        (nn.DataParallel,) * 2,
    ]:
        source, model = network(), network()
        assert tensor_loader.load_into(wrap_model(model), saved(wrap_source(source).state_dict())) == ([], [])
        assert_same(model.state_dict(), source.state_dict())


def test_nested_state_of_a_whole_training_run_is_restored(saved):
    def trained(steps):
        model = nn.Linear(2, 2)
        optimizer = torch.optim.Adam(model.parameters(), lr=steps / 10, betas=(steps / 10, 0.9))
        for _ in range(steps):
            model(torch.randn(2)).sum().backward()
            optimizer.step()
        return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": steps}

    expected, state = trained(3), trained(1)
    assert tensor_loader.load_into(state, saved(expected)) == ([], [])
    assert_same(state["optimizer"]["state"], expected["optimizer"]["state"])
    assert (state["epoch"], state["optimizer"]["param_groups"]) == (3, expected["optimizer"]["param_groups"])


class Counted(nn.Linear):
    count = 0

    def get_extra_state(self):
        return torch.tensor(self.count)

    def set_extra_state(self, state):
        self.count = int(state)


def test_extra_state_reaches_its_module(saved):
    source, model = Counted(2, 2), Counted(2, 2)
    source.count = 5
    tensor_loader.load_into(model, saved(source.state_dict()))
    assert model.count == 5
    assert_same(model.weight, source.weight)


def test_blocks_are_dequantized_for_floats_and_kept_for_bytes():
    path = FIXTURES / "gguf/blocks.gguf"
    stored = tensor_loader.open(path)
    target = {
        "Q4_K": torch.zeros(stored["Q4_K"].value_shape),
        "Q8_0": torch.zeros(stored["Q8_0"].shape, dtype=torch.uint8),
    }
    tensor_loader.load_into(target, path, strict=False)
    assert_same(
        target,
        {"Q4_K": torch.from_dlpack(stored["Q4_K"].dequantized()), "Q8_0": torch.from_dlpack(stored["Q8_0"])},
    )


def test_scales_are_applied_only_if_the_model_has_no_place_for_them(tmp_path):
    state = {
        "layer.weight": torch.randn(4, 4).to(torch.float8_e4m3fn),
        "layer.weight_scale_inv": torch.full([1, 1], 3.0),
    }
    safetensors.torch.save_file(state, tmp_path / "model.safetensors")
    settings = '{"quant_method": "fp8", "weight_block_size": [128, 128]}'
    (tmp_path / "config.json").write_text(f'{{"quantization_config": {settings}}}')

    plain, quantized = (
        {"layer.weight": torch.zeros(4, 4)},
        {name: torch.zeros_like(each) for name, each in state.items()},
    )
    assert (
        tensor_loader.load_into(plain, tmp_path) == tensor_loader.load_into(quantized, tmp_path) == ([], [])
    )
    assert_same(plain["layer.weight"], state["layer.weight"].float() * 3)
    assert_same(quantized, state)


def test_tied_names_must_agree(saved):
    model = nn.Sequential(nn.Embedding(4, 2), nn.Linear(2, 4, bias=False))
    model[1].weight = model[0].weight
    weight = torch.randn(4, 2)
    tensor_loader.load_into(model, saved({"0.weight": weight, "1.weight": weight.clone()}))
    with pytest.raises(ValueError, match=r"'0\.weight', '1\.weight' are one tensor"):
        tensor_loader.load_into(model, saved({"0.weight": -weight, "1.weight": weight + 1}))
    assert_same(model[1].weight, weight)


def test_module_on_the_meta_device_gets_memory_and_stays_tied(saved):
    def build():
        model = nn.Sequential(nn.Embedding(4, 2), nn.Linear(2, 4), nn.BatchNorm1d(4), nn.GRU(4, 3))
        model[1].weight = model[0].weight
        model[1].bias.requires_grad = False
        return model

    source = build()
    state = {name: each for name, each in source.state_dict().items() if "tracked" not in name}
    del state["1.weight"]
    with torch.device("meta"):
        model = build()
    assert tensor_loader.load_into(model, saved(state), device="cpu") == ([], [])
    assert_same(model.state_dict(), source.state_dict())
    assert model[1].weight is model[0].weight
    assert (model[1].weight.requires_grad, model[1].bias.requires_grad) == (True, False)
    assert_same(model(torch.tensor([0, 3]))[0], source(torch.tensor([0, 3]))[0])


def test_buffer_that_nothing_computes_is_named(saved):
    with torch.device("meta"):
        model = nn.Linear(2, 2)
        model.register_buffer("mask", torch.ones(2), persistent=False)
    path = saved(nn.Linear(2, 2).state_dict())
    with pytest.raises(ValueError, match="set them first: 'mask'"):
        tensor_loader.load_into(model, path)
    assert model.weight.is_meta
    model.mask = torch.full([2], 3.0)
    tensor_loader.load_into(model, path)
    assert model.mask.tolist() == [3, 3] and not model.weight.is_meta


def test_dict_is_a_source():
    source, model = network(), network().double()
    state = source.state_dict()
    state["2.weight"] = state["2.weight"].T.contiguous().T
    state["0.bias"] = state["0.bias"].numpy().astype(">f4")
    assert tensor_loader.load_into(model, {f"module.{name}": each for name, each in state.items()}) == (
        [],
        [],
    )
    assert_same(model.state_dict(), source.double().state_dict())

    target = {"run": {"step": 0, "none": np.zeros((0, 2)), "one": torch.zeros(())}}
    tensor_loader.load_into(target, {"run": {"step": 4, "none": torch.ones(0, 2), "one": np.array(1.0)}})
    assert (target["run"]["step"], target["run"]["one"]) == (4, 1)
    with pytest.raises(ValueError, match=r"'a' cannot be read.*meta"):
        tensor_loader.load_into({"a": torch.ones(1)}, {"a": torch.ones(1, device="meta")})


def test_source_may_be_the_memory_that_is_filled():
    a, b = torch.zeros(1000), np.ones(1000, "f4")
    tensor_loader.load_into({"a": a, "b": b}, {"a": b, "b": a})
    assert a.all() and not b.any()


def test_rename_gives_new_names_and_leaves_out(saved):
    source, model = nn.Linear(2, 2), nn.Linear(2, 2)
    path = saved({"model": {"fc.weight": source.weight, "fc.bias": source.bias, "head.bias": torch.ones(1)}})
    assert tensor_loader.load_into(model, path, rename={"fc.weight": "weight", "fc.bias": "bias"}.get) == (
        [],
        [],
    )
    assert_same(model.state_dict(), source.state_dict())
    with pytest.raises(ValueError, match=r"fc\.bias"):
        tensor_loader.load_into(model, path, rename=lambda name: name.rpartition(".")[2])


def test_failed_read_says_what_it_left(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", weight=np.random.default_rng(0).random((300, 300), "f4"))
    with open(tmp_path / "a.npz", "r+b") as file:
        file.seek(os.path.getsize(tmp_path / "a.npz") // 2)
        file.write(bytes(100))
    with pytest.raises(ValueError, match=r"a\.npz.*partly filled.*'weight'"):
        tensor_loader.load_into(nn.Linear(300, 300, bias=False), tmp_path / "a.npz")
    model = nn.Linear(300, 300, bias=False, device="meta")
    with pytest.raises(ValueError, match="the model is as it was"):
        tensor_loader.load_into(model, tmp_path / "a.npz")
    assert model.weight.is_meta


def test_only_the_part_that_is_loaded_is_warned_of(saved):
    path = saved({"model": nn.Linear(2, 2).state_dict(), "mean": torch.ones(2)})
    with pytest.warns(UserWarning, match="mean"):
        tensor_loader.load_into(nn.Linear(2, 2), path)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tensor_loader.load_into({"model": nn.Linear(2, 2).state_dict(), "mean": torch.zeros(2)}, path)


@pytest.mark.parametrize("kind", [torch.tensor, np.array])
def test_lazy_weights_may_be_made_of_what_they_fill(kind):
    state = {"a": kind([[1.0, 2.0], [3.0, 4.0]]), "b": kind([[5.0, 6.0], [7.0, 8.0]])}
    own = tensor_loader.Weights.from_tensors(state)
    tensor_loader.load_into(state, own.renamed({"a": "b", "b": "a"}.get))
    assert [each.tolist() for each in state.values()] == [[[5, 6], [7, 8]], [[1, 2], [3, 4]]]
    tensor_loader.load_into(state, {"a": own["b"].transpose(0, 1), "b": own["a"]})
    assert [each.tolist() for each in state.values()] == [[[1, 3], [2, 4]], [[5, 6], [7, 8]]]
