"""Flax's MessagePack, and Orbax's folders from one device and from four."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from compare.families import family
from compare.families.family import COPY, Family
from compare.harness import Work, listing
from compare.rows import Row

FLAX, WHOLE, COLUMNS, TENFOLD = "flax_model.msgpack", "one-device", "four-devices", "tenfold"
DEVICES = 4


def nested(arrays: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    from flax import traverse_util

    return dict(traverse_util.unflatten_dict(dict(arrays), sep="/"))


def save(path: Path, tree: Any) -> None:
    import orbax.checkpoint as ocp

    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(path.resolve(), tree)


def chunks(path: Path) -> Iterator[tuple[Path, int, int, int]]:
    """Orbax keeps all keys in one node."""
    import tensorstore

    base = tensorstore.KvStore.open(f"file://{path.resolve()}/").result()
    root = tensorstore.ocdbt.dump(base).result()["versions"][-1]["root"]["location"]
    entries = {entry["key"]: entry for entry in tensorstore.ocdbt.dump(base, root).result()["entries"]}
    for key, entry in entries.items():
        if "indirect_value" in entry:
            _, folder, file, offset, stored = entry["indirect_value"].split(":")
            header = json.loads(entries[key.rpartition(b"/")[0] + b"/.zarray"]["inline_value"])
            yield path / (folder + file), int(offset), int(stored), 4 * int(np.prod(header["chunks"]))


def mostly_zeros(shape: tuple[int, ...]) -> Any:
    """Takes little room on the disk, yet no less than the limits expect of real weights."""
    array = np.zeros(shape, np.float32)
    array[::100] = np.random.default_rng(0).standard_normal(array[::100].shape)
    return array


def write(folder: Path) -> None:
    import jax
    from flax import serialization
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    jax.config.update("jax_num_cpu_devices", DEVICES)
    tree = nested(family.weights())
    (folder / FLAX).write_bytes(serialization.to_bytes(tree))
    save(folder / WHOLE, tree)
    columns = NamedSharding(Mesh(np.array(jax.devices()), "x"), PartitionSpec(None, "x"))
    tree = jax.tree.map(lambda array: jax.device_put(array, columns) if array.ndim == 2 else array, tree)
    save(folder / COLUMNS, tree)
    for name in (WHOLE, COLUMNS):
        family.write_chunk_list(folder / name, chunks(folder / name))
    large = {shape: mostly_zeros(shape) for shape in {shape for _, shape in family.shapes(10)}}
    save(folder / TENFOLD, nested((name, large[shape]) for name, shape in family.shapes(10)))


def report(workload: str, tree: Any) -> list[Any]:
    from flax import traverse_util

    leaves = traverse_util.flatten_dict(tree, sep=".").items()
    return [listing(name, leaf.dtype, leaf.shape) if workload == "open" else leaf for name, leaf in leaves]


def with_flax(workload: str, path: Path) -> Work:
    from flax import serialization

    return Work(lambda: serialization.msgpack_restore(path.read_bytes()), lambda tree: report(workload, tree))


def with_orbax(workload: str, path: Path) -> Work:
    import jax
    import orbax.checkpoint as ocp

    jax.config.update("jax_num_cpu_devices", DEVICES)
    checkpointer = ocp.PyTreeCheckpointer()

    def describe() -> Any:
        return checkpointer.metadata(path.resolve()).item_metadata.tree

    wishes = jax.tree.map(lambda _: ocp.RestoreArgs(np.ndarray), describe())

    def restore() -> Any:
        return checkpointer.restore(path.resolve(), restore_args=wishes)

    return Work(describe if workload == "open" else restore, lambda tree: report(workload, tree))


FAMILY = Family(
    write,
    {"flax": with_flax, "orbax": with_orbax},
    [
        Row("open", FLAX, "py:flax"),
        Row("open", COLUMNS, "py:orbax"),
        Row("load", FLAX, f"py:flax {COPY}"),
        Row("load", WHOLE, "py:orbax limit:chunks-zstd"),
        Row("load", COLUMNS, "py:orbax limit:chunks-zstd"),
    ],
    {FLAX: "", WHOLE: TENFOLD, COLUMNS: ""},
)
