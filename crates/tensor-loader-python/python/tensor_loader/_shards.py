"""Which parts of a `DTensor` this rank holds. Finding out needs no word with the other ranks."""

import itertools
import sys
from typing import Any, TypeAlias

Box: TypeAlias = tuple[slice, ...]


def is_sharded(tensor: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def obstacle(tensor: Any) -> str | None:
    """Why `boxes` cannot tell."""
    for placement in tensor.placements:
        if not placement.is_replicate() and not _splits(placement):
            return f"its placement {placement!r} is neither a shard nor a replica"
    if tensor.device_mesh.get_coordinate() is not None:
        expected = tuple(sum(map(len, runs)) for runs in _runs(tensor))
        if (found := tuple(tensor.to_local().shape)) != expected and 0 not in set(found) & set(expected):
            return f"its shard has the shape {found}, where its placements give {expected}"
    return None


def boxes(tensor: Any) -> list[tuple[Box, Box]]:
    """Each part that this rank holds: where it lies in the whole tensor, and where in the local one."""
    if tensor.device_mesh.get_coordinate() is None:
        return []
    axes = []
    for runs in _runs(tensor):
        ends = itertools.accumulate(map(len, runs))
        axes.append(
            [
                (slice(run.start, run.stop), slice(end - len(run), end))
                for run, end in zip(runs, ends, strict=True)
            ]
        )
    return [
        (tuple(whole for whole, _ in box), tuple(local for _, local in box))
        for box in itertools.product(*axes)
    ]


def _splits(placement: Any) -> bool:
    # A strided shard, which FSDP puts over tensor parallelism, is no `Shard` in every release.
    return bool(placement.is_shard()) or hasattr(placement, "split_factor")


def _runs(tensor: Any) -> list[list[range]]:
    """For each axis, the positions that this rank holds, in their local order."""
    mesh = tensor.device_mesh
    axes = [[range(length)] for length in tensor.shape]
    for placement, ranks, rank in zip(tensor.placements, mesh.shape, mesh.get_coordinate(), strict=True):
        if _splits(placement):
            # A strided shard takes its chunk of each of `split_factor` chunks.
            factor = getattr(placement, "split_factor", 1)
            chunks = (_chunk(axes[placement.dim], factor, number) for number in range(factor))
            axes[placement.dim] = [run for chunk in chunks for run in _chunk(chunk, ranks, rank)]
    return axes


def _chunk(runs: list[range], count: int, number: int) -> list[range]:
    """One of the pieces of `torch.chunk`: all have the same length, rounded up, until nothing is left."""
    length = -(-sum(map(len, runs)) // count)
    start, stop = number * length, (number + 1) * length
    chunk = []
    for run in runs:
        if part := run[max(start, 0) : max(stop, 0)]:
            chunk.append(part)
        start, stop = start - len(run), stop - len(run)
    return chunk
