"""One model as a training run leaves it, in each form; and the same forms at ten times the size."""

import contextlib
import itertools
import json
import math
from collections.abc import Iterator
from pathlib import Path

import safetensors.torch
import torch
import torch.distributed as dist
import transformers
from torch import nn
from torch.distributed.tensor import DTensor, Shard, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

import zero
from compare import models

RANKS = 8
MANY_RANKS = 1024
LORA_RANK = 16
EXPERTS = 32
State = dict[str, torch.Tensor]


@contextlib.contextmanager
def as_rank(rank: int, ranks: int) -> Iterator[None]:
    """A process group that sends nothing, which is enough to save one's own pieces."""
    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=ranks)
    try:
        yield
    finally:
        dist.destroy_process_group()


def write_dtensors(folder: Path, state: State, axis: int, ranks: int = RANKS, blank: bool = False) -> None:
    folder.mkdir()
    for rank in range(ranks):
        with as_rank(rank, ranks):
            mesh, pieces = init_device_mesh("cpu", (ranks,)), {}
            for name, whole in state.items():
                cut = min(axis, whole.ndim - 1)
                size = whole.shape[cut] // ranks
                piece = whole.narrow(cut, rank * size, size)
                local = piece.new_empty(piece.shape) if blank else piece.contiguous().clone()
                pieces[name] = DTensor.from_local(local, mesh, [Shard(cut)])
            torch.save(pieces, folder / f"model_world_size_{ranks}_rank_{rank}.pt")


def write_zero(folder: Path, state: State) -> None:
    model = nn.Module()
    for name, values in state.items():
        *parents, last = name.split(".")
        holder = model
        for parent in parents:
            if not hasattr(holder, parent):
                holder.add_module(parent, nn.Module())
            holder = holder.get_submodule(parent)
        holder.register_parameter(last, nn.Parameter(values))
    options = {"stage": 3, "reduce_bucket_size": 10**6}
    zero.save(model, [list(model.parameters())], folder, RANKS, {"zero_optimization": options})


def write_blank_zero(folder: Path, state: State, ranks: int = RANKS) -> None:
    """DeepSpeed would need the memory for the model, so this writes only what a merge reads."""
    folder.mkdir()
    count = sum(math.ceil(values.numel() / ranks) for values in state.values())
    shapes = {name: values.shape for name, values in state.items()}
    model = {"module": {}, "buffer_names": [], "param_shapes": [shapes], "shared_params": {}}
    for rank in range(ranks):
        optimizer = {"partition_count": ranks, "fp32_flat_groups": [torch.empty(count)]}
        stem = f"zero_pp_rank_{rank}_mp_rank_00"
        torch.save({"optimizer_state_dict": optimizer}, folder / f"{stem}_optim_states.pt")
        torch.save(model, folder / f"{stem}_model_states.pt")


def save_adapter(folder: Path, factors: State, **settings: object) -> None:
    folder.mkdir()
    safetensors.torch.save_file(factors, folder / "adapter_model.safetensors")
    settings = {"peft_type": "LORA", "r": LORA_RANK, "lora_alpha": 32, **settings}
    (folder / "adapter_config.json").write_text(json.dumps(settings))


def write_adapter(folder: Path, state: State) -> None:
    factors = {}
    for seed, (name, values) in enumerate(state.items()):
        if name.endswith("_proj.weight"):
            outputs, inputs = values.shape
            module = f"base_model.model.{name.removesuffix('.weight')}"
            factors[f"{module}.lora_A.weight"] = torch.from_numpy(models.normal(seed, LORA_RANK, inputs))
            factors[f"{module}.lora_B.weight"] = torch.from_numpy(models.normal(seed, outputs, LORA_RANK))
    save_adapter(folder, factors, target_modules=".*_proj")


def write_base(folder: Path) -> None:
    layers, vocabulary, heads = 32, 32000, 16
    state = models.language_model(layers, vocabulary, torch.bfloat16)
    transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=models.HIDDEN,
        intermediate_size=models.FEED_FORWARD,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=heads * models.KEY_VALUE // models.HIDDEN,
    ).save_pretrained(folder / "base")
    safetensors.torch.save_file(state, folder / "base/model.safetensors", {"format": "pt"})
    write_adapter(folder / "adapter", state)


def write_experts(folder: Path, widening: int = 1) -> None:
    """Experts with a matrix each, and an adapter for the stacks that transformers makes of them.

    At three times the width it has a layer more, and its data are holes in the file.
    """
    hidden, inner, layers = widening * models.HIDDEN, widening * 512, 10 + widening // 2
    sizes = {"hidden_size": hidden, "moe_intermediate_size": inner, "num_hidden_layers": layers}
    heads = {"num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 64}
    config = transformers.Qwen3MoeConfig(vocab_size=1000, num_experts=EXPERTS, **sizes, **heads)
    config.save_pretrained(folder / "experts")
    with torch.device("meta"):
        stacked = transformers.Qwen3MoeForCausalLM(config).state_dict()
    shapes, factors = {}, {}
    for seed, (name, values) in enumerate(stacked.items()):
        module, _, key = name.rpartition(".")
        if not module.endswith(".experts"):
            shapes[name] = tuple(values.shape)
            continue
        _, outputs, inputs = values.shape
        parts = ["gate_proj", "up_proj"] if key == "gate_up_proj" else [key]
        for expert, part in itertools.product(range(EXPERTS), parts):
            shapes[f"{module}.{expert}.{part}.weight"] = (outputs // len(parts), inputs)
        wrapper = f"base_model.model.{module}" + ".base_layer" * (len(parts) - 1)
        ranks = EXPERTS * LORA_RANK
        factors[f"{wrapper}.lora_A.weight"] = torch.from_numpy(models.normal(seed, ranks, inputs))
        factors[f"{wrapper}.lora_B.weight"] = torch.from_numpy(models.normal(seed, outputs, ranks))
    targets = {"target_modules": [], "target_parameters": ["gate_up_proj", "down_proj"]}
    save_adapter(folder / "experts-adapter", factors, peft_version="0.22.0", **targets)
    if widening > 1:
        with torch.serialization.skip_data():
            blank = {name: torch.empty(shape, dtype=torch.bfloat16) for name, shape in shapes.items()}
            torch.save(blank, folder / "experts/pytorch_model.bin")
        return
    state = {
        name: torch.from_numpy(models.normal(seed, *shape)).bfloat16()
        for seed, (name, shape) in enumerate(shapes.items())
    }
    safetensors.torch.save_file(state, folder / "experts/model.safetensors", {"format": "pt"})


def enlarged(layers: int, vocabulary: int, dtype: torch.dtype) -> State:
    """Three times as wide and an eighth deeper. The memory is never touched."""
    shapes = models.layer_shapes(layers * 9 // 8, vocabulary * 9 // 8)
    return {name: torch.empty([3 * size for size in shape], dtype=dtype) for name, shape in shapes}


def write_tenfold(folder: Path) -> None:
    """The data are holes in the files, which take no room on the disk."""
    folder.mkdir()
    state, base = enlarged(16, 16000, torch.float32), enlarged(32, 32000, torch.bfloat16)
    write_adapter(folder / "adapter", base)
    write_experts(folder, widening=3)
    with torch.serialization.skip_data():
        write_blank_zero(folder / "zero3", state)
        write_dtensors(folder / "dtensor-rows", state, 0, blank=True)
        write_dtensors(folder / "dtensor-columns", state, 1, blank=True)
        (folder / "base").mkdir()
        torch.save(base, folder / "base/pytorch_model.bin")


def write_many_ranks(folder: Path) -> None:
    state = {name: torch.empty(MANY_RANKS, 8) for name, _ in models.layer_shapes(8, 1)}
    write_blank_zero(folder / "zero3-1024", state, MANY_RANKS)
    write_dtensors(folder / "dtensor-1024", state, 0, MANY_RANKS, blank=True)


def write(folder: Path) -> None:
    # Threads of PyTorch's would not survive the fork into ranks.
    torch.set_num_threads(1)
    state = models.language_model(16, 16000, torch.float32)
    write_zero(folder / "zero3", state)
    torch.save(state, folder / "plain.pt")
    write_dtensors(folder / "dtensor-rows", state, 0)
    write_dtensors(folder / "dtensor-columns", state, 1)
    write_base(folder)
    write_experts(folder)
    write_tenfold(folder / "tenfold")
    write_many_ranks(folder)
