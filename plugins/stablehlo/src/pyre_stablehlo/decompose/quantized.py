"""Replaces quantized types by their stored integers. An op that computes works on floats between two conversions."""

from __future__ import annotations

from pyre.ir import Builder, Constant, Module, Op, Type, Value
from pyre_stablehlo import tensors
from pyre_stablehlo.ops.base import Arithmetic, expressed
from pyre_stablehlo.ops.constraints import is_quantized
from pyre_stablehlo.ops.quantized import Conversion
from pyre_stablehlo.tensors import Tensor
from pyre_std.dialects.quant import QuantizedType
from pyre_std.lowering import retype


def legalize_quant(module: Module) -> None:
    ops = module.walk()
    affected = [op for op in ops if any(is_quantized(value.type) for value in (*op.operands, *op.results))]
    before = {op: (op.operand_types, op.result_types, _promotions(op)) for op in affected}
    retype(module, _stored)
    for op, (operands, results, promotions) in before.items():
        build = Builder.before(op)
        if isinstance(op, Arithmetic):
            _compute_on_floats(op, build, operands, results)
        elif op.name == "stablehlo.constant":
            op.attrs["value"] = Constant(op.attrs["value"].array, op.result.type)
        elif promotions:
            converted = tensors.wrap(build, op.operands)
            for i, element in promotions.items():
                converted[i] = _quantize(_dequantize(converted[i], operands[i].element), element)
            op.set_operands(tensors.values(converted))


def _stored(type: Type) -> Type:
    return type.with_element(type.element.storage) if isinstance(type.element, QuantizedType) else type


def _promotions(op: Op) -> dict[int, Type]:
    """By position, the wider elements that an op's reducer takes its quantized operands as."""
    count = len(op.results)
    positions = {
        "stablehlo.reduce": range(2 * count),
        "stablehlo.reduce_window": range(2 * count),
        "stablehlo.scatter": [*range(count), *range(count + 1, 2 * count + 1)],
        "stablehlo.select_and_scatter": [1, 2],
    }.get(op.name, [])
    wanted = {i: op.regions[-1].arguments[n % count].type.element for n, i in enumerate(positions)}
    return {
        i: element
        for i, element in wanted.items()
        if is_quantized(element) and op.operands[i].type.element is not element
    }


def _compute_on_floats(op: Op, build: Builder, operands: list[Type], results: list[Type]) -> None:
    floats = [_dequantize(x, type.element) for x, type in zip(tensors.wrap(build, op.operands), operands)]
    if not isinstance(op, Conversion):
        types = [type.with_element(expressed(type)) for type in results]
        plain = build.insert(type(op)(tensors.values(floats), types, dict(op.attrs), loc=op.loc))
        floats = tensors.wrap(build, plain.results)
    stored: list[Value] = [_quantize(x, type.element).value for x, type in zip(floats, results)]
    op.replace(stored)


def _dequantize(x: Tensor, element: Type) -> Tensor:
    if not isinstance(element, QuantizedType):
        return x
    scales, zero_points = element.parameters(x.type)
    return (x.astype(element.offset_type) - zero_points).astype(element.expressed) * scales


def _quantize(x: Tensor, element: Type) -> Tensor:
    if not isinstance(element, QuantizedType):
        return x
    scales, zero_points = element.parameters(x.type)
    stored = tensors.rint(x / scales + zero_points).astype(element.storage)  # the conversion saturates
    if not element.is_narrowed:
        return stored
    return tensors.minimum(tensors.maximum(stored, element.limits[0]), element.limits[1])
