"""Single runs in fresh processes, as a user's only run is."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

from compare import page_cache, programs
from compare.bench import Bench
from compare.processes import Failure, Figures, Process, ask
from compare.programs import OURS
from compare.rows import Row

# A virtual machine may hand free pages back to its host while it idles, and then has to fetch them.
# Linux starts on that two seconds after they are freed.
IDLE_SECONDS = 4
# A bare loop whose best run takes this many times as long as another's is not run again.
BEATEN = 1.25
ATTEMPTS = 5
# What a contestant may read of its own code.
PROGRAM_BYTES = 4 << 20
# The workload whose result a stream must equal.
LOADING = {"stream": "load", "stream-cast": "cast"}


def digest(workload: str, path: Path) -> str:
    with Process([*programs.command(OURS), "check", workload, path]) as process:
        return process.read_digest()


def cached(row: Row, contestant: str, path: Path) -> Figures:
    """One run from the page cache. It is repeated if the system drops the file even so."""
    for _ in range(ATTEMPTS):
        page_cache.fill(path)
        time.sleep(IDLE_SECONDS)
        # Some systems drop idle pages within seconds. This takes no memory unless they have.
        page_cache.fill(path)
        figures = ask([*programs.command(contestant), "once", row.workload, path])
        if figures["disk_bytes"] <= max(0.01 * path.stat().st_size, PROGRAM_BYTES):
            return figures
        print(f"{row}: {contestant} read {figures['disk_bytes']:,} bytes from the disk, and runs again")
    raise Failure(f"{path} does not stay in the page cache")


def evicted(row: Row, contestant: str, path: Path, idle_seconds: int = IDLE_SECONDS) -> Figures:
    page_cache.evict(path)
    time.sleep(idle_seconds)
    return ask([*programs.command(contestant), "once", row.workload, path])


def measure(bench: Bench, row: Row, run_once: Callable[[Row, str, Path], Figures]) -> None:
    """Records each contestant's medians. They take turns, so that a slow minute hurts all alike."""
    path = bench.inputs / row.input
    if row.workload in LOADING and digest(row.workload, path) != digest(LOADING[row.workload], path):
        raise Failure(f"{row} gives other bytes than {LOADING[row.workload]}")
    runs: dict[str, list[Figures]] = {name: [] for name in row.contestants}
    for _ in range(bench.runs):
        for name, figures in runs.items():
            figures.append(run_once(row, name, path))
        limits = {name: min(run["seconds"] for run in runs[name]) for name in row.limits if name in runs}
        for name, seconds in limits.items():
            if seconds > BEATEN * min(limits.values()):
                print(f"{row}: {name} is out, at {seconds:.3f} s")
                del runs[name]
    for name, figures in runs.items():
        medians = {key: statistics.median(run[key] for run in figures) for key in figures[0]}
        bench.record(row, name, medians | {"runs": len(figures)})
