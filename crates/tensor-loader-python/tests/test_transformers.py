import copy

import accelerate
import huggingface_hub
import pytest
import safetensors.torch
import torch
import transformers

import tensor_loader
from support import assert_same, mixtral, on_meta

pytestmark = pytest.mark.filterwarnings("error::UserWarning:test_transformers")

TOKENS = torch.tensor([[5, 17, 3, 40, 8]])


@pytest.mark.parametrize("saved_class", [transformers.GPT2Model, transformers.GPT2LMHeadModel])
@pytest.mark.parametrize("model_class", [transformers.GPT2Model, transformers.GPT2LMHeadModel])
def test_model_is_filled_with_or_without_its_head(tmp_path, saved_class, model_class):
    config = transformers.GPT2Config(
        vocab_size=50, n_embd=8, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
    saved_class(config).save_pretrained(tmp_path, max_shard_size="20kB")
    model = model_class(config).eval()
    assert tensor_loader.load_into(model, tmp_path) == ([], [])
    assert_same(model(TOKENS)[0], model_class.from_pretrained(tmp_path)(TOKENS)[0])


def test_gpt2_gives_the_logits_of_transformers_exactly(request):
    if not request.config.getoption("--downloads"):
        pytest.skip("needs --downloads")
    reference = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
    model = transformers.GPT2LMHeadModel(reference.config).eval()
    tensor_loader.load_into(
        model, huggingface_hub.hf_hub_download("openai-community/gpt2", "model.safetensors")
    )
    assert_same(model(TOKENS).logits, reference(TOKENS).logits)


def assert_same_model(found, expected):
    assert_same(found.state_dict(), expected.state_dict())
    assert_same(found(TOKENS).logits, expected(TOKENS).logits)


def edit(folder, change):
    state = safetensors.torch.load_file(folder / "model.safetensors")
    state = {name: each.clone() for name, each in change(state).items()}
    safetensors.torch.save_file(state, folder / "model.safetensors", {"format": "pt"})


@pytest.fixture
def tied(tmp_path):
    model = mixtral(tie_word_embeddings=True)
    model.save_pretrained(tmp_path)
    return model


def with_empty_weights(model):
    with accelerate.init_empty_weights():
        return type(model)(model.config).eval()


@pytest.mark.parametrize(
    "build", [on_meta, with_empty_weights, lambda model: type(model)(model.config).eval()]
)
def test_experts_are_stacked_ties_kept_and_buffers_computed(tied, tmp_path, build):
    for source in (tmp_path, tmp_path / "model.safetensors", tied.state_dict()):
        model = build(tied)
        assert tensor_loader.load_into(model, source) == ([], [])
        assert_same_model(model, tied)
        assert model.lm_head.weight is model.model.embed_tokens.weight


def test_ties_and_buffers_that_to_empty_broke_are_mended(tied, tmp_path):
    model = on_meta(tied).to_empty(device="cpu")
    model.model.rotary_emb.inv_freq.fill_(7)
    with pytest.warns(UserWarning, match="computed again.*inv_freq"):
        assert tensor_loader.load_into(model, tmp_path) == ([], [])
    assert_same_model(model, tied)
    assert model.lm_head.weight is model.model.embed_tokens.weight


def test_buffers_come_from_the_constructor_if_nothing_else_computes_them(tied, tmp_path, monkeypatch):
    monkeypatch.setattr(type(tied.model), "_init_weights", lambda *_: None)
    monkeypatch.setattr(type(tied), "_init_weights", lambda *_: None)
    model = on_meta(tied)
    tensor_loader.load_into(model, tmp_path)
    assert_same_model(model, tied)


def test_model_within_another_module_is_mended_too(tied):
    holder = torch.nn.ModuleDict({"net": on_meta(tied)})
    state = {f"net.{name}": each for name, each in tied.state_dict().items() if name != "lm_head.weight"}
    assert tensor_loader.load_into(holder, state) == ([], [])
    assert_same_model(holder["net"], tied)


def test_head_with_values_of_its_own_is_untied_as_by_from_pretrained(tied, tmp_path):
    edit(tmp_path, lambda state: state | {"lm_head.weight": torch.randn(50, 8)})
    for model in (on_meta(tied), tied):
        with pytest.warns(UserWarning, match="no longer tied.*lm_head"):
            tensor_loader.load_into(model, tmp_path)
        assert_same_model(model, type(tied).from_pretrained(tmp_path))


@pytest.mark.parametrize("lost", ["experts.3.w1.weight", "experts.3.w2.weight", "w3.weight"])
def test_lost_expert_is_refused(tied, tmp_path, lost):
    edit(tmp_path, lambda state: {name: each for name, each in state.items() if not name.endswith(lost)})
    with pytest.raises(tensor_loader.MismatchError, match=r"misshapen.*layers\.0\.mlp\.experts"):
        tensor_loader.load_into(on_meta(tied), tmp_path, strict=False)


def test_old_names_and_saved_buffers_of_an_early_upload(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    source = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=50, **sizes)).eval()
    for parameter in source.parameters():
        parameter.data.normal_()
    source.save_pretrained(tmp_path)
    edit(
        tmp_path,
        lambda state: (
            {"bert.embeddings.position_ids": torch.arange(512)[None]}
            | {
                name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): state[name]
                for name in state
            }
        ),
    )
    model = on_meta(source)
    assert tensor_loader.load_into(model, tmp_path) == ([], [])
    assert_same_model(model, source)


def test_new_head_on_the_meta_device_is_initialized_and_reported(tied, tmp_path):
    with torch.device("meta"):
        model = transformers.MixtralForSequenceClassification(tied.config)
    assert tensor_loader.load_into(model, tmp_path, strict=False) == (["score.weight"], [])
    assert 0 < model.score.weight.abs().max() < 0.2


def test_new_memory_is_float32_where_from_pretrained_keeps_that(tmp_path):
    config = transformers.T5Config(vocab_size=50, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    source = transformers.T5ForConditionalGeneration(config)
    source.save_pretrained(tmp_path)
    model = on_meta(source).half()
    tensor_loader.load_into(model, tmp_path)
    assert_same(model.state_dict(), type(source).from_pretrained(tmp_path, dtype=torch.float16).state_dict())
    assert {each.dtype for each in model.parameters()} == {torch.float16, torch.float32}


@pytest.mark.parametrize(
    ("convert", "is_lazy"),
    [
        (lambda a: torch.cat(torch.stack([a, a.double()], -1).chunk(3, 1)[::-1], -2), True),
        (lambda a: a.view(2, 2, -1).transpose(1, 2).reshape(-1).contiguous(), True),
        (lambda a: a.T.unflatten(0, (-1, 2))[1:, None, -1].squeeze(1).half(), True),
        (lambda a: torch.stack(a.split([1, 3])[1].t().unbind(1)).squeeze(), True),
        (lambda a: torch.cat([a[:, [0, 3]] * 2, a], 1), False),
        (lambda a: a.view(torch.int32), False),
    ],
)
def test_traced_tensor_gives_what_pytorch_gives(saved, convert, is_lazy):
    from tensor_loader._modules.traced import Traced, lazy

    values = torch.randn(4, 6)
    result = convert(Traced(tensor_loader.open(saved({"a": values}))["a"]))
    assert_same(torch.from_dlpack(lazy(result)), convert(values))
    assert isinstance(result, Traced) or not is_lazy


def test_name_that_only_a_tie_supplies_is_not_unexpected(tmp_path):
    config = transformers.T5Config(vocab_size=50, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    transformers.T5ForConditionalGeneration(config).save_pretrained(tmp_path)
    expected = transformers.T5EncoderModel.from_pretrained(tmp_path)
    model = on_meta(expected)
    assert tensor_loader.load_into(model, tmp_path) == ([], [])
    assert_same(model.state_dict(), expected.state_dict())


def test_dict_gets_the_tied_names_that_the_file_leaves_out(tmp_path):
    source = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=50, n_embd=8, n_layer=1, n_head=2)
    )
    source.save_pretrained(tmp_path)
    state = {name: torch.zeros_like(each) for name, each in source.state_dict().items()}
    assert tensor_loader.load_into(state, tmp_path) == ([], [])
    assert_same(state, source.state_dict())


@pytest.mark.filterwarnings("ignore:computed again")
def test_new_head_is_initialized_after_to_empty_and_otherwise_kept(tied, tmp_path):
    working = transformers.MixtralForSequenceClassification(tied.config)
    model = on_meta(working).to_empty(device="cpu")
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data.fill_(7)
    with pytest.warns(UserWarning, match="initialized.*score"):
        assert tensor_loader.load_into(model, tmp_path, strict=False) == (["score.weight"], [])
    assert 0 < model.score.weight.abs().max() < 0.2

    head = working.score.weight.clone()
    for model in (copy.deepcopy(working), working):
        tensor_loader.load_into(model, tmp_path, strict=False)
        assert_same(model.score.weight, head)


def test_buffer_that_was_changed_in_a_working_model_is_kept(tied, tmp_path):
    for model in (tied, type(tied).from_pretrained(tmp_path)):
        rotary = model.model.rotary_emb
        rotary.inv_freq = rotary.inv_freq / 4
        expected = rotary.inv_freq.clone()
        with pytest.warns(UserWarning, match="left as they are.*inv_freq"):
            tensor_loader.load_into(model, tmp_path)
        assert_same(rotary.inv_freq, expected)


def test_computing_buffers_leaves_the_generator_alone(tied, tmp_path, monkeypatch):
    model = on_meta(tied)
    for kind in (type(tied), type(tied.model)):
        monkeypatch.setattr(kind, "_init_weights", lambda *_: torch.rand(1))
    before = torch.get_rng_state()
    tensor_loader.load_into(model, tmp_path)
    assert_same(torch.get_rng_state(), before)
