"""Everyone's way from a folder to a model of transformers.

usage: python -m compare.filling_work CONTESTANT check|memory WORKLOAD PATH
"""

import json
import mmap
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from compare.harness import Work, check_and_time, elements
from compare.python_work import PACKAGE, resident

# 1 GB each in bfloat16: eight experts have the size of one dense layer's MLP.
LAYERS, EXPERTS, MLP = 16, 8, 8192
SIZES = {"vocab_size": 32000, "hidden_size": 1024, "num_attention_heads": 16, "num_key_value_heads": 4}


def built(config: Any, dtype: Any) -> Any:
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)


def write_models(folder: Path, layers: int = LAYERS) -> None:
    sizes = SIZES | {"num_hidden_layers": layers}
    configs = {
        "dense": transformers.MistralConfig(intermediate_size=MLP, **sizes),
        "experts": transformers.MixtralConfig(
            intermediate_size=MLP // EXPERTS, num_local_experts=EXPERTS, **sizes
        ),
    }
    torch.manual_seed(0)
    for name, config in configs.items():
        model = built(config, torch.bfloat16).to_empty(device="cpu")
        for parameter in model.parameters():
            parameter.data.uniform_(-1, 1)
        model.save_pretrained(folder / name)


def touched(model: Any) -> Any:
    """Reads a byte of each page, since a weight that is only mapped has not been loaded yet."""
    for parameter in model.parameters():
        parameter.data.view(torch.uint8).view(-1)[:: mmap.PAGESIZE].max()
    return model


def prepare(contestant: str, workload: str, path: Path) -> Callable[[], Any]:
    """What gives the filled model."""
    import tensor_loader

    def filled(model: Any) -> Any:
        tensor_loader.load_into(model, path)
        return model

    def empty(dtype: Any) -> Any:
        return built(transformers.AutoConfig.from_pretrained(path), dtype)

    # Importing the architecture's code is no part of anyone's work.
    model = empty(torch.bfloat16)
    if workload == "load_into":
        model.to_empty(device="cpu").init_weights()
        return lambda: filled(model)
    if contestant == PACKAGE:
        return lambda: touched(filled(empty(torch.float32)))
    return lambda: touched(transformers.AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32))


def memory_beyond_model(work: Callable[[], Any], makes_model: bool) -> dict[str, int]:
    # Resets the peak, which building a model has raised.
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    size = sum(parameter.nbytes for parameter in work().parameters())
    return {"beyond_model_bytes": resident("VmHWM") - before - size * makes_model}


def main() -> None:
    transformers.utils.logging.disable_progress_bar()
    match sys.argv[1:]:
        case [contestant, "check", workload, path]:
            work = prepare(contestant, workload, Path(path))
            check_and_time(Work(work, lambda model: map(elements, model.state_dict().values())), Path(path))
        case [contestant, "memory", workload, path]:
            work = prepare(contestant, workload, Path(path))
            print(json.dumps(memory_beyond_model(work, makes_model=workload != "load_into")))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
