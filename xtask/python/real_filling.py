"""Fills published models on the meta device, and holds them to the outputs of `from_pretrained`."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers

import python_package


def text() -> dict[str, Any]:
    return {"input_ids": torch.randint(5, 20000, (1, 24))}


def image() -> dict[str, Any]:
    return {"pixel_values": torch.randn(1, 3, 224, 224)}


def decoded() -> dict[str, Any]:
    return {"decoder_input_ids": text()["input_ids"]}


# Each with its class, and what makes its inputs.
MODELS: dict[str, tuple[str, Callable[[], dict[str, Any]]]] = {
    "google-bert/bert-base-uncased": ("BertForMaskedLM", text),
    "google/vit-base-patch16-224": ("ViTForImageClassification", image),
    "facebook/dinov2-small": ("Dinov2Model", image),
    "facebook/detr-resnet-50": ("DetrForObjectDetection", image),
    "facebook/wav2vec2-base-960h": ("Wav2Vec2ForCTC", lambda: {"input_values": torch.randn(1, 8000)}),
    "sentence-transformers/all-MiniLM-L6-v2": ("BertModel", text),
    "google-t5/t5-small": ("T5ForConditionalGeneration", lambda: text() | decoded()),
    "openai/whisper-tiny": (
        "WhisperForConditionalGeneration",
        lambda: {"input_features": torch.randn(1, 80, 3000)} | decoded(),
    ),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("LlamaForCausalLM", text),
}


def complaints(name: str) -> list[str]:
    import tensor_loader

    class_name, make_inputs = MODELS[name]
    kind = getattr(transformers, class_name)
    folder = huggingface_hub.snapshot_download(name, allow_patterns=["config.json", "model.safetensors"])
    reference, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    with torch.device("meta"):
        model = kind(reference.config).eval()
    # Some of these files have a second head, or lack a tensor that only training uses.
    keys = tensor_loader.load_into(model, folder, strict=False)._asdict()
    found = [
        f"{len(names)} {kind_of_key}, where transformers has {len(report[kind_of_key])}: {names[:3]}"
        for kind_of_key, names in keys.items()
        if len(names) > len(report[kind_of_key])
    ]
    inputs = make_inputs()
    with torch.no_grad():
        ours, theirs = model(**inputs)[0], reference(**inputs)[0]
    if not torch.equal(ours, theirs):
        found.append(f"the outputs differ by up to {(ours - theirs).abs().max()}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, help="a folder to build the package into; else it is imported")
    if folder := parser.parse_args().build:
        python_package.install(folder, "dev")
        sys.path.insert(0, str(folder))
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    torch.manual_seed(0)
    failed = False
    for name in MODELS:
        found = complaints(name)
        print(f"{name}: {'; '.join(found) or 'the same outputs, bit for bit'}")
        failed |= bool(found)
    sys.exit(failed)


if __name__ == "__main__":
    main()
