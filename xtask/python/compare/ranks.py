"""Runs a function as the ranks of one gloo group, which talk over loopback."""

import datetime
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

PATIENCE = datetime.timedelta(minutes=10)


def run(
    count: int, work: Callable[..., Any], *arguments: object, variables: Mapping[str, str] = {}
) -> list[Any]:
    """What `work(*arguments)` gives on each rank. If one fails, all are ended."""
    # PyTorch is imported once for all ranks, in a process that has started no threads.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch.distributed.fsdp", "torch.distributed.checkpoint"])
    with tempfile.TemporaryDirectory() as folder, context.Pool(count) as pool:
        # A rank waits for the others to join, so no process takes two.
        jobs = [
            (rank, count, Path(folder, "meeting"), dict(variables), work, arguments) for rank in range(count)
        ]
        results = dict(pool.imap_unordered(as_rank, jobs))
    return [results[rank] for rank in range(count)]


def as_rank(job: tuple[Any, ...]) -> tuple[int, Any]:
    import torch

    rank, count, meeting, variables, work, arguments = job
    os.environ |= variables | {"GLOO_SOCKET_IFNAME": "lo"}
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", meeting.as_uri(), PATIENCE, count, rank)
    result = work(*arguments)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    return rank, result
