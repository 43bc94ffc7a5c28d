"""Each fault gives a clear error and loses nothing."""

import os
import resource
import signal
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import files
from .harness import MB, Harness, Outcome, write
from .opcodes import view

PRECIOUS = b"what the target held before"
INDEX = "model.safetensors.index.json"


def snapshot() -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def expect_refusal(harness: Harness, outcome: Outcome, *words: str) -> None:
    harness.expect(outcome.status == 1 and all(word in outcome.stderr for word in words), str(outcome))
    harness.report(outcome.stderr.partition("\n")[0])


def prepare_overwrite(target: str, size: int) -> str:
    write(Path("source"), files.checkpoint(view([size])))
    write(Path(target), PRECIOUS)
    return f"convert source {target} --force --limit expansion={size}"


def full_disk(harness: Harness) -> None:
    for target in ("out.safetensors", "out.pt", "out.npz"):
        command, before = prepare_overwrite(target, 20 * MB), snapshot()
        expect_refusal(harness, harness.run(command, {resource.RLIMIT_FSIZE: MB}), target, "too large")
        harness.expect(snapshot() == before, f"writing {target} changed the folder")


def stopped(number: signal.Signals, harness: Harness) -> None:
    def stop_while_writing(process: int) -> None:
        deadline = time.monotonic() + 10
        while time.monotonic() < deadline:
            written = Path(f"/proc/{process}/io").read_text().split("wchar:")[1].split()[0]
            if int(written) > MB:
                break
        os.kill(process, number)

    command, before = prepare_overwrite("out.safetensors", 4000 * MB), set(Path().iterdir())
    outcome = harness.run(command, meanwhile=stop_while_writing)
    harness.expect(outcome.status == -number, str(outcome))
    harness.expect(Path("out.safetensors").read_bytes() == PRECIOUS, "the target changed")
    left = sorted(map(str, set(Path().iterdir()) - before))
    # A killed process cannot clean up.
    harness.expect(not left or number == signal.SIGKILL, f"{left} stayed behind")
    harness.report(f"the target is intact; left behind: {left}")


def target_is_source(harness: Harness) -> None:
    write(Path("source.pt"), files.checkpoint(view([4], kind="Float")))
    Path("link.pt").symlink_to("source.pt")
    before = snapshot()
    for source, target in (("source.pt", "./source.pt"), ("link.pt", "source.pt")):
        expect_refusal(harness, harness.run(f"convert {source} {target} --force --dtype float16"), "source")
    harness.expect(snapshot() == before, "the source changed")


def model_with_shard() -> Path:
    write(Path("model"), {INDEX: files.shard_index([("w", "shard")])})
    return Path("model/shard")


def unreadable_shard(harness: Harness) -> None:
    shard = model_with_shard()
    write(shard, files.safetensors("w"))
    shard.chmod(0)
    expect_refusal(harness, harness.run("inspect model", unprivileged=True), str(shard), "Permission denied")


def pipe(harness: Harness) -> None:
    shard = model_with_shard()
    os.mkfifo(shard)
    for command in (f"inspect {shard}", f"scan {shard}", "inspect model"):
        expect_refusal(harness, harness.run(command, timeout=5), str(shard), "a pipe")


def folder(harness: Harness) -> None:
    model_with_shard().mkdir()
    expect_refusal(harness, harness.run("inspect model"), "model/shard", "a folder")
    write(Path("source"), files.safetensors("w"))
    write(Path("out.pt"), {"kept": PRECIOUS})
    before = snapshot()
    expect_refusal(harness, harness.run("convert source out.pt --force"), "out.pt")
    harness.expect(snapshot() == before, "the folder changed")


def failed_allocation(harness: Harness) -> None:
    header, size = files.npy_header([100 * MB]), 100 * MB
    write(Path("plain"), header)
    os.truncate("plain", len(header) + size)
    write(Path("gzipped"), files.gzipped_run(header, b"\0", size))
    for command in ("inspect plain --no-mmap", "inspect gzipped"):
        outcome = harness.run(command, {resource.RLIMIT_DATA: size // 2})
        expect_refusal(harness, outcome, "allocate" if "plain" in command else "memory")


CASES: dict[str, Callable[[Harness], None]] = {
    "full disk": full_disk,
    "killed": partial(stopped, signal.SIGKILL),
    "interrupted": partial(stopped, signal.SIGINT),
    "terminated": partial(stopped, signal.SIGTERM),
    "target is the source": target_is_source,
    "unreadable shard": unreadable_shard,
    "pipe": pipe,
    "folder": folder,
    "failed allocation": failed_allocation,
}


def run(harness: Harness) -> None:
    for case in harness.cases(CASES):
        case(harness)
