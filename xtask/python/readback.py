"""Converts every valid case to each writable format, and reads the result with that format's own library."""

import argparse
import collections
import json
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

import oracle
from command import Command, Mismatch, Refusal, compare_tensors

EXPECTATION = ".expect.json"
EXTENSIONS = (".safetensors", ".pt", ".npz")


def valid_cases(folders: list[Path]) -> list[Path]:
    expectations = sorted(path for folder in folders for path in folder.rglob("*" + EXPECTATION))
    valid = [path for path in expectations if "error" not in json.loads(path.read_bytes())]
    return [path.with_name(path.name.removesuffix(EXPECTATION)) for path in valid]


def read_back(file: Path) -> list[object]:
    """What each of Python's ways to load the file returns."""
    if file.suffix == ".safetensors":
        return [safetensors.torch.load_file(file)]
    if file.suffix == ".pt":
        return [torch.load(file, weights_only=True, mmap=mmap) for mmap in (False, True)]
    with np.load(file) as archive:
        return [dict(archive)]


def reason(refusal: Refusal, source: Path, target: Path) -> str:
    """The message without what differs from case to case: paths, quoted names and counts."""
    message = str(refusal).replace(str(source), "").replace(str(target), "")
    message = re.sub(r'"(\\.|[^"])*"|`(?!--)[^` ]*`|\b\d+\b', "_", " ".join(message.split()))
    return message.removeprefix("error").strip(": ")


def convert_and_compare(command: Command, source: Path, target: Path) -> str | None:
    """Returns the reason if the conversion is refused."""
    expected = command.inspect(source).tensors
    try:
        command.run("convert", source, target)
    except Refusal as refusal:
        if any(target.parent.iterdir()):
            raise Mismatch("the refused conversion left a file behind") from None
        if not (stated := reason(refusal, source, target)):
            raise Mismatch("refused without a reason") from None
        return stated
    for loaded in read_back(target):
        compare_tensors(oracle.describe(loaded).tensors, expected)
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("scratch", type=Path, help="an empty folder")
    parser.add_argument("folders", type=Path, nargs="+")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    command, cases, failures = Command(options.command), valid_cases(options.folders), 0
    for extension in EXTENSIONS:
        outcomes: collections.Counter[str | None] = collections.Counter()
        for source in cases:
            try:
                outcomes[convert_and_compare(command, source, options.scratch / f"converted{extension}")] += 1
            # Each reader has exceptions of its own for a file that it rejects.
            except Exception as error:
                failures += 1
                print(f"FAIL {source} to {extension}: {type(error).__name__}: {error}")
            for leftover in options.scratch.iterdir():
                leftover.unlink()
        equal = outcomes.pop(None, 0)
        print(f"{extension}: {equal} of {len(cases)} read back equal, {outcomes.total()} refused")
        for stated, count in outcomes.most_common():
            print(f"{count:6}  {stated}")
        if not equal:
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
