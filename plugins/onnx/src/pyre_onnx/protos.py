"""ONNX's tensors, types and attributes as Python values."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto

from pyre import Error
from pyre.ir import Array, type_of
from pyre_onnx.storage import Storage, location_of

_MOST_AXES = 32
_MOST_ELEMENTS = 1 << 56
_MOST_SPARSE = 1 << 31  # elements; all of them are stored
_storage = ContextVar[Storage]("storage")


def dtype_of(code: int) -> np.dtype[Any]:
    """The dtype of an element type, as an attribute such as `to` gives it."""
    if code == TensorProto.STRING:
        raise Error("tensors of strings are not supported")
    if not isinstance(code, int) or code not in onnx.helper.get_all_tensor_dtypes():
        raise Error(f"{code} is not an element type of ONNX")
    return onnx.helper.tensor_dtype_to_np_dtype(code)


def declared_shape(type: onnx.TypeProto) -> list[int | str | None] | None:
    """Strings name dimensions. It is None where not even the rank is declared."""
    if not type.tensor_type.HasField("shape"):
        return None
    return [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param or None
        for size in type.tensor_type.shape.dim
    ]


def check_shape(shape: list[int]) -> None:
    if len(shape) > _MOST_AXES or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= _MOST_ELEMENTS:
        raise Error(f"no tensor can have the shape {shape}")


@contextmanager
def reading_from(storage: Storage) -> Iterator[None]:
    """Inside the block, that is where `array_of` finds external tensors."""
    token = _storage.set(storage)
    try:
        yield
    finally:
        _storage.reset(token)


def array_of(tensor: TensorProto) -> Array:
    dtype, shape = dtype_of(tensor.data_type), list(tensor.dims)
    check_shape(shape)
    if location_of(tensor) is not None:
        bits = 8 * dtype.itemsize if dtype.kind in "bc" else type_of(dtype).bits
        data = _storage.get(Storage(None)).read(tensor, -(-math.prod(shape) * bits // 8))
        if bits >= 8:
            return (data != 0 if dtype.kind == "b" else data.view(dtype)).reshape(shape)
        tensor = TensorProto(dims=shape, data_type=tensor.data_type, raw_data=data.tobytes())
    elif tensor.data_location == TensorProto.EXTERNAL:  # it is loaded, but still marked
        tensor = TensorProto(dims=shape, data_type=tensor.data_type, raw_data=tensor.raw_data)
    try:
        array = onnx.numpy_helper.to_array(tensor)
    except ValueError:
        raise Error(f"the tensor's data is not that of {dtype.name}{shape}") from None
    return array.view(np.uint8) != 0 if dtype.kind == "b" else array


def dense_of(sparse: SparseTensorProto) -> Array:
    values, indices, shape = array_of(sparse.values), array_of(sparse.indices), list(sparse.dims)
    check_shape(shape)
    if math.prod(shape) > _MOST_SPARSE:
        raise Error(f"a sparse tensor is stored whole, and {shape} is too large for that")
    dense = np.zeros(shape, values.dtype)
    try:
        dense.reshape(-1)[np.ravel_multi_index(tuple(indices.T), shape) if indices.ndim == 2 else indices] = values
    except (IndexError, TypeError, ValueError):
        raise Error(f"the sparse tensor's indices do not fit its values and its shape {shape}") from None
    return dense


def attribute_value(attribute: AttributeProto) -> Any:
    """Strings are `str`, and tensors are arrays. Graphs and types stay as they are."""
    if attribute.type == AttributeProto.UNDEFINED or attribute.ref_attr_name:
        raise Error(f"the attribute '{attribute.name}' has no value of a known type")
    value = onnx.helper.get_attribute_value(attribute)
    match attribute.type:
        case AttributeProto.STRING:
            return value.decode(errors="replace")
        case AttributeProto.STRINGS:
            return [each.decode(errors="replace") for each in value]
        case AttributeProto.TENSOR:
            return array_of(value)
        case AttributeProto.TENSORS:
            return [array_of(each) for each in value]
        case AttributeProto.SPARSE_TENSOR:
            return dense_of(value)
    return value


def odd_names(message: Message) -> Iterator[bytes]:
    """The strings that are not UTF-8. Protobuf gives those as bytes."""
    for field, value in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE) and field.name not in ("doc_string", "metadata_props"):
            for each in [value] if isinstance(value, str | bytes | Message) else value:
                yield from odd_names(each) if isinstance(each, Message) else [each] if isinstance(each, bytes) else ()


def tensors_in(model: onnx.ModelProto) -> Iterator[TensorProto]:
    """Those of its graphs, its functions and its attributes."""
    yield from _in_graph(model.graph)
    for function in model.functions:
        yield from _in_nodes(function.node)
        yield from _in_attributes(function.attribute_proto)


def _in_graph(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
    yield from _in_nodes(graph.node)


def _in_nodes(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    return _in_attributes(attribute for node in nodes for attribute in node.attribute)


def _in_attributes(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        match attribute.type:
            case AttributeProto.TENSOR | AttributeProto.TENSORS:
                yield from (attribute.t, *attribute.tensors)
            case AttributeProto.SPARSE_TENSOR:
                yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
            case AttributeProto.GRAPH | AttributeProto.GRAPHS:
                yield from (tensor for graph in (attribute.g, *attribute.graphs) for tensor in _in_graph(graph))
