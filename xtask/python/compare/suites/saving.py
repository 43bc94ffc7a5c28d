"""Saving from Python beside `torch.save` and safetensors, and the time to import the package."""

import os
import sys
from collections.abc import Iterator

import python_package
from compare import programs
from compare.bench import Bench
from compare.markdown import Cells, label, megabytes, milliseconds, paragraphs, table, times, title
from compare.processes import Command, Failure, ask
from compare.programs import OURS
from compare.results import Results
from compare.rows import Row
from compare.suite import Inputs, Suite
from compare.suites.python import wheel_folder

SAVES = [Row("save", "llm.safetensors", "py:safetensors"), Row("save", "llm.pt", "py:torch")]
IMPORT = Row("import", "tensor_loader")

# It imports `json` last, which would otherwise have loaded modules for us.
IMPORTING = """
import sys, time
before, start = set(sys.modules), time.perf_counter()
import tensor_loader
seconds = time.perf_counter() - start
packages = {name.partition(".")[0] for name in sys.modules.keys() - before}
import json
others = sorted(packages - sys.stdlib_module_names - {"tensor_loader"})
print(json.dumps({"seconds": seconds, "others": others}))
"""


def with_wheel(command: Command) -> Command:
    path = os.pathsep.join([str(wheel_folder()), os.environ["PYTHONPATH"]])
    # An installed package has its bytecode.
    return ["env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPATH={path}", *command]


def measure(bench: Bench) -> None:
    for row in bench.chosen(SAVES):
        work = programs.python("compare.saving_work", str(bench.inputs / row.input), str(bench.runs))
        figures = ask(with_wheel(work))
        bench.record(row, OURS, figures["ours"])
        bench.record(row, row.others, figures["peer"])
    for row in bench.chosen([IMPORT]):
        runs = [ask(with_wheel([sys.executable, "-c", IMPORTING])) for _ in range(bench.runs + 1)]
        if others := runs[0]["others"]:
            raise Failure(f"importing the package also imports {', '.join(others)}")
        bench.record(row, OURS, {"seconds": min(run["seconds"] for run in runs)})


def saves(results: Results) -> Iterator[Cells]:
    for row in SAVES:
        if (ours := results.get(row)) and (peer := results.get(row, row.others)):
            yield [
                *title(row),
                milliseconds(ours["seconds"]),
                f"{label(row.others)}, {milliseconds(peer['seconds'])}",
                times(peer["seconds"] / ours["seconds"]),
                *(megabytes(each["beyond_tensors_bytes"]) for each in (ours, peer)),
            ]


def report(results: Results) -> str:
    seconds = results.get(IMPORT).get("seconds")
    return paragraphs(
        table(
            "workload|output|ours:|peer|speed-up:|resident beyond the tensors:|the peer's:", saves(results)
        ),
        f"`import tensor_loader` takes {milliseconds(seconds)}, and imports only the standard library."
        if seconds
        else "",
    )


SUITE = Suite(
    Inputs("saving", lambda _: None),
    (),
    measure,
    report,
    prepare=lambda: python_package.install(wheel_folder(), "release"),
)
