"""Builds the wheel, unpacks it and runs its tests.

usage: python -m python_package FOLDER [--release] [ARGUMENT OF PYTEST]...
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

CRATE = Path(__file__).parents[2] / "crates/tensor-loader-python"
SAMPLE = CRATE.parents[1] / "fixtures/torch/mlp.pt"
MATURIN = [sys.executable, "-m", "maturin"]


def unpack(folder: Path) -> Path:
    (wheel,) = folder.glob("*-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return wheel


def install(folder: Path, profile: str) -> None:
    """Leaves the wheel and its contents in `folder`, from where they can be imported."""
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([*MATURIN, "build", "--profile", profile, "--out", folder], cwd=CRATE, check=True)
    unpack(folder)


def install_release(folder: Path) -> None:
    """As `install`, for what users get: the sdist, and a wheel built from it outside the checkout."""
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([*MATURIN, "sdist", "--out", folder], cwd=CRATE, check=True)
    (sdist,) = folder.glob("*.tar.gz")
    # Zig links against an old glibc without a container.
    portable = ["--zig", "--compatibility", "manylinux2014"] if sys.platform == "linux" else []
    variables = {"CARGO_TARGET_DIR": f"{folder}-target", "CARGO_ZIGBUILD_PYTHON_PATH": sys.executable}
    with tempfile.TemporaryDirectory() as outside:
        shutil.unpack_archive(sdist, outside)
        (sources,) = Path(outside).iterdir()
        build = [*MATURIN, "build", "--release", "--strip", *portable, "--out", str(folder)]
        subprocess.run(build, cwd=sources, env=os.environ | variables, check=True)
    check_alone(unpack(folder))


def check_alone(wheel: Path) -> None:
    """pip must take the wheel, and both forms of the command must work with nothing else installed."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as outside:
        venv.create(outside, with_pip=True, symlinks=os.name != "nt")
        scripts = Path(outside, "Scripts" if os.name == "nt" else "bin")
        commands: list[list[str | Path]] = [
            [scripts / "python", "-m", "pip", "install", "--quiet", "--no-index", wheel],
            [scripts / "tensor-loader", "convert", SAMPLE, "model.safetensors"],
            [scripts / "python", "-m", "tensor_loader", "diff", SAMPLE, "model.safetensors"],
        ]
        for command in commands:
            subprocess.run(command, cwd=outside, env=variables, check=True)


def main() -> None:
    folder, *arguments = sys.argv[1:]
    if arguments[:1] == ["--release"]:
        install_release(Path(folder))
        del arguments[0]
    else:
        # Unoptimized, it shares most of its build with the Rust tests, and keeps their overflow checks.
        install(Path(folder), "dev")
    pytest = [sys.executable, "-m", "pytest", *arguments]
    sys.exit(subprocess.run(pytest, cwd=CRATE, env=os.environ | {"PYTHONPATH": folder}).returncode)


if __name__ == "__main__":
    main()
