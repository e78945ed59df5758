"""The bodies by which ONNX itself defines many of its operators."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, defs

from pyre.ir.sizes import is_symbolic
from pyre_onnx.rules import Value
from pyre_stablehlo.tensors import Tensor


def standard_body(
    node: NodeProto, domain: str, version: int, attributes: Iterable[AttributeProto], inputs: Sequence[Value]
) -> FunctionProto | None:
    """The body for this node, with the defaults of its attributes."""
    if not defs.has(node.op_type, version, domain):
        return None
    schema: Any = defs.get_schema(node.op_type, version, domain)
    if schema.has_function:
        data = schema.get_function_with_opset_version(_nearest(schema.function_opset_versions, version))
    elif schema.has_context_dependent_function:
        call = NodeProto(
            op_type=node.op_type, domain=domain, input=node.input, output=node.output, attribute=attributes
        )
        data = schema.get_context_dependent_function_with_opset_version(
            _nearest(schema.context_dependent_function_opset_versions, version),
            call.SerializeToString(),
            [_type_of(x).SerializeToString() for x in inputs],
        )
    else:
        return None
    body = FunctionProto.FromString(data)
    body.attribute_proto.extend(each.default_value for each in schema.attributes.values() if each.default_value.name)
    return body if body.node else None


def _nearest(versions: Sequence[int], version: int) -> int:
    return max((each for each in versions if each <= version), default=min(versions))


def _type_of(x: Value) -> onnx.TypeProto:
    if not isinstance(x, Tensor):
        return onnx.TypeProto()
    shape = [str(size) if is_symbolic(size) else size for size in x.shape]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(x.dtype), shape)
