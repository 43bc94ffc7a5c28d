"""Models and arrays in each plain format, 4.9 GB in all. The values are the same on every run."""

import collections
import pickle
import random
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

SPREAD = 0.02
HIDDEN, KEY_VALUE, FEED_FORWARD = 1024, 256, 3584


def normal(seed: int, *shape: int) -> NDArray[np.float32]:
    values = np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)
    values *= SPREAD
    return values


def layer_shapes(layers: int, vocabulary: int) -> Iterator[tuple[str, tuple[int, ...]]]:
    yield "model.embed_tokens.weight", (vocabulary, HIDDEN)
    for layer in range(layers):
        for name, shape in {
            "self_attn.q_proj": (HIDDEN, HIDDEN),
            "self_attn.k_proj": (KEY_VALUE, HIDDEN),
            "self_attn.v_proj": (KEY_VALUE, HIDDEN),
            "self_attn.o_proj": (HIDDEN, HIDDEN),
            "mlp.gate_proj": (FEED_FORWARD, HIDDEN),
            "mlp.up_proj": (FEED_FORWARD, HIDDEN),
            "mlp.down_proj": (HIDDEN, FEED_FORWARD),
            "input_layernorm": (HIDDEN,),
            "post_attention_layernorm": (HIDDEN,),
        }.items():
            yield f"model.layers.{layer}.{name}.weight", shape
    yield "model.norm.weight", (HIDDEN,)
    yield "lm_head.weight", (vocabulary, HIDDEN)


def language_model(layers: int, vocabulary: int, dtype: Any) -> dict[str, Any]:
    return collections.OrderedDict(
        (name, torch.from_numpy(normal(seed, *shape)).to(dtype))
        for seed, (name, shape) in enumerate(layer_shapes(layers, vocabulary))
    )


def write_language_models(folder: Path) -> None:
    model = language_model(32, 32000, torch.bfloat16)
    torch.save(model, folder / "llm-bf16.pt")
    torch.save(model, folder / "llm-legacy.pt", _use_new_zipfile_serialization=False)
    model = language_model(16, 16000, torch.float16)
    torch.save(model, folder / "half-f16.pt")
    safetensors.torch.save_file(model, folder / "half-f16.safetensors")


def write_many_tensors(folder: Path) -> None:
    many = collections.OrderedDict(
        (f"model.layers.{index // 500}.experts.{index % 500}.weight", torch.from_numpy(values.copy()))
        for index, values in enumerate(normal(1, 50_000, 8, 8))
    )
    torch.save(many, folder / "many.pt")
    safetensors.torch.save_file(many, folder / "many.safetensors")
    with zipfile.ZipFile(folder / "many.pt") as archive:
        (folder / "many.pkl").write_bytes(archive.read("many/data.pkl"))


def write_plain_pickles(folder: Path) -> None:
    chance = random.Random(2)
    records = [
        {
            "id": index,
            "text": f"sample {chance.getrandbits(64):x}",
            "loss": chance.random(),
            "kept": chance.random() < 0.5,
            "parent": None,
            "span": (index, index + 7),
            "tokens": [chance.randrange(50_000) for _ in range(16)],
        }
        for index in range(100_000)
    ]
    for protocol in (2, 4):
        (folder / f"plain-{protocol}.pkl").write_bytes(pickle.dumps({"records": records}, protocol))


def write_arrays(folder: Path) -> None:
    members: dict[str, Any] = {f"w{index}": normal(index, 2048, 2048) for index in range(16)}
    torch.save(
        {name: torch.from_numpy(values).t() for name, values in members.items()}, folder / "transposed.pt"
    )
    np.savez(folder / "stored.npz", **members)
    np.savez_compressed(folder / "deflated.npz", **members)
    np.save(folder / "fortran.npy", normal(20, 8192, 8192).T)
    np.save(folder / "array.npy", normal(21, 16384, 8192))


def write_ctranslate2(folder: Path) -> None:
    """An int8 model.bin, version 6: each matrix is followed by one scale per row."""
    variables: dict[str, Any] = {}
    for seed, (name, shape) in enumerate(layer_shapes(16, 24000)):
        name, values = name.replace(".", "/"), normal(seed, *shape)
        if values.ndim == 2:
            scale = 127 / np.abs(values).max(axis=1)
            variables[name] = np.rint(values * scale[:, None]).astype(np.int8)
            variables[name + "_scale"] = scale
        else:
            variables[name] = values

    def text(value: str) -> bytes:
        return struct.pack("<H", len(value) + 1) + value.encode() + b"\0"

    with open(folder / "model.bin", "wb") as file:
        file.write(
            struct.pack("<I", 6) + text("TransformerDecoderSpec") + struct.pack("<II", 8, len(variables))
        )
        for name, values in variables.items():
            type_id = {"float32": 0, "int8": 1}[values.dtype.name]
            file.write(
                text(name)
                + struct.pack(f"<B{values.ndim}IBI", values.ndim, *values.shape, type_id, values.nbytes)
            )
            file.write(values.tobytes())
        file.write(struct.pack("<I", 0))


def write(folder: Path) -> None:
    write_many_tensors(folder)
    write_plain_pickles(folder)
    write_language_models(folder)
    write_arrays(folder)
    write_ctranslate2(folder)
