"""The pass complex-to-real: complex arithmetic becomes arithmetic on the two parts.

Only complex.create, re and im are left. Whatever can cancel or overflow is computed in f64, or with
`widest=f32` in pairs of f32.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pyre.ir import Builder, ComplexType, IntegerType, Module, Op, Patterns, Value, f64
from pyre.passes import rewrite
from pyre_codegen.analysis import float_sums
from pyre_codegen.expand.complex_functions import IN_F64, PLAIN, Parts
from pyre_codegen.expand.complex_pairs import IN_PAIRS
from pyre_codegen.expand.toolkit import Widest
from pyre_codegen.kernel import Reduce
from pyre_std.dialects import arith
from pyre_std.numerics import part_type
from pyre_std.scalar import Scalar

_patterns = Patterns()


def expand_complex(module: Module, widest: Widest = "f64") -> None:
    for op in module.walk():
        if isinstance(op, Reduce) and any(type.is_complex for type in op.result_types):
            _carry_parts(op)
    patterns = Patterns(_patterns)
    patterns(*PLAIN, *IN_F64)(partial(compute_on_parts, widest=widest))
    rewrite(module, patterns)
    for op in module.walk():
        if isinstance(op, Reduce) and not op.combiners and len(float_sums(op)) == len(op.inits):
            added = all(value.made_by("arith.addf") for value in op.body.yielded)
            op.combiners = ("arith.addf",) * len(op.inits) if added else None


def _carry_parts(op: Reduce) -> None:
    """Give each part a total of its own, so that a complex sum is two real ones."""

    def split(holder: Op) -> None:
        build = Builder.before(holder)
        pairs = [[x.value for x in _parts(build, v)] if v.type.is_complex else [v] for v in holder.operands]
        holder.set_operands(value for pair in pairs for value in pair)

    def joined(build: Builder, values: Sequence[Value]) -> list[Value]:
        parts = []
        for value in values:
            pair = [Value(part_type(value.type), value.owner) for _ in "xy"] if value.type.is_complex else [value]
            if value.type.is_complex:
                value.replace_uses(build("complex.create", *pair))
            parts += pair
        for position, part in enumerate(parts):
            part.index = position
        return parts

    block = op.body.block
    block.arguments = joined(Builder(block, block.first, op.loc), block.arguments)
    op.results = tuple(joined(Builder.after(op), op.results))
    split(op)
    split(block.terminator)


def _parts(build: Builder, value: Value) -> Parts:
    if made := value.made_by("complex.create"):
        return Scalar(build, made.operands[0]), Scalar(build, made.operands[1])
    return Scalar(build, value).real, Scalar(build, value).imag


def compute_on_parts(op: Op, build: Builder, widest: Widest) -> Value:
    parts = [part for value in op.operands for part in _parts(build, value)]
    type = part_type(op.result.type)
    if op.name in PLAIN:
        result = PLAIN[op.name](*parts)
    elif widest == "f32" and type.element is not f64:
        result = (IN_F64 | IN_PAIRS)[op.name](*(part.widened() for part in parts))
    else:
        result = IN_F64[op.name](*(part.convert(f64) for part in parts))
    if isinstance(result, Scalar):
        return result.convert(type).value
    return result[0].convert(type).with_imag(result[1].convert(type)).value


@_patterns("complex.re", "complex.im")
def known_part(op: Op, build: Builder) -> Value | None:
    made = op.operands[0].made_by("complex.create")
    part = made and made.operands[op.name == "complex.im"]
    return part if part and part.type is op.result.type else None


@_patterns("complex.constant", arith.Constant)
def split_constant(op: Op, build: Builder) -> Value | None:
    type = op.result.type
    if not isinstance(type, ComplexType):
        return None
    number = op.evaluate()
    return build("complex.create", *(arith.constant(build, part, type.part) for part in (number.real, number.imag)))


@_patterns("complex.bitcast")
def bitcast_parts(op: Op, build: Builder) -> Value:
    x, type = Scalar(build, op.operands[0]), op.result.type
    if x.type is type:
        return x.value
    whole, half = IntegerType(type.bits, "u"), type.bits // 2
    if x.type.is_complex:
        low, high = (part.unsigned().convert(whole) for part in _parts(build, x.value))
        return (high << half | low).bitcast(type).value
    real, imag = (bits.convert(IntegerType(half)).bitcast(part_type(type)) for bits in (x.signed(), x.signed() >> half))
    return real.with_imag(imag).value
