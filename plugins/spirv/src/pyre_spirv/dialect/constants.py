"""Constants, and the specialization constants that are set when a pipeline is made."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from pyre import Error
from pyre.ir import (
    I32,
    Array,
    Attr,
    Attribute,
    Block,
    Body,
    Builder,
    Constant,
    ConstantLike,
    Kind,
    ListOf,
    Module,
    Op,
    OpaqueAttr,
    Operand,
    OptionalAttr,
    Pure,
    Region,
    String,
    Symbol,
    TensorType,
    Terminator,
    Type,
    TypeAttr,
    Value,
    VectorType,
    i1,
    tensor,
    verify,
)
from pyre.text import AttributePrinter, Draft, Parser, Printer, token
from pyre_spirv.dialect.base import Name, Names, has_foreign_attributes, spirv
from pyre_spirv.dialect.types import (
    Composite,
    Cooperative,
    CooperativeType,
    Scalar,
    Simple,
    constituent_count,
    inner_types,
    lanes,
    member_type,
    scalar_of,
)

Data = Constant | tuple[Any, ...]  # a scalar, a vector as a tensor, or the constituents of another composite
DataT = TypeVar("DataT")
LARGEST_CONSTANT = 1 << 20  # scalars
_UP_TO_BRACKET = token(r"[^<>]+")
_FILLED = token(r"dense<(?=[^<>]{1,80}>\s*:\s*!)")  # how a cooperative matrix is written

# What OpSpecConstantOp can do in a shader.
SPECIALIZABLE = """SConvert UConvert FConvert SNegate Not IAdd ISub IMul UDiv SDiv UMod SRem SMod ShiftRightLogical
    ShiftRightArithmetic ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd VectorShuffle CompositeExtract
    CompositeInsert LogicalOr LogicalAnd LogicalNot LogicalEqual LogicalNotEqual Select IEqual INotEqual ULessThan
    SLessThan UGreaterThan SGreaterThan ULessThanEqual SLessThanEqual UGreaterThanEqual SGreaterThanEqual
    QuantizeToF16"""


class DataKind(Kind[DataT]):
    """Prints a tensor as the vector that it stands for."""

    def encode(self, value: Any) -> Attribute:
        if isinstance(value, tuple):
            return tuple(map(self.encode, value))
        text = AttributePrinter().attribute(value)
        return OpaqueAttr(text.replace(": tensor<", ": vector<")) if value.type.rank else value


def simple_data(array: Any, type: Type) -> Constant:
    """A scalar or a vector."""
    return Constant(array, tensor([type.length], type.of) if isinstance(type, VectorType) else type)


def conformed(attribute: Attribute, type: Type) -> Data:
    """The data of a `type` that `attribute` spells. A tensor may stand for nested arrays."""
    attribute = Constant(attribute, i1) if isinstance(attribute, bool) else attribute
    count = constituent_count(type)
    if isinstance(attribute, Constant) and attribute.type.count <= LARGEST_CONSTANT:
        flat, element = attribute.array.reshape(-1), attribute.type.element
        if Simple.accepts(type) and element is scalar_of(type) and flat.size == lanes(type):
            return simple_data(flat if count else flat[0], type)
        if count and flat.size and flat.size % count == 0 and not Simple.accepts(type):
            attribute = tuple(Constant(row, tensor(row.shape, element)) for row in flat.reshape(count, -1))
    if isinstance(attribute, tuple) and len(attribute) == count and not Simple.accepts(type):
        return tuple(conformed(member, member_type(type, i)) for i, member in enumerate(attribute))
    raise Error(f"its value is not a {type}")


def member_data(data: Data, index: int) -> Data:
    return data[index] if isinstance(data, tuple) else Constant(data.array[index], data.type.element)


def composite_data(members: list[Data], type: Type) -> Data:
    if isinstance(type, VectorType):
        return simple_data(np.hstack([member.array for member in members if isinstance(member, Constant)]), type)
    return tuple(members)


@spirv.op("Constant", Pure, ConstantLike)
class ConstantOp(Op):
    """A scalar or a composite."""

    value = Attr(DataKind[Data]())

    def evaluate(self) -> Array | None:
        return self.value.array if isinstance(self.value, Constant) else None

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        if parser.match(_FILLED):
            start = parser.position
            parser.require(_UP_TO_BRACKET, "a number")
            parser.expect(">", ":")
            draft.types = [type := parser.type()]
            if not isinstance(type, CooperativeType):
                raise Error(f"its value is not a {type}")
            end = parser.position
            parser.seek(start)
            draft.attrs["value"] = (parser.number(type.of),)
            parser.expect(">")
            parser.seek(end)
            return
        draft.attrs["value"] = value = parser.attribute()
        parser.attr_dict(draft)
        if parser.accept(":") or not isinstance(value, Constant | bool):
            draft.types = [parser.type()]
        elif isinstance(value, Constant) and isinstance(value.type, TensorType):
            draft.types = [VectorType(value.type.count, value.type.element)]
        else:
            draft.types = [i1 if isinstance(value, bool) else value.type]

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        if "value" in draft.attrs and draft.types:
            draft.attrs["value"] = conformed(draft.attrs["value"], draft.types[0])

    def print(self, printer: Printer) -> str | None:
        if isinstance(self.value, tuple) and Cooperative.accepts(matrix := self.result.type):
            number = printer.attribute(self.value[0]).removesuffix(f" : {scalar_of(matrix)}")
            return None if has_foreign_attributes(self) else f" dense<{number}> : {matrix}"
        type = f" : {self.result.type}" if isinstance(self.value, tuple) else ""
        return f" {DataKind[Data]().print(printer, self.value)}{printer.attr_dict(self, 'value')}{type}"


def _replicated(attribute: Attribute, type: Type) -> tuple[Data, Data]:
    """The data that `attribute` spells, and that of a `type` which repeats it at some depth."""
    count, members = constituent_count(type), set(inner_types(type))
    if not count or count > LARGEST_CONSTANT or len(members) != 1:
        raise Error(f"its value is no part that {type} repeats")
    try:
        part = member = conformed(attribute, *members)
    except Error:
        part, member = _replicated(attribute, *members)
    return part, composite_data([member] * count, type)


@spirv.op("EXT.ConstantCompositeReplicate", Pure)
class Replicate(Op):
    """A composite that repeats one constant. A binary has it written out, which needs no extension."""

    value = Attr(DataKind[Data]())
    syntax = "[$value] attr-dict : type($result)"

    @property
    def data(self) -> Data:
        return _replicated(self.value, self.result.type)[1]

    def verify(self) -> None:
        _replicated(self.value, self.result.type)

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        for given in (draft.attrs, draft.fields):
            if "value" in given and draft.types:
                given["value"] = _replicated(given["value"], draft.types[0])[0]


def constant(build: Builder, array: Any, type: Type) -> Value:
    return build(ConstantOp, value=simple_data(array, type), type=type)


def data_of(value: Value) -> Data | None:
    op = value.producer(ConstantOp)
    return op.value if op else None


class Specialized(Op):
    """A symbol whose value is settled when a pipeline is made."""

    sym_name = Attr(Name)
    result_count = 0
    type: Any

    @staticmethod
    def named(user: Op, name: str) -> Specialized:
        found = Module.lookup(user, name)
        if not isinstance(found, Specialized):
            raise user.error(f"refers to @{name}, which is not a specialization constant")
        return found


class _Number(Kind[Constant]):
    description = "a boolean, an integer or a float"

    def decode(self, attribute: Attribute) -> Constant:
        attribute = Constant(attribute, i1) if isinstance(attribute, bool) else attribute
        if not isinstance(attribute, Constant) or not Scalar.accepts(attribute.type):
            raise self.mismatch()
        return attribute


@spirv.op("SpecConstant")
class SpecConstant(Specialized):
    """A scalar, which has `default_value` unless the pipeline gives one for its `spec_id`."""

    spec_id = OptionalAttr(I32)
    default_value = Attr(_Number())
    syntax = "$sym_name {{ spec_id($spec_id) }} = $default_value attr-dict"

    @property
    def type(self) -> Type:
        return self.default_value.type


@spirv.op("SpecConstantComposite")
class SpecComposite(Specialized):
    """A composite of specialization constants."""

    constituents = Attr(Names)
    type = Attr(TypeAttr)
    syntax = "$sym_name $constituents attr-dict : $type"

    def verify(self) -> None:
        given = [Specialized.named(self, name).type for name in self.constituents]
        fits = Composite.accepts(self.type) and constituent_count(self.type) == len(given)
        if not fits or any(member_type(self.type, i) is not type for i, type in enumerate(given)):
            raise self.error(f"cannot make {self.type} of ({', '.join(map(str, given))})")


@spirv.op("EXT.SpecConstantCompositeReplicate")
class SpecReplicate(Specialized):
    """A composite that repeats one specialization constant. A binary has it written out, which needs no extension."""

    constituent = Attr(Symbol)
    type = Attr(TypeAttr)
    syntax = "$sym_name ($constituent) attr-dict : $type"

    @property
    def constituents(self) -> tuple[str, ...]:
        return (self.constituent,) * (constituent_count(self.type) or 0)

    def verify(self) -> None:
        given, count = Specialized.named(self, self.constituent).type, constituent_count(self.type)
        if not count or count > LARGEST_CONSTANT or set(inner_types(self.type)) != {given}:
            raise self.error(f"cannot make {self.type} by repeating {given}")


@spirv.op("SpecConstantExpression")
class SpecExpression(Specialized):
    """An op on specialization constants that has a name, so that it can be an array's length. MLIR lacks it."""

    operation = Attr(String)
    constituents = Attr(Names)
    literals = Attr(ListOf(I32), default=())
    type = Attr(TypeAttr)
    syntax = "$sym_name = $operation$constituents attr-dict : $type"

    def verify(self) -> None:
        if self.operation not in SPECIALIZABLE.split():
            raise self.error(f"cannot compute '{self.operation}'")
        kind, block = spirv.ops[self.operation], Block(Specialized.named(self, n).type for n in self.constituents)
        attrs = dict.fromkeys(kind.schema.required, self.literals)
        verify(kind(block.arguments, [self.type], attrs, loc=self.loc))


@spirv.op("mlir.referenceof", Pure)
class ReferenceOf(Op):
    """The value of a specialization constant."""

    spec_const = Attr(Symbol)
    syntax = "$spec_const attr-dict : type($result)"

    def infer(self) -> Type:
        return Specialized.named(self, self.spec_const).type


@spirv.op("mlir.yield", Terminator)
class Yield(Op):
    """End a spirv.SpecConstantOperation."""

    value = Operand()
    result_count = 0
    syntax = "attr-dict $value : type($value)"


@spirv.op("SpecConstantOperation", Pure)
class SpecOperation(Op):
    """One op on constants and specialization constants, computed when a pipeline is made."""

    body = Body("spirv.mlir.yield")

    @property
    def wrapped(self) -> Op:
        return next(iter(self.body.block))

    def verify(self) -> None:
        op = self.wrapped
        if op.name.removeprefix("spirv.") not in SPECIALIZABLE.split() or op.results != self.body.yielded:
            raise self.error(f"cannot wrap {op.name}")
        for value in op.operands:
            if not isinstance(value.owner, ConstantOp | ReferenceOf | SpecOperation):
                raise self.error("needs operands that are constants or specialization constants", value)

    def infer(self) -> Type:
        return self.body.yielded[0].type

    @staticmethod
    def around(op: Op) -> Region:
        block = Block()
        Builder(block, None, op.loc).op(Yield, block.insert(op).results)
        return Region(block)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parser.expect("wraps")
        kind = spirv.ops.get(name := parser.string().partition(".")[2])
        if kind is None or name not in SPECIALIZABLE.split():
            raise Error(f"cannot wrap '{name}'")
        inner = Draft(kind, parser.delimited("(", parser.operand, ")"))
        bracketed = parser.accept("<")
        parser.attr_dict(inner)
        parser.expect(*[">"] * bracketed, ":")
        parser.signature(inner)
        fields = kind.schema.attrs
        attrs = {key: fields[key].kind.decode(a) if key in fields else a for key, a in inner.attrs.items()}
        draft.types, draft.regions = inner.types, [cls.around(kind(inner.operands, inner.types or (), attrs))]

    def print(self, printer: Printer) -> str | None:
        if has_foreign_attributes(self):
            return None
        op = self.wrapped
        return f' wraps "{op.name}"({printer.values(op.operands)}){printer.attr_dict(op)} : {printer.signature(op)}'
