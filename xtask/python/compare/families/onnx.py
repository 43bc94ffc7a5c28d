"""ONNX models with their data within, and in a file beside them."""

import math
from pathlib import Path
from typing import Any

from compare.families import family
from compare.families.family import COPY, Family
from compare.harness import Work, listing
from compare.rows import Row

INLINE, EXTERNAL, TENFOLD = "model.onnx", "external", "tenfold"
PEERS = "py:onnx rten-onnx ztensor"


def model_of(tensors: list[Any]) -> Any:
    from onnx import helper

    nodes = [helper.make_node("Identity", [tensor.name], [f"{tensor.name}/read"]) for tensor in tensors]
    return helper.make_model(helper.make_graph(nodes, "blocks", [], [], tensors))


def write_sparse(folder: Path) -> None:
    import onnx

    tensors, offset = [], 0
    for name, shape in family.shapes(10):
        tensor = onnx.TensorProto(name=name, dims=shape, data_type=1, data_location=onnx.TensorProto.EXTERNAL)
        length = 4 * math.prod(shape)
        for key, value in {"location": "model.data", "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        tensors.append(tensor)
        offset += length
    folder.mkdir()
    (folder / INLINE).write_bytes(model_of(tensors).SerializeToString())
    with (folder / "model.data").open("wb") as data:
        data.truncate(offset)


def write(folder: Path) -> None:
    import onnx

    model = model_of([onnx.numpy_helper.from_array(array, name) for name, array in family.weights()])
    onnx.save(model, folder / INLINE)
    (folder / EXTERNAL).mkdir()
    onnx.save(model, folder / EXTERNAL / INLINE, save_as_external_data=True, location="model.data")
    write_sparse(folder / TENFOLD)


def with_onnx(workload: str, path: Path) -> Work:
    import onnx

    file = path / INLINE if path.is_dir() else path

    def names() -> list[bytes]:
        tensors = onnx.load(file, load_external_data=False).graph.initializer
        return [
            listing(it.name, onnx.helper.tensor_dtype_to_np_dtype(it.data_type), it.dims) for it in tensors
        ]

    def arrays() -> list[Any]:
        return [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(file).graph.initializer]

    return Work(names if workload == "open" else arrays, lambda found: found)


FAMILY = Family(
    write,
    {"onnx": with_onnx},
    [
        Row("open", INLINE, PEERS),
        Row("open", EXTERNAL, "py:onnx"),
        Row("load", INLINE, f"{PEERS} {COPY}"),
        Row("load", EXTERNAL, "py:onnx"),
    ],
    {INLINE: TENFOLD},
)
