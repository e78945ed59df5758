"""`spirv-extended-products`: takes the halves of a 64-bit product from one instruction, which every device has."""

from __future__ import annotations

from pyre.ir import Builder, Module, Op, Patterns, Value, i32
from pyre.passes import rewrite
from pyre_std.scalar import Scalar

_patterns = Patterns()


def extended_products(module: Module) -> None:
    rewrite(module, _patterns)


def _bare(value: Value) -> Value:
    while cast := value.made_by("builtin.unrealized_conversion_cast"):
        value = cast.operands[0]
    return value


@_patterns("arith.trunci")
def half_of_product(op: Op, build: Builder) -> Value | None:
    """trunci(extui(a) * extui(b) >> 32) -> mului_extended(a, b).high, and likewise for signs and the low half"""
    whole = _bare(op.operands[0])
    shift = whole.made_by("arith.shrui", "arith.shrsi")
    product = (_bare(shift.operands[0]) if shift else whole).made_by("arith.muli")
    if (
        op.result.type is not i32
        or whole.type.bits != 64
        or not product
        or (shift and shift.operands[1].constant != 32)
    ):
        return None
    extensions = [_bare(factor).made_by("arith.extui", "arith.extsi") for factor in product.operands]
    kept = [extension for extension in extensions if extension and extension.operands[0].type is i32]
    if len(kept) != 2:
        return None
    a, b = (Scalar(build, extension.operands[0]) for extension in kept)
    half = Scalar(build, build.op("arith.mului_extended", a.value, b.value).results[bool(shift)])
    for extension, factor, other in zip(kept, (a, b), (b, a)):
        if shift and extension.name == "arith.extsi":  # without its sign, a negative factor is 2^32 too large
            half -= factor >> 31 & other
    return half.value
