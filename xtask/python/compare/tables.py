"""The results as Markdown. Rows that have not been measured are left out."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from compare import rows
from compare.results import Results
from compare.rows import LIMIT, ONE_THREAD, OURS, PYTHON, SEQUENTIAL_READ, Row

TIMES = "\N{MULTIPLICATION SIGN}"
HEADLINE = ["open many.pt", "load llm-bf16.pt", "cast llm-bf16.pt", "load deflated.npz"]

# A contestant with its seconds.
Timed = tuple[str, float]
Cells = list[str]


@dataclass
class Standing:
    row: Row
    ours: float
    rust: Timed | None
    python: Timed | None
    limit: Timed | None


def standings(results: Results) -> Iterator[Standing]:
    for row in rows.MAIN:
        if ours := results.get("main", row):
            groups = (row.rust_peers, row.python_peers, row.limits)
            yield Standing(row, ours["seconds"], *(results.fastest("main", row, names) for names in groups))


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


def title(row: Row) -> Cells:
    return [row.workload, f"`{row.input}`"]


def against(other: Timed | None, ours: float) -> Cells:
    return [f"{name_of(other[0])}, {milliseconds(other[1])}", times(other[1] / ours)] if other else ["", ""]


def table(header: str, body: Iterable[Cells]) -> str:
    """`header` separates columns with `|`, and ends those that are aligned to the right with `:`."""
    columns = header.split("|")
    rule = ["--:" if column.endswith(":") else "---" for column in columns]
    lines = [[column.removesuffix(":") for column in columns], rule, *body]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if len(lines) > 2 else ""


def main(results: Results) -> str:
    def cells(standing: Standing) -> Cells:
        row, ours, limit = standing.row, standing.ours, standing.limit
        rival = standing.rust if row.rust_peers else standing.python
        target = f"{row.target:g}{TIMES}" if row.target else ""
        if row.target and rival and rival[1] / ours < row.target:
            target += " (missed)"
        bare = [against(limit, ours)[0], times(ours / limit[1]) if limit else ""]
        peers = [*against(standing.rust, ours), *against(standing.python, ours)]
        return [*title(row), milliseconds(ours), *peers, target, *bare]

    peers = "fastest Rust peer|speed-up:|fastest Python|speed-up:"
    header = f"workload|input|ours:|{peers}|target:|bare limit|our time over it:"
    return table(header, map(cells, standings(results)))


def headline(results: Results) -> str:
    body = (
        [
            *title(each.row),
            milliseconds(each.ours),
            *against(each.rust, each.ours),
            *against(each.python, each.ours),
        ]
        for each in standings(results)
        if str(each.row) in HEADLINE
    )
    return table("workload|input|tensor-loader:|fastest Rust peer|speed-up:|fastest Python|speed-up:", body)


def writing(results: Results) -> str:
    def body() -> Iterator[Cells]:
        for row in (row for row in rows.MAIN if row.writes):
            numpy_size = results.get("main", row, "py:numpy").get("written_bytes")
            for name in (OURS, *row.rust_peers, *row.python_peers):
                if "seconds" in (figures := results.get("main", row, name)):
                    size = f"{figures['written_bytes'] / numpy_size:.4f}" if numpy_size else ""
                    peak = figures.get("peak_anonymous_bytes")
                    memory = "" if peak is None else megabytes(peak)
                    yield [*title(row), name_of(name), milliseconds(figures["seconds"]), size, memory]

    return table("workload|input|writer|time:|size over NumPy's:|peak anonymous memory:", body())


def against_rust(results: Results, section: str, contestant: str) -> str:
    def body() -> Iterator[Cells]:
        for row in rows.SECTIONS[section]:
            ours = results.get(section, row, contestant).get("seconds")
            if ours and (rival := results.rival(row)):
                theirs = results.fastest(section, row, [rival])
                yield [*title(row), milliseconds(ours), *against(theirs, ours)]

    return table("workload|input|ours:|fastest Rust peer|speed-up:", body())


def cold(results: Results) -> str:
    def body() -> Iterator[Cells]:
        for row in rows.COLD:
            if ours := results.get("cold", row):
                sequential = results.get("cold", row, SEQUENTIAL_READ)["seconds"]
                share = f"{ours['disk_bytes'] / ours['file_bytes']:.2%}"
                both = [milliseconds(ours["seconds"]), milliseconds(sequential)]
                yield [*title(row), *both, times(ours["seconds"] / sequential), share]

    return table("workload|input|ours:|sequential read:|our time over it:|share of the file read:", body())


def memory(results: Results) -> str:
    def body() -> Iterator[Cells]:
        for row in rows.MEMORY:
            if figures := results.get("memory", row):
                yield from ([*title(row), *measure] for measure in measures(row.workload, figures))

    def measures(probe: str, figures: dict[str, int]) -> Iterator[tuple[str, str]]:
        if probe == "list":
            yield "peak resident memory of the process", megabytes(figures["peak_resident_bytes"])
        elif probe == "small-tensor":
            yield (
                f"threads started to read {figures['tensor_bytes']:,} bytes",
                str(figures["threads_started"]),
            )
            yield "huge pages taken", megabytes(figures["huge_page_bytes"])
        else:
            for scope, key in [("beyond the open file's", "beyond_open_bytes"), ("in total", "total_bytes")]:
                share = f"{figures[key] / figures['tensor_bytes']:.3f}{TIMES} the tensors"
                yield f"peak anonymous memory {scope}", f"{megabytes(figures[key])}, {share}"

    return table("work|input|measure|result:", body())


def refusals(results: Results) -> str:
    body = (
        [*title(row), name_of(name)]
        for row in rows.MAIN
        for name in row.contestants
        if "refused" in results.get("main", row, name)
    )
    return table("workload|input|refused by", body)


def blocks(results: Results) -> dict[str, str]:
    """The generated parts of `docs/performance.md`, by their markers' names."""
    return {
        "machine": results.machine,
        "main": f"{main(results)}\n\n{refusals(results)}".strip(),
        "writing": writing(results),
        "one-thread": against_rust(results, "main", ONE_THREAD),
        "first-run": against_rust(results, "first-run", OURS),
        "cold": cold(results),
        "memory": memory(results),
    }
