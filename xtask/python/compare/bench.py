"""The ways in which a suite measures."""

import contextlib
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from compare import harness, page_cache, programs, written
from compare.markdown import milliseconds
from compare.processes import PEAKS, Command, Failure, Figures, Process, Refusal, time_process
from compare.programs import LIMIT, OURS
from compare.results import Results
from compare.rows import Row

AnyRow = TypeVar("AnyRow")


@dataclass(frozen=True)
class Settings:
    runs: int = harness.DEFAULT_RUNS
    only: re.Pattern[str] = re.compile("")
    all_peers: bool = False


@dataclass
class Checked:
    """A contestant that has run once, and waits to be timed."""

    digest: str
    time: Callable[[], Figures]
    written_bytes: int | None = None


class Bench:
    def __init__(self, previous: Results, inputs: Path, settings: Settings) -> None:
        self.inputs = inputs
        self.runs = settings.runs
        self.only = settings.only
        self.all_peers = settings.all_peers
        self.previous = previous
        # Some rows alone replace only their own figures.
        self.results = previous if self.only.pattern else Results(previous.suite, previous.machine)

    def run(self, measure: Callable[[Self], None]) -> Results:
        measure(self)
        if not self.only.pattern:
            self.results.runs = self.runs
            self.results.save()
        return self.results

    def chosen(self, rows: Iterable[AnyRow]) -> Iterator[AnyRow]:
        """Those that `--only` asks for."""
        return (row for row in rows if self.only.search(str(row)))

    def record(self, row: Row | str, contestant: str, figures: Figures) -> None:
        print(f"{row!s:28} {contestant:24} {describe(figures, self.previous.get(row, contestant))}")
        self.results.figures.setdefault(str(row), {})[contestant] = figures
        self.results.save()

    def race(self, row: Row, commands: Mapping[str, Command] = {}) -> None:
        """Records the best time of each contestant, once all have given the same result as ours.

        A contestant is started as `COMMAND check WORKLOAD PATH`, and answers through one of the harnesses.
        `commands` replaces the usual `COMMAND` of those that it names.
        """
        page_cache.fill(self.inputs / row.input)
        with contextlib.ExitStack() as waiting:
            checked: dict[str, Checked] = {}
            for name in row.contestants:
                if name in row.slower.split() and not self.all_peers:
                    continue
                try:
                    checked[name] = self.run_first(row, name, commands.get(name), waiting)
                except Refusal as refusal:
                    if name not in row.rust_peers + row.python_peers:
                        raise
                    self.record(row, name, {"refused": str(refusal)})
                    continue
                ours, theirs = checked[OURS].digest, checked[name].digest
                if name not in row.limits and theirs != ours:
                    raise Failure(f"{row}: our result has the digest {ours}, and that of {name} {theirs}")
            for name, contestant in checked.items():
                size = {"written_bytes": contestant.written_bytes} if contestant.written_bytes else {}
                self.record(row, name, contestant.time() | size)

    def best_process(self, command: Command, output: Path | None = None) -> Figures:
        """The best time of a whole process, and its peaks of memory. `output` is removed before each run."""
        return self.repeat_process(command, output, [])

    def repeat_process(self, command: Command, output: Path | None, runs: list[Figures]) -> Figures:
        while not runs or harness.needs_another_run([run["seconds"] for run in runs], self.runs):
            remove(output)
            runs.append(time_writer(command, output))
        peaks = {key: max(run[key] for run in runs) for key in PEAKS}
        return harness.summary([run["seconds"] for run in runs]) | peaks

    def run_first(
        self, row: Row, name: str, command: Command | None, waiting: contextlib.ExitStack
    ) -> Checked:
        path = self.inputs / row.input
        is_limit = name.startswith(LIMIT)
        if row.workload == "convert" and not is_limit:
            output = path.with_name("written.safetensors")
            waiting.callback(remove, output)
            usual = [programs.path(programs.COMMAND)] if name == OURS else programs.command(name)
            convert: Command = [*(command or usual), "convert", path, output]
            remove(output)
            first = time_writer(convert, output)
            checked = Checked("", lambda: self.repeat_process(convert, output, [first]))
        else:
            output = harness.output_beside(path)
            check: Command = [*(command or programs.command(name)), "check", row.workload, path]
            process = waiting.enter_context(Process(check))
            checked = Checked(process.read_digest(), process.figures)
        if row.writes and not is_limit:
            checked.digest, checked.written_bytes = written.read_back(output), output.stat().st_size
        remove(output)
        return checked


def time_writer(command: Command, output: Path | None) -> Figures:
    """Ours syncs what it writes, so each contestant's time runs until its `output` is on the disk."""
    figures = time_process(command)
    if output:
        figures["seconds"] += harness.timed(lambda: page_cache.sync(output))[0]
    return figures


def remove(path: Path | None) -> None:
    if path and path.is_dir():
        shutil.rmtree(path)
    elif path:
        path.unlink(missing_ok=True)


def describe(figures: Figures, previous: Figures) -> str:
    if "refused" in figures:
        return "refused: " + str(figures["refused"]).rpartition("\n")[2]
    parts = [f"{milliseconds(figures['seconds']):>10}"] if "seconds" in figures else []
    if "seconds" in figures and "seconds" in previous:
        parts.append(f"{figures['seconds'] / previous['seconds'] - 1:+.0%} from the last run")
    if "first" in figures:
        parts.append(f"first {milliseconds(figures['first'])}")
    others = {
        key.replace("_", " "): value for key, value in figures.items() if key not in ("seconds", "first")
    }
    return ", ".join([*parts, *(f"{key} {value}" for key, value in others.items())])
