"""Builds the wheel, unpacks it and runs its tests.

usage: python -m python_package FOLDER [ARGUMENT OF PYTEST]...
"""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

CRATE = Path(__file__).parents[2] / "crates/tensor-loader-python"


def install(folder: Path, profile: str) -> None:
    """Leaves the wheel and its contents in `folder`, from where they can be imported."""
    shutil.rmtree(folder, ignore_errors=True)
    maturin = [sys.executable, "-m", "maturin", "build", "--profile", profile, "--out", str(folder)]
    subprocess.run(maturin, cwd=CRATE, check=True)
    (wheel,) = folder.glob("*-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)


def main() -> None:
    folder, *arguments = sys.argv[1:]
    # Unoptimized, the wheel shares most of its build with the Rust tests, and keeps their overflow checks.
    install(Path(folder), "dev")
    pytest = [sys.executable, "-m", "pytest", *arguments]
    sys.exit(subprocess.run(pytest, cwd=CRATE, env=os.environ | {"PYTHONPATH": folder}).returncode)


if __name__ == "__main__":
    main()
