"""Writes DeepSpeed ZeRO checkpoints without a GPU."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ranks import on_ranks


def import_deepspeed() -> Any:
    os.environ.update(DS_ACCELERATOR="cpu", TQDM_DISABLE="1", TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1")
    import deepspeed

    # This optional speed-up would be compiled on first use.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.utils.logger.setLevel("ERROR")
    return deepspeed


def save(
    model: nn.Module, groups: Iterable[list[nn.Parameter]], folder: Path, ranks: int, config: dict[str, Any]
) -> None:
    """Saves `model` as DeepSpeed does between two steps, with an optimizer for these groups."""
    deepspeed = import_deepspeed()
    optimizer = torch.optim.SGD([{"params": group} for group in groups], lr=0.1)
    settings = {"train_micro_batch_size_per_gpu": 1, "zero_allow_untested_optimizer": True, **config}

    def work(_: int) -> None:
        engine, *_rest = deepspeed.initialize(model=model, optimizer=optimizer, config=settings)
        engine.save_checkpoint(str(folder), tag="global_step7")

    on_ranks(ranks, work)
