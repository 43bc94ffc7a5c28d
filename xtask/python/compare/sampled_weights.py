"""Rows from every matrix of a few real models, and an importance matrix that llama.cpp measures for one."""

import math
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from numpy.typing import NDArray

import llama_programs
from compare import programs
from compare.suite import Inputs

CALIBRATED = "SmolLM2"
CALIBRATED_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
OTHERS = {
    "GPT-2": "openai-community/gpt2",
    "BERT": "google-bert/bert-base-uncased",
    "T5": "google-t5/t5-small",
}
IMPORTANCE = "importance.gguf"
BLOCK, ROWS = 256, 16

Matrix = NDArray[np.float32]


def write_sample(path: Path, matrices: Iterable[tuple[str, Matrix]]) -> None:
    """Rows that are no whole blocks are joined, so that every type can be tried on every matrix."""
    import gguf

    writer = gguf.GGUFWriter(path, "sample")
    for name, matrix in matrices:
        if matrix.ndim == 2 and min(matrix.shape) >= 64:
            rows = np.ascontiguousarray(matrix[:: len(matrix) // ROWS][:ROWS], np.float32)
            writer.add_tensor(name, rows.reshape(-1, math.lcm(matrix.shape[1], BLOCK)))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def matrices_of(repository: str) -> Iterator[tuple[str, Matrix]]:
    import huggingface_hub
    import safetensors.numpy

    tensors = safetensors.numpy.load_file(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    for index, (name, tensor) in enumerate(sorted(tensors.items())):
        # GPT-2 stores its layers transposed.
        yield str(index), tensor.T if ".c_" in name else tensor


def write(folder: Path) -> None:
    import gguf
    import huggingface_hub

    for name, repository in OTHERS.items():
        write_sample(folder / f"{name}.gguf", matrices_of(repository))
    source = huggingface_hub.snapshot_download(
        CALIBRATED_REPOSITORY, allow_patterns=["*.json", "model.safetensors"]
    )
    model, text = folder / "model.gguf", folder / "text.txt"
    subprocess.run(
        [programs.path(programs.COMMAND), "convert", source, model, "--dtype", "float16"], check=True
    )
    text.write_text(" ".join(" ".join(topics.values()).split()))
    llama_programs.run(
        "llama-imatrix", "-m", model, "-f", text, "--chunks", "8", "--no-ppl", "-o", folder / IMPORTANCE
    )
    layers = [tensor for tensor in gguf.GGUFReader(model).tensors if tensor.name.startswith("blk.")]
    write_sample(folder / f"{CALIBRATED}.gguf", ((tensor.name, tensor.data) for tensor in layers))
    model.unlink()


INPUTS = Inputs("sampled-weights", write)
