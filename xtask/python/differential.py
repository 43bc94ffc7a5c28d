"""Compares the command with `torch.load` on seeded random checkpoints."""

import argparse
import sys
import warnings
from pathlib import Path

import torch

import oracle
from command import Command, Mismatch
from random_checkpoint import RandomCheckpoint


def write_checkpoint(seed: int, file: Path) -> oracle.Contents:
    """Returns what PyTorch loads back."""
    checkpoint = RandomCheckpoint(seed)
    zipped = not checkpoint.legacy
    torch.save(
        checkpoint.root, file, pickle_protocol=checkpoint.protocol, _use_new_zipfile_serialization=zipped
    )
    return oracle.describe(torch.load(file, weights_only=False))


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
    command, tensors, failures = Command(options.command), 0, 0
    for seed in range(options.first_seed, options.first_seed + options.count):
        file = options.folder / f"{seed}.pt"
        expected = write_checkpoint(seed, file)
        tensors += len(expected.tensors)
        try:
            command.check(file, expected)
        except Mismatch as mismatch:
            failures += 1
            print(f"{file}: {mismatch}\n  reproduce: cargo xtask differential --seed {seed} --count 1")
        else:
            file.unlink()
    print(f"{options.count} checkpoints with {tensors} tensors: {failures} differ")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
