"""What reading costs in memory and threads. The workloads are the probes of `ours memory`."""

from compare import page_cache, programs
from compare.bench import Bench
from compare.markdown import TIMES, Cells, megabytes, paragraphs, table
from compare.processes import Figures, ask
from compare.programs import OURS
from compare.results import Results
from compare.rows import Row
from compare.suite import Suite
from compare.suites.warm import MODELS

SMALL = Row("small-tensor", "llm-bf16.pt")
ROWS = [
    Row("list", "llm-bf16.pt"),
    Row("list", "model.bin"),
    Row("load", "llm-bf16.pt"),
    Row("load", "deflated.npz"),
    Row("load", "many.pt"),
    Row("zero-copy", "llm-bf16.pt"),
    SMALL,
]


def measure(bench: Bench) -> None:
    for row in bench.chosen(ROWS):
        page_cache.fill(bench.inputs / row.input)
        bench.record(
            row, OURS, ask([programs.path("ours"), "memory", row.workload, bench.inputs / row.input])
        )


def cells(row: Row, figures: Figures) -> Cells:
    if row.workload == "list":
        return ["open", f"`{row.input}`", f"{megabytes(figures['peak_resident_bytes'])} resident", ""]
    work = "borrow every tensor" if row.workload == "zero-copy" else row.workload
    share = f"{figures['total_bytes'] / figures['tensor_bytes']:.2f}{TIMES}"
    return [work, f"`{row.input}`", megabytes(figures["total_bytes"]), share]


def about_small_tensor(figures: Figures) -> str:
    if not figures:
        return ""
    return (
        f"Reading a tensor of {figures['tensor_bytes']:,} bytes starts {figures['threads_started']} threads "
        f"and takes {megabytes(figures['huge_page_bytes'])} of huge pages."
    )


def report(results: Results) -> str:
    body = (cells(row, results.get(row)) for row in ROWS if row != SMALL and results.get(row))
    peaks = table("work|input|peak memory:|over the tensors' size:", body)
    return paragraphs(peaks, about_small_tensor(results.get(SMALL)))


SUITE = Suite(MODELS, ("ours",), measure, report)
