import huggingface_hub
import pytest
import torch
import transformers

import tensor_loader
from support import assert_same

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
