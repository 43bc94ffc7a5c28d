"""The README's table: a few rows, each with its first run beside its best."""

from collections.abc import Iterator

from compare.markdown import Cells, against, milliseconds, paragraphs, standings, table, times, title
from compare.results import Results
from compare.suites import warm

SUITES = ("warm", "first-run", "first-formats")
ROWS = ["open many.pt", "load llm-bf16.pt", "cast llm-bf16.pt", "load deflated.npz"]


def lines(best: Results, first: Results) -> Iterator[Cells]:
    rows = [row for row in warm.ROWS if str(row) in ROWS]
    for warm_run, first_run in zip(standings(best, rows), standings(first, rows), strict=True):
        python = times(warm_run.python[1] / warm_run.ours) if warm_run.python else ""
        yield [
            *title(warm_run.row),
            *(milliseconds(first_run.ours), *against(first_run.rust, first_run.ours)),
            *(milliseconds(warm_run.ours), *against(warm_run.rust, warm_run.ours)),
            python,
        ]


def write() -> str | None:
    """Nothing until each of its suites has run whole on this machine."""
    best, first, others = stored = [Results.stored(name) for name in SUITES]
    if not all(results.runs for results in stored):
        return None
    first.figures |= others.figures
    peer = "fastest Rust peer|speed-up:"
    header = f"workload|input|first run:|{peer}|best run:|{peer}|best over Python:"
    machine = ", ".join(best.machine.split(", ")[:2])
    return paragraphs(table(header, lines(best, first)), f"Measured on {machine}.")
