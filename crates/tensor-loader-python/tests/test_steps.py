"""A step changes the whole model, says what it leaves out, or fails."""

import json
import shutil
import warnings

import pytest
import safetensors.torch
import torch

import tensor_loader
from support import FIXTURES, MLP, assert_same

pytestmark = pytest.mark.filterwarnings("error::UserWarning:test_steps")

QUANTIZED = FIXTURES / "quantized"
FOLDERS = ["gptq-4bit-act-order", "fp8-blocks", "bitsandbytes-nf4-in-bfloat16", "modelopt-nvfp4"]


def test_steps_chain_and_keep_their_notices():
    model = tensor_loader.open(MLP).state_dict().filtered(lambda name: name.startswith("mlp.0"))
    model = model.renamed(lambda name: name.replace("mlp.", "fc")).cast(torch.bfloat16)
    expected = torch.load(MLP)["model"]
    assert_same(
        tensor_loader.load(model),
        {f"fc0.{key}": expected[f"mlp.0.{key}"].bfloat16() for key in ("weight", "bias")},
    )
    filtered = model.notices[0]
    assert filtered.is_routine and "head.weight" in filtered.names and filtered.what in str(filtered)
    assert list(tensor_loader.Weights.from_tensors({"b": model["fc0.bias"]})) == ["b"]
    with pytest.raises(KeyError):
        model.renamed({}.__getitem__)


@pytest.mark.parametrize("name", FOLDERS)
def test_dtype_spares_codes_and_scales(name):
    stored = tensor_loader.load(QUANTIZED / name)
    with pytest.warns(UserWarning, match="still quantized"):
        cast = tensor_loader.load(QUANTIZED / name, dtype="float64")
    weights = tensor_loader.open(QUANTIZED / name)
    spared = [key for key in weights if weights[key].is_quantized or key not in weights.dequantized()]
    assert spared and any(each.dtype == torch.float64 for each in cast.values())
    assert_same({key: cast[key] for key in spared}, {key: stored[key] for key in spared})


def test_dtype_must_be_a_float():
    with pytest.raises(ValueError, match="not to int8"):
        tensor_loader.load(MLP, dtype="int8")


def test_model_of_an_unknown_scheme_is_loaded_but_not_cast(tmp_path):
    shutil.copy(QUANTIZED / "awq-gemm/model.safetensors", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": {"quant_method": "aqlm"}}))
    assert_same(tensor_loader.load(tmp_path), safetensors.torch.load_file(tmp_path / "model.safetensors"))
    with pytest.raises(ValueError, match="aqlm"):
        tensor_loader.load(tmp_path, dtype="bfloat16")


def test_folder_that_also_has_a_quantized_tensor_of_pytorch_is_dequantized_whole(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        own = torch.quantize_per_tensor(torch.randn(4), 0.1, 0, torch.qint8)
    state = safetensors.torch.load_file(QUANTIZED / "fp8-blocks/model.safetensors")
    torch.save(state | {"own.weight": own}, tmp_path / "pytorch_model.bin")
    shutil.copy(QUANTIZED / "fp8-blocks/config.json", tmp_path)
    expected = tensor_loader.load(QUANTIZED / "fp8-blocks", dequantize=True) | {
        "own.weight": own.dequantize()
    }
    assert_same(tensor_loader.load(tmp_path, dequantize=True), expected)


def test_codes_of_a_folder_give_their_real_values_and_are_no_floats():
    weights = tensor_loader.open(QUANTIZED / "awq-gemm")
    codes = weights["mlp.up.qweight"]
    assert codes.dequantized().tobytes() == weights.dequantized()["mlp.up.weight"].tobytes()
    with pytest.raises(ValueError, match="dequantized"):
        codes.to("bfloat16")
    assert_same(torch.from_dlpack(codes.codes().to("float64")), torch.from_dlpack(codes).double())


def test_one_ranks_file_is_no_model():
    with pytest.warns(UserWarning, match="only a part"):
        weights = tensor_loader.open(FIXTURES / "split/meta-llama2/consolidated.01.pth")
    target = {name: torch.zeros(tensor.shape) for name, tensor in weights.items()}
    for use in (
        tensor_loader.Weights.state_dict,
        tensor_loader.load,
        lambda part: tensor_loader.load_into(target, part),
    ):
        with pytest.raises(ValueError, match="only a part"):
            use(weights)


def test_state_dict_warns_of_all_that_it_leaves_out_but_the_optimizer(saved):
    layer = {"fc.weight": torch.ones(2)}
    assert list(tensor_loader.load(saved({"state_dict": layer, "optimizer": layer}))) == ["fc.weight"]
    path = saved({"model": layer, "mean": torch.ones(2)})
    for use in (tensor_loader.load, lambda path: tensor_loader.load(tensor_loader.open(path).state_dict())):
        with pytest.warns(UserWarning, match="mean") as warned:
            assert list(use(path)) == ["fc.weight"]
        assert [each.filename for each in warned] == [__file__]
    with pytest.raises(ValueError, match="opt_350m"):
        tensor_loader.load(saved({"model": layer, "opt_350m": layer}))


def test_metadata_invents_no_tensor(tmp_path):
    safetensors.torch.save_file({"weight": torch.ones(2)}, tmp_path / "a.safetensors", {"pruned": "weight"})
    with pytest.warns(UserWarning, match="pruned"):
        assert list(tensor_loader.load(tmp_path / "a.safetensors")) == ["weight"]


def test_tie_that_is_only_noted_follows_the_steps(tmp_path):
    path = tmp_path / "a.safetensors"
    safetensors.torch.save_file({"embed.weight": torch.ones(2)}, path, {"head.weight": "embed.weight"})
    model = tensor_loader.open(path).filtered(lambda _: True).renamed(lambda name: f"net.{name}")
    assert sorted(tensor_loader.load(model)) == ["net.embed.weight", "net.head.weight"]


def test_folder_takes_the_layout_of_its_module():
    folder = FIXTURES / "architectures/mixtral"
    expected = safetensors.torch.load_file(folder.with_suffix(".module.safetensors"))
    assert_same(tensor_loader.load(tensor_loader.open(folder).in_layout("transformers")), expected)
    target = {name: torch.zeros_like(each) for name, each in expected.items()}
    assert tensor_loader.load_into(target, folder) == ([], [])
    assert_same(target, expected)


def test_codes_without_their_scales_come_with_a_warning():
    codes = tensor_loader.open(FIXTURES / "torch/quantized-torch2.pt").filtered(lambda name: name == "qint8")
    with pytest.warns(UserWarning, match="bare codes"):
        tensor_loader.load(codes)
