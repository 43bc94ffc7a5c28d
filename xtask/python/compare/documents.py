"""Rewrites what stands between `<!-- compare:NAME -->` and `<!-- /compare:NAME -->`, and the chart."""

from pathlib import Path

from compare import chart, headline
from compare.bench import Settings
from compare.markdown import standings
from compare.processes import Failure
from compare.programs import ROOT
from compare.results import Results
from compare.suites import warm

PAGE = ROOT / "docs/performance.md"


def rewrite(path: Path, name: str, block: str) -> None:
    opening, closing = f"<!-- compare:{name} -->", f"<!-- /compare:{name} -->"
    before, _, rest = path.read_text().partition(opening)
    _, closed, after = rest.partition(closing)
    if not closed:
        raise Failure(f"{path} lacks {opening} or {closing}; add them, and run again with --stored")
    path.write_text(f"{before}{opening}\n\n{block}\n\n{closing}{after}")


def publish(results: Results, report: str) -> None:
    if not results.runs:
        raise Failure(f"the documents need every row, and {results.suite} has not run to its end")
    runs = "" if results.runs == Settings.runs else f" --runs {results.runs}"
    # The page names its machine once, in its first lines.
    machine = "" if results.machine in PAGE.read_text().partition("\n## ")[0] else f" on {results.machine}"
    origin = f"From `cargo xtask compare {results.suite}{runs}`{machine}."
    rewrite(PAGE, results.suite, f"{report}\n\n{origin}")
    if results.suite == "warm":
        (ROOT / "docs/performance.svg").write_text(chart.draw(standings(results, warm.ROWS)))
    if results.suite in headline.SUITES and (block := headline.write()):
        rewrite(ROOT / "README.md", "headline", block)
