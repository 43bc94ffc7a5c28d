"""Merges trained PEFT adapters into real models, and checks the folders that result in transformers."""

import argparse
from pathlib import Path
from typing import Any

import huggingface_hub
import peft
import torch
import transformers

from command import Command, Mismatch

TEXT = "A training run leaves its weights in pieces, and somebody has to put them together."
# Each with the type to merge into, and the adapter's settings.
CASES: list[tuple[str, str, dict[str, Any]]] = [
    ("distilbert/distilgpt2", "float32", {"fan_in_fan_out": True, "use_dora": True}),
    ("HuggingFaceTB/SmolLM2-135M-Instruct", "float32", {"modules_to_save": ["lm_head"]}),
    ("HuggingFaceTB/SmolLM2-135M-Instruct", "bfloat16", {"use_rslora": True}),
]


def logits(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        found: torch.Tensor = model.eval()(tokens).logits
    return found


def train(model: Any, tokens: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW([values for values in model.parameters() if values.requires_grad], lr=1e-3)
    for _ in range(2):
        optimizer.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()


def check(command: Command, folder: Path, name: str, dtype: str, settings: dict[str, Any]) -> None:
    base = huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    tokens = transformers.AutoTokenizer.from_pretrained(base)(TEXT, return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    untrained = logits(model, tokens)
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear", **settings))
    train(tuned, tokens)
    tuned.save_pretrained(str(folder / "adapter"))
    command.run("convert", base, f"{folder}/model/", "--lora", folder / "adapter", "--dtype", dtype)

    merged, loading = transformers.AutoModelForCausalLM.from_pretrained(
        folder / "model", dtype=torch.float32, output_loading_info=True
    )
    if any(loading.values()):
        raise Mismatch(f"{name}: transformers reports {loading}")
    ours = transformers.AutoTokenizer.from_pretrained(folder / "model")(TEXT, return_tensors="pt").input_ids
    # Both models compute in float32, so that only the rounding of the weights can differ.
    reference = tuned.merge_and_unload()
    for values in reference.parameters():
        values.data = values.data.to(getattr(torch, dtype)).float()
    expected = logits(reference, tokens)
    error, effect = ((found - expected).abs().max() for found in (logits(merged, ours), untrained))
    print(f"{name} in {dtype}: the logits differ from PEFT's by {error:.2g}; the base's by {effect:.2g}")
    if not error < effect / 1000:
        raise Mismatch(f"{name}: the logits are not PEFT's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("scratch", type=Path, help="an empty folder")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    for number, case in enumerate(CASES):
        check(Command(options.command), options.scratch / str(number), *case)


if __name__ == "__main__":
    main()
