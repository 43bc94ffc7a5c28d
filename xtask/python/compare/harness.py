"""Timing and digests for the Python peers, by the rules of the crate `xtask/compare/harness`."""

import contextlib
import ctypes
import gc
import json
import os
import struct
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from compare import page_cache

DEFAULT_RUNS = 5
SECONDS_PER_RUN = 0.4
LEAST_SECONDS = 0.3
MOST_RUNS = 200


@dataclass
class Work:
    run: Callable[[], Any]
    # The items of a result that are digested. Files are read back instead.
    items: Callable[[Any], Iterable[Any]] = lambda _: ()


def output_beside(path: Path) -> Path:
    return path.with_name("written.npz")


def digest(buffers: Iterable[Any]) -> str:
    checksums = [zlib.crc32(buffer) for buffer in buffers]
    return f"{len(checksums)}:{sum(checksums):x}"


def listing(name: str, dtype: object, shape: Iterable[int]) -> bytes:
    tag = str(dtype).removeprefix("torch.").lower().replace("float", "f").replace("int", "i")
    return f"{name} {tag} {list(shape)}".encode()


def elements(tensor: Any) -> Any:
    """The memory of an array or a tensor. It cannot be digested unless it is row-major."""
    if isinstance(tensor, np.ndarray):
        return tensor
    return tensor.view(sys.modules["torch"].uint8).numpy()


def leaves(root: object) -> Iterator[bytes]:
    """The scalars in an unpickled value."""
    pending = [root]
    while pending:
        match value := pending.pop():
            case bool():
                yield struct.pack("<c?", b"b", value)
            case int():
                yield struct.pack("<cq", b"i", value)
            case str():
                yield b"s" + value.encode()
            case float():
                yield struct.pack("<cd", b"f", value)
            case None:
                yield b"n"
            case list() | tuple():
                pending += value
            case dict():
                pending += [*value, *value.values()]
            case _ if not callable(value):
                raise TypeError(f"unexpected {value!r}")


def needs_another_run(times: list[float], wanted: int) -> bool:
    allowance = SECONDS_PER_RUN * wanted
    if len(times) < wanted:
        return times[0] < 3 * allowance and (len(times) <= 2 or sum(times[1:]) < allowance)
    return len(times) < MOST_RUNS and sum(times) < LEAST_SECONDS


def summary(times: list[float]) -> dict[str, float]:
    return {"seconds": min(times), "first": times[0], "runs": len(times)}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def release_memory() -> None:
    gc.collect()
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def check_and_time(work: Work, path: Path) -> None:
    """Prints the first run's digest, waits until stdin is closed, and prints the best of several runs."""
    output = output_beside(path)

    def run() -> Any:
        result = work.run()
        # Ours syncs what it writes, so a peer's time too runs until its output is on the disk.
        if output.exists():
            page_cache.sync(output)
        return result

    gc.freeze()
    first, result = timed(run)
    found = digest(work.items(result))
    del result
    release_memory()
    print(json.dumps({"digest": found}), flush=True)
    sys.stdin.read()

    times = [first]
    while needs_another_run(times, int(os.environ.get("COMPARE_RUNS", DEFAULT_RUNS))):
        times.append(timed(run)[0])
        output.unlink(missing_ok=True)
        release_memory()
    print(json.dumps(summary(times)))
