"""From a model folder to compressed-tensors, beside llm-compressor's `model_free_ptq` on the CPU."""

import os
import sys
from pathlib import Path

from compare import programs, quantizing_work
from compare.bench import Bench, remove
from compare.plain_llama import INPUTS, USUAL
from compare.processes import Failure
from compare.programs import COMMAND
from compare.suite import Suite
from quantizing import compressor

RACED = ("fp8", "int4")
SCHEMES = (*RACED, "fp8-block", "int8", "nvfp4", "mxfp4")
# The last has the most scales, and a pass of its own for the global ones.
AT_TEN_TIMES = (*RACED, "nvfp4")
PEER = "llm-compressor"


def packages() -> Path:
    return programs.target_folder() / "python/compressor"


def install() -> None:
    uv = [str(programs.target_folder() / "python/uv/bin/python"), "-m", "uv", "--quiet", "pip", "install"]
    requirements = programs.ROOT / "xtask/python/requirements/compressor.txt"
    programs.run(*uv, "--no-deps", "--python", sys.executable, "--target", packages(), "-r", requirements)


def measure(bench: Bench) -> None:
    ours, theirs = bench.inputs / "ours", bench.inputs / "theirs"
    environment = ["env", f"PYTHONPATH={os.environ['PYTHONPATH']}{os.pathsep}{packages()}"]
    for scheme in bench.chosen(SCHEMES):
        quantizing_work.time_ours(bench, scheme, ours)
        if scheme in RACED:
            arguments = [str(bench.inputs / USUAL), str(theirs), scheme, *compressor.settings(ours)["ignore"]]
            peer = [*environment, *programs.python("quantizing.compressor", *arguments)]
            bench.record(scheme, PEER, bench.best_process(peer, theirs))
            if different := compressor.differences(ours, theirs):
                raise Failure(f"{scheme}: the results differ in {different[:5]}")
    remove(theirs)
    quantizing_work.measure_tenfold(bench, AT_TEN_TIMES, ours)


SUITE = Suite(
    INPUTS, (COMMAND,), measure, lambda results: quantizing_work.report(results, SCHEMES, PEER), install
)
