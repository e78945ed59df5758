"""ONNX's tensors, types and attributes as Python values."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto

from pyre import Error


def dtype_of(code: int) -> np.dtype[Any]:
    """The dtype of an element type, as an attribute such as `to` gives it."""
    if code == TensorProto.STRING:
        raise Error("tensors of strings are not supported")
    if code not in onnx.helper.get_all_tensor_dtypes():
        raise Error(f"{code} is not an element type of ONNX")
    return onnx.helper.tensor_dtype_to_np_dtype(code)


def declared_type(type: onnx.TypeProto) -> tuple[np.dtype[Any], list[int | str | None]]:
    """A dtype and a shape, whose strings name dimensions."""
    if not type.HasField("tensor_type"):
        raise Error("a model's inputs must be tensors")
    if not type.tensor_type.HasField("shape"):
        raise Error("the input's rank is not declared")
    shape = [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param or None
        for size in type.tensor_type.shape.dim
    ]
    return dtype_of(type.tensor_type.elem_type), shape


def array_of(tensor: TensorProto) -> np.ndarray[Any, Any]:
    dtype_of(tensor.data_type)
    return onnx.numpy_helper.to_array(tensor)


def attribute_value(attribute: AttributeProto) -> Any:
    """Strings are `str`, and tensors are arrays. Graphs and types stay as they are."""
    value = onnx.helper.get_attribute_value(attribute)
    match attribute.type:
        case AttributeProto.STRING:
            return value.decode(errors="replace")
        case AttributeProto.STRINGS:
            return [each.decode(errors="replace") for each in value]
        case AttributeProto.TENSOR:
            return array_of(value)
    return value
