"""Small tokenizers that are built as the published ones are. Each function writes one into a folder."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import sentencepiece
import tokenizers
import transformers
from tokenizers import decoders, normalizers, pre_tokenizers, processors

from llama.texts import CHAT_TEMPLATE, TRAINING

Maker: TypeAlias = Callable[[Path, int], None]
"""Takes the folder, and the number of tokens to train."""

_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_REST = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = _ENDINGS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|" + _REST
QWEN2 = _ENDINGS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|" + _REST


def _train_bytes(size: int, pattern: str, ignores_merges: bool) -> Any:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=ignores_merges))
    cuts = pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([cuts, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([TRAINING], trainer)
    return tokenizer


def llama3(folder: Path, size: int) -> None:
    tokenizer, first = _train_bytes(size, LLAMA3, ignores_merges=True), "<|begin_of_text|>"
    tokenizer.add_special_tokens([first, "<|end_of_text|>", "<|eot_id|>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{first} $A",
        pair=f"{first} $A {first} $B",
        special_tokens=[(first, tokenizer.token_to_id(first))],
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=first, eos_token="<|eot_id|>", chat_template=CHAT_TEMPLATE
    ).save_pretrained(folder)


def qwen(folder: Path, size: int) -> None:
    tokenizer = _train_bytes(size, QWEN2, ignores_merges=False)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["<think>", "<|fim_prefix|>"])
    templates = {"default": CHAT_TEMPLATE, "tool_use": "tools\n" + CHAT_TEMPLATE}
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", pad_token="<|endoftext|>", chat_template=templates
    ).save_pretrained(folder)


def _train_pieces(folder: Path, size: int, **settings: Any) -> None:
    # Each character takes a token, so a tiny vocabulary has room for English only.
    model, lines = io.BytesIO(), TRAINING.splitlines()[: None if size > 512 else 1]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        byte_fallback=True,
        # The rest is left to the bytes.
        character_coverage=0.98,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        split_digits=True,
        num_threads=1,
        minloglevel=2,
        **settings,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())


def _save_as_published(tokenizer: Any, folder: Path, **settings: Any) -> None:
    """transformers 4 listed the added tokens in the settings too, which is where the converter looks."""
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    path = folder / "tokenizer_config.json"
    declared = {
        "added_tokens_decoder": {str(token.pop("id")): token for token in added},
        "add_bos_token": True,
    }
    path.write_text(json.dumps(json.loads(path.read_text()) | declared | settings))


def llama2(folder: Path, size: int) -> None:
    _train_pieces(folder, size)
    tokenizer = transformers.LlamaTokenizer.from_pretrained(folder, add_bos_token=True, legacy=True)
    tokenizer.add_special_tokens({"extra_special_tokens": ["[INST]"]})
    _save_as_published(tokenizer, folder, legacy=True)


def llama2_without_pieces(folder: Path, size: int) -> None:
    """As transformers 5 saves it."""
    llama2(folder, size)
    (folder / "tokenizer.model").unlink()


def phi3(folder: Path, size: int) -> None:
    _train_pieces(folder, size)
    tokenizer = transformers.LlamaTokenizer.from_pretrained(folder, add_bos_token=True, legacy=True)
    stripping = [tokenizers.AddedToken(text, rstrip=True, special=True) for text in ("<|end|>", "</s>")]
    tokenizer.add_special_tokens({"eos_token": "<|endoftext|>", "extra_special_tokens": stripping})
    _save_as_published(tokenizer, folder, legacy=True)


def gemma(folder: Path, size: int) -> None:
    ids = {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "bos_piece": "<bos>", "eos_piece": "<eos>"}
    own = ["<mask>", "<start_of_turn>", "<end_of_turn>", "\n", "\n\n", "▁▁", "▁▁▁▁"]
    _train_pieces(folder, size, add_dummy_prefix=False, user_defined_symbols=own, **ids)
    tokenizer = transformers.GemmaTokenizer.from_pretrained(folder, add_bos_token=True)
    tokenizer.add_tokens([tokenizers.AddedToken(text, normalized=False) for text in own[1:]])
    _save_as_published(tokenizer, folder)
