"""The measurements: each section's function takes one row, and yields each contestant's figures."""

import contextlib
import os
import re
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from compare import harness, written
from compare.contestants import Conversion, Failure, Process, Programs, Refusal, ask
from compare.results import Figures, Results
from compare.rows import LIMIT, OURS, SEQUENTIAL_READ, Row

IDLE_SECONDS = 6
# First runs and cold runs are the median of at most this many.
SINGLE_RUNS = 3
READ_BUFFER = 4 << 20
# The unit of `ru_inblock`.
BLOCK = 512

Measured = Iterator[tuple[str, Figures]]


@dataclass
class Bench:
    programs: Programs
    inputs: Path
    results: Results
    only: str
    runs: int

    def is_chosen(self, row: Row, contestant: str) -> bool:
        return re.search(self.only, f"{row} {contestant}") is not None

    def once(self, row: Row, contestant: str) -> Figures:
        return ask([*self.programs.command(contestant), "once", row.workload, self.inputs / row.input])

    def single_runs(self) -> range:
        return range(min(self.runs, SINGLE_RUNS))


@dataclass
class Checked:
    digest: str
    time: Callable[[], Figures]
    written_bytes: int | None = None


def read_sequentially(path: Path) -> Figures:
    """Reads a file to its end, which also brings it into the page cache."""
    buffer = bytearray(READ_BUFFER)
    blocks_before, start = resource.getrusage(resource.RUSAGE_SELF).ru_inblock, time.perf_counter()
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    seconds, blocks = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    return {"seconds": seconds, "disk_bytes": (blocks - blocks_before) * BLOCK}


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fdatasync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def median(runs: list[Figures]) -> Figures:
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]} | {"runs": len(runs)}


def run_first(bench: Bench, row: Row, contestant: str, waiting: contextlib.ExitStack) -> Checked:
    """Runs a contestant once and digests its result. Its process then waits to be timed."""
    path = bench.inputs / row.input
    is_limit = contestant.startswith(LIMIT)
    if row.workload == "convert" and not is_limit:
        output = path.with_name("written.safetensors")
        conversion = Conversion(bench.programs.converter(contestant), path, output, bench.runs)
        conversion.run()
        checked = Checked("", conversion.figures)
    else:
        output = harness.output_beside(path)
        command = [*bench.programs.command(contestant), "check", row.workload, path]
        process = waiting.enter_context(Process(command))
        checked = Checked(process.read_digest(), process.figures)
    if row.writes and not is_limit:
        checked.digest, checked.written_bytes = written.read_back(output), output.stat().st_size
    output.unlink(missing_ok=True)
    return checked


def main(bench: Bench, row: Row) -> Measured:
    chosen = [name for name in row.contestants if bench.is_chosen(row, name)]
    if not chosen:
        return
    read_sequentially(bench.inputs / row.input)
    with contextlib.ExitStack() as waiting:
        # Ours always runs, as the others are compared with it.
        checked = {OURS: run_first(bench, row, OURS, waiting)}
        for name in (name for name in chosen if name != OURS):
            try:
                checked[name] = run_first(bench, row, name, waiting)
            except Refusal as refusal:
                if name not in row.rust_peers + row.python_peers:
                    raise
                yield name, {"refused": str(refusal)}
                continue
            ours, theirs = checked[OURS].digest, checked[name].digest
            if name not in row.limits and theirs != ours:
                raise Failure(f"{row}: our result has the digest {ours}, and that of {name} {theirs}")
        for name, contestant in checked.items():
            size = {"written_bytes": contestant.written_bytes} if contestant.written_bytes else {}
            yield name, contestant.time() | size


def first_run(bench: Bench, row: Row) -> Measured:
    """A virtual machine may hand free pages back to its host while it idles, and then has to fetch them."""
    if not bench.is_chosen(row, OURS):
        return
    if not (rival := bench.results.rival(row)):
        raise Failure(f"{row}: the fastest Rust peer is not known until the section `main` has run")
    runs: dict[str, list[Figures]] = {name: [] for name in (OURS, rival) if bench.is_chosen(row, name)}
    read_sequentially(bench.inputs / row.input)
    for _ in bench.single_runs():
        for name, figures in runs.items():
            time.sleep(IDLE_SECONDS)
            figures.append({"seconds": bench.once(row, name)["seconds"]})
    yield from ((name, median(figures)) for name, figures in runs.items())


def cold(bench: Bench, row: Row) -> Measured:
    if not bench.is_chosen(row, OURS):
        return
    path = bench.inputs / row.input
    ours: list[Figures] = []
    sequential: list[Figures] = []
    for _ in bench.single_runs():
        evict(path)
        ours.append(bench.once(row, OURS))
        if row.workload == "load" or not sequential:
            evict(path)
            sequential.append(read_sequentially(path))
    size = path.stat().st_size
    if any(run["disk_bytes"] < 0.99 * size for run in sequential):
        raise Failure(f"{path} stays in the page cache; is it on a disk, and mapped by no other process?")
    yield OURS, median(ours) | {"file_bytes": size}
    yield SEQUENTIAL_READ, median(sequential)


def memory(bench: Bench, row: Row) -> Measured:
    if bench.is_chosen(row, OURS):
        read_sequentially(bench.inputs / row.input)
        yield OURS, ask([*bench.programs.command(OURS), "memory", row.workload, bench.inputs / row.input])


MEASURE = {"main": main, "first-run": first_run, "cold": cold, "memory": memory}
