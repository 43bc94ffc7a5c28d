"""The first load and the first stream of 1 GB, from the page cache."""

from compare import first_runs
from compare.bench import Bench
from compare.markdown import speed_ups
from compare.results import Results
from compare.rows import Row
from compare.suite import Suite
from compare.suites import warm

MODEL = "llm-bf16.pt"
(LOAD,) = (row for row in warm.ROWS if str(row) == f"load {MODEL}")
INTO_FRESH_MEMORY = "limit:map-huge limit:pread-huge limit:map-populate limit:pread-populate"
ROWS = [LOAD, Row("stream", MODEL, "limit:map-reuse limit:pread-reuse"), Row("stream-cast", MODEL)]


def measure(bench: Bench) -> None:
    for row in bench.chosen(ROWS):
        entry = first_runs.with_rival(row, INTO_FRESH_MEMORY) if row == LOAD else row
        first_runs.measure(bench, entry, first_runs.cached)


def report(results: Results) -> str:
    return speed_ups(results, first_runs.as_measured(results, ROWS))


SUITE = Suite(warm.MODELS, ("ours", "peers"), measure, report)
