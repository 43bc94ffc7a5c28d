"""Our Python package beside `torch.load` and safetensors, with their default settings."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import python_package
from compare import programs, ranks, slow_store
from compare.bench import Bench
from compare.markdown import Cells, against, megabytes, milliseconds, name_of, paragraphs, table, times, title
from compare.processes import Command, ask
from compare.programs import OURS, PYTHON
from compare.results import Results
from compare.rows import Row
from compare.suite import Inputs, Suite

PACKAGE = f"{PYTHON}tensor-loader"
TORCH = "py:torch py:torch-mmap"
RANKS = 4

# In these, "ours" is the Rust library.
LOADS = [
    Row("load", "llm.pt", f"{PACKAGE} {TORCH}"),
    Row("load", "llm.safetensors", f"{PACKAGE} py:safetensors"),
    Row("load", "many.pt", f"{PACKAGE} {TORCH}"),
    Row("load", "many.safetensors", f"{PACKAGE} py:safetensors"),
]
FILLS = [Row("load_into", "llm.pt", TORCH), Row("load_into", "llm.safetensors", "py:safetensors")]
SHARDED = [Row("fully_shard", "llm.pt"), Row("fully_shard", "llm.safetensors")]


def write_inputs(folder: Path) -> None:
    import safetensors.torch
    import torch

    from compare import models, python_work

    model = models.language_model(python_work.LAYERS, python_work.VOCABULARY, torch.bfloat16)
    torch.save(model, folder / "llm.pt")
    safetensors.torch.save_file(model, folder / "llm.safetensors")
    models.write_many_tensors(folder)


def wheel_folder() -> Path:
    return programs.work_folder() / "wheel"


def command(contestant: str) -> Command:
    name = name_of(contestant)
    path = os.pathsep.join([str(wheel_folder()), os.environ["PYTHONPATH"]])
    return ["env", f"PYTHONPATH={path}", *programs.python("compare.python_work", name)]


def measure_ranks(bench: Bench, row: Row) -> None:
    from compare import python_work

    # The ranks inherit it.
    sys.path.append(str(wheel_folder()))
    url, reference = f"s3://{bench.inputs.name}/{row.input}", bench.inputs / "llm.safetensors"
    with slow_store.serve(bench.inputs.parent) as store:
        seconds = ranks.run(RANKS, python_work.load_as_rank, url, reference, variables=store.variables)
        sizes = store.take_traffic() | {"file_bytes": (bench.inputs / row.input).stat().st_size}
    bench.record(row, OURS, {"seconds": max(seconds)} | sizes)


def measure(bench: Bench) -> None:
    for row in bench.chosen(LOADS):
        bench.race(row, {PACKAGE: command(PACKAGE)})
    for row in bench.chosen(FILLS):
        bench.race(row, {name: command(name) for name in row.contestants})
        for name in row.contestants:
            memory = ask([*command(name), "memory", bench.inputs / row.input])
            bench.record(row, name, bench.results.get(row, name) | memory)
    for row in bench.chosen(SHARDED):
        measure_ranks(bench, row)


def loads(results: Results) -> Iterator[Cells]:
    for row in LOADS:
        if ours := results.get(row, PACKAGE).get("seconds"):
            peer = results.fastest(row, (name for name in row.python_peers if name != PACKAGE))
            yield [
                *title(row),
                milliseconds(ours),
                *against(peer, ours),
                times(ours / results.get(row)["seconds"]),
            ]


def fills(results: Results) -> Iterator[Cells]:
    for row in FILLS:
        for name in row.contestants:
            if "seconds" in (figures := results.get(row, name)):
                ratio = "" if name == OURS else times(figures["seconds"] / results.get(row)["seconds"])
                memory = megabytes(figures["beyond_model_bytes"])
                yield [*title(row), name_of(name), milliseconds(figures["seconds"]), ratio, memory]


def sharded(results: Results) -> Iterator[Cells]:
    for row in SHARDED:
        if figures := results.get(row):
            share = times(figures["bytes"] / figures["file_bytes"])
            yield [*title(row), milliseconds(figures["seconds"]), f"{figures['requests']:,}", share]


def report(results: Results) -> str:
    return paragraphs(
        table("workload|input|ours:|fastest peer|speed-up:|our time over Rust's:", loads(results)),
        table("workload|input|through|time:|our speed-up:|resident beyond the model:", fills(results)),
        table("workload|input|slowest rank:|requests:|bytes fetched over the file's:", sharded(results)),
    )


SUITE = Suite(
    Inputs("python", write_inputs),
    ("ours",),
    measure,
    report,
    prepare=lambda: python_package.install(wheel_folder(), "release"),
)
