"""Contestants as processes: each first has its result checked, and is then timed."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from compare import harness
from compare.results import Figures
from compare.rows import ONE_THREAD, OURS, PYTHON

SAMPLING_SECONDS = 0.005

Command = list[str | Path]


class Failure(Exception):
    """Ends the run."""


class Refusal(Failure):
    """A contestant ended with an error."""


@dataclass
class Programs:
    # The folder that holds `ours` and `peers`.
    folder: Path
    tensor_loader: Path

    def command(self, contestant: str) -> Command:
        if contestant in (OURS, ONE_THREAD):
            return [self.folder / "ours", *(["--one-thread"] if contestant == ONE_THREAD else [])]
        if contestant.startswith(PYTHON):
            return [sys.executable, "-P", "-m", "compare.peers", contestant.removeprefix(PYTHON)]
        return [self.folder / "peers", contestant]

    def converter(self, contestant: str) -> Command:
        return [self.tensor_loader] if contestant == OURS else self.command(contestant)


class Process(contextlib.AbstractContextManager["Process"]):
    def __init__(self, command: Command) -> None:
        self.name = " ".join(map(str, command))
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        pipe = subprocess.PIPE
        self.child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.errors, text=True)

    def __exit__(self, *_: object) -> None:
        with self.errors, self.child:
            self.child.kill()

    def read_digest(self) -> str:
        assert self.child.stdout
        if line := self.child.stdout.readline():
            return str(json.loads(line)["digest"])
        self.finish()
        raise Failure(f"{self.name} gave no digest")

    def finish(self) -> str:
        """Closes stdin, which lets a checked contestant go on, and returns the rest of stdout."""
        output, _ = self.child.communicate()
        if status := self.child.returncode:
            self.errors.seek(0)
            message = self.errors.read().strip()
            raise Refusal(message) if status == 1 else Failure(f"{self.name} ended with {status}: {message}")
        return output

    def figures(self) -> Figures:
        return dict(json.loads(self.finish()))


def ask(command: Command) -> Figures:
    with Process(command) as process:
        return process.figures()


class Conversion:
    """Times whole processes, from their start to their end."""

    def __init__(self, command: Command, source: Path, target: Path, runs: int) -> None:
        self.command: Command = [*command, "convert", source, target]
        self.target = target
        self.runs = runs
        self.times: list[float] = []
        self.peak_anonymous_bytes = 0

    def run(self) -> None:
        self.target.unlink(missing_ok=True)
        start = time.perf_counter()
        with Process(self.command) as process:
            sampler = threading.Thread(target=self.sample_memory, args=[process.child.pid])
            sampler.start()
            process.finish()
            self.times.append(time.perf_counter() - start)
            sampler.join()

    def sample_memory(self, pid: int) -> None:
        """Linux keeps no peak of anonymous memory alone. Returns when the process has ended."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            while found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
                self.peak_anonymous_bytes = max(self.peak_anonymous_bytes, int(found[1]) * 1024)
                time.sleep(SAMPLING_SECONDS)

    def figures(self) -> Figures:
        while harness.needs_another_run(self.times, self.runs):
            self.run()
        self.target.unlink(missing_ok=True)
        return harness.summary(self.times) | {"peak_anonymous_bytes": self.peak_anonymous_bytes}
