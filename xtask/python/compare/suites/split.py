"""From a training run's pieces, or a base and an adapter, to a model: whole processes, and their memory."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

from compare import page_cache, programs, split_inputs
from compare.bench import Bench, remove
from compare.markdown import megabytes, milliseconds, paragraphs, table, times
from compare.processes import Command, Failure, time_process
from compare.programs import COMMAND, OURS
from compare.results import Results
from compare.suite import Inputs, Suite

TENFOLD = "tenfold"
OPENED = {"zero3-1024": "ZeRO-3", "dtensor-1024": "`DTensor`"}


@dataclass(frozen=True)
class Work:
    name: str
    title: str
    source: str
    # What it is compared with.
    others: tuple[str, ...]
    adapter: str = ""

    def __str__(self) -> str:
        return self.name


WORKS = [
    Work("zero3", "merge ZeRO-3 of 8 ranks", "zero3", ("zero_to_fp32.py", "plain convert")),
    Work("dtensor-rows", "merge `DTensor` of 8 ranks, by rows", "dtensor-rows", ("plain convert",)),
    Work("dtensor-columns", "merge `DTensor` of 8 ranks, by columns", "dtensor-columns", ("plain convert",)),
    Work("lora", "merge a LoRA of rank 16", "base", ("PEFT",), "adapter"),
    Work("lora-experts", "merge one on stacked experts", "experts", ("PEFT",), "experts-adapter"),
    Work("stats", "`inspect --stats`", "base", ("load",)),
]


def our_command(work: Work, inputs: Path, target: Path, *flags: str) -> Command:
    command, source = programs.path(COMMAND), inputs / work.source
    if work.name == "stats":
        return [command, "inspect", "--stats", source]
    adapter = ["--lora", str(inputs / work.adapter)] if work.adapter else []
    return [command, "convert", source, target / "model.safetensors", *adapter, *flags]


def other_command(name: str, work: Work, inputs: Path, target: Path) -> Command:
    zero = inputs / "zero3"
    commands: dict[str, Command] = {
        "zero_to_fp32.py": [sys.executable, zero / "zero_to_fp32.py", zero, target, "--safe_serialization"],
        "plain convert": [
            programs.path(COMMAND),
            "convert",
            inputs / "plain.pt",
            target / "model.safetensors",
        ],
        "PEFT": programs.python(
            "compare.peft_merge", *map(str, [inputs / work.source, inputs / work.adapter, target])
        ),
        "load": [programs.path("ours"), "memory", "load", inputs / "base"],
    }
    return commands[name]


def check_same(work: Work, ours: Path, theirs: Path) -> None:
    """PEFT rounds the product before the sum, and we do not, so a LoRA may differ in the last bit."""
    found, expected = (safetensors.torch.load_file(folder / "model.safetensors") for folder in (ours, theirs))
    rtol, atol = (2**-7, 2**-13) if work.adapter else (0, 0)
    if found.keys() != expected.keys() or not all(
        torch.allclose(found[name], expected[name], rtol, atol) for name in expected
    ):
        raise Failure(f"{work}: the results differ")


def measure(bench: Bench) -> None:
    os.environ["DS_ACCELERATOR"] = "cpu"
    ours, theirs = bench.inputs / "ours", bench.inputs / "theirs"
    for work in bench.chosen(WORKS):
        page_cache.fill(bench.inputs / "plain.pt")
        page_cache.fill(bench.inputs / work.source)
        bench.record(work.name, OURS, bench.best_process(our_command(work, bench.inputs, ours), ours))
        for name in work.others:
            bench.record(
                work.name, name, bench.best_process(other_command(name, work, bench.inputs, theirs), theirs)
            )
            if work.name != "stats":
                check_same(work, ours, theirs)
        remove(ours)
        remove(theirs)
    for folder in bench.chosen(OPENED):
        command: Command = [programs.path(COMMAND), "inspect", bench.inputs / folder]
        bench.record(
            folder, OURS, bench.best_process(["sh", "-c", 'ulimit -n 256; exec "$@"', "sh", *command])
        )
    # Last, since these push all else out of the page cache. The narrow type spares the disk.
    for work in (work for work in WORKS if bench.only.search(f"{TENFOLD} {work}")):
        command = our_command(work, bench.inputs / TENFOLD, ours, "--dtype", "float8_e5m2")
        bench.record(f"{TENFOLD} {work}", OURS, time_process(command))
        remove(ours)


def lines(results: Results, work: Work) -> Iterator[list[str]]:
    def memory(row: str, name: str) -> str:
        return megabytes(figures["peak_anonymous_bytes"]) if (figures := results.get(row, name)) else ""

    if ours := results.get(work.name):
        cells = [milliseconds(ours["seconds"]), memory(work.name, OURS), memory(f"{TENFOLD} {work}", OURS)]
        for name in work.others:
            seconds = results.get(work.name, name)["seconds"]
            other = [name, milliseconds(seconds), memory(work.name, name), times(seconds / ours["seconds"])]
            yield [work.title, *cells, *other]


def report(results: Results) -> str:
    header = "work|ours:|memory:|at ten times the size:|beside|its time:|its memory:|its time over ours:"
    opened = (
        [form, milliseconds(figures["seconds"]), megabytes(figures["peak_anonymous_bytes"])]
        for folder, form in OPENED.items()
        if (figures := results.get(folder))
    )
    return paragraphs(
        table(header, (line for work in WORKS for line in lines(results, work))),
        table("1,024 ranks of|time to list:|memory:", opened),
    )


SUITE = Suite(Inputs("split", split_inputs.write), (COMMAND, "ours"), measure, report)
