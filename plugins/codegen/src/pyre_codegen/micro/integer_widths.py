"""Passes that fit the integers of kernels to a machine with 32-bit words."""

from __future__ import annotations

from pyre.ir import Builder, Constant, FunctionType, Module, Op, Type, Value, i64, index
from pyre_codegen.analysis.constants import known
from pyre_codegen.kernel import Access, BufferType, Group, Index
from pyre_std.dialects import arith
from pyre_std.scalar import Scalar

_DIALECTS = ("builtin", "func", "arith", "math", "scf", "kernel")
_CASTS = {"arith.index_cast": "arith.extsi", "arith.index_castui": "arith.extui"}


def index_to_i64(module: Module) -> None:
    """A program's own indices keep their 64 bits, however narrow the machine's offsets into memory are."""
    ops = module.walk()
    for op in ops:
        foreign = op.dialect.name not in _DIALECTS or op.name in (Group.name, "scf.index_switch", "scf.forall")
        if foreign and any(value.type.element is index for value in (*op.operands, *_defined(op))):
            raise op.error("needs the type index; run kernel-index-to-i64 right after kernel-bufferize")
    for op in ops:
        for value in () if isinstance(op, Index) else _defined(op):
            value.type = _widened(value.type)
        if isinstance(op, Index):
            wide = Builder.after(op).op("arith.index_cast", op.result, type=i64)
            op.result.replace_uses(wide.result, keep=wide)
    for op in ops:
        if op.block:
            _adapt(op, Builder.before(op))
    for function in module.functions:
        old = function.function_type
        function.function_type = FunctionType(tuple(map(_widened, old.inputs)), tuple(map(_widened, old.results)))


def _widened(type: Type) -> Type:
    if isinstance(type, BufferType):
        return BufferType(type.length, i64) if type.of is index else type
    return type.with_element(i64) if type.element is index else type


def _defined(op: Op) -> list[Value]:
    return [*op.results, *(value for region in op.regions for block in region.blocks for value in block.arguments)]


def _adapt(op: Op, build: Builder) -> None:
    if isinstance(op, arith.Constant) and op.value.type.element is index:
        op.value = Constant(op.value.array, op.result.type)
    elif isinstance(op, Access) and op.symbols:
        symbols = [build("arith.index_cast", symbol, type=index) for symbol in op.symbols]
        op.set_operands([*op.operands[: -len(symbols)], *symbols])
    elif op.name in _CASTS:
        op.replace([_resized(build, op.operands[0], op.result, _CASTS[op.name])])


def _resized(build: Builder, source: Value, result: Value, extension: str) -> Value:
    if source.type is result.type:
        return source
    return build(extension if result.type.bits > source.type.bits else "arith.trunci", source, type=result.type)


def bound_shifts(module: Module) -> None:
    """Spell out the bits that all distances of a 64-bit shift share, where they come from a table.

    A rescale then shifts one word, where it would test the distance and shift two.
    """
    for op in module.walk():
        if op.name in ("arith.shli", "arith.shrsi", "arith.shrui") and op.result.type is i64:
            shifted, distance = op.operands
            table = known(distance) if distance.constant is None else None
            if table is not None and 0 <= table.min() <= table.max() < 64:
                bounded = Scalar(Builder.before(op), distance) & (31 if table.max() < 32 else 63)
                op.set_operands([shifted, (bounded | 32 if table.min() >= 32 else bounded).value])
