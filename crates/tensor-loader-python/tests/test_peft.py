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


def test_adapter_before_its_base_says_which_comes_first(base, trained, tmp_path):
    with pytest.raises(tensor_loader.MismatchError, match="fill the base first"):
        tensor_loader.load_into(adapted(on_meta(base)), tmp_path / "adapter")


@pytest.mark.parametrize(
    "add", [lambda config, model: model.add_adapter(config), peft.inject_adapter_in_model]
)
def test_adapter_fills_a_model_that_no_peft_model_wraps(base, tmp_path, add):
    config = peft.LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
    source = peft.get_peft_model(copy.deepcopy(base), copy.deepcopy(config)).eval()
    source.save_pretrained(tmp_path / "adapter")
    add(config, base)
    assert tensor_loader.load_into(base, tmp_path / "adapter") == ([], [])
    assert_same(logits(base.eval()), logits(source))


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("build", [on_meta, lambda model: type(model)(model.config)])
def test_trainable_tokens_follow_the_rows_of_the_base(tmp_path, saved, build, is_tied):
    def with_tokens(model):
        config = peft.LoraConfig(r=2, target_modules=["q_proj"], trainable_token_indices=[17, 3])
        return peft.get_peft_model(model, config).eval()

    base = mixtral(tie_word_embeddings=is_tied)
    base.save_pretrained(tmp_path / "base")
    source = with_tokens(copy.deepcopy(base))
    for parameter in filter(lambda each: each.requires_grad, source.parameters()):
        parameter.data.normal_()
    source.save_pretrained(tmp_path / "adapter")

    in_turn, at_once = with_tokens(build(base)), with_tokens(build(base))
    assert tensor_loader.load_into(in_turn, tmp_path / "base") == ([], [])
    assert_same(logits(in_turn), logits(base))
    for model, path in ((in_turn, tmp_path / "adapter"), (at_once, saved(source.state_dict()))):
        assert tensor_loader.load_into(model, path) == ([], [])
        assert_same(logits(model), logits(source))
        assert_same(dict(model.named_buffers()), dict(source.named_buffers()))


@pytest.mark.filterwarnings("ignore:computed again")
@pytest.mark.parametrize("garbage", [0, 0.5, torch.nan])
def test_adapter_that_to_empty_left_without_values_is_missing(base, trained, tmp_path, garbage):
    model = adapted(on_meta(base)).to_empty(device="cpu")
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data.fill_(garbage)
    with pytest.raises(tensor_loader.MismatchError, match=r"(?s)missing.*lora_B.*to_empty"):
        tensor_loader.load_into(model, tmp_path / "base")
    tensor_loader.load_into(model, tmp_path / "base", strict=False)
    tensor_loader.load_into(model, tmp_path / "adapter")
    assert_same(logits(model), logits(trained))
