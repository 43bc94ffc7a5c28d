"""Takes the published vocabularies of llama.cpp's own tests to a folder, and from there to GGUF again.

Each comes with texts, and with the tokens that the original tokenizer gave for them.
"""

import json
import shutil
from pathlib import Path

import transformers

import llama_converter
from command import Command
from llama import comparing
from llama.texts import SAMPLE

NAMES = ("llama-bpe", "llama-spm", "phi-3", "qwen2")


def _give_weights(folder: Path) -> None:
    """Replaces the model by the smallest that has its vocabulary."""
    sizes = {"hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1}
    count = len(transformers.AutoTokenizer.from_pretrained(folder))
    config = transformers.LlamaConfig(vocab_size=count, tie_word_embeddings=True, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def check(command: Command, scratch: Path) -> None:
    for name in NAMES:
        source, folder = llama_converter.fetch() / f"models/ggml-vocab-{name}.gguf", scratch / name
        command.run("convert", source, f"{folder}/")
        texts = Path(f"{source}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
        lines = Path(f"{source}.out").read_text().splitlines()
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        for text, line in zip(texts, lines, strict=True):
            found = tokenizer(text, add_special_tokens=False).input_ids
            comparing.require_tokens(f"{name} for {json.dumps(text)}", found, list(map(int, line.split())))

        _give_weights(folder)
        command.run("convert", folder, again := scratch / f"{name}.gguf")
        text = SAMPLE + "".join(texts)
        comparing.require_tokens(name, comparing.tokens(again, text), comparing.tokens(source, text))
        shutil.rmtree(folder)
        print(f"{name}: the original tokens for {len(texts)} texts, in transformers and in llama.cpp again")
