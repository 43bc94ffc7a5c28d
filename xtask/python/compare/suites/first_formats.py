"""The first run of the other formats, and of casts, from the page cache."""

from compare import first_runs
from compare.bench import Bench
from compare.markdown import speed_ups
from compare.results import Results
from compare.suite import Suite
from compare.suites import first_run, warm

ROWS = [
    row
    for row in warm.ROWS
    if (row.workload in ("load", "cast") or str(row) == "open many.pt")
    if row.rust_peers and row != first_run.LOAD
]


def measure(bench: Bench) -> None:
    for row in bench.chosen(ROWS):
        first_runs.measure(bench, first_runs.with_rival(row), first_runs.cached)


def report(results: Results) -> str:
    return speed_ups(results, first_runs.as_measured(results, ROWS))


SUITE = Suite(warm.MODELS, ("ours", "peers"), measure, report)
