"""Files that are not in the page cache: how long they take, and how much of them is read."""

import functools
from collections.abc import Iterator

from compare import first_runs, programs
from compare.bench import Bench
from compare.markdown import Cells, megabytes, milliseconds, paragraphs, speed_ups, table, times, title
from compare.processes import Failure, ask
from compare.programs import OURS
from compare.results import Results
from compare.rows import Row
from compare.suite import Suite
from compare.suites.warm import MODELS

MODEL = "llm-bf16.pt"
WHOLE = [
    Row("load", MODEL, "limit:direct-huge-8 limit:direct-populate-8 limit:pread-populate-8"),
    Row("stream", MODEL, "limit:direct-reuse-8 limit:pread-reuse-8"),
]
SHARE = Row("share", MODEL)
LISTED = [MODEL, "llm-legacy.pt", "half-f16.safetensors", "stored.npz", "model.bin"]
PARTS = [SHARE, *(Row("open", name) for name in LISTED)]


def measure(bench: Bench) -> None:
    for row in bench.chosen(WHOLE):
        first_runs.measure(bench, row, first_runs.evicted)
        path = bench.inputs / row.input
        if any(
            run["disk_bytes"] < 0.99 * path.stat().st_size for run in bench.results.figures[str(row)].values()
        ):
            raise Failure(f"{path} stays in the page cache; is it on a disk, and mapped by no other process?")
    for row in bench.chosen(PARTS):
        path = bench.inputs / row.input
        first_runs.measure(bench, row, functools.partial(first_runs.evicted, idle_seconds=0))
        sizes = ask([*programs.command(OURS), "share-sizes", path]) if row == SHARE else {}
        bench.record(row, "sizes", sizes | {"file_bytes": path.stat().st_size})


def parts(results: Results) -> Iterator[Cells]:
    for row in PARTS:
        if ours := results.get(row):
            share = ours["disk_bytes"] / results.get(row, "sizes")["file_bytes"]
            yield [*title(row), milliseconds(ours["seconds"]), megabytes(ours["disk_bytes"]), f"{share:.2%}"]


def about_share(results: Results) -> str:
    if not (sizes := results.get(SHARE, "sizes")):
        return ""
    share, pages = megabytes(sizes["tensor_bytes"]), megabytes(sizes["page_bytes"])
    return (
        f"The share is {share}, and lies in {pages} of pages. "
        f"We read {times(results.get(SHARE)['disk_bytes'] / sizes['page_bytes'])} that."
    )


def report(results: Results) -> str:
    return paragraphs(
        speed_ups(results, WHOLE),
        table("workload|input|ours:|read from the disk:|of the file:", parts(results)),
        about_share(results),
    )


SUITE = Suite(MODELS, ("ours", "peers"), measure, report)
