"""The README's table: a few rows, each with its first run beside its best."""

from collections.abc import Iterator

from compare.markdown import Cells, against, milliseconds, paragraphs, standings, table, title
from compare.results import Results
from compare.suites import warm
from compare.suites.first_run import RACES

SUITES = ("warm", "first-run")


def lines(best: Results, first: Results) -> Iterator[Cells]:
    rows = {str(row): row for row in warm.ROWS}
    warm_runs = standings(best, (rows[str(row)] for row in RACES))
    for warm_run, first_run in zip(warm_runs, standings(first, RACES), strict=True):
        cells = [*title(warm_run.row)]
        for run in (first_run, warm_run):
            cells += [milliseconds(run.ours), against(run.rust, run.ours)[1]]
        yield [*cells, against(warm_run.python, warm_run.ours)[1]]


def write() -> str | None:
    """Nothing until each of its suites has run whole on this machine."""
    best, first = stored = [Results.stored(name) for name in SUITES]
    if not all(results.runs for results in stored):
        return None
    header = "work|input|first run:|over Rust:|best run:|over Rust:|over Python:"
    machine = ", ".join(best.machine.split(", ")[:2])
    return paragraphs(table(header, lines(best, first)), f"Measured on {machine}.")
