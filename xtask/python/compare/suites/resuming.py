"""`torch_load` beside every `torch.load` that ends with memory of its own."""

import os
from collections.abc import Iterator
from pathlib import Path

import python_package
from compare import programs
from compare.bench import Bench
from compare.markdown import Cells, milliseconds, name_of, table, times, title
from compare.processes import Command
from compare.results import Results
from compare.rows import Row
from compare.suite import Inputs, Suite
from compare.suites.python import wheel_folder

USUAL = "py:torch"
PEERS = f"{USUAL} py:torch-unsafe py:torch-unsafe-huge py:torch-unsafe-mmap py:torch-unsafe-mmap-huge"
ROWS = [Row("torch_load", name, PEERS) for name in ("adam.pt", "adam-many.pt", "adam-tiny.pt")]


def write_inputs(folder: Path) -> None:
    from compare import resuming_work

    resuming_work.write_checkpoints(folder)


def command(contestant: str) -> Command:
    path = os.pathsep.join([str(wheel_folder()), os.environ["PYTHONPATH"]])
    huge_pages = ["THP_MEM_ALLOC_ENABLE=1"] if contestant.endswith("-huge") else []
    work = programs.python("compare.resuming_work", name_of(contestant))
    return ["env", f"PYTHONPATH={path}", *huge_pages, *work]


def measure(bench: Bench) -> None:
    for row in bench.chosen(ROWS):
        bench.race(row, {name: command(name) for name in row.contestants})


def lines(results: Results) -> Iterator[Cells]:
    for row in ROWS:
        ours, usual = (results.get(row, name).get("seconds") for name in (programs.OURS, USUAL))
        if ours and usual and (best := results.fastest(row, row.python_peers)):
            fastest = [f"{name_of(best[0])}, {milliseconds(best[1])}", times(best[1] / ours)]
            yield [*title(row), milliseconds(ours), milliseconds(usual), times(usual / ours), *fastest]


def report(results: Results) -> str:
    return table(
        "workload|input|ours:|`weights_only=True`:|speed-up:|fastest settings|speed-up:", lines(results)
    )


SUITE = Suite(
    Inputs("resuming", write_inputs),
    (),
    measure,
    report,
    prepare=lambda: python_package.install(wheel_folder(), "release"),
)
