"""Rewrites what stands between `<!-- compare:NAME -->` and `<!-- /compare:NAME -->`, and the chart."""

from pathlib import Path

from compare import chart, tables
from compare.contestants import Failure
from compare.results import Results


def markers(name: str) -> tuple[str, str]:
    return f"<!-- compare:{name} -->", f"<!-- /compare:{name} -->"


def rewrite(path: Path, blocks: dict[str, str]) -> None:
    text = path.read_text()
    for name, block in blocks.items():
        opening, closing = markers(name)
        before, _, rest = text.partition(opening)
        _, closed, after = rest.partition(closing)
        if not closed:
            raise Failure(f"{path} lacks {opening} or {closing}")
        text = f"{before}{opening}\n\n{block}\n\n{closing}{after}"
    path.write_text(text)


def publish(root: Path, results: Results) -> None:
    if missing := results.missing():
        raise Failure(f"the documents need every row, and these are incomplete: {', '.join(missing)}")
    rewrite(root / "docs/performance.md", tables.blocks(results))
    (root / "docs/performance.svg").write_text(chart.draw(results))
    readme = root / "README.md"
    if readme.exists() and markers("headline")[0] in readme.read_text():
        rewrite(readme, {"headline": tables.headline(results)})
