"""Figures and tables as they stand in the documents."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from compare.programs import LIMIT, ONE_THREAD, OURS, PYTHON
from compare.results import Results, Timed
from compare.rows import Row

TIMES = "\N{MULTIPLICATION SIGN}"

# A Python contestant is a library and its settings, as in `torch-huge`. The documents name the library.
LIBRARIES = {
    "torch": "PyTorch",
    "numpy": "NumPy",
    "ct2": "NumPy",
    "pickle": "CPython",
    "safetensors": "safetensors",
}

Cells = list[str]


def rounded(value: float, digits: int) -> str:
    """At least `digits` significant digits, without an exponent."""
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(value)))}f}" if value else "0"


def milliseconds(seconds: float) -> str:
    return f"{rounded(seconds * 1e3, 3)} ms"


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.1f} MB"


def times(ratio: float) -> str:
    return rounded(ratio, 3 if 1 <= ratio < 1.5 else 2) + TIMES


def name_of(contestant: str) -> str:
    return contestant.removeprefix(PYTHON).removeprefix(LIMIT).replace(OURS, "tensor-loader")


def label(contestant: str) -> str:
    name = name_of(contestant)
    return LIBRARIES.get(name.partition("-")[0], name) if contestant.startswith(PYTHON) else name


def title(row: Row) -> Cells:
    return [row.workload, f"`{row.input}`"]


def against(other: Timed | None, ours: float) -> Cells:
    """A peer with its time, and how many times as fast we are."""
    return [f"{label(other[0])}, {milliseconds(other[1])}", times(other[1] / ours)] if other else ["", ""]


def over(limit: Timed | None, ours: float) -> Cells:
    """The time of a bare loop, and how many times as long we take."""
    return [milliseconds(limit[1]), times(ours / limit[1])] if limit else ["", ""]


def table(header: str, body: Iterable[Cells]) -> str:
    """`header` separates columns with `|`, and ends those that are aligned to the right with `:`.

    Empty columns are left out, and so is a table without rows.
    """
    rows = list(body)
    columns = header.split("|")
    rule = ["--:" if column.endswith(":") else "---" for column in columns]
    filled = [index for index in range(len(columns)) if any(cells[index] for cells in rows)]
    lines = [[column.removesuffix(":") for column in columns], rule, *rows]
    return "\n".join(f"| {' | '.join(cells[index] for index in filled)} |" for cells in lines) if rows else ""


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


@dataclass
class Standing:
    row: Row
    ours: float
    rust: Timed | None
    python: Timed | None
    limit: Timed | None


def standings(results: Results, rows: Iterable[Row]) -> Iterator[Standing]:
    for row in rows:
        if ours := results.get(row):
            groups = (row.rust_peers, row.python_peers, row.limits)
            yield Standing(row, ours["seconds"], *(results.fastest(row, names) for names in groups))


def speed_ups(results: Results, rows: list[Row]) -> str:
    """Us beside the fastest peers and the bare loop."""

    def cells(each: Standing) -> Cells:
        alone = results.get(each.row, ONE_THREAD).get("seconds")
        ours = [milliseconds(each.ours), milliseconds(alone) if alone else ""]
        peers = [*against(each.rust, each.ours), *against(each.python, each.ours)]
        return [*title(each.row), *ours, *peers, *over(each.limit, each.ours)]

    peers = "fastest Rust peer|speed-up:|fastest Python peer|speed-up:"
    header = f"work|input|ours:|on one thread:|{peers}|bare loop:|ours over it:"
    return table(header, map(cells, standings(results, rows)))
