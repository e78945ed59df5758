"""Upper bounds for dynamic sizes, which a tensor type carries as its encoding."""

from __future__ import annotations

import re

from pyre import Error
from pyre.ir import Op, Shape, TensorType, Type, compatible, inferred_types, tensor
from pyre.ir.sizes import fits
from pyre_stablehlo.dialect import stablehlo

_BOUNDS = re.compile(r"#(?:stable|m)hlo\.(?:bounds<(.*)>|type_extensions<bounds\s*=\s*\[(.*)\]>)", re.DOTALL)
_BOUND = re.compile(r"\?|-1|\d{1,18}")


def bounds(type: Type) -> Shape:
    """The bound of each dimension, or None where it has none."""
    found = isinstance(type, TensorType) and type.encoding and _BOUNDS.fullmatch(type.encoding)
    if not found:
        return (None,) * type.rank
    texts = (found[1] or found[2] or "").replace(",", " ").split()
    if len(texts) != type.rank or not all(map(_BOUND.fullmatch, texts)):
        raise Error(f"expected a bound or '?' for each dimension of {type}")
    limits = tuple(int(text) if text.isdigit() else None for text in texts)
    if any(size is not None and limit is not None for size, limit in zip(type.shape, limits)):
        raise Error(f"only a dynamic dimension can have a bound, unlike in {type}")
    return limits


def largest(type: Type) -> Shape:
    """The shape, with each dynamic size at its bound if it has one."""
    if type.sized:
        return type.shape
    return tuple(limit if size is None else size for size, limit in zip(type.shape, bounds(type)))


def check_bounds(op: Op) -> None:
    """Refuse a static size that an operand cannot reach within its bound. The op's own shape rule tells which."""
    operands = op.operand_types
    limits = {(i, axis): most for i, type in _ranked(operands) for axis, most in enumerate(bounds(type))}
    bounded = {place: most for place, most in limits.items() if most is not None}
    for sizes in (*({place: most} for place, most in bounded.items()), bounded):
        for i, greatest in _ranked(_inferred(op, sizes) or []):
            declared = op.results[i].type
            if not all(map(fits, declared.shape, greatest.shape)):
                raise op.error(f"declares a result of {declared}, but its operands' bounds allow at most {greatest}")
    static = {
        size for _, type in _ranked([*operands, *op.result_types]) for size in type.shape if isinstance(size, int)
    }
    for (i, axis), most in bounded.items():
        least = next((size for size in sorted({0, 1, most, *static}) if _fits(op, {(i, axis): size})), most)
        if least > most:
            raise op.error(
                f"needs the size {least} in dimension {axis}, past the bound of {operands[i]}", op.operands[i]
            )


def _ranked(types: list[Type]) -> list[tuple[int, Type]]:
    return [(i, type) for i, type in enumerate(types) if isinstance(type, TensorType) and type.ranked]


def _inferred(op: Op, sizes: dict[tuple[int, int], int]) -> list[Type] | None:
    """The results' types if these dimensions of these operands have these sizes, and None if they cannot."""
    operands = list(op.operand_types)
    try:
        for (i, axis), size in sizes.items():
            operands[i] = tensor(
                [size if k == axis else n for k, n in enumerate(operands[i].shape)], operands[i].element
            )
        return inferred_types(op, operands) or op.result_types
    except Error:
        return None


def _fits(op: Op, sizes: dict[tuple[int, int], int]) -> bool:
    inferred = _inferred(op, sizes)
    return inferred is not None and all(map(compatible, inferred, op.result_types))


stablehlo.encodings |= {"bounds": bounds, "type_extensions": bounds}
