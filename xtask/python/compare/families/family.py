"""What a family of formats brings to the suite `frameworks`.

Its module is also imported where the producers are missing, so it imports them only within functions.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from compare.harness import Work
from compare.rows import Row

COPY = "limit:memcpy limit:pread"
WIDTH = 1024
BLOCKS = 25


@dataclass(frozen=True)
class Family:
    # Writes the inputs into the family's own folder, to which all names below are relative.
    write: Callable[[Path], None]
    # For each contestant `py:NAME`: the work for a workload and a path.
    peers: Mapping[str, Callable[[str, Path], Work]]
    # Races of `open` and `load`. Each input of an `open` is also listed from the slow store.
    rows: list[Row]
    # The inputs to convert, each with one of ten times its size or the empty name. That one may be sparse.
    converted: Mapping[str, str]


def shapes(scale: int = 1) -> Iterator[tuple[str, tuple[int, ...]]]:
    """300 tensors of a transformer, which take `scale` GB as `float32`."""
    layers = dict.fromkeys(("query", "key", "value", "output"), (WIDTH, WIDTH))
    layers |= {"up": (WIDTH, 3 * WIDTH), "down": (3 * WIDTH, WIDTH)}
    for block in range(BLOCKS):
        for name, (inputs, outputs) in layers.items():
            yield f"block_{block}/{name}/kernel", (scale * inputs, outputs)
            yield f"block_{block}/{name}/bias", (outputs,)


def weights() -> Iterator[tuple[str, Any]]:
    """Arrays of those shapes, which compress as badly as trained ones."""
    random = np.random.default_rng(0)
    for name, shape in shapes():
        yield name, random.standard_normal(shape, np.float32) * np.float32(0.02)


def write_chunk_list(path: Path, chunks: Iterable[tuple[Path, int, int, int]]) -> None:
    """Tells `limit:chunks-CODEC` the file, offset, stored size and decoded size of each chunk of `path`."""
    lines = (
        f"{offset} {stored} {decoded} {file.relative_to(path.parent)}\n"
        for file, offset, stored, decoded in chunks
    )
    path.with_name(f"{path.name}.chunks").write_text("".join(lines))
