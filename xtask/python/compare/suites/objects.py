"""Pickled models whose objects share much, so that there are far more paths through them than objects."""

import argparse
import json
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compare import page_cache, programs
from compare.bench import Bench, remove
from compare.markdown import Cells, megabytes, milliseconds, table, times
from compare.processes import Failure, ask, time_process
from compare.programs import COMMAND, OURS
from compare.results import Results
from compare.suite import Inputs, Suite

VIT = "vit.pt"
ROWS = ["layers.pt", "grid.pt", VIT]
GRID_SIDE = 6


def grid() -> list[Any]:
    places = [(x, y) for x in range(GRID_SIDE) for y in range(GRID_SIDE)]
    cells = {place: types.SimpleNamespace(place=place) for place in places}
    for (x, y), cell in cells.items():
        around = [(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)]
        cell.neighbours = [cells[place] for place in around if place in cells]
    return list(cells.values())


def write_inputs(folder: Path) -> None:
    import torch
    import transformers

    def save(name: str, value: object, model: Any) -> None:
        torch.save(value, folder / name)
        sizes = {key: tensor.nbytes for key, tensor in model.state_dict().items()}
        (folder / name).with_suffix(".json").write_text(json.dumps(sizes))

    torch.manual_seed(0)
    layers = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(48)))
    save("grid.pt", {"state_dict": layers.state_dict(), "grid": grid()}, layers)
    settings = argparse.Namespace(vocabulary={f"token{index}": index for index in range(50_000)})
    for layer in layers:
        layer.settings = settings
    save("layers.pt", layers, layers)
    # The tiny ViT, with the labels of ImageNet-21k in the config that each of its layers refers to.
    config = transformers.ViTConfig(
        hidden_size=192, num_attention_heads=3, intermediate_size=768, num_labels=21_843
    )
    vit = transformers.ViTForImageClassification(config)
    save(VIT, vit, vit)


def measure(bench: Bench) -> None:
    command, output = programs.path(COMMAND), bench.inputs / "written.safetensors"
    for name in bench.chosen(ROWS):
        path = bench.inputs / name
        page_cache.fill(path)
        sizes = json.loads(path.with_suffix(".json").read_text())
        remove(output)
        time_process([command, "convert", path, output, "--state-dict"])
        if {
            tensor["name"] for tensor in ask([command, "inspect", "--json", output])["tensors"]
        } != sizes.keys():
            raise Failure(f"{name} was converted to other tensors than those of its state dict")
        figures = {
            "file_bytes": path.stat().st_size,
            "tensor_bytes": sum(sizes.values()),
            "written_bytes": output.stat().st_size,
        }
        remove(output)
        bench.record(name, OURS, ask([*programs.command(OURS), "time", "open", path]) | figures)


def lines(results: Results) -> Iterator[Cells]:
    for name in ROWS:
        if ours := results.get(name):
            converted = [
                megabytes(ours["written_bytes"]),
                times(ours["written_bytes"] / ours["tensor_bytes"]),
            ]
            yield [f"`{name}`", megabytes(ours["file_bytes"]), milliseconds(ours["seconds"]), *converted]


def report(results: Results) -> str:
    return table("input|size:|open:|after `convert --state-dict`:|over its tensors:", lines(results))


SUITE = Suite(Inputs("objects", write_inputs), ("ours", COMMAND), measure, report, is_published=False)
