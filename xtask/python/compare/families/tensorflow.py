"""A checkpoint, a frozen graph and a TFLite model."""

import math
from pathlib import Path
from typing import Any

from compare.families import family
from compare.families.family import COPY, Family
from compare.harness import Work, listing
from compare.rows import Row

CHECKPOINT, FROZEN, LITE = "checkpoint", "frozen.pb", "model.tflite"
PEER = "py:tensorflow"


def write_lite(path: Path, weights: dict[str, Any]) -> None:
    """The converter would take minutes and many times the model's memory, so this uses its schema."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []
    graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [], []
    for name, array in weights.items():
        tensor, buffer = schema.TensorT(), schema.BufferT()
        tensor.name, tensor.shape, tensor.buffer = name, list(array.shape), len(model.buffers)
        buffer.data = array.reshape(-1).view("uint8")
        graph.tensors.append(tensor)
        model.buffers.append(buffer)
    builder = flatbuffers.Builder(sum(4 * math.prod(shape) for _, shape in family.shapes()) + (1 << 20))
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


def write(folder: Path) -> None:
    import tensorflow as tf

    weights = dict(family.weights())
    names, arrays = list(weights), list(weights.values())
    prefix = str(folder / CHECKPOINT / "model")
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=arrays)
    write_lite(folder / LITE, weights)
    graph = tf.compat.v1.GraphDef()
    for name, array in weights.items():
        graph.node.add(name=name, op="Const").attr["value"].tensor.CopyFrom(tf.make_tensor_proto(array))
    (folder / FROZEN).write_bytes(graph.SerializeToString())


def with_tensorflow(workload: str, path: Path) -> Work:
    import tensorflow as tf

    is_listing = workload == "open"

    def checkpoint() -> list[Any]:
        reader = tf.train.load_checkpoint(str(path / "model"))
        shapes, types = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        return [
            listing(it, types[it].name, shapes[it]) if is_listing else reader.get_tensor(it) for it in shapes
        ]

    def describe(name: str, tensor: Any) -> bytes:
        return listing(name, tf.as_dtype(tensor.dtype).name, [axis.size for axis in tensor.tensor_shape.dim])

    def frozen() -> list[Any]:
        nodes = tf.compat.v1.GraphDef.FromString(path.read_bytes()).node
        tensors = ((node.name, node.attr["value"].tensor) for node in nodes)
        return [describe(name, tensor) if is_listing else tf.make_ndarray(tensor) for name, tensor in tensors]

    def lite() -> list[Any]:
        model = tf.lite.Interpreter(str(path))
        tensors = model.get_tensor_details()
        if is_listing:
            return [listing(it["name"], it["dtype"].__name__, it["shape"].tolist()) for it in tensors]
        return [model.get_tensor(it["index"]) for it in tensors]

    return Work({CHECKPOINT: checkpoint, FROZEN: frozen, LITE: lite}[path.name], lambda found: found)


FAMILY = Family(
    write,
    {"tensorflow": with_tensorflow},
    [
        *(Row("open", name, PEER) for name in (CHECKPOINT, FROZEN, LITE)),
        Row("load", CHECKPOINT, PEER),
        *(Row("load", name, f"{PEER} {COPY}") for name in (FROZEN, LITE)),
    ],
    {CHECKPOINT: ""},
)
