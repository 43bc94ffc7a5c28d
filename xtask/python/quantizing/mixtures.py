"""Each mixture must give each tensor the type that `llama-quantize` gives it, and state the same settings."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np

import llama_programs
from command import Command, Mismatch, Refusal

MIXTURES = (
    *("Q2_K_S", "Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "IQ4_XS", "IQ4_NL", "Q4_0", "Q4_1", "Q4_K_S", "Q4_K_M"),
    *("Q5_0", "Q5_1", "Q5_K_S", "Q5_K_M", "Q6_K", "Q8_0", "MXFP4_MOE"),
)
RULES = [r"blk\.1\.attn_v=q8_0", r"blk\.2\.ffn_down=q3_K", "attn_q=f16"]


@dataclass
class Model:
    """Only its settings, its names and the lengths of its rows matter, so each weight has two rows."""

    architecture: str
    layers: int
    key_heads: int = 8
    experts: int = 0
    columns: int = 256
    is_tied: bool = False
    attention: tuple[str, ...] = ("attn_q", "attn_k", "attn_v", "attn_output")

    def shapes(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        matrix = (2, self.columns)
        yield "token_embd", matrix
        # An output whose rows fit no block would be refused.
        yield from [] if self.is_tied else [("output", (2, -(-self.columns // 32) * 32))]
        for layer in range(self.layers):
            parts: dict[str, tuple[int, ...]] = dict.fromkeys(self.attention, matrix)
            if self.experts:
                parts |= {
                    "ffn_gate_inp": matrix,
                    "ffn_down_exps": (self.experts, *matrix),
                    "ffn_down_shexp": matrix,
                }
            else:
                parts |= {"ffn_down": (2, 256)}
            parts |= {"ffn_up": matrix, "attn_norm": (self.columns,)} if layer < 2 else {}
            yield from ((f"blk.{layer}.{name}", shape) for name, shape in parts.items())


MODELS = [
    Model("llama", 17),
    Model("llama", 9, key_heads=2, columns=288, is_tied=True),
    Model("llama", 3, columns=40),
    Model("llama", 80, key_heads=1, attention=("attn_v",)),
    Model("llama", 8, experts=8),
    Model("qwen2moe", 16, experts=3, is_tied=True),
    Model("falcon", 33, attention=("attn_qkv", "attn_output")),
]


@contextlib.contextmanager
def writing(path: Path, architecture: str) -> Iterator[Any]:
    writer = gguf.GGUFWriter(path, architecture)
    yield writer
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write(model: Model, path: Path, importance: Path) -> None:
    random = np.random.RandomState(0)
    with writing(path, model.architecture) as writer:
        writer.add_block_count(model.layers)
        writer.add_context_length(16)
        writer.add_embedding_length(1024)
        writer.add_feed_forward_length(256)
        writer.add_head_count(8)
        writer.add_head_count_kv(model.key_heads)
        writer.add_layer_norm_eps(1e-5)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_expert_count(model.experts)
        writer.add_expert_used_count(min(model.experts, 2))
        for name, shape in model.shapes():
            writer.add_tensor(f"{name}.weight", random.standard_normal(shape).astype(np.float32))
    with writing(importance, "") as writer:
        writer.add_array("imatrix.datasets", ["text"])
        writer.add_uint32("imatrix.chunk_count", 3)
        writer.add_uint32("imatrix.chunk_size", 512)
        for name, shape in model.shapes():
            if name.startswith("blk.") and len(shape) > 1:
                experts = shape[0] if len(shape) == 3 else 1
                writer.add_tensor(
                    f"{name}.weight.in_sum2", random.rand(experts, shape[-1]).astype(np.float32)
                )
                writer.add_tensor(f"{name}.weight.counts", np.ones((experts, 1), np.float32))


def outline(command: Command, path: Path) -> dict[str, object]:
    report = json.loads(command.run("inspect", "--json", path))
    types = {tensor["name"]: tensor.get("scheme") or tensor["dtype"] for tensor in report["tensors"]}
    return types | dict(report["metadata"])


def compare(command: Command, source: Path, mixture: str, flags: list[str]) -> None:
    ours, theirs = source.with_name("ours.gguf"), source.with_name("theirs.gguf")
    # It stays empty after a refusal.
    found: dict[str, object] = {}
    expected: dict[str, object] = {}
    with contextlib.suppress(Refusal):
        command.run("convert", source, ours, "--force", "--quantize", mixture, *flags)
        found = outline(command, ours)
    with contextlib.suppress(RuntimeError):
        llama_programs.run("llama-quantize", *flags, source, theirs, mixture, "1")
        expected = outline(command, theirs)
    if different := [key for key in found | expected if found.get(key) != expected.get(key)]:
        key = different[0]
        raise Mismatch(f"{mixture} {flags}: {key} is {found.get(key)}, and in llama.cpp {expected.get(key)}")
    print(f"{mixture}{'' if found else ' (refused by both)'}", end=" ")


def check(command: Command, scratch: Path) -> None:
    llama_programs.install()
    source = scratch.resolve() / "source.gguf"
    for model in MODELS:
        print(f"\n{model}")
        write(model, source, source.with_name("imatrix.gguf"))
        # We state the matrix's name without its folder, and llama.cpp as it was given.
        with contextlib.chdir(scratch):
            for mixture in MIXTURES:
                compare(command, source, mixture, [])
            for mixture in ("Q2_K_S", "IQ4_XS", "Q4_0", "Q5_0"):
                compare(command, source, mixture, ["--imatrix", "imatrix.gguf"])
            if "attn_q" in model.attention:
                compare(
                    command, source, "Q4_K_M", [word for rule in RULES for word in ("--tensor-type", rule)]
                )
    print()
