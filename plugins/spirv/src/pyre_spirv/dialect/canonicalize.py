"""Folds and simplifications. None assumes that an operand is a constant."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from pyre.ir import Array, Block, Builder, Commutative, Op, Type, Value, VectorType
from pyre_spirv.dialect import arithmetic, glsl  # noqa: F401 (their ops are folded here)
from pyre_spirv.dialect.base import Instruction, spirv
from pyre_spirv.dialect.composites import Construct, Extract, Insert, Shuffle
from pyre_spirv.dialect.constants import ConstantOp, Data, SpecOperation, composite_data, constant, data_of, member_data
from pyre_spirv.dialect.control_flow import Branch, BranchConditional, Selection
from pyre_spirv.dialect.memory import AccessChain, Chain, Load, Store, Variable
from pyre_spirv.dialect.types import Cooperative, Simple, StructType, lanes, member_count, member_type, scalar_of

_SIGNED = re.compile(r"spirv\.((GL\.)?S[A-Z]|ConvertSToF|ShiftRightArithmetic)").match
_SAME: Any = object()  # in the table below: the first operand

# What `op(x, y)` is, by `y`. All ones is -1.
_IDENTITIES: dict[str, dict[int, int]] = {
    "IAdd": {0: _SAME},
    "ISub": {0: _SAME, _SAME: 0},
    "IMul": {0: 0, 1: _SAME},
    **{name: {1: _SAME} for name in ("SDiv", "UDiv")},
    **{name: {1: 0} for name in ("SMod", "SRem", "UMod")},
    **{name: {0: _SAME} for name in ("ShiftLeftLogical", "ShiftRightLogical", "ShiftRightArithmetic")},
    **{name: {0: 0, -1: _SAME, _SAME: _SAME} for name in ("BitwiseAnd", "LogicalAnd")},
    **{name: {0: _SAME, -1: -1, _SAME: _SAME} for name in ("BitwiseOr", "LogicalOr")},
    **{name: {0: _SAME, _SAME: 0} for name in ("BitwiseXor", "LogicalNotEqual")},
    "LogicalEqual": {-1: _SAME, _SAME: -1},
    "IEqual": {_SAME: -1},
    "INotEqual": {_SAME: 0},
    **{f"{sign}{order}Than": {_SAME: 0} for sign in "SU" for order in ("Less", "Greater")},
    **{f"{sign}{order}ThanEqual": {_SAME: -1} for sign in "SU" for order in ("Less", "Greater")},
}
_OPPOSITES = {"IEqual": "INotEqual", "LogicalEqual": "LogicalNotEqual"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
RewriteT = TypeVar("RewriteT", bound=Callable[..., Any])


def _on(*names: str) -> Callable[[RewriteT], RewriteT]:
    """Decorate a rewrite of these ops.

    It leaves alone cooperative matrices, and what a SpecConstantOperation wraps, which must stay one op.
    """

    def add(rewrite: RewriteT) -> RewriteT:
        def guarded(op: Op, build: Builder) -> Any:
            is_cooperative = any(map(Cooperative.accepts, (*op.operand_types, *op.result_types)))
            return None if is_cooperative or isinstance(op.parent, SpecOperation) else rewrite(op, build)

        spirv.canonicalization(*(f"spirv.{name}" for name in names))(guarded)
        return rewrite

    return add


def _number(build: Builder, number: Any, type: Type) -> Value:
    return constant(build, np.asarray(number).astype(scalar_of(type).dtype), type)


def _composite(build: Builder, data: Data, type: Type) -> Value:
    return build(ConstantOp, value=data, type=type)


def _is_all(value: Value, number: int) -> bool:
    known = value.constant
    return known is not None and bool((known == np.asarray(number).astype(known.dtype)).all())


def _fits(numbers: Array, type: Type, *, signed: bool) -> bool:
    """Whether floats can be converted to an integer type."""
    limit, whole = 2.0 ** (type.bits - signed), np.trunc(numbers.astype(np.float64))
    return bool(((whole >= -limit * signed) & (whole < limit)).all())


@_on(*(name for name, kind in spirv.ops.items() if issubclass(kind, Instruction) and kind.compute))
def fold_constants(op: Instruction, build: Builder) -> Value | None:
    known = [array for value in op.operands if (array := value.constant) is not None]
    compute, scalar = type(op).compute, scalar_of(op.result.type)
    if compute is None or len(known) < len(op.operands) or "fp_rounding_mode" in op.attrs:
        return None
    kind = "i" if _SIGNED(op.name) else "u"
    result = compute(*(a.view(f"{kind}{a.itemsize}") if a.dtype.kind in "iu" else a for a in known))
    if result is not None and op.name.startswith("spirv.ConvertFTo"):
        signed = op.name.endswith("S")
        result = result.astype(np.int64 if signed else np.uint64) if _fits(result, scalar, signed=signed) else None
    return None if result is None else _number(build, result, op.result.type)


@_on(*_IDENTITIES)
def apply_identity(op: Op, build: Builder) -> Value | None:
    """x + 0 -> x, x - x -> 0, and so on"""
    for x, y in (op.operands, op.operands[::-1])[: 1 + (Commutative in op.traits)]:
        for other, outcome in _IDENTITIES[op.name.removeprefix("spirv.")].items():
            if x is y if other is _SAME else _is_all(y, other):
                if outcome is not _SAME:
                    return _number(build, outcome, op.result.type)
                return x if x.type is op.result.type else None
    return None


@_on("UMod")
def merge_remainders(op: Op, build: Builder) -> Value | None:
    """x % (a * b) % b -> x % b"""
    inner, divisor = op.operands[0].made_by(op.name), op.operands[1].constant
    first = inner.operands[1].constant if inner else None
    if inner is None or first is None or divisor is None or not ((first > 0) & (divisor > 0)).all():
        return None
    return None if (first % divisor).any() else build(op.name, inner.operands[0], op.operands[1])


@_on("Not", "SNegate", "LogicalNot")
def cancel_negations(op: Op, build: Builder) -> Value | None:
    """-(-x) -> x"""
    inner = op.operands[0].made_by(op.name)
    return inner.operands[0] if inner and inner.operands[0].type is op.result.type else None


@_on("LogicalNot")
def invert_comparison(op: Op, build: Builder) -> Value | None:
    """not (a == b) -> a != b"""
    inner = op.operands[0].made_by(*(f"spirv.{name}" for name in _OPPOSITES))
    return build(f"spirv.{_OPPOSITES[inner.name.removeprefix('spirv.')]}", *inner.operands) if inner else None


@_on("Select")
def fold_select(op: Op, build: Builder) -> Value | None:
    condition, a, b = op.operands
    return a if a is b or _is_all(condition, 1) else b if _is_all(condition, 0) else None


@_on("Bitcast")
def merge_bitcasts(op: Op, build: Builder) -> Value | None:
    """bitcast(bitcast(x)) -> bitcast(x), or x"""
    type, known, inner = op.result.type, op.operands[0].constant, op.operands[0].made_by(op.name)
    if known is not None and Simple.accepts(type):
        bits = np.frombuffer(known.tobytes(), scalar_of(type).dtype)
        return constant(build, bits if isinstance(type, VectorType) else bits[0], type)
    if inner is None:
        return None
    return source if (source := inner.operands[0]).type is type else build(op.name, source, type=type)


@_on("IAddCarry", "ISubBorrow", "UMulExtended", "SMulExtended")
def fold_extended(op: Op, build: Builder) -> Value | None:
    """The low and the high word of an exact result."""
    a, b = (value.constant for value in op.operands)
    if a is None or b is None:
        return None
    type, kind = op.operands[0].type, "i" if _SIGNED(op.name) else "u"
    x, y = (array.view(f"{kind}{array.itemsize}").astype(object) for array in (a, b))
    exact, size = {"spirv.IAddCarry": x + y, "spirv.ISubBorrow": x - y}.get(op.name, x * y), 1 << 8 * a.itemsize
    high = abs(exact // size) if op.name == "spirv.ISubBorrow" else exact // size
    words = [_number(build, np.array(word % size, np.uint64), type) for word in (exact, high)]
    return build(Construct, words, type=op.result.type)


@_on("CompositeExtract")
def fold_extract(op: Extract, build: Builder) -> Value | None:
    """Take a part from where it came from: a constant, an insert or a construct."""

    def part(whole: Value, indices: tuple[int, ...]) -> Value:
        return build(Extract, whole, indices=indices) if indices else whole

    if (data := data_of(op.composite)) is not None:
        for index in op.indices:
            data = member_data(data, index)
        return _composite(build, data, op.result.type)
    if insert := op.composite.producer(Insert):
        if any(a != b for a, b in zip(op.indices, insert.indices)):
            return part(insert.composite, op.indices)
        return part(insert.part, op.indices[len(insert.indices) :]) if len(insert.indices) <= len(op.indices) else None
    construct = op.composite.producer(Construct)
    if construct and len(construct.operands) == member_count(op.composite.type):
        return part(construct.operands[op.indices[0]], op.indices[1:])
    return None


@_on("CompositeConstruct")
def fold_construct(op: Construct, build: Builder) -> Value | None:
    """A struct stays as it is, since MLIR has no constants of them."""
    members = [data for value in op.operands if (data := data_of(value)) is not None]
    if len(members) < len(op.operands) or isinstance(op.result.type, StructType):
        return None
    return _composite(build, composite_data(members, op.result.type), op.result.type)


@_on("CompositeInsert")
def fold_insert(op: Insert, build: Builder) -> Value | None:
    def replaced(whole: Data, type: Type, indices: tuple[int, ...], part: Data) -> Data:
        if not indices:
            return part
        members, at = [member_data(whole, i) for i in range(member_count(type) or 0)], indices[0]
        members[at] = replaced(members[at], member_type(type, at), indices[1:], part)
        return composite_data(members, type)

    whole, part, type = data_of(op.composite), data_of(op.part), op.result.type
    return None if whole is None or part is None else _composite(build, replaced(whole, type, op.indices, part), type)


@_on("VectorShuffle")
def fold_shuffle(op: Shuffle, build: Builder) -> Value | None:
    if op.components == tuple(range(lanes(op.a.type))):
        return op.a
    a, b = op.a.constant, op.b.constant
    return None if a is None or b is None else constant(build, np.hstack([a, b])[list(op.components)], op.result.type)


@_on("AccessChain")
def merge_chains(op: Chain, build: Builder) -> Value | None:
    """p[i][j] -> p[i, j]"""
    inner = op.base.producer(AccessChain)
    if inner is None or inner.attrs or op.attrs:
        return None
    return build(AccessChain, inner.base, [*inner.indices, *op.indices], type=op.result.type)


@_on("Load", "Variable")
def erase_unused(op: Load | Variable, build: Builder) -> tuple[()] | None:
    return None if op.result.uses or "Volatile" in op.attrs.get("memory_access", "") else ()


def _arm(merge: Block, block: Block, passed: Any) -> tuple[list[Op], list[Value]] | None:
    """The ops on one way through a selection and what it passes to `merge`, if it is one block or none."""
    if block is merge:
        return [], list(passed)
    *ops, end = block
    return (ops, list(end.operands)) if isinstance(end, Branch) and end.successors == (merge,) and not passed else None


@_on("mlir.selection")
def selection_to_select(op: Selection, build: Builder) -> list[Value] | None:
    """if c: *p = a else: *p = b  ->  *p = select(c, a, b); and likewise for the values that it merges."""
    branch = op.body.block.first if op.body.blocks else None
    if not isinstance(branch, BranchConditional):
        return None
    merge = op.body.blocks[-1]
    then, otherwise = (_arm(merge, *edge) for edge in branch.edges)
    if then is None or otherwise is None or len(set(branch.successors)) == 1:
        return None
    a, b = ([each for each in ops if not isinstance(each, ConstantOp)] for ops, _ in (then, otherwise))
    stores = [each for each in (*a, *b) if isinstance(each, Store)]
    alike = len(a) == len(b) == 1 and len(stores) == 2 and len({(s.pointer, *s.attrs.items()) for s in stores}) == 1
    if ((a or b) and not alike) or not all(
        Simple.accepts(v.type) for v in (*merge.arguments, *(s.value for s in stores))
    ):
        return None
    for each in (*then[0], *otherwise[0]):
        if isinstance(each, ConstantOp):
            build.insert(each)

    def select(x: Value, y: Value) -> Value:
        return build("spirv.Select", branch.condition, x, y, type=x.type)

    if stores:
        chosen = select(stores[0].value, stores[1].value)
        build.insert(Store([stores[0].pointer, chosen], (), dict(stores[0].attrs), loc=op.loc))
    merged = dict(zip(merge.arguments, map(select, then[1], otherwise[1])))
    return [merged.get(value, value) for value in op.body.yielded]
