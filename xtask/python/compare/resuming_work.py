"""Everyone's way of loading a training checkpoint into memory of its own.

usage: python -m compare.resuming_work CONTESTANT check WORKLOAD PATH
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from compare import models
from compare.harness import Work, check_and_time, elements


def checkpoint(shapes: Iterable[tuple[str, tuple[int, ...]]]) -> dict[str, Any]:
    """A model and its AdamW after one step, which is four tensors for each parameter."""
    model = {
        name: torch.nn.Parameter(torch.from_numpy(models.normal(seed, *shape)))
        for seed, (name, shape) in enumerate(shapes)
    }
    for parameter in model.values():
        parameter.grad = parameter.detach()
    optimizer = torch.optim.AdamW(model.values())
    optimizer.step()
    weights = {name: parameter.detach() for name, parameter in model.items()}
    return {"epoch": 1, "model": weights, "optimizer": optimizer.state_dict()}


def write_checkpoints(folder: Path) -> None:
    torch.save(checkpoint(models.layer_shapes(5, 8000)), folder / "adam.pt")
    for name, shape in {"adam-many.pt": (80, 84), "adam-tiny.pt": (8, 8)}.items():
        torch.save(checkpoint((f"experts.{index}.weight", shape) for index in range(12_500)), folder / name)


def holders(loaded: dict[str, Any]) -> list[dict[str, Any]]:
    return [loaded["model"], *loaded["optimizer"]["state"].values()]


def cloned(loaded: dict[str, Any]) -> dict[str, Any]:
    for holder in holders(loaded):
        holder.update({name: tensor.clone() for name, tensor in holder.items()})
    return loaded


def buffers(loaded: dict[str, Any]) -> Iterator[Any]:
    return (elements(tensor.reshape(-1)) for holder in holders(loaded) for tensor in holder.values())


def main() -> None:
    import tensor_loader

    contestant, _, _, path = sys.argv[1:]
    ways: dict[str, Callable[[], Any]] = {
        "tensor-loader": lambda: tensor_loader.torch_load(path),
        "torch": lambda: torch.load(path, weights_only=True),
        "torch-unsafe": lambda: torch.load(path, weights_only=False),
        "torch-unsafe-mmap": lambda: cloned(torch.load(path, weights_only=False, mmap=True)),
    }
    check_and_time(Work(ways[contestant.removesuffix("-huge")], buffers), Path(path))


if __name__ == "__main__":
    main()
