"""Ten times as much costs about ten times the time and memory."""

import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import files
from .harness import MB, Contents, Harness, build
from .opcodes import GET, NONE, POP, PUT, call, dict_of, global_of, integer, pickle, text, tuple_of, view

# Caches make even linear work somewhat worse than 10. Quadratic work would be 100.
WORST_RATIO = 25
MOST_MEMORY = 600 * MB
REPEATS = 2
LIST = "inspect {}"
READ = "inspect {} --json --sha256"


def tensors(count: int) -> bytes:
    """Each has a storage of its own, and shares through the memo what `torch.save` would share."""
    shared = (
        global_of("torch._utils._rebuild_tensor_v2"),
        text("storage"),
        global_of("torch.FloatStorage"),
        global_of("collections.OrderedDict"),
    )
    prelude = b"".join(value + b"q" + bytes([index]) + POP for index, value in enumerate(shared))
    layout = integer(0) + tuple_of(integer(1)) * 2 + b"\x89h\3)R"

    def tensor(key: str) -> bytes:
        storage = tuple_of(b"h\1h\2", text(key), text("cpu"), integer(1)) + b"Q"
        return GET + tuple_of(storage, layout) + b"R"

    root = dict_of((text(f"layers.{index}.weight"), tensor(str(index))) for index in range(count))
    storages = [(f"a/data/{index}", bytes(4)) for index in range(count)]
    return files.zipped([("a/data.pkl", pickle(prelude + root)), *storages])


def safetensors(count: int) -> bytes:
    entry = '"layers.{}.weight":{{"dtype":"F32","shape":[1],"data_offsets":[{},{}]}}'
    header = "{" + ",".join(entry.format(index, 4 * index, 4 * index + 4) for index in range(count)) + "}"
    return struct.pack("<Q", len(header)) + header.encode() + bytes(4 * count)


def keys(count: int) -> bytes:
    return pickle(dict_of((text(f"key{index}"), NONE) for index in range(count)))


def colliding_keys(count: int) -> bytes:
    """Their low bits are equal, which is all that a weak hash looks at."""
    return pickle(dict_of((integer(index << 40), NONE) for index in range(count)))


def repeated_names(count: int) -> bytes:
    """A tenth already has the suffixes that the others are to get."""
    taken = (tuple_of(text(f"w#{index}"), GET) for index in range(count // 10))
    pairs = tuple_of(*taken, *[tuple_of(text("w"), GET)] * count)
    return files.checkpoint(view([1]) + PUT + POP + call("collections.OrderedDict", pairs))


def npz_members(count: int) -> bytes:
    array = files.npy_header([1]) + b"\0"
    return files.zipped((f"{index}.npy", array) for index in range(count))


def zipped_checkpoints(count: int) -> bytes:
    checkpoint = files.checkpoint(view([1]))
    return files.zipped((f"{index}.pt", checkpoint) for index in range(count))


def shards(count: int) -> Contents:
    index = files.shard_index((f"w{index}", f"{index}.safetensors") for index in range(count))
    each = {f"{index}.safetensors": files.safetensors(f"w{index}") for index in range(count)}
    return {"model.safetensors.index.json": index, **each}


def chunks(count: int) -> Contents:
    chunk = files.checkpoint(view([1, 1024], [1024, 1], count=1024), bytes(1024))
    return files.chunked(chunk, [1, 1024], 0, count)


def variables(count: int) -> bytes:
    each = b"".join(files.ct2_variable(f"w{index}") for index in range(count))
    return files.CT2_START + struct.pack("<I", count) + each + bytes(4)


def aliases(count: int) -> bytes:
    each = (files.ct2_string(f"a{index}") + files.ct2_string("w") for index in range(count))
    return files.ct2_before_aliases(count) + b"".join(each)


CASES: dict[str, tuple[Callable[[int], Contents], int, str]] = {
    "tensors": (tensors, 100_000, LIST),
    "tensors as JSON": (tensors, 100_000, f"{LIST} --json"),
    "safetensors as JSON": (safetensors, 100_000, f"{LIST} --json"),
    "keys": (keys, 100_000, LIST),
    "colliding keys": (colliding_keys, 100_000, LIST),
    "repeated names": (repeated_names, 50_000, LIST),
    "npz members": (npz_members, 20_000, READ),
    "checkpoints in a zip": (zipped_checkpoints, 5000, READ),
    "shards": (shards, 2000, READ),
    "distributed chunks": (chunks, 5000, READ),
    "variables": (variables, 50_000, LIST),
    "aliases": (aliases, 50_000, LIST),
}


def run(harness: Harness) -> None:
    for make, count, command in harness.cases(CASES):
        best = []
        for size in (count, 10 * count):
            build(Path(str(size)), partial(make, size))
            outcomes = [harness.run(command.format(size), quiet=True) for _ in range(REPEATS)]
            best.append(min(outcomes, key=lambda outcome: outcome.cpu_seconds))
            harness.expect(best[-1].status == 0 and best[-1].memory <= MOST_MEMORY, f"{size}: {best[-1]}")
        small, big = best
        time, memory = big.cpu_seconds / small.cpu_seconds, big.memory / small.memory
        harness.expect(
            max(time, memory) <= WORST_RATIO, f"time grows {time:.0f}-fold, memory {memory:.0f}-fold"
        )
        harness.report(
            f"{count:>7} to {10 * count:>7}: {small.cpu_seconds:.3f} to {big.cpu_seconds:.3f} s of CPU "
            f"(x{time:.1f}), {small.memory // MB} to {big.memory // MB} MB (x{memory:.1f})"
        )
