"""Measures the chosen rows, prints every figure beside the previous one, and rewrites the documents."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from compare import documents, tables
from compare.contestants import Failure, Programs
from compare.results import Figures, Results
from compare.rows import ONE_THREAD, OURS, SECTIONS
from compare.sections import MEASURE, Bench

# Changes below this share are noise.
SLOWER = 0.1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="holds README.md and docs")
    parser.add_argument("folder", type=Path, help="for the inputs and the results")
    parser.add_argument("contestants", type=Path, help="holds the programs `ours` and `peers`")
    parser.add_argument("tensor_loader", type=Path, help="the command")
    parser.add_argument("--only", default="")
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--sections", nargs="*", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--publish", action="store_true")
    return parser.parse_args()


def provide_inputs(inputs: Path) -> None:
    if all((inputs / row.input).exists() for rows in SECTIONS.values() for row in rows):
        return
    print(f"Writing the inputs to {inputs}")
    # Moved into place when whole, so that an interrupted run leaves no short file.
    unfinished = inputs / "unfinished"
    unfinished.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, "-P", "-m", "compare.inputs", unfinished], check=True)
    for path in list(unfinished.iterdir()):
        path.replace(inputs / path.name)
    unfinished.rmdir()
    # Writing back 5 GB would disturb the first rows.
    os.sync()


def change(figures: Figures, previous: Figures) -> float | None:
    return (
        figures["seconds"] / previous["seconds"] - 1
        if "seconds" in figures and "seconds" in previous
        else None
    )


def describe(figures: Figures, previous: Figures, wanted_runs: int) -> str:
    if "refused" in figures:
        return "refused: " + str(figures["refused"]).rpartition("\n")[2]
    parts = []
    if "seconds" in figures:
        parts.append(f"{tables.milliseconds(figures['seconds']):>10}")
    if (share := change(figures, previous)) is not None:
        parts.append(f"{share:+.0%} from {tables.milliseconds(previous['seconds'])}")
    if "first" in figures:
        fewer = f" (too slow for {wanted_runs})" if figures["runs"] < wanted_runs else ""
        parts.append(f"best of {figures['runs']}{fewer}, first {tables.milliseconds(figures['first'])}")
    elif "runs" in figures:
        parts.append(f"median of {figures['runs']}")
    others = [key for key in figures if key not in ("seconds", "first", "runs")]
    return ", ".join([*parts, *(f"{key.replace('_', ' ')} {figures[key]:,.0f}" for key in others)])


def measure(bench: Bench, sections: list[str]) -> list[str]:
    """Returns the lines in which we are slower than before."""
    slower = []
    for section in (section for section in SECTIONS if section in sections):
        for row in SECTIONS[section]:
            for contestant, figures in MEASURE[section](bench, row):
                previous = bench.results.add(section, row, contestant, figures)
                line = f"{section:9} {row!s:26} {contestant:22} {describe(figures, previous, bench.runs)}"
                print(line)
                if contestant in (OURS, ONE_THREAD) and (change(figures, previous) or 0) > SLOWER:
                    slower.append(line)
    return slower


def main() -> None:
    options = parse_arguments()
    os.environ["COMPARE_RUNS"] = str(options.runs)
    inputs = options.folder / "inputs"
    provide_inputs(inputs)
    results = Results(options.folder / "results.json")
    programs = Programs(options.contestants, options.tensor_loader)
    slower = measure(Bench(programs, inputs, results, options.only, options.runs), options.sections)
    if options.sections and not results.measured:
        raise Failure(f"no row matches {options.only}")

    for name, block in tables.blocks(results).items():
        if block:
            print(f"\n## {name}\n\n{block}")
    if slower:
        print(f"\n## over {SLOWER:.0%} slower than the previous run\n", *slower, sep="\n")
    if options.publish or (not options.only and set(options.sections) == set(SECTIONS)):
        documents.publish(options.root, results)


try:
    main()
except (Failure, re.error) as error:
    sys.exit(f"error: {error}")
