"""What the suites share that quantize a model folder: our side, and the table."""

from collections.abc import Iterable
from pathlib import Path

from compare import page_cache, programs
from compare.bench import Bench, remove
from compare.markdown import Cells, megabytes, milliseconds, table, times
from compare.plain_llama import TENFOLD, USUAL
from compare.processes import Command, time_process
from compare.programs import COMMAND, OURS
from compare.results import Results


def convert(source: Path, target: Path, *flags: str) -> Command:
    return [programs.path(COMMAND), "convert", source, f"{target}{'' if target.suffix else '/'}", *flags]


def time_ours(bench: Bench, kind: str, target: Path) -> None:
    page_cache.fill(bench.inputs / USUAL)
    bench.record(
        kind, OURS, bench.best_process(convert(bench.inputs / USUAL, target, "--quantize", kind), target)
    )


def measure_tenfold(bench: Bench, kinds: Iterable[str], target: Path) -> None:
    """Last, since it pushes all else out of the page cache."""
    for kind in (kind for kind in kinds if bench.only.search(f"{TENFOLD} {kind}")):
        remove(target)
        bench.record(
            f"{TENFOLD} {kind}",
            OURS,
            time_process(convert(bench.inputs / TENFOLD, target, "--quantize", kind)),
        )
    remove(target)


def report(results: Results, kinds: Iterable[str], peer: str) -> str:
    def memory(row: str, name: str) -> str:
        return megabytes(figures["peak_anonymous_bytes"]) if (figures := results.get(row, name)) else ""

    def cells(kind: str) -> Cells:
        ours, theirs = results.get(kind)["seconds"], results.get(kind, peer).get("seconds")
        beside = [milliseconds(theirs), memory(kind, peer), times(theirs / ours)] if theirs else ["", "", ""]
        return [
            f"`{kind}`",
            milliseconds(ours),
            memory(kind, OURS),
            memory(f"{TENFOLD} {kind}", OURS),
            *beside,
        ]

    header = f"a folder to|ours:|memory:|at ten times the size:|{peer}:|its memory:|speed-up:"
    return table(header, (cells(kind) for kind in kinds if results.get(kind)))
