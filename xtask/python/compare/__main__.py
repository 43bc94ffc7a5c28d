"""Times us beside the other readers and bare loops, and rewrites the figures in the documents.

A suite that has run whole replaces its own part of docs/performance.md, and leaves the rest as it is.
"""

import argparse
import os
import re
import sys

from compare import documents, suites
from compare.bench import Bench, Settings
from compare.processes import Failure
from compare.results import Results


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="cargo xtask compare",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:18}{about}" for name, about in suites.TABLE.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", default=list(suites.TABLE), help="all, if none is named")
    add(
        "--runs", type=count, default=Settings.runs, metavar="N", help="runs of each contestant (%(default)s)"
    )
    add("--only", default="", metavar="REGEX", help="only the rows that match; writes no document")
    add("--all-peers", action="store_true", help="also the peers that are known to lose to another")
    add("--print", action="store_true", help="write no document")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--prepare", action="store_true", help="only build the programs and write the inputs")
    instead("--stored", action="store_true", help="measure nothing, and report the stored figures")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in suites.TABLE]:
        parser.error(f"no suite is called {unknown[0]}; there are {', '.join(suites.TABLE)}")
    return options


def main() -> None:
    options = parse_arguments()
    settings = Settings(options.runs, re.compile(options.only), options.all_peers)
    os.environ["COMPARE_RUNS"] = str(settings.runs)
    chosen = {name: suites.load(name) for name in suites.TABLE if name in options.suites}
    if not options.stored:
        for suite in chosen.values():
            suite.provide()
    if options.prepare:
        return
    for name, suite in chosen.items():
        results = Results.stored(name)
        if not options.stored:
            results = Bench(results, suite.inputs.folder, settings).run(suite.measure)
        if not results.figures:
            raise Failure(f"the suite {name} has no figures on this machine")
        report = suite.report(results)
        print(f"\n## {name}\n\n{report}\n")
        if suite.is_published and not (options.only or options.print):
            documents.publish(results, report)


try:
    main()
except (Failure, re.error) as error:
    sys.exit(f"error: {error}")
