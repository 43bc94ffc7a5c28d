"""Runs the command, measures it, and collects failures."""

import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

MB = 1_000_000
NOBODY = 65534

Case = TypeVar("Case")
# A file's bytes, or a folder's files by name.
Contents = bytes | Mapping[str, bytes]


@dataclass
class Outcome:
    # Negative for a signal.
    status: int
    seconds: float
    cpu_seconds: float
    # Resident at the peak, mapped files included.
    memory: int
    stdout: str
    stderr: str

    def __str__(self) -> str:
        times = f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU"
        return f"exit {self.status}, {times}, {self.memory // MB} MB: {self.stderr[:160]!r}"


def write(path: Path, contents: Contents) -> None:
    if isinstance(contents, bytes):
        path.write_bytes(contents)
        return
    path.mkdir()
    for name, data in contents.items():
        (path / name).write_bytes(data)


def apart(work: Callable[[], object]) -> None:
    """Works in a child, since the peak memory of this process would count toward each command's."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    if child.exitcode != 0:
        raise RuntimeError("a file could not be built")


def build(path: Path, make: Callable[[], Contents]) -> None:
    apart(lambda: write(path, make()))


@dataclass
class Harness:
    command: Path
    scratch: Path
    only: str
    failures: list[str] = field(default_factory=list)
    case: str = ""

    def cases(self, cases: Mapping[str, Case]) -> Iterator[Case]:
        """Each case runs in a folder of its own, which stays if the case fails."""
        for self.case, case in cases.items():
            if self.only not in self.case:
                continue
            folder, failures = self.scratch / self.case, len(self.failures)
            folder.mkdir()
            os.chdir(folder)
            yield case
            if len(self.failures) == failures:
                shutil.rmtree(folder)

    def report(self, text: str) -> None:
        print(f"  {self.case:<34} {text}")

    def expect(self, holds: bool, complaint: str) -> None:
        if not holds:
            self.failures.append(f"{self.case}: {complaint}")

    def run(
        self,
        arguments: str,
        limits: Mapping[int, int] | None = None,
        *,
        timeout: int = 120,
        quiet: bool = False,
        unprivileged: bool = False,
        meanwhile: Callable[[int], None] | None = None,
    ) -> Outcome:
        """`limits` are those of `resource`. `meanwhile` gets the process id."""

        def confine() -> None:
            for limit, value in (limits or {}).items():
                resource.setrlimit(limit, (value, value))
            # So that a write beyond RLIMIT_FSIZE fails as on a full disk.
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.alarm(timeout)

        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            start = time.perf_counter()
            process = subprocess.Popen(
                [self.command, *arguments.split()],
                stdout=subprocess.DEVNULL if quiet else stdout,
                stderr=stderr,
                preexec_fn=confine,
                user=NOBODY if unprivileged and os.geteuid() == 0 else None,
            )
            if meanwhile:
                meanwhile(process.pid)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            texts = (os.pread(file.fileno(), MB, 0).decode(errors="replace") for file in (stdout, stderr))
            cpu_seconds = usage.ru_utime + usage.ru_stime
            return Outcome(process.returncode, seconds, cpu_seconds, usage.ru_maxrss * 1024, *texts)
