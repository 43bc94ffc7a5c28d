"""What a suite consists of."""

import multiprocessing
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from compare import programs
from compare.bench import Bench
from compare.processes import Failure
from compare.results import Results


@dataclass(frozen=True)
class Inputs:
    """Files that are written once and kept. Delete their folder to have them written again."""

    name: str
    write: Callable[[Path], None]

    @property
    def folder(self) -> Path:
        return programs.work_folder() / "inputs" / self.name

    def provide(self) -> None:
        if self.folder.exists():
            return
        print(f"Writing {self.folder}")
        # Moved into place when whole, so that an interrupted run leaves no short file.
        unfinished = self.folder.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        # A process of its own takes the producers' memory and threads with it when it ends.
        writer = multiprocessing.get_context("fork").Process(target=self.write, args=[unfinished])
        writer.start()
        writer.join()
        if writer.exitcode:
            raise Failure(f"cannot write the inputs {self.name}")
        unfinished.rename(self.folder)
        # Writing gigabytes back would disturb the first rows.
        os.sync()


@dataclass(frozen=True)
class Suite:
    inputs: Inputs
    # Names for `programs.build`.
    programs: tuple[str, ...]
    # Records figures with the bench that it is given.
    measure: Callable[[Bench], None]
    # The figures as Markdown. It leaves out the rows that have none.
    report: Callable[[Results], str]
    # Builds or installs whatever else `measure` needs.
    prepare: Callable[[], None] = lambda: None
    is_published: bool = True

    def provide(self) -> None:
        for name in self.programs:
            programs.build(name)
        self.prepare()
        self.inputs.provide()
