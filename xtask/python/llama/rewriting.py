"""Holds the command to llama.cpp and the `gguf` package, on a real model that llama.cpp has quantized."""

import filecmp
from pathlib import Path

import gguf
import safetensors

import llama_converter
import llama_programs
from command import Command, Mismatch
from llama.published import download

PROMPT = "The three largest cities of France are"


def completion(model: Path) -> str:
    """Each token is the likeliest, so the text depends on the weights alone."""
    return llama_programs.run("llama-simple", "-m", model, "-n", "32", PROMPT)


def check_values(command: Command, model: Path) -> None:
    target = model.with_suffix(".safetensors")
    command.run("convert", model, target, "--dequantize", "--dtype", "float32")
    tensors = gguf.GGUFReader(model).tensors
    with safetensors.safe_open(target, "numpy") as ours:
        if set(ours.keys()) != {tensor.name for tensor in tensors}:
            raise Mismatch(f"{model.name}: the names differ")
        for tensor in tensors:
            found, expected = ours.get_tensor(tensor.name), gguf.dequantize(tensor.data, tensor.tensor_type)
            if found.shape != expected.shape or found.tobytes() != expected.tobytes():
                raise Mismatch(f"{model.name}: the values of {tensor.name} differ")
    target.unlink()
    types = ", ".join(sorted({tensor.tensor_type.name for tensor in tensors}))
    print(f"{model.name}: {len(tensors)} tensors in {types} have the bits of the gguf package")


def check_rewriting(command: Command, model: Path) -> None:
    text = completion(model)
    print(f"{model.name}: llama.cpp prints {text!r}")

    def convert(source: Path, name: str, *flags: str) -> Path:
        """The only or first file of the result."""
        command.run("convert", source, model.with_name(f"{name}.gguf"), *flags)
        return min(model.parent.glob(f"{name}*.gguf"))

    parts = convert(model, "split", "--max-shard-size", "30MB")
    merged = convert(max(model.parent.glob("split-*.gguf")), "merged")
    if not filecmp.cmp(merged, model, shallow=False):
        raise Mismatch("splitting and merging changed the file")
    llama_programs.run("llama-gguf-split", "--merge", parts, merged_by_them := model.with_name("joined.gguf"))
    llama_programs.run("llama-gguf-split", "--split-max-tensors", "100", model, model.with_name("cut"))
    renamed = convert(model, "renamed", "--rename", "^blk=layer")
    for about, result in {
        "split by us": parts,
        "split and merged by us": merged,
        "split by us and merged by llama.cpp": merged_by_them,
        "split by llama.cpp and merged by us": convert(min(model.parent.glob("cut-*.gguf")), "mended"),
        "renamed and renamed back": convert(renamed, "restored", "--rename", "^layer=blk"),
        "filtered": convert(
            model, "filtered", "--filter", "blk.*", "--filter", "*_norm.weight", "--filter", "token*"
        ),
    }.items():
        if (found := completion(result)) != text:
            raise Mismatch(f"{about}, the model prints {found!r}")
        print(f"{about}: the same text")
    # Products with plain numbers round differently, so this text may differ.
    plain = convert(model, "plain", "--dequantize", "--dtype", "float16")
    print(f"dequantized to float16: llama.cpp prints {completion(plain)!r}")


def check(command: Command, scratch: Path) -> None:
    original = scratch / "F16.gguf"
    llama_converter.convert(download(), original, "F16")
    for mixture in ("Q2_K", "Q4_K_M"):
        model = scratch / f"{mixture}.gguf"
        llama_programs.run("llama-quantize", original, model, mixture)
        check_values(command, model)
    check_rewriting(command, model)
