"""One piece of work on one input, and who else does it."""

from dataclasses import dataclass

from compare.programs import LIMIT, ONE_THREAD, OURS, PYTHON


@dataclass(frozen=True)
class Row:
    workload: str
    input: str
    # The contestants beside ours, with spaces between them.
    others: str = ""
    # Peers that lose to one of those. They run only with `--all-peers`.
    slower: str = ""

    def __str__(self) -> str:
        return f"{self.workload} {self.input}"

    @property
    def writes(self) -> bool:
        return self.workload in ("write", "compress", "convert")

    @property
    def contestants(self) -> list[str]:
        return [OURS, *self.others.split(), *self.slower.split()]

    @property
    def rust_peers(self) -> list[str]:
        return [name for name in self.contestants[1:] if not name.startswith((PYTHON, LIMIT, ONE_THREAD))]

    @property
    def python_peers(self) -> list[str]:
        return [name for name in self.contestants if name.startswith(PYTHON)]

    @property
    def limits(self) -> list[str]:
        return [name for name in self.contestants if name.startswith(LIMIT)]
