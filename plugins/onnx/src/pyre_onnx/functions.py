"""Functions: a model's own, and the bodies by which ONNX itself defines many of its operators."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto

from pyre import Error
from pyre.ir.sizes import is_symbolic
from pyre_onnx.schemas import Schema, find_schema
from pyre_onnx.values import Value, described
from pyre_stablehlo.tensors import Tensor

Key = tuple[str, str, str]  # a domain, a name and an overload


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def versions_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(each.domain): each.version for each in imports}


def key_of(node: NodeProto) -> Key:
    return domain_of(node.domain), node.op_type, node.overload


def local_functions(model: onnx.ModelProto) -> dict[Key, FunctionProto]:
    """One that has the name of a standard operator does not replace it."""
    version = versions_of(model.opset_import).get("", 0)
    return {
        (domain_of(each.domain), each.name, each.overload): each
        for each in model.functions
        if domain_of(each.domain) or not find_schema("", each.name, version)
    }


def standard_body(
    schema: Schema, node: NodeProto, version: int, attributes: Iterable[AttributeProto], inputs: Sequence[Value]
) -> FunctionProto:
    """The body for this node, with the defaults of its attributes."""
    source = schema.source
    if source.has_function:
        data = source.get_function_with_opset_version(_nearest(source.function_opset_versions, version))
    else:
        call = NodeProto(
            op_type=node.op_type, domain=source.domain, input=node.input, output=node.output, attribute=attributes
        )
        try:
            data = source.get_context_dependent_function_with_opset_version(
                _nearest(source.context_dependent_function_opset_versions, version),
                call.SerializeToString(),
                [_type_of(x).SerializeToString() for x in inputs],
            )
        except (RuntimeError, ValueError, IndexError, onnx.shape_inference.InferenceError) as error:
            raise Error(f"the node's inputs and attributes do not fit its operator: {error}") from None
    body = FunctionProto.FromString(data)
    if not body.node:
        raise Error(f"ONNX does not define its operator for these attributes and {', '.join(map(described, inputs))}")
    body.attribute_proto.extend(each.default_value for each in source.attributes.values() if each.default_value.name)
    return body


def _nearest(versions: Sequence[int], version: int) -> int:
    return max((each for each in versions if each <= version), default=min(versions))


def _type_of(x: Value) -> onnx.TypeProto:
    if not isinstance(x, Tensor):
        return onnx.TypeProto()
    shape = [str(size) if is_symbolic(size) else size for size in x.shape]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(x.dtype), shape)
