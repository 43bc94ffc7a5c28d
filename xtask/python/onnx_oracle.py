"""What `onnx` reads from a model, under our names, and what ONNX Runtime makes of its codes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from contents import Array
from framework_listing import Listing

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(3)


def dense(sparse: Any) -> Array:
    values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    array = np.zeros(tuple(sparse.dims), values.dtype)
    array[np.unravel_index(indices, array.shape) if indices.ndim == 1 else tuple(indices.T)] = values
    return array


def read(path: Path | str) -> Listing:
    model, listing = onnx.load(path, format="protobuf"), Listing()

    def add_tensor(name: str, tensor: Any) -> None:
        array = numpy_helper.to_array(tensor)
        if array.dtype.name.startswith("float6_"):
            listing.contents.skipped.append(name)
        else:
            listing.add(name, array)

    def add_nodes(nodes: Iterable[Any], prefix: str) -> None:
        for node, attribute in ((each, held) for each in nodes for held in each.attribute):
            is_constant = node.op_type == "Constant"
            name = prefix + node.output[0] + ("" if is_constant else f".{attribute.name}")
            if attribute.HasField("t"):
                add_tensor(name, attribute.t)
            elif attribute.HasField("g"):
                add_graph(attribute.g, prefix)
            elif is_constant and not attribute.ref_attr_name:
                dtype = "float32" if "float" in attribute.name else None
                listing.add(name, np.array(helper.get_attribute_value(attribute), dtype))

    def add_graph(graph: Any, prefix: str) -> None:
        for tensor in graph.initializer:
            add_tensor(prefix + tensor.name, tensor)
        for sparse in graph.sparse_initializer:
            listing.add(prefix + sparse.values.name, dense(sparse))
        add_nodes(graph.node, prefix)

    add_graph(model.graph, "")
    for function in model.functions:
        add_nodes(function.node, f"{function.name}.")
    metadata = listing.contents.metadata
    metadata["ir_version"] = model.ir_version
    metadata |= {f"opset_import.{each.domain or 'ai.onnx'}": each.version for each in model.opset_import}
    metadata |= {f"metadata_props.{each.key}": each.value for each in model.metadata_props}
    return listing


def model_of(arrays: dict[str, Array], nodes: Iterable[Any] = (), **graph_parts: Any) -> Any:
    tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = helper.make_graph(list(nodes), "tiny", **({"inputs": [], "outputs": []} | graph_parts))
    graph.initializer.extend(tensors)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def evaluate(node: Any, arrays: dict[str, Array]) -> Array:
    """Runs one node, whose output is `float32`, on stored inputs."""
    output = helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, None)
    model = model_of({name: arrays[name] for name in node.input if name}, [node], outputs=[output])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return np.asarray(session.run(None, {})[0])
