"""A Llama of 453 million random weights with a real tokenizer, and a wider one of ten times as many zeros."""

import json
import math
import shutil
import struct
from pathlib import Path

from compare.suite import Inputs

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOCABULARY, HEAD = 49152, 128
USUAL, TENFOLD = "llama", "tenfold"
# The width, that of the MLP, the heads of the keys, and the layers.
SIZES = {USUAL: (1536, 4096, 4, 15), TENFOLD: (4096, 14336, 8, 20)}


def shapes(width: int, inner: int, key_heads: int, layers: int) -> dict[str, list[int]]:
    layer = {
        "input_layernorm": [width],
        "post_attention_layernorm": [width],
        **{f"self_attn.{name}_proj": [width, width] for name in "qo"},
        **{f"self_attn.{name}_proj": [key_heads * HEAD, width] for name in "kv"},
        **{f"mlp.{name}_proj": [inner, width] for name in ("gate", "up")},
        "mlp.down_proj": [width, inner],
    }
    within = {f"layers.{number}.{name}": shape for number in range(layers) for name, shape in layer.items()}
    whole = {"embed_tokens": [VOCABULARY, width], **within, "norm": [width]}
    return {f"model.{name}.weight": shape for name, shape in whole.items()}


def write_weights(path: Path, tensors: dict[str, list[int]], is_sparse: bool) -> None:
    import torch

    entries, end = {}, 0
    for name, shape in tensors.items():
        start, end = end, end + 2 * math.prod(shape)
        entries[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    torch.manual_seed(0)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for shape in [] if is_sparse else tensors.values():
            file.write((torch.randn(shape) / 32).bfloat16().view(torch.uint8).numpy().data)
        file.truncate(8 + len(header) + end)


def write(inputs: Path) -> None:
    import huggingface_hub

    for name, (width, inner, key_heads, layers) in SIZES.items():
        (folder := inputs / name).mkdir()
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json"):
            shutil.copyfile(huggingface_hub.hf_hub_download(TOKENIZER, file), folder / file)
        config = json.loads((folder / "config.json").read_text()) | {
            "hidden_size": width,
            "intermediate_size": inner,
            "num_attention_heads": width // HEAD,
            "num_key_value_heads": key_heads,
            "num_hidden_layers": layers,
        }
        (folder / "config.json").write_text(json.dumps(config))
        write_weights(folder / "model.safetensors", shapes(*SIZES[name]), name == TENFOLD)


INPUTS = Inputs("plain-llama", write)
