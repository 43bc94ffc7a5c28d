"""Prints each verdict that is not `right`, and the counts for each job.

A verdict is `right`, `refused` (an error), or `wrong` (success is reported, but the model differs or does not
load). What the producers cannot do themselves is `left out`. The jobs `load_into` and `meta` import
`tensor_loader`.
"""

import argparse
import collections
import contextlib
import functools
import io
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"

import peft
import torch
import transformers

import many_models
from command import Command, Mismatch, Refusal
from sweep import jobs, small
from sweep.adapters import ADAPTERS

JOBS = ("layouts", "load_into", "meta", *ADAPTERS)
VERDICTS = ("right", "refused", "wrong", "left out")
LEAST_RIGHT = 0.98


def is_prepared(folder: Path, prepare: Callable[[Path], None]) -> bool:
    """Runs the producers once. A folder that stays empty means that they failed."""
    if not folder.exists():
        staged = folder.with_name(f"{folder.name}.{os.getpid()}")
        staged.mkdir(parents=True)
        torch.manual_seed(0)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                prepare(staged)
        except Exception:
            shutil.rmtree(staged)
            staged.mkdir()
        # Another run may have been quicker.
        with contextlib.suppress(OSError):
            staged.rename(folder)
    return (folder / "wanted.safetensors").exists()


def judge(job: str, command: Command | None, name: str, folder: Path) -> tuple[str, str]:
    if not is_prepared(folder, functools.partial(small.build, name)):
        return "left out", ""
    base = folder / "base"
    if job in ADAPTERS and not is_prepared(
        folder / job, functools.partial(ADAPTERS[job].prepare, name, base)
    ):
        return "left out", ""
    if command is None:
        return "prepared", ""
    try:
        if job in ADAPTERS:
            jobs.merge(command, base, folder / job)
        elif job == "layouts":
            jobs.layouts(command, folder)
        else:
            jobs.load_into(name, folder, "meta" if job == "meta" else "cpu")
    except Mismatch as failure:
        verdict = "refused" if isinstance(failure, Refusal) else "wrong"
        return verdict, " ".join(str(failure).replace(str(folder), "").split())[:200]
    return "right", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="keeps the models, the adapters and the references")
    parser.add_argument("command", type=Path, nargs="?", help="the executable; without it, only prepares")
    parser.add_argument("--only", default="", help="a regular expression for the model types")
    parser.add_argument("--job", action="append", choices=JOBS)
    parser.add_argument("--package", action="append", default=[], help="a folder with `tensor_loader`")
    options = parser.parse_args()
    sys.path[:0] = options.package
    many_models.set_up()

    cache = options.cache / f"{transformers.__version__}-{peft.__version__}"
    command = options.command and Command(options.command)
    counts = {job: collections.Counter[str]() for job in options.job or JOBS}
    for model_type, name in small.architectures().items():
        if not re.search(options.only, model_type):
            continue
        many_models.settle()
        for job in counts:
            verdict, why = judge(job, command, name, cache / model_type)
            counts[job][verdict] += 1
            if why:
                print(f"{verdict} {job} {model_type}: {why}", flush=True)
    for job, count in counts.items():
        print(f"{job}: " + ", ".join(f"{count[verdict]} {verdict}" for verdict in VERDICTS))
    holds = [
        not count["wrong"] and count["right"] >= LEAST_RIGHT * (count["right"] + count["refused"])
        for count in counts.values()
    ]
    sys.exit(0 if all(holds) and (not command or any(count["right"] for count in counts.values())) else 1)


main()
