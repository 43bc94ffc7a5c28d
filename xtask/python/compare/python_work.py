"""Our Python package as a contestant, and everyone's way of filling a model.

usage: python -m compare.python_work CONTESTANT check WORKLOAD PATH
       python -m compare.python_work CONTESTANT memory PATH
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from compare import models, processes
from compare.harness import Work, check_and_time, elements

PACKAGE = "tensor-loader"
LAYERS, VOCABULARY = 32, 32000


def empty_model(dtype: Any, device: str) -> Any:
    """Modules with the parameters of `models.language_model`, whose pages have been touched."""
    model = torch.nn.Module()
    for name, shape in models.layer_shapes(LAYERS, VOCABULARY):
        *path, last = name.split(".")
        module = model
        for key in path:
            if not hasattr(module, key):
                module.add_module(key, torch.nn.Module())
            module = getattr(module, key)
        module.register_parameter(last, torch.nn.Parameter(torch.ones(shape, dtype=dtype, device=device)))
    return model


def filler(contestant: str, model: Any, path: Path) -> Callable[[], Any]:
    import tensor_loader

    ways: dict[str, Callable[[], Any]] = {
        PACKAGE: lambda: tensor_loader.load_into(model, path),
        "torch": lambda: model.load_state_dict(torch.load(path)),
        "torch-mmap": lambda: model.load_state_dict(torch.load(path, mmap=True)),
        "safetensors": lambda: model.load_state_dict(safetensors.torch.load_file(path)),
    }
    return ways[contestant]


def prepare(contestant: str, workload: str, path: Path) -> Work:
    import tensor_loader

    if workload == "load":
        return Work(lambda: tensor_loader.load(path), lambda state: map(elements, state.values()))
    model = empty_model(torch.float32, "cpu")
    return Work(filler(contestant, model, path), lambda _: map(elements, model.state_dict().values()))


def resident(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024


def memory_beyond_model(contestant: str, path: Path) -> dict[str, int]:
    """The peak of resident memory, which counts the mapped pages of the file too."""
    fill = filler(contestant, empty_model(torch.float32, "cpu"), path)
    before = resident("VmRSS")
    fill()
    return {"beyond_model_bytes": resident("VmHWM") - before}


def fully_sharded_model() -> Any:
    from torch.distributed.fsdp import fully_shard

    mesh = torch.distributed.init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    return fully_shard(empty_model(torch.bfloat16, "meta"), mesh=mesh).to_empty(device="cpu")


def load_as_rank(url: str, reference: Path) -> float:
    """The seconds that this rank takes. Its shards must be those of the safetensors file `reference`."""
    import tensor_loader

    model = fully_sharded_model()
    torch.distributed.barrier()
    start = time.perf_counter()
    tensor_loader.load_into(model, url)
    seconds = time.perf_counter() - start
    for name, whole in safetensors.torch.load_file(reference).items():
        shard = whole.chunk(torch.distributed.get_world_size())[torch.distributed.get_rank()]
        if not torch.equal(model.get_parameter(name).to_local(), shard):
            raise processes.Failure(f"{url}: a rank holds other values of {name}")
    return seconds


def main() -> None:
    match sys.argv[1:]:
        case [contestant, "check", workload, path]:
            check_and_time(prepare(contestant, workload, Path(path)), Path(path))
        case [contestant, "memory", path]:
            print(json.dumps(memory_beyond_model(contestant, Path(path))))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
