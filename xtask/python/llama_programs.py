"""llama.cpp's programs and libraries, from conda-forge. Installing them needs `micromamba`."""

import subprocess
from pathlib import Path

from compare.programs import target_folder

PACKAGE = "llama.cpp=9222=cpu*"


def folder() -> Path:
    return target_folder() / "xtask/llama.cpp"


def install() -> None:
    if not (folder() / "bin/llama-quantize").exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]
        subprocess.run([*create, folder(), PACKAGE], check=True)


def run(program: str, *arguments: str | Path) -> str:
    """What the program prints, without its log."""
    command = [folder() / "bin" / program, *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(f"{program} failed:\n{done.stderr[-2000:]}")
    return done.stdout
