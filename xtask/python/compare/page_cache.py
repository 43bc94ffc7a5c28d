"""Brings inputs into the page cache, or takes them out of it."""

import os
from pathlib import Path

READ_BUFFER = 4 << 20


def files(path: Path) -> list[Path]:
    return [each for each in [path, *path.rglob("*")] if each.is_file()]


def fill(path: Path) -> None:
    buffer = bytearray(READ_BUFFER)
    for each in files(path):
        with each.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def sync(path: Path) -> None:
    for each in files(path):
        with each.open("rb") as file:
            os.fsync(file)


def evict(path: Path) -> None:
    sync(path)
    for each in files(path):
        with each.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
