"""Checks quantizing and dequantizing against CTranslate2 itself, on openai/whisper-tiny.

Needs ctranslate2, transformers, torch and safetensors. The converter's models are kept in WORK_FOLDER, so
only the first run downloads anything.
"""

import argparse
import filecmp
import pathlib
import struct
import subprocess
import sys
import tempfile
from typing import Any

import ctranslate2
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

MODEL = "openai/whisper-tiny"
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
CONVOLUTIONS = ["encoder/conv1/weight", "encoder/conv2/weight"]
DTYPES = ["<f4", "i1", "<i2", "<i4"]
# Half a step, and the rounding of one float32 product and one quotient of up to 127 steps each.
TOLERANCE = 0.5 + 127 * 2.0**-23


def require(condition: bool, failure: str) -> None:
    if not condition:
        sys.exit(f"failed: {failure}")


def official(work: pathlib.Path, mode: str) -> pathlib.Path:
    """The folder that CTranslate2's converter writes for this mode."""
    folder = work / mode
    if not folder.exists():
        # An interrupted conversion must not be taken for a cached one.
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            staged = pathlib.Path(scratch, mode)
            ctranslate2.converters.TransformersConverter(MODEL).convert(str(staged), quantization=mode)
            staged.rename(folder)
    return folder


def read_model(folder: pathlib.Path) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    """The variables and aliases of a version 6 model, read without the code under test."""
    with (folder / "model.bin").open("rb") as file:

        def numbers(layout: str) -> tuple[int, ...]:
            return struct.unpack("<" + layout, file.read(struct.calcsize("<" + layout)))

        def string() -> str:
            return file.read(*numbers("H"))[:-1].decode()

        require(numbers("I") == (6,), f"{folder} is not of binary version 6")
        string()
        _revision, count = numbers("II")
        variables = {}
        for _ in range(count):
            name = string()
            shape = numbers("I" * numbers("B")[0])
            dtype, size = numbers("BI")
            variables[name] = np.frombuffer(file.read(size), DTYPES[dtype]).reshape(shape)
        return variables, {string(): string() for _ in range(*numbers("I"))}


def transcribe(folder: pathlib.Path) -> tuple[bytes, list[list[int]], list[float]]:
    """The encoder's output, the tokens and their score, for fixed synthetic features."""
    whisper = ctranslate2.models.Whisper(str(folder), compute_type="int8", intra_threads=1)
    features = np.random.default_rng(0).uniform(-1, 1, (1, whisper.n_mels, 3000)).astype(np.float32)
    encoded = whisper.encode(ctranslate2.StorageView.from_array(features))
    (result,) = whisper.generate(encoded, [PROMPT], beam_size=1, max_length=24, return_scores=True)
    return np.array(encoded).tobytes(), result.sequences_ids, result.scores


def check_quantized(ours: pathlib.Path, theirs: pathlib.Path) -> None:
    for file in theirs.iterdir():
        same = (ours / file.name).exists() and filecmp.cmp(file, ours / file.name, shallow=False)
        require(same, f"{file.name} is missing or differs from the converter's")
    require(transcribe(ours) == transcribe(theirs), "the engine's output differs between the int8 models")
    size = (ours / "model.bin").stat().st_size
    print(
        f"int8: the converter's {size:,} bytes, and the same output in ctranslate2 {ctranslate2.__version__}"
    )


def check_dequantized(ours: pathlib.Path, float_folder: pathlib.Path, int8_folder: pathlib.Path) -> None:
    found = safetensors.numpy.load_file(ours)
    exact, _ = read_model(float_folder)
    quantized, aliases = read_model(int8_folder)
    weights = {name: name for name in quantized if f"{name}_scale" in quantized}
    require(all(name in weights for name in CONVOLUTIONS), "the converter did not quantize the convolutions")
    # A safetensors file may hold tied weights only once.
    weights |= {alias: target for alias, target in aliases.items() if target in weights and alias in found}

    worst = 0.0
    for name, stored in weights.items():
        require(name in found and found[name].shape == exact[stored].shape, f"{name} is missing or misshapen")
        scale = quantized[f"{stored}_scale"]
        error = np.abs(found[name].astype(np.float64) - exact[stored]).reshape(len(scale), -1)
        steps = float((error.max(axis=1) * scale).max())
        require(steps <= TOLERANCE, f"{name} is {steps:.6f} quantization steps from the float weight")
        worst = max(worst, steps)
    print(f"dequantized: {len(weights)} weights, at most {worst:.6f} steps from the float ones")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", metavar="COMMAND", help="the tensor-loader binary")
    parser.add_argument("work", metavar="WORK_FOLDER", type=pathlib.Path)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    float_folder, int8_folder = official(options.work, "float32"), official(options.work, "int8")

    def convert(*arguments: str | pathlib.Path) -> None:
        subprocess.run([options.command, "convert", *arguments], check=True)

    with tempfile.TemporaryDirectory(dir=options.work) as scratch:
        quantized, dequantized = pathlib.Path(scratch, "int8"), pathlib.Path(scratch, "weights.safetensors")
        convert(float_folder, quantized, "--quantize", "int8")
        check_quantized(quantized, int8_folder)
        convert(int8_folder, dequantized, "--dequantize")
        check_dequantized(dequantized, float_folder, int8_folder)


if __name__ == "__main__":
    main()
