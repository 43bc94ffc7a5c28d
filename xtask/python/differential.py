"""Compares the command and `torch_load` with `torch.load` on seeded random checkpoints."""

import argparse
import pickle
import sys
import warnings
from pathlib import Path

import torch

import oracle
import python_package
from command import Command, Mismatch
from plain_checkpoint import PlainCheckpoint
from random_checkpoint import RandomCheckpoint
from same_object import Difference, assert_same_object


def write(checkpoint: RandomCheckpoint, file: Path) -> Path:
    zipped = not checkpoint.legacy
    torch.save(
        checkpoint.root, file, pickle_protocol=checkpoint.protocol, _use_new_zipfile_serialization=zipped
    )
    return file


def check_torch_load(file: Path) -> bool:
    """Says whether `weights_only=True` loads it. If not, records may stand for what PyTorch makes without."""
    import tensor_loader

    try:
        expected, is_plain = torch.load(file, weights_only=True), True
    except pickle.UnpicklingError:
        expected, is_plain = torch.load(file, weights_only=False), False
    assert_same_object(tensor_loader.torch_load(file), expected, allows_records=not is_plain)
    return is_plain


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("folder", type=Path, help="keeps the files that differ")
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    # Quantized tensors and several sparse layouts warn on every use.
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    python_package.install(options.folder / "wheel", "release")
    sys.path.insert(0, str(options.folder / "wheel"))
    command, tensors, plain, failures = Command(options.command), 0, 0, 0
    for seed in range(options.first_seed, options.first_seed + options.count):
        file = write(RandomCheckpoint(seed), options.folder / f"{seed}.pt")
        plain_file = write(PlainCheckpoint(seed), options.folder / f"{seed}-plain.pt")
        expected = oracle.describe(torch.load(file, weights_only=False))
        tensors += len(expected.tensors)
        try:
            command.check(file, expected)
            plain += check_torch_load(file) + check_torch_load(plain_file)
        except (Mismatch, Difference, ValueError) as mismatch:
            failures += 1
            print(f"{file}: {mismatch}\n  reproduce: cargo xtask differential --seed {seed} --count 1")
        else:
            file.unlink()
            plain_file.unlink()
    print(f"{options.count} checkpoints with {tensors} tensors: {failures} differ")
    print(f"torch_load also read as many without classes; `weights_only=True` loads {plain} of all these")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
