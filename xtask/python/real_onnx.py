"""Compares what the command reads and dequantizes with `onnx`, on published models."""

import argparse
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

import onnx_oracle
from command import Command, Mismatch
from contents import Array

MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"
PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


def check_reading(command: Command, repository: str, file: str) -> tuple[Path, dict[str, Array]]:
    path = Path(hf_hub_download(repository, file))
    listing = onnx_oracle.read(path)
    command.check(path, listing.contents)
    print(f"{repository}/{file}: {len(listing.arrays)} tensors equal those of onnx")
    return path, listing.arrays


def transposed_by_quantizer(path: Path) -> set[str]:
    """Those are the weights of an LSTM, and of a `Gemm` that it turns into a `MatMul`."""
    names = set()
    for node in onnx.load(path).graph.node:
        if node.op_type == "LSTM":
            names.update(node.input[1:3])
        elif node.op_type == "Gemm" and any(each.name == "transB" and each.i for each in node.attribute):
            names.add(node.input[1])
    return names


def check_quantized(command: Command, repository: str, scratch: Path) -> None:
    source, floats = check_reading(command, repository, "onnx/model.onnx")
    transposed = transposed_by_quantizer(source)
    path, stored = check_reading(command, repository, "onnx/model_quantized.onnx")
    target = scratch / f"{repository.split('/')[1]}.npz"
    # No name in a zip may start with a slash.
    command.run("convert", path, target, "--dequantize", "--rename", "^/=")
    written, errors = np.load(target), []
    real = {name: written[name.removeprefix("/")] for name in stored if name.removeprefix("/") in written}
    for name in (name for name in stored if name.endswith("_quantized")):
        stem = name.removesuffix("_quantized")
        if real[name].dtype != np.float32 or {f"{stem}_scale", f"{stem}_zero_point"} & set(real):
            raise Mismatch(f"{name!r} is not dequantized, or has kept its parts")
        if stem in floats and f"{stem}_scale" in stored:
            original = floats[stem].swapaxes(-1, -2) if stem in transposed else floats[stem]
            step = stored[f"{stem}_scale"]
            step = step if step.ndim == 0 or original.ndim == 2 else step.max()
            errors.append(float((np.abs(real[name] - original) / step).max()))
    # Rounding costs half a step. At the ends of the range, that of the zero point adds as much.
    if not errors or max(errors) > 1.001:
        raise Mismatch(f"{repository} dequantizes to {max(errors, default=None)} steps from its floats")
    print(f"{repository}: {len(errors)} weights dequantize to within {max(errors):.3f} steps of the floats")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("scratch", type=Path)
    options = parser.parse_args()
    command = Command(options.command)
    check_quantized(command, MINILM, options.scratch)
    check_quantized(command, KOKORO, options.scratch)
    check_reading(command, *PIPER)


main()
