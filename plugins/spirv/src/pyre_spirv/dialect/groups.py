"""What invocations do together: atomics, barriers and subgroup ops."""

from __future__ import annotations

from typing import Any

from pyre.ir import Attr, Constraint, Operand, OptionalOperand, VectorType, i32
from pyre_spirv.dialect.base import Enum, Like, Scope, Semantics, family
from pyre_spirv.dialect.types import Bool, Bools, Float, Floats, Integer, Integers, Pointer, Simple, exactly, pointee

_Ballot = exactly(VectorType(4, i32))


def _atomic(names: str, held: Constraint, *values: str, semantics: str = "semantics", gives: bool = True) -> None:
    pointer = Constraint(f"a pointer to {held.description}", lambda t: Pointer.accepts(t) and held.accepts(pointee(t)))
    orders = {name: Attr(Semantics) for name in semantics.split()}
    enumerants = " ".join(f"${name}" for name in ("memory_scope", *orders))
    operands = ", ".join(f"${name}" for name in ("pointer", *values))
    fields: dict[str, Any] = {"pointer": Operand(pointer), "memory_scope": Attr(Scope), **orders}
    fields |= {name: Like(pointee) for name in values}
    family(names, f"{enumerants} {operands} attr-dict : type($pointer)", Like(pointee) if gives else None, (), **fields)


_atomic("AtomicIIncrement AtomicIDecrement", Integer)
_atomic("AtomicIAdd AtomicISub AtomicSMin AtomicUMin AtomicSMax AtomicUMax", Integer, "value")
_atomic("AtomicAnd AtomicOr AtomicXor", Integer, "value")
_atomic("EXT.AtomicFAdd EXT.AtomicFMin EXT.AtomicFMax", Float, "value")
_atomic("AtomicLoad", Integer | Float)
_atomic("AtomicStore", Integer | Float, "value", gives=False)
_atomic("AtomicExchange", Integer | Float, "value")
_atomic(
    "AtomicCompareExchange AtomicCompareExchangeWeak",
    Integer,
    "value",
    "comparator",
    semantics="equal_semantics unequal_semantics",
)

_memory: dict[str, Any] = {"memory_scope": Attr(Scope), "memory_semantics": Attr(Semantics)}
_MEMORY = "$memory_scope, $memory_semantics attr-dict"
family("MemoryBarrier", _MEMORY, None, (), **_memory)
family("ControlBarrier", f"$execution_scope, {_MEMORY}", None, (), execution_scope=Attr(Scope), **_memory)


def _group(names: str, syntax: str, result: Like | Constraint, **fields: Any) -> None:
    names = " ".join(f"GroupNonUniform{name}" for name in names.split())
    family(names, f"$execution_scope {syntax}", result, (), execution_scope=Attr(Scope), **fields)


_PREDICATE = "$predicate attr-dict : type($result)"
_PAIR = "$value, $id attr-dict : type($value), type($id)"
_SUMMARY = "$value attr-dict : type($value), type($result)"
_group("Elect", "attr-dict : type($result)", Bool)
_group("All Any", _PREDICATE, Bool, predicate=Operand(Bool))
_group("Ballot", _PREDICATE, _Ballot, predicate=Operand(Bool))
_group("AllEqual", _SUMMARY, Bool, value=Operand(Simple))
_group("InverseBallot", _SUMMARY, Bool, value=Operand(_Ballot))
_group("BallotFindLSB BallotFindMSB", _SUMMARY, Integer, value=Operand(_Ballot))
_group("BallotBitExtract", f"{_PAIR} -> type($result)", Bool, value=Operand(_Ballot), id=Operand(Integer))
_group("BroadcastFirst", "$value attr-dict : type($value)", Like(), value=Operand(Simple))
_group(
    "Broadcast Shuffle ShuffleXor ShuffleUp ShuffleDown QuadBroadcast",
    _PAIR,
    Like(),
    value=Operand(Simple),
    id=Operand(Integer),
)
_group(
    "RotateKHR",
    "$value, $delta {{, cluster_size($cluster_size) }} attr-dict"
    " : type($value), type($delta) {{, type($cluster_size) }} -> type($result)",
    Like(),
    value=Operand(Simple),
    delta=Operand(Integer),
    cluster_size=OptionalOperand(Integer),
)
_group("QuadSwap", _PAIR.replace(", $id", " $id"), Like(), value=Operand(Simple), id=Operand(Integer))
_group(
    "BallotBitCount",
    "$group_operation $value attr-dict : type($value) -> type($result)",
    Integer,
    group_operation=Attr(Enum("GroupOperation")),
    value=Operand(_Ballot),
)
for _names, _values in [
    ("FAdd FMul FMin FMax", Floats),
    ("IAdd IMul SMin UMin SMax UMax BitwiseAnd BitwiseOr BitwiseXor", Integers),
    ("LogicalAnd LogicalOr LogicalXor", Bools),
]:
    _group(
        _names,
        "$group_operation $value {{ cluster_size($cluster_size) }} attr-dict"
        " : type($value) {{, type($cluster_size) }} -> type($result)",
        Like(),
        group_operation=Attr(Enum("GroupOperation")),
        value=Operand(_values),
        cluster_size=OptionalOperand(Integer),
    )

# The older ops, which all invocations of the scope must reach.
family("KHR.SubgroupBallot", _PREDICATE, _Ballot, (), predicate=Operand(Bool))
family(
    "GroupBroadcast",
    f"$execution_scope {_PAIR}",
    Like(),
    (),
    execution_scope=Attr(Scope),
    value=Operand(Simple),
    id=Operand(Integers),
)
for _names, _values in [
    ("GroupFAdd GroupFMin GroupFMax KHR.GroupFMul", Floats),
    ("GroupIAdd GroupSMin GroupUMin GroupSMax GroupUMax KHR.GroupIMul", Integers),
]:
    family(
        _names,
        "$execution_scope $group_operation $value attr-dict : type($value)",
        Like(),
        (),
        execution_scope=Attr(Scope),
        group_operation=Attr(Enum("GroupOperation")),
        value=Operand(_values),
    )
