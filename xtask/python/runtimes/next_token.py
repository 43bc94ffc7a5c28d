"""Compares the logits of candle's GGUF example with those of transformers, on the same quantized weights."""

import argparse
import json
import os
import subprocess
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub
import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "The capital of France is"
# By the end of a tensor's name. The other matrices are Q8_0.
SCHEMES = {"attn_q": "Q5_0", "attn_k": "Q5_1", "ffn_gate": "Q4_0", "ffn_up": "Q4_1"}
# candle rounds each layer's input to 8 bits, unless it is told to dequantize the weights instead.
TOLERANCES = {"1": 1e-3, "0": 1.0}


def quantize(model: Any, path: Path) -> None:
    """Writes the model as llama.cpp would, and leaves it with the values that the blocks stand for."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, parameter in model.named_parameters():
        name, values = names.get_name(key.removesuffix(".weight")), parameter.detach().numpy()
        kind = name.rpartition(".")[2]
        scheme = gguf.GGMLQuantizationType[SCHEMES.get(kind, "Q8_0") if values.ndim == 2 else "F32"]
        blocks = gguf.quantize(values, scheme)
        values[...] = gguf.dequantize(blocks, scheme)
        if kind in ("attn_q", "attn_k"):
            # transformers rotates a head's two halves against each other, and llama.cpp neighbouring rows.
            blocks = (
                blocks.reshape(-1, 2, config.head_dim // 2, blocks.shape[1])
                .swapaxes(1, 2)
                .reshape(blocks.shape)
            )
        writer.add_tensor(f"{name}.weight", blocks, raw_dtype=scheme)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", type=Path)
    parser.add_argument("scratch", type=Path, help="an empty folder")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    path = options.scratch / "model.gguf"
    quantize(model, path)
    with torch.no_grad():
        expected = model(
            **transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt")
        ).logits[0, -1]

    command = [options.example, path, huggingface_hub.hf_hub_download(MODEL, "tokenizer.json"), TEXT]
    for dequantize, tolerance in TOLERANCES.items():
        output = subprocess.check_output(command, env=os.environ | {"CANDLE_DEQUANTIZE_ALL": dequantize})
        found = [json.loads(line) for line in output.splitlines()]
        difference = max(abs(each["logit"] - expected[each["token"]]) for each in found)
        print(f"CANDLE_DEQUANTIZE_ALL={dequantize}: {found[0]['text']!r}; logits within {difference:.2g}")
        if found[0]["token"] != expected.argmax() or not difference <= tolerance:
            raise SystemExit(f"transformers gives {expected.topk(len(found))}, and the example {found}")


if __name__ == "__main__":
    main()
