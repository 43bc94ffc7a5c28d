"""Saves a model of 1 GB with our Python package and with the format's own library, in turns.

usage: python -m compare.saving_work FILE RUNS
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from compare import harness, models, page_cache, processes
from compare.python_work import LAYERS, VOCABULARY, resident

Writer = Callable[[dict[str, Any], Path], object]

# The writer and the reader of each extension.
PEERS: dict[str, tuple[Writer, Callable[[Path], dict[str, Any]]]] = {
    ".safetensors": (safetensors.torch.save_file, safetensors.torch.load_file),
    ".pt": (torch.save, lambda path: torch.load(path, mmap=True)),
}


def run_once(write: Writer, state: dict[str, Any], path: Path) -> dict[str, float]:
    def until_synced() -> None:
        write(state, path)
        page_cache.sync(path)

    path.unlink(missing_ok=True)
    harness.release_memory()
    # This resets the peak.
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    seconds = harness.timed(until_synced)[0]
    return {"seconds": seconds, "beyond_tensors_bytes": resident("VmHWM") - before}


def main() -> None:
    import tensor_loader

    path, count = Path(sys.argv[1]), int(sys.argv[2])
    state = models.language_model(LAYERS, VOCABULARY, torch.bfloat16)
    peer, read = PEERS[path.suffix]
    writers: dict[str, Writer] = {"ours": tensor_loader.save, "peer": peer}
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in writers}
    for turn in range(count):
        for name, write in writers.items():
            runs[name].append(run_once(write, state, path))
            if turn == 0 and not is_same(read(path), state):
                raise processes.Failure(f"{path}: what {name} wrote reads back as another model")
    path.unlink()
    worth = {"seconds": min, "beyond_tensors_bytes": max}
    print(
        json.dumps(
            {
                name: {key: pick(run[key] for run in runs[name]) for key, pick in worth.items()}
                for name in runs
            }
        )
    )


def is_same(found: dict[str, Any], expected: dict[str, Any]) -> bool:
    return found.keys() == expected.keys() and all(torch.equal(found[name], expected[name]) for name in found)


if __name__ == "__main__":
    main()
