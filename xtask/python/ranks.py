"""Runs a function as the ranks of a training job, on the processor and the loopback interface."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch.distributed as dist


def _as_rank(rank: int, count: int, store: str, work: Callable[[int], object]) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1")
    os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)))
    os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_SIZE"), str(count)))
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=count)
    work(rank)
    dist.barrier()
    dist.destroy_process_group()


def on_ranks(count: int, work: Callable[[int], object]) -> None:
    """Calls `work(rank)` in `count` forked processes that form a group."""
    # Every rank needs it, and it takes seconds to import.
    import torch._dynamo

    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "store").as_uri()
        torch.multiprocessing.start_processes(_as_rank, (count, store, work), count, start_method="fork")
