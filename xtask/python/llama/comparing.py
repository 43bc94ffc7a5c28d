"""Asks llama.cpp about a GGUF model, and compares it with another."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import numpy.typing as npt

import llama_programs
from command import Mismatch

# The converter guesses these from the folder's name and the model card.
DESCRIPTIVE = ("name", "basename", "finetune", "version", "organization", "license", "tags", "languages")


def _settings(reader: Any) -> dict[str, Any]:
    described = ("GGUF.", "general.base_model", *(f"general.{key}" for key in DESCRIPTIVE))
    fields = (field for field in reader.fields.values() if not field.name.startswith(described))
    return {field.name: (field.types, field.contents()) for field in fields}


def require_same(ours: Path, theirs: Path, differing: tuple[str, ...] = ()) -> str:
    """Tensors must have the same bytes, and keys the same types and values. Says what was compared."""
    readers = [gguf.GGUFReader(path) for path in (ours, theirs)]
    tensors = [
        {each.name: (each.tensor_type, each.data.shape, each.data.tobytes()) for each in reader.tensors}
        for reader in readers
    ]
    if wrong := [name for name in tensors[0] | tensors[1] if tensors[0].get(name) != tensors[1].get(name)]:
        raise Mismatch(f"these tensors are not the converter's: {wrong[:5]}")
    found, expected = map(_settings, readers)
    keys = [key for key in found | expected if not key.endswith(differing)]
    if wrong := [key for key in keys if found.get(key) != expected.get(key)]:
        lines = (f"\n{key}: {found.get(key)!s:.200}, not {expected.get(key)!s:.200}" for key in wrong)
        raise Mismatch("these keys are not the converter's:" + "".join(lines))
    return f"{len(tensors[0])} tensors and {len(keys)} keys are the converter's"


def tokens(model: Path, text: str) -> list[int]:
    printed = llama_programs.run("llama-tokenize", "-m", model, "--ids", "--no-escape", "-p", text)
    return list(json.loads(printed))


def require_tokens(about: str, found: list[int], expected: list[int]) -> None:
    if found != expected:
        at = next((at for at, pair in enumerate(zip(found, expected, strict=False)) if len(set(pair)) > 1), 0)
        raise Mismatch(f"{about} gives {found[at : at + 8]} from token {at}, not {expected[at : at + 8]}")


def last_logits(model: Path, text: str) -> npt.NDArray[np.float32]:
    folder = model.with_suffix(".logits")
    exact = ("--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32")
    saving = ("--save-logits", "--logits-output-dir", folder)
    llama_programs.run("llama-debug", "-m", model, "-c", "256", "-t", "1", "-p", text, *exact, *saving)
    return np.fromfile(folder / f"llamacpp-{model.stem}.bin", np.float32)
