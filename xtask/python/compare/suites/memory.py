"""What reading costs in memory and threads. The workloads are the probes of `ours memory`."""

from collections.abc import Iterator

from compare import page_cache, programs
from compare.bench import Bench
from compare.markdown import TIMES, megabytes, table, title
from compare.processes import Figures, ask
from compare.programs import OURS
from compare.results import Results
from compare.rows import Row
from compare.suite import Suite
from compare.suites.warm import MODELS

ROWS = [
    Row("list", "llm-bf16.pt"),
    Row("list", "model.bin"),
    Row("load", "llm-bf16.pt"),
    Row("load", "deflated.npz"),
    Row("load", "many.pt"),
    Row("zero-copy", "llm-bf16.pt"),
    Row("small-tensor", "llm-bf16.pt"),
]


def measure(bench: Bench) -> None:
    for row in bench.chosen(ROWS):
        page_cache.fill(bench.inputs / row.input)
        bench.record(
            row, OURS, ask([programs.path("ours"), "memory", row.workload, bench.inputs / row.input])
        )


def measures(probe: str, figures: Figures) -> Iterator[tuple[str, str]]:
    if probe == "list":
        yield "peak resident memory of the process", megabytes(figures["peak_resident_bytes"])
    elif probe == "small-tensor":
        yield f"threads started to read {figures['tensor_bytes']:,} bytes", str(figures["threads_started"])
        yield "huge pages taken", megabytes(figures["huge_page_bytes"])
    else:
        for scope, key in [("beyond the open file's", "beyond_open_bytes"), ("in total", "total_bytes")]:
            share = f"{figures[key] / figures['tensor_bytes']:.3f}{TIMES} the tensors"
            yield f"peak anonymous memory {scope}", f"{megabytes(figures[key])}, {share}"


def report(results: Results) -> str:
    measured = (row for row in ROWS if results.get(row))
    body = ([*title(row), *cells] for row in measured for cells in measures(row.workload, results.get(row)))
    return table("work|input|measure|result:", body)


SUITE = Suite(MODELS, ("ours",), measure, report)
