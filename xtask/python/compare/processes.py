"""Contestants as processes."""

import contextlib
import json
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

SAMPLING_SECONDS = 0.005
PEAKS = {"peak_anonymous_bytes": "RssAnon", "peak_resident_bytes": "VmHWM"}

Command = Sequence[str | Path]
# What a contestant reported: `seconds` and more, or why it `refused`.
Figures = dict[str, Any]


class Failure(Exception):
    """Ends the run."""


class Refusal(Failure):
    """A contestant ended with an error."""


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
    """The JSON object that a command prints."""
    with Process(command) as process:
        return process.figures()


def time_process(command: Command) -> Figures:
    """One run of a whole process: its `seconds`, `peak_anonymous_bytes` and `peak_resident_bytes`."""
    peaks = dict.fromkeys(PEAKS, 0)
    start = time.perf_counter()
    with Process(command) as process:
        sampler = threading.Thread(target=sample_memory, args=[process.child.pid, peaks])
        sampler.start()
        process.finish()
        seconds = time.perf_counter() - start
        sampler.join()
    return {"seconds": seconds, **peaks}


def sample_memory(pid: int, peaks: dict[str, int]) -> None:
    """Returns when the process has ended.

    Linux keeps no peak of anonymous memory alone, and the peak that `wait4` reports includes the parent's.
    """
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        while sizes := dict(re.findall(r"(\w+):\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())):
            for key, field in PEAKS.items():
                peaks[key] = max(peaks[key], int(sizes[field]) * 1024)
            time.sleep(SAMPLING_SECONDS)
