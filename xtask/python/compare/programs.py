"""Builds the contestants, and names the commands that start them."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

from compare.processes import Command, Failure

ROOT = Path(__file__).parents[3]
CARGO = os.environ.get("CARGO", "cargo")
# The program that users install. The others are packages of `xtask/compare`.
COMMAND = "tensor-loader"

OURS = "ours"
ONE_THREAD = "ours-one-thread"
# Prefixes of contestants: one of `peers.py`, and a probe of `xtask/compare/peers/src/limits`.
PYTHON = "py:"
LIMIT = "limit:"


@functools.cache
def target_folder() -> Path:
    metadata = subprocess.check_output([CARGO, "metadata", "--format-version=1", "--no-deps"], cwd=ROOT)
    return Path(json.loads(metadata)["target_directory"])


def work_folder() -> Path:
    return target_folder() / "xtask/compare"


def path(name: str) -> Path:
    return (target_folder() if name == COMMAND else work_folder() / "build") / "release" / name


def run(*command: str | Path, folder: Path = ROOT) -> None:
    if subprocess.run(command, cwd=folder).returncode:
        raise Failure(f"{' '.join(map(str, command))} failed")


@functools.cache
def build(name: str) -> None:
    """One package at a time, so that they lend each other no features."""
    folder, package = (ROOT, "tensor-loader-cli") if name == COMMAND else (ROOT / "xtask/compare", name)
    run(
        CARGO,
        "build",
        "--release",
        "--package",
        package,
        "--target-dir",
        path(name).parents[1],
        folder=folder,
    )


def python(module: str, *arguments: str) -> Command:
    return [sys.executable, "-P", "-m", module, *arguments]


def command(contestant: str) -> Command:
    if contestant in (OURS, ONE_THREAD):
        return [path("ours"), *(["--one-thread"] if contestant == ONE_THREAD else [])]
    if contestant.startswith(PYTHON):
        return python("compare.peers", contestant.removeprefix(PYTHON))
    return [path("peers"), contestant]
