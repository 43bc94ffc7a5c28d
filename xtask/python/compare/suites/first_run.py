"""The only run of a new process, from the page cache."""

from compare import first_runs
from compare.bench import Bench
from compare.markdown import speed_ups
from compare.results import Results
from compare.rows import Row
from compare.suite import Suite
from compare.suites import warm

MODEL = "llm-bf16.pt"
# Each run costs its idle time, so the only peer is the Rust one that wins the row of `warm`.
RACES = [
    Row("open", "many.pt", "anamnesis"),
    Row("load", MODEL, "burn limit:pread-huge limit:pread-populate"),
    Row("cast", MODEL, "ztensor"),
    Row("load", "deflated.npz", "anamnesis"),
]
ROWS = [*RACES, Row("stream", MODEL, "limit:pread-reuse"), Row("stream-cast", MODEL)]


def measure(bench: Bench) -> None:
    for row in bench.chosen(ROWS):
        first_runs.measure(bench, row, first_runs.cached)


def report(results: Results) -> str:
    return speed_ups(results, ROWS)


SUITE = Suite(warm.MODELS, ("ours", "peers"), measure, report)
