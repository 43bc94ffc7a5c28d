"""Builds the contestants, and names the commands that start them."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from compare.processes import Command, Failure

ROOT = Path(__file__).parents[3]
CARGO = os.environ.get("CARGO", "cargo")
# The program that users install. The others are packages of `xtask/compare`.
COMMAND = "tensor-loader"

OURS = "ours"
ONE_THREAD = "ours-one-thread"
# Ours without the paths for AVX-512, for processors that have it.
ONLY_AVX2 = "ours-avx2"
# Prefixes of contestants: one of `peers.py`, and a probe of `xtask/compare/peers/src/limits`.
PYTHON = "py:"
LIMIT = "limit:"


@functools.cache
def metadata() -> Any:
    return json.loads(
        subprocess.check_output([CARGO, "metadata", "--format-version=1", "--no-deps"], cwd=ROOT)
    )


def target_folder() -> Path:
    return Path(metadata()["target_directory"])


def work_folder() -> Path:
    return target_folder() / "xtask/compare"


def path(name: str) -> Path:
    if name == ONLY_AVX2:
        return work_folder() / "build-avx2/release" / OURS if has_avx512() else path(OURS)
    return (target_folder() if name == COMMAND else work_folder() / "build") / "release" / name


def has_avx512() -> bool:
    return "avx512f" in Path("/proc/cpuinfo").read_text()


def run(*command: str | Path, folder: Path = ROOT) -> None:
    if subprocess.run(command, cwd=folder).returncode:
        raise Failure(f"{' '.join(map(str, command))} failed")


def cargo_build(package: str, workspace: Path, target: Path) -> None:
    """One package at a time, so that they lend each other no features."""
    run(CARGO, "build", "--release", "--package", package, "--target-dir", target, folder=workspace)


@functools.cache
def build(name: str) -> None:
    if name == ONLY_AVX2:
        flags = ["--config", 'build.rustflags = ["--cfg", "disable_dispatch_avx512"]'] if has_avx512() else []
        target = ["--target-dir", str(path(name).parents[1])]
        run(CARGO, "build", "--release", "--package", OURS, *flags, *target, folder=ROOT / "xtask/compare")
        return
    package, workspace = ("tensor-loader-cli", ROOT) if name == COMMAND else (name, ROOT / "xtask/compare")
    cargo_build(package, workspace, path(name).parents[1])


def python(module: str, *arguments: str) -> Command:
    return [sys.executable, "-P", "-m", module, *arguments]


def command(contestant: str) -> Command:
    if contestant in (OURS, ONE_THREAD):
        return [path("ours"), *(["--one-thread"] if contestant == ONE_THREAD else [])]
    if contestant.startswith(PYTHON):
        return python("compare.peers", contestant.removeprefix(PYTHON))
    return [path("peers"), contestant]
