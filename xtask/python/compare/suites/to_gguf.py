"""From a model folder to a mixture, beside `llama-quantize`, which starts from a converted file."""

import os
from pathlib import Path

import llama_programs
from compare import page_cache, programs, quantizing_work
from compare.bench import Bench, remove
from compare.plain_llama import INPUTS, USUAL
from compare.processes import Command, Failure, ask
from compare.programs import COMMAND
from compare.suite import Suite

MIXTURES = ("Q4_K_M", "Q8_0")
PEER = "llama-quantize"


def types(path: Path) -> dict[str, str]:
    tensors = ask([programs.path(COMMAND), "inspect", "--json", path])["tensors"]
    return {tensor["name"]: tensor.get("scheme") or tensor["dtype"] for tensor in tensors}


def measure(bench: Bench) -> None:
    converted, ours, theirs = (bench.inputs / f"{name}.gguf" for name in ("converted", "ours", "theirs"))
    programs.run(*quantizing_work.convert(bench.inputs / USUAL, converted, "--force"))
    threads = str(len(os.sched_getaffinity(0)))
    for mixture in bench.chosen(MIXTURES):
        quantizing_work.time_ours(bench, mixture, ours)
        page_cache.fill(converted)
        peer: Command = [llama_programs.folder() / "bin" / PEER, converted, theirs, mixture, threads]
        bench.record(mixture, PEER, bench.best_process(peer, theirs))
        if types(ours) != types(theirs):
            raise Failure(f"{mixture}: the types of the tensors differ")
    remove(converted)
    remove(theirs)
    quantizing_work.measure_tenfold(bench, MIXTURES[:1], ours)


SUITE = Suite(
    INPUTS,
    (COMMAND,),
    measure,
    lambda results: quantizing_work.report(results, MIXTURES, PEER),
    llama_programs.install,
)
