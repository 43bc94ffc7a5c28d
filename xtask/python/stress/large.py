"""Sizes and offsets beyond 32 bits, and converting more than fits in memory."""

import hashlib
import io
import json
import os
import resource
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

from . import files
from .harness import MB, Harness
from .opcodes import named, pickle, view

ZEROS = bytes(1 << 20)
# In MiB.
BEYOND_32_BITS = 4097
SOURCE = 1024
MOST_ANONYMOUS_MEMORY = 256 * MB
HEAD, TAIL, AFTER = b"head", b"tail", b"after"


class Sparse(io.FileIO):
    """Leaves a hole for each `ZEROS`."""

    def write(self, data: Any) -> int:
        if data is not ZEROS:
            return super().write(data)
        self.seek(len(ZEROS), os.SEEK_CUR)
        return len(ZEROS)


def pieces(mebibytes: int) -> list[bytes]:
    return [HEAD, *[ZEROS] * mebibytes, TAIL]


def length(mebibytes: int) -> int:
    return sum(map(len, pieces(mebibytes)))


def write_pieces(out: IO[bytes], start: bytes, mebibytes: int, end: bytes = b"") -> None:
    for piece in (start, *pieces(mebibytes), end):
        out.write(piece)


def checkpoint(mebibytes: int, method: int = zipfile.ZIP_STORED) -> None:
    size = length(mebibytes)
    root = named(
        large=view([size], [1], count=size), after=view([len(AFTER)], [1], count=len(AFTER), key="1")
    )
    with Sparse("source", "w") as file, zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        archive.writestr("a/data.pkl", pickle(root))
        with archive.open("a/data/0", "w", force_zip64=True) as entry:
            write_pieces(entry, b"", mebibytes)
        archive.writestr("a/data/1", AFTER)


def safetensors_header(mebibytes: int) -> bytes:
    size = length(mebibytes)
    spans = {"large": (0, size), "after": (size, size + len(AFTER))}
    return files.safetensors_header(
        {
            name: {"dtype": "U8", "shape": [end - start], "data_offsets": [start, end]}
            for name, (start, end) in spans.items()
        }
    )


def safetensors(mebibytes: int) -> None:
    with Sparse("source", "w") as file:
        write_pieces(file, safetensors_header(mebibytes), mebibytes, AFTER)


def gzipped(mebibytes: int) -> None:
    start = safetensors_header(mebibytes) + HEAD
    Path("source").write_bytes(files.gzipped_run(start, ZEROS, mebibytes, TAIL + AFTER))


def expect_contents(harness: Harness, file: str, mebibytes: int) -> None:
    large = hashlib.sha256()
    for piece in pieces(mebibytes):
        large.update(piece)
    outcome = harness.run(f"inspect {file} --json --sha256")
    found = (
        {each["sha256"] for each in json.loads(outcome.stdout)["tensors"]} if outcome.status == 0 else None
    )
    harness.expect(found == {large.hexdigest(), hashlib.sha256(AFTER).hexdigest()}, f"wrong bytes: {outcome}")


def run(harness: Harness) -> None:
    readable: dict[str, Callable[[int], None]] = {
        "4 GiB checkpoint": checkpoint,
        "4 GiB safetensors": safetensors,
    }
    for make in harness.cases(readable):
        make(BEYOND_32_BITS)
        expect_contents(harness, "source", BEYOND_32_BITS)
        harness.report("read")

    convertible: dict[str, Callable[[int], None]] = {
        "1 GiB stored": checkpoint,
        "1 GiB deflated": partial(checkpoint, method=zipfile.ZIP_DEFLATED),
        "1 GiB gzipped": gzipped,
    }
    for make in harness.cases(convertible):
        make(SOURCE)
        # Zeros compress far better than the default allows. RLIMIT_DATA leaves out mapped files.
        command = "convert source out.safetensors --limit expansion=4GiB --threads 8"
        outcome = harness.run(command, {resource.RLIMIT_DATA: MOST_ANONYMOUS_MEMORY})
        harness.expect(outcome.status == 0, str(outcome))
        expect_contents(harness, "out.safetensors", SOURCE)
        harness.report(f"{outcome.seconds:.2f} s to convert within {MOST_ANONYMOUS_MEMORY // MB} MB")
