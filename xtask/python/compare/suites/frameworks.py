"""Listing, loading and converting what other frameworks write. `families` has the inputs and peers."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from compare import families, page_cache, programs, slow_store
from compare.bench import Bench, remove
from compare.markdown import megabytes, milliseconds, paragraphs, speed_ups, table
from compare.processes import Command, Failure, Figures, Process, time_process
from compare.programs import COMMAND, OURS, PYTHON
from compare.results import Results
from compare.rows import Row
from compare.suite import Inputs, Suite

REMOTE = "ours-remote"
FAMILIES = families.load()
# Each family's folder is a bucket of the slow store.
ROWS = [
    dataclasses.replace(row, input=f"{name}/{row.input}")
    for name, family in FAMILIES.items()
    for row in family.rows
]
FAR = [Row("far", row.input) for row in ROWS if row.workload == "open"]
CONVERTED = {
    Row("convert", f"{name}/{source}"): tenfold and f"{name}/{tenfold}"
    for name, family in FAMILIES.items()
    for source, tenfold in family.converted.items()
}


def producers(*arguments: str) -> Command:
    return [os.environ["FRAMEWORKS_PYTHON"], "-P", "-m", "compare.families", *arguments]


def write_inputs(folder: Path) -> None:
    for name in FAMILIES:
        (folder / name).mkdir()
        programs.run(*producers(name, "write", str(folder / name)))


def list_from_afar(store: slow_store.Store, inputs: Path, name: str) -> Figures:
    """The traffic is that of the first run, whose listing must be the one that the disk gives."""
    check: Command = [programs.path(REMOTE), "check", "open"]
    variables = [f"{key}={value}" for key, value in store.variables.items()]
    with Process([*check, inputs / name]) as near:
        expected = near.read_digest()
    store.take_traffic()
    with Process(["env", *variables, "COMPARE_RUNS=2", *check, f"s3://{name}"]) as far:
        found, traffic = far.read_digest(), store.take_traffic()
        figures = far.figures() | traffic
    if found != expected:
        raise Failure(f"{name}: the store gives the digest {found}, and the disk {expected}")
    return figures | {"stored_bytes": sum(file.stat().st_size for file in page_cache.files(inputs / name))}


def convert(source: Path, *flags: str) -> Figures:
    output = source.with_name("written.safetensors")
    remove(output)
    figures = time_process([programs.path(COMMAND), "convert", source, output, *flags])
    remove(output)
    return figures


def measure(bench: Bench) -> None:
    for row in bench.chosen(ROWS):
        family = row.input.partition("/")[0]
        bench.race(row, {peer: producers(family, peer.removeprefix(PYTHON)) for peer in row.python_peers})
    with slow_store.serve(bench.inputs) as store:
        for row in bench.chosen(FAR):
            bench.record(row, OURS, list_from_afar(store, bench.inputs, row.input))
    for row in bench.chosen(CONVERTED):
        page_cache.fill(bench.inputs / row.input)
        bench.record(row, OURS, convert(bench.inputs / row.input))
    # Last, since these push all else out of the page cache. The narrow type spares the disk.
    for row in bench.chosen(row for row, tenfold in CONVERTED.items() if tenfold):
        bench.record(f"tenfold {row}", OURS, convert(bench.inputs / CONVERTED[row], "--dtype", "float8_e5m2"))


def far_lines(results: Results) -> Iterator[list[str]]:
    for row in FAR:
        if ours := results.get(row):
            share = f"{ours['bytes'] / ours['stored_bytes']:.2%}"
            yield [f"`{row.input}`", milliseconds(ours["seconds"]), f"{ours['requests']:,}", share]


def convert_lines(results: Results) -> Iterator[list[str]]:
    for row in CONVERTED:
        if ours := results.get(row):
            runs = (ours, results.get(f"tenfold {row}"))
            peaks = [megabytes(run["peak_anonymous_bytes"]) if run else "" for run in runs]
            yield [f"`{row.input}`", milliseconds(ours["seconds"]), *peaks]


def report(results: Results) -> str:
    return paragraphs(
        speed_ups(results, ROWS),
        table("listed from the slow store|time:|requests:|of its bytes:", far_lines(results)),
        table("converted|time:|memory:|at ten times the size:", convert_lines(results)),
    )


SUITE = Suite(Inputs("frameworks", write_inputs), ("ours", "peers", REMOTE, COMMAND), measure, report)
