"""The stored figures, which each run adds to."""

import json
import os
import platform
import re
from pathlib import Path
from typing import Any

from compare.rows import OURS, SECTIONS, SEQUENTIAL_READ, Row

# What a contestant reported: `seconds` and more, or why it `refused`.
Figures = dict[str, Any]


def describe_machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    switch = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    huge_pages = switch.read_text().partition("[")[2].partition("]")[0] if switch.exists() else "absent"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (
        f"{processor[1] if processor else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory / 2**30:.0f} GiB, Linux {platform.release()}, transparent huge pages: {huge_pages}"
    )


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.machine = describe_machine()
        stored = json.loads(path.read_text()) if path.exists() else {}
        # Figures from another machine cannot stand beside these.
        self.previous: dict[str, Figures] = stored["figures"] if stored.get("machine") == self.machine else {}
        self.measured: dict[str, Figures] = {}

    def get(self, section: str, row: Row, contestant: str = OURS) -> Figures:
        key = f"{section} {row} {contestant}"
        return self.measured.get(key) or self.previous.get(key, {})

    def add(self, section: str, row: Row, contestant: str, figures: Figures) -> Figures:
        """Stores `figures` and returns those that they replace."""
        replaced = self.get(section, row, contestant)
        self.measured[f"{section} {row} {contestant}"] = figures
        stored = {"machine": self.machine, "figures": self.previous | self.measured}
        self.path.write_text(json.dumps(stored, indent=1))
        return replaced

    def fastest(self, section: str, row: Row, contestants: list[str]) -> tuple[str, float] | None:
        times = {name: self.get(section, row, name).get("seconds") for name in contestants}
        timed = [(name, seconds) for name, seconds in times.items() if seconds]
        return min(timed, key=lambda entry: entry[1], default=None)

    def rival(self, row: Row) -> str:
        """The fastest Rust peer of the section `main`, or an empty name if none has been timed."""
        return (self.fastest("main", row, row.rust_peers) or ("", 0))[0]

    def missing(self) -> list[str]:
        """The rows for which the documents would lack a figure."""

        def is_complete(section: str, row: Row) -> bool:
            others = {"main": row.contestants, "first-run": [self.rival(row)], "cold": [SEQUENTIAL_READ]}
            return all(self.get(section, row, name) for name in [OURS, *others.get(section, [])])

        rows = [(section, row) for section, rows in SECTIONS.items() for row in rows]
        return [f"{section} {row}" for section, row in rows if not is_complete(section, row)]
