"""`Weights` as a table in a notebook."""

import html
from collections.abc import Iterable

from ._native import Weights
from ._progress import size

# A notebook keeps all that it shows.
_MOST_ROWS = 200
_LONGEST_CELL = 200


def table(weights: Weights) -> str:
    inventory = weights.inventory()
    summary = f"{weights.format}: {len(weights):,} tensors, {inventory.parameters:,} parameters"
    summary += f", {size(inventory.nbytes)}" + (
        f", {len(weights.skipped):,} skipped" if weights.skipped else ""
    )
    rows = [
        _row(
            "td", [fold.name, fold.scheme or fold.dtype, list(fold.shape), len(fold.names), size(fold.nbytes)]
        )
        for fold in inventory.folds[:_MOST_ROWS]
    ]
    if more := inventory.folds[_MOST_ROWS:]:
        rows.append(_row("td", ["and more", "", "", sum(len(fold.names) for fold in more), ""]))
    heading = _row("th", ["name", "dtype", "shape", "count", "size"])
    return (
        f"<table><caption>{summary}</caption><thead>{heading}</thead><tbody>{''.join(rows)}</tbody></table>"
    )


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(_cell(tag, str(cell)) for cell in cells)}</tr>"


def _cell(tag: str, text: str) -> str:
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:_LONGEST_CELL])
    cut = "…" if len(text) > _LONGEST_CELL else ""
    return f'<{tag} style="text-align: left">{html.escape(shown)}{cut}</{tag}>'
