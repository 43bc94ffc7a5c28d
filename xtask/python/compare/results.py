"""The figures of one suite, which are kept in a file of their own."""

import dataclasses
import json
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from compare import programs
from compare.processes import Figures
from compare.programs import OURS
from compare.rows import Row

# A contestant with its seconds.
Timed = tuple[str, float]


def describe_machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    switch = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    huge_pages = switch.read_text().partition("[")[2].partition("]")[0] if switch.exists() else "absent"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    name = re.sub(r"\((R|TM)\)| Processor| CPU", "", processor[1]) if processor else platform.machine()
    return (
        f"{name}, {len(os.sched_getaffinity(0))} cores, {memory / 2**30:.0f} GiB, "
        f"Linux {platform.release().partition('-')[0]}, transparent huge pages: {huge_pages}"
    )


@dataclasses.dataclass
class Results:
    suite: str
    machine: str
    # The `--runs` of the last run of the whole suite, or 0 if there was none.
    runs: int = 0
    # By row, and then by contestant.
    figures: dict[str, dict[str, Figures]] = dataclasses.field(default_factory=dict)

    @classmethod
    def stored(cls, suite: str) -> Self:
        """Empty unless they are from this machine, since only those can stand beside new ones."""
        empty = cls(suite, describe_machine())
        found = cls(**json.loads(empty.path.read_text())) if empty.path.exists() else empty
        return found if found.machine == empty.machine else empty

    @property
    def path(self) -> Path:
        return programs.work_folder() / "results" / f"{self.suite}.json"

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(dataclasses.asdict(self), indent=1))

    def get(self, row: Row | str, contestant: str = OURS) -> Figures:
        """Empty if it has not been measured."""
        return self.figures.get(str(row), {}).get(contestant, {})

    def fastest(self, row: Row | str, contestants: Iterable[str]) -> Timed | None:
        times = {name: self.get(row, name).get("seconds") for name in contestants}
        timed = [(name, seconds) for name, seconds in times.items() if seconds]
        return min(timed, key=lambda entry: entry[1], default=None)
