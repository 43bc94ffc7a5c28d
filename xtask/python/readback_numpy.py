"""Checks with NumPy the files that npy-format's `write_samples` example wrote.

Usage: readback_numpy.py FOLDER
"""

import math
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Order = Literal["C", "F"]

SCALARS = [
    *("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"),
    *("f2", "f4", "f8", "c8", "c16", "M8[ns]", "m8[25ms]", "U3", "S3"),
]
SHAPES: list[tuple[int, ...]] = [(), (5,), (0, 3), (4, 1), (12, 3), (2, 3, 4)]
ORDERS: list[Order] = ["C", "F"]


def dtypes() -> Iterator[tuple[str, np.dtype[Any]]]:
    for index, code in enumerate(SCALARS):
        yield f"little{index}", np.dtype(f"<{code}")
        yield f"big{index}", np.dtype(f">{code}")
    yield "void", np.dtype("V3")
    point = np.dtype([("x", "<f4"), ("y", ">i2", (2, 3))])
    yield "nested", np.dtype([("it's\tgrößer", "u1"), ("points", point, (2,))])
    yield "padded", np.dtype({"names": ["a"], "formats": ["<i2"], "offsets": [3]})
    yield "unicode", np.dtype([("重み\u200b", "<f8")])


def stored_bytes(dtype: np.dtype[Any], count: int) -> bytes:
    length = count * dtype.itemsize
    if dtype.kind == "b":
        return bytes(index % 3 == 0 for index in range(length))
    if dtype.kind == "U":
        text = "".join(chr(0x4E00 + index) for index in range(length // 4))
        return text.encode("utf-32-be" if dtype.str[0] == ">" else "utf-32-le")
    return bytes(index % 113 for index in range(length))


def samples() -> Iterator[tuple[str, NDArray[Any]]]:
    for type_name, dtype in dtypes():
        for shape in SHAPES:
            flat = np.frombuffer(stored_bytes(dtype, math.prod(shape)), dtype)
            for order in ORDERS:
                name = f"{type_name}-{'x'.join(map(str, shape))}-{order}"
                yield name, flat.reshape(shape, order=order)


def assert_same(name: str, actual: NDArray[Any], expected: NDArray[Any]) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    assert np.array_equal(actual, expected), name


def check_npy(path: Path, expected: NDArray[Any]) -> None:
    assert_same(path.name, np.load(path), expected)
    reference = path.with_suffix(".reference")
    with reference.open("wb") as file:
        np.save(file, expected)
    saved = reference.read_bytes()
    reference.unlink()
    assert path.read_bytes() == saved, f"{path.name} differs from numpy.save"


def check_npz(path: Path, expected: dict[str, NDArray[Any]]) -> None:
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None, path.name
    with np.load(path) as npz:
        assert npz.files == list(expected), path.name
        for name, array in expected.items():
            assert_same(f"{path.name}: {name}", npz[name], array)


def main(folder: Path) -> None:
    expected = dict(samples())
    for name, array in expected.items():
        check_npy(folder / f"{name}.npy", array)
        if array.ndim > 1:
            check_npy(folder / f"{name}-appended.npy", array)
    for name in ("stored", "compressed", "appended"):
        check_npz(folder / f"{name}.npz", expected)
    typed: dict[str, NDArray[Any]] = {
        "größe/ramp": np.arange(1_500_000, dtype="f4").reshape(1500, 1000),
        "flags": np.array([True, False]),
        "complex": np.array(1 - 2j),
    }
    check_npz(folder / "typed.npz", typed)
    print(f"NumPy {np.__version__} read back {len(expected)} arrays as npy and npz")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
