import copy

import peft
import pytest
import torch

import tensor_loader
from support import assert_same, mixtral, on_meta

TOKENS = torch.tensor([[5, 17, 3, 40, 8]])


def adapted(model, **settings):
    settings = {"target_modules": ["q_proj", "o_proj"], "modules_to_save": ["lm_head"]} | settings
    config = peft.LoraConfig(r=2, target_parameters=["mlp.experts.down_proj"], **settings)
    return peft.get_peft_model(model, config).eval()


def logits(model):
    return model(input_ids=TOKENS).logits


@pytest.fixture
def base(tmp_path):
    model = mixtral()
    model.save_pretrained(tmp_path / "base")
    return model


@pytest.fixture
def trained(base, tmp_path):
    model = adapted(copy.deepcopy(base))
    for parameter in filter(lambda each: each.requires_grad, model.parameters()):
        parameter.data.normal_()
    model.save_pretrained(tmp_path / "adapter")
    return model


@pytest.mark.parametrize("build", [on_meta, lambda _: mixtral()])
def test_base_and_adapter_are_filled_in_turn(base, trained, tmp_path, build):
    model = adapted(build(base))
    assert tensor_loader.load_into(model, tmp_path / "base") == ([], [])
    assert_same(logits(model), logits(base))
    assert all(each.any() for name, each in model.named_parameters() if "lora_A" in name)
    for source in ("adapter", "base"):
        assert tensor_loader.load_into(model, tmp_path / source) == ([], [])
        assert_same(model.state_dict(), trained.state_dict())


def test_state_dict_of_a_run_fills_both(base, trained, saved):
    model = adapted(on_meta(base))
    assert tensor_loader.load_into(model, saved(trained.state_dict())) == ([], [])
    assert_same(logits(model), logits(trained))


def test_adapter_alone_does_not_fill_a_base_without_memory(base, trained, tmp_path):
    with pytest.raises(tensor_loader.MismatchError, match=r"missing.*embed_tokens"):
        tensor_loader.load_into(adapted(on_meta(base)), tmp_path / "adapter")


def test_what_an_adapter_derived_from_the_old_base_is_missing(base, tmp_path):
    model = peft.get_peft_model(mixtral(), peft.LoraConfig(r=2, target_modules=["q_proj"], use_dora=True))
    with pytest.raises(tensor_loader.MismatchError, match=r"missing.*magnitude"):
        tensor_loader.load_into(model, tmp_path / "base")
