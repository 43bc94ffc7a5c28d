"""A `.keras` archive, and HDF5 files as h5py writes them."""

import zipfile
from pathlib import Path
from typing import Any

from compare.families import family
from compare.families.family import COPY, Family
from compare.harness import Work, listing
from compare.rows import Row

KERAS, PLAIN, DEFLATED, TENFOLD = "model.keras", "model.weights.h5", "deflated.h5", "tenfold.h5"
PEERS = "py:h5py rust-hdf5 ztensor"


def write_keras(folder: Path) -> None:
    import keras

    arrays = [array for _, array in family.weights()]
    model = keras.Sequential(
        [keras.Input((family.WIDTH,)), *(keras.layers.Dense(len(bias)) for bias in arrays[1::2])]
    )
    model.set_weights(arrays)
    model.save(folder / KERAS)
    model.save_weights(folder / PLAIN)


def write_deflated(path: Path) -> None:
    import h5py

    chunks = []
    with h5py.File(path, "w") as root:
        for name, array in family.weights():
            dataset = root.create_dataset(name, data=array, compression="gzip")
            decoded = array[tuple(map(slice, dataset.chunks))].nbytes
            found = map(dataset.id.get_chunk_info, range(dataset.id.get_num_chunks()))
            chunks += [(path, chunk.byte_offset, chunk.size, decoded) for chunk in found]
    family.write_chunk_list(path, chunks)


def write_sparse(path: Path) -> None:
    import h5py

    with h5py.File(path, "w") as root:
        for name, shape in family.shapes(10):
            root.create_dataset(name, shape, "float32", fill_time="never")[0] = 1


def write(folder: Path) -> None:
    write_keras(folder)
    write_deflated(folder / DEFLATED)
    write_sparse(folder / TENFOLD)


def with_h5py(workload: str, path: Path) -> Work:
    import h5py

    def run() -> list[Any]:
        found: list[Any] = []

        def visit(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset):
                found.append(listing(name, item.dtype, item.shape) if workload == "open" else item[()])

        # Keras too reads the archive's member in place.
        with h5py.File(zipfile.ZipFile(path).open(PLAIN) if path.name == KERAS else path) as root:
            root.visititems(visit)
        return found

    return Work(run, lambda found: found)


FAMILY = Family(
    write,
    {"h5py": with_h5py},
    [
        Row("open", PLAIN, PEERS),
        Row("open", KERAS),
        Row("open", DEFLATED, "py:h5py"),
        Row("load", PLAIN, f"{PEERS} {COPY}"),
        Row("load", KERAS, f"py:h5py {COPY}"),
        Row("load", DEFLATED, "py:h5py rust-hdf5 limit:chunks-zlib"),
    ],
    {PLAIN: TENFOLD, DEFLATED: ""},
)
