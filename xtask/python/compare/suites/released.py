"""Our side of the warm rows, beside the same from the last release. The figures go into no document."""

import functools
import shutil
import subprocess
from pathlib import Path

from compare import page_cache, programs
from compare.bench import Bench, remove
from compare.markdown import against, milliseconds, table, title
from compare.processes import Figures, ask
from compare.programs import COMMAND, OURS
from compare.results import Results
from compare.rows import Row
from compare.suite import Suite
from compare.suites import warm

RELEASED = "released"
# Each side has two turns, so that a slow moment of the machine does not decide.
TURNS = [OURS, RELEASED, RELEASED, OURS]


@functools.cache
def released_tree() -> Path:
    commit = programs.metadata()["metadata"]["released-commit"]
    return programs.work_folder() / f"released-{commit[:7]}"


def prepare() -> None:
    tree = released_tree()
    if not tree.exists():
        archive = subprocess.check_output(["git", "archive", tree.name.partition("-")[2]], cwd=programs.ROOT)
        tree.mkdir(parents=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    # Both sides are timed by today's rules, which include syncing what is written.
    harness = "xtask/compare/harness/src"
    shutil.copytree(programs.ROOT / harness, tree / harness, copy_function=shutil.copy, dirs_exist_ok=True)
    for folder, package in [(tree, "tensor-loader-cli"), (tree / "xtask/compare", "ours")]:
        programs.cargo_build(package, folder, tree / "target")


def best(bench: Bench, row: Row, side: str) -> Figures:
    name = COMMAND if row.workload == "convert" else "ours"
    program = programs.path(name) if side == OURS else released_tree() / "target/release" / name
    path, output = bench.inputs / row.input, bench.inputs / "written.safetensors"
    if row.workload != "convert":
        return ask([program, "time", row.workload, path])
    figures = bench.best_process([program, "convert", path, output], output)
    remove(output)
    return figures


def measure(bench: Bench) -> None:
    for row in bench.chosen(warm.ROWS):
        page_cache.fill(bench.inputs / row.input)
        turns = [(side, best(bench, row, side)["seconds"]) for side in TURNS]
        for side in (OURS, RELEASED):
            bench.record(row, side, {"seconds": min(seconds for name, seconds in turns if name == side)})


def report(results: Results) -> str:
    body = (
        [*title(row), milliseconds(ours), *against(results.fastest(row, [RELEASED]), ours)]
        for row in warm.ROWS
        if (ours := results.get(row).get("seconds"))
    )
    return table("workload|input|now:|before:|speed-up:", body)


SUITE = Suite(warm.MODELS, ("ours", COMMAND), measure, report, prepare, is_published=False)
