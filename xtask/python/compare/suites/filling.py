"""`load_into` on models of transformers: experts against a dense model, and against `from_pretrained`."""

import os
from collections.abc import Iterator
from pathlib import Path

import python_package
from compare import programs
from compare.bench import Bench
from compare.markdown import Cells, megabytes, milliseconds, name_of, paragraphs, table, times, title
from compare.processes import Command, ask
from compare.programs import OURS, PYTHON
from compare.results import Results
from compare.rows import Row
from compare.suite import Inputs, Suite
from compare.suites.python import wheel_folder

DENSE = Row("load_into", "dense")
IN_PLACE = [DENSE, Row("load_into", "experts")]
FROM_FOLDER = [Row("build_and_cast", name, f"{PYTHON}from_pretrained") for name in ("dense", "experts")]


def write_inputs(folder: Path) -> None:
    from compare import filling_work

    filling_work.write_models(folder)


def command(contestant: str) -> Command:
    path = os.pathsep.join([str(wheel_folder()), os.environ["PYTHONPATH"]])
    return ["env", f"PYTHONPATH={path}", *programs.python("compare.filling_work", name_of(contestant))]


def measure(bench: Bench) -> None:
    for row in bench.chosen(IN_PLACE + FROM_FOLDER):
        bench.race(row, {name: command(name) for name in row.contestants})
        for name in row.contestants:
            memory = ask([*command(name), "memory", row.workload, bench.inputs / row.input])
            bench.record(row, name, bench.results.get(row, name) | memory)


def lines(results: Results, row: Row, baseline: Row) -> Iterator[Cells]:
    for name in row.contestants:
        if "seconds" in (figures := results.get(row, name)):
            base = None if (row, name) == (baseline, OURS) else results.get(baseline).get("seconds")
            ratio = times(figures["seconds"] / base) if base else ""
            memory = megabytes(figures["beyond_model_bytes"])
            yield [*title(row), name_of(name), milliseconds(figures["seconds"]), ratio, memory]


def report(results: Results) -> str:
    header = "work|input|through|time:|{}:|resident beyond the model:"
    in_place = (line for row in IN_PLACE for line in lines(results, row, DENSE))
    from_folder = (line for row in FROM_FOLDER for line in lines(results, row, row))
    return paragraphs(
        table(header.format("over the dense model's"), in_place),
        table(header.format("our speed-up"), from_folder),
    )


SUITE = Suite(
    Inputs("filling", write_inputs),
    (),
    measure,
    report,
    prepare=lambda: python_package.install(wheel_folder(), "release"),
)
