"""Files that are not in the page cache: how long they take, and how much of them is read."""

import functools

from compare import first_runs, programs
from compare.bench import Bench
from compare.markdown import megabytes, milliseconds, paragraphs, speed_ups
from compare.processes import Failure, ask
from compare.programs import OURS
from compare.results import Results
from compare.rows import Row
from compare.suite import Suite
from compare.suites.warm import MODELS

MODEL = "llm-bf16.pt"
WHOLE = [
    Row("load", MODEL, "limit:direct-huge-8 limit:direct-populate-8"),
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
        if row == SHARE:
            bench.record(row, "sizes", ask([*programs.command(OURS), "share-sizes", path]))


def about_opening(results: Results) -> str:
    opened = [results.get(row) for row in PARTS if row != SHARE and results.get(row)]
    if not opened:
        return ""
    seconds, size = (max(each[key] for each in opened) for key in ("seconds", "disk_bytes"))
    most = f"takes at most {milliseconds(seconds)} and reads at most {megabytes(size)}"
    return f"Opening a file of any of {len(opened)} formats {most}."


def about_share(results: Results) -> str:
    if not (sizes := results.get(SHARE, "sizes")):
        return ""
    share, pages = megabytes(sizes["tensor_bytes"]), megabytes(sizes["page_bytes"])
    ours = results.get(SHARE)
    return (
        f"The share of one rank is {share} and lies in {pages} of the file's pages. "
        f"Loading it takes {milliseconds(ours['seconds'])}, and reads {megabytes(ours['disk_bytes'])}."
    )


def report(results: Results) -> str:
    return paragraphs(
        speed_ups(results, WHOLE),
        about_opening(results),
        about_share(results),
    )


SUITE = Suite(MODELS, ("ours", "peers"), measure, report)
