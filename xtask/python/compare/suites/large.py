"""The memory that it takes to stream and to convert 8 GB."""

import json
import struct
import tempfile
from pathlib import Path

import numpy as np

from compare import programs
from compare.bench import Bench
from compare.markdown import megabytes, table
from compare.processes import Command, Failure, time_process
from compare.programs import COMMAND, OURS
from compare.results import Results
from compare.suite import Inputs, Suite

MATRICES = 60
SIDE = 8192
MATRIX_BYTES = 2 * SIDE * SIDE
# The flags of each conversion.
CONVERSIONS = {"convert": [], "convert, cast to float16": ["--dtype=float16"]}
ROWS = ["stream", *CONVERSIONS]


def write_model(path: Path) -> None:
    """One matrix of bfloat16 many times over, so that writing it takes little memory or time."""
    wide = np.random.default_rng(0).standard_normal(SIDE * SIDE, dtype=np.float32)
    matrix = (wide.view("<u4") >> 16).astype("<u2")
    entry = {"dtype": "BF16", "shape": [SIDE, SIDE]}
    header = json.dumps(
        {
            f"layers.{index}.weight": entry
            | {"data_offsets": [index * MATRIX_BYTES, (index + 1) * MATRIX_BYTES]}
            for index in range(MATRICES)
        }
    ).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for _ in range(MATRICES):
            matrix.tofile(file)


def measure(bench: Bench) -> None:
    # The model is too large to keep.
    with tempfile.TemporaryDirectory(dir=bench.inputs) as folder:
        source, target = Path(folder, "model.safetensors"), Path(folder, "out.safetensors")
        write_model(source)
        for row in bench.chosen(ROWS):
            stream: Command = [*programs.command(OURS), "once", "stream", source]
            convert: Command = [programs.path(COMMAND), "convert", source, target, *CONVERSIONS.get(row, [])]
            bench.record(row, OURS, time_process(convert if row in CONVERSIONS else stream))
            if row in CONVERSIONS and target.stat().st_size < MATRICES * MATRIX_BYTES:
                raise Failure(f"{row} wrote too little")
            target.unlink(missing_ok=True)


def report(results: Results) -> str:
    size = f"{MATRICES * MATRIX_BYTES / 1e9:.1f} GB"
    body = (
        [row, size, megabytes(figures["peak_resident_bytes"]), megabytes(figures["peak_anonymous_bytes"])]
        for row in ROWS
        if (figures := results.get(row))
    )
    return table("work|model:|peak resident memory:|of which anonymous:", body)


SUITE = Suite(Inputs("large", lambda _: None), ("ours", COMMAND), measure, report)
