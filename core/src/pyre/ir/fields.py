"""The fields that an op's class declares: operands, attributes and regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pyre.diagnostics import plural
from pyre.ir.graph import EqualVariadics, Op, Region, Value
from pyre.ir.kinds import Kind
from pyre.ir.types import TensorType, Type

T = TypeVar("T")
SEGMENTS = "operandSegmentSizes"  # the length of each operand field, where the count alone cannot tell
REQUIRED: Any = object()


@dataclass(frozen=True)
class Constraint:
    """A set of types. The description completes "must be ..."."""

    description: str
    accepts: Callable[[Type], bool]

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(f"{self.description} or {other.description}", lambda t: self.accepts(t) or other.accepts(t))


AnyType = Constraint("any type", lambda t: True)
AnyTensor = Constraint("a tensor", lambda t: isinstance(t, TensorType))
RankedTensor = Constraint("a ranked tensor", lambda t: isinstance(t, TensorType) and t.ranked)
ScalarTensor = Constraint("a tensor of rank 0", lambda t: isinstance(t, TensorType) and t.dims == ())


class Field:
    name: str

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


class OperandField(Field):
    least, most = 1, 1

    def __init__(self, constraint: Constraint = AnyType) -> None:
        self.constraint = constraint

    def values(self, op: Op) -> tuple[Value, ...]:
        schema = op.schema
        if schema.variadic > 1:
            return schema.groups(op)[schema.position[self.name]]
        return op.operands[schema.slices[self.name]]


class Operand(OperandField):
    def __get__(self, op: Op, owner: type | None = None) -> Value:
        schema = op.schema
        return self.values(op)[0] if schema.variadic else op.operands[schema.position[self.name]]


class OptionalOperand(OperandField):
    least = 0

    def __get__(self, op: Op, owner: type | None = None) -> Value | None:
        return next(iter(self.values(op)), None)


class Operands(OperandField):
    """Any number of operands."""

    least, most = 0, 1 << 30

    def __get__(self, op: Op, owner: type | None = None) -> tuple[Value, ...]:
        return self.values(op)


class Attr(Field, Generic[T]):
    """An attribute, as the Python value that `kind` makes of it. `key` is its name in the text."""

    def __init__(self, kind: Kind[T], key: str = "", *, default: T = REQUIRED) -> None:
        self.kind, self.key, self.default = kind, key, default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.key = name, self.key or name

    def __get__(self, op: Op, owner: type | None = None) -> T:
        value: T = op.attrs.get(self.key, self.default)
        return value

    def __set__(self, op: Op, value: T) -> None:
        self.store(op.attrs, value)

    def store(self, attrs: dict[str, Any], value: Any) -> None:
        """A default is never stored, so that equal ops have equal attributes."""
        if value is None or (value := self.kind.coerce(value)) == self.default:
            attrs.pop(self.key, None)
        else:
            attrs[self.key] = value


class OptionalAttr(Attr[T | None]):
    """An attribute that is None where it is absent."""

    def __init__(self, kind: Kind[T], key: str = "") -> None:
        super().__init__(kind, key, default=None)  # type: ignore[arg-type]


class RegionField(Field):
    def __init__(self, terminator: str | None = None, *, optional: bool = False) -> None:
        """With `terminator`, the region is one block that ends in that op. An optional one may have no block."""
        self.terminator, self.optional = terminator, optional


class Body(RegionField):
    """A region."""

    def __get__(self, op: Op, owner: type | None = None) -> Region:
        return op.regions[op.schema.position[self.name]]


class Bodies(RegionField):
    """All remaining regions."""

    def __get__(self, op: Op, owner: type | None = None) -> tuple[Region, ...]:
        return op.regions[op.schema.position[self.name] :]


class Schema:
    """The fields of one op class, in the order of their declaration."""

    def __init__(self, definition: type[Op]) -> None:
        bases = [base for base in reversed(definition.__mro__) if base not in Op.__mro__]
        members = {name: member for base in bases for name, member in vars(base).items()}
        self.fields = {name: member for name, member in members.items() if isinstance(member, Field)}
        if clash := next((name for name in self.fields if name in vars(Op) or name == "name"), None):
            raise TypeError(f"{definition.__name__}.{clash} hides a member that every op has; name the field otherwise")
        self.operands = [field for field in self.fields.values() if isinstance(field, OperandField)]
        self.regions = [field for field in self.fields.values() if isinstance(field, RegionField)]
        self.attrs: dict[str, Attr[Any]] = {f.key: f for f in self.fields.values() if isinstance(f, Attr)}
        self.required = [key for key, field in self.attrs.items() if field.default is REQUIRED]
        self.position = {field.name: i for group in (self.operands, self.regions) for i, field in enumerate(group)}
        self.variadic = sum(not isinstance(field, Operand) for field in self.operands)
        self.segmented = self.variadic > 1 and EqualVariadics not in definition.traits
        # With one variadic field at most, the others count from either end.
        varying = next((i for i, f in enumerate(self.operands) if not isinstance(f, Operand)), len(self.operands))
        edges = [i if i <= varying else i - len(self.operands) or None for i in range(len(self.operands) + 1)]
        self.slices = {field.name: slice(edges[i], edges[i + 1]) for i, field in enumerate(self.operands)}

    def groups(self, op: Op) -> list[tuple[Value, ...]]:
        """The operands of each operand field."""
        groups, start = [], 0
        for length in self._lengths(op):
            groups.append(op.operands[start : start + length])
            start += length
        return groups

    def _lengths(self, op: Op) -> Sequence[int]:
        fixed, count = len(self.operands) - self.variadic, len(op.operands)
        if self.segmented:
            lengths: Sequence[int] = op.attrs.get(SEGMENTS, ())
        else:
            share = (count - fixed) // (self.variadic or 1)
            lengths = [1 if isinstance(field, Operand) else share for field in self.operands]
        fits = len(lengths) == len(self.operands) and all(
            f.least <= n <= f.most for f, n in zip(self.operands, lengths)
        )
        if not fits or sum(lengths) != count:
            if self.segmented:
                raise op.error(f"has {plural(count, 'operand')}, which {SEGMENTS} {list(lengths)} does not describe")
            wanted = ", ".join(field.name for field in self.operands) or "none"
            raise op.error(f"has {plural(count, 'operand')}, but takes {'' if self.variadic else f'{fixed}: '}{wanted}")
        return lengths
