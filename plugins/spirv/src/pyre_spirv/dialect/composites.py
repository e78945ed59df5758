"""Ops that build composites and take them apart."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pyre.ir import I32, Attr, ListOf, Operand, Operands, Pure, Type, VectorType
from pyre.text import AttributeParser, AttributePrinter, Draft, Parser
from pyre_spirv.dialect.arithmetic import CAST
from pyre_spirv.dialect.base import Instruction, Like, family, spirv
from pyre_spirv.dialect.types import (
    AnySpirv,
    Composite,
    Integer,
    Vector,
    constituent_count,
    lanes,
    member_count,
    member_type,
    scalar_of,
)


class _Literals(ListOf[int]):
    """`[0 : i32, 1 : i32]`"""

    def parse(self, parser: AttributeParser) -> tuple[int, ...]:
        return self.decode(parser.attribute())

    def print(self, printer: AttributePrinter, value: tuple[int, ...]) -> str:
        return printer.attribute(self.encode(value))


Literals = _Literals(I32)


def _part(op: Instruction, whole: Type, indices: Sequence[int]) -> Type:
    if not indices:
        raise op.error("needs at least one index")
    return reduce(member_type, indices, whole)


@spirv.op("CompositeConstruct", Pure)
class Construct(Instruction):
    """A composite from its members. A vector may also be made of shorter ones."""

    constituents = Operands(AnySpirv)
    gives = Composite
    syntax = "$constituents attr-dict : signature"

    def verify(self) -> None:
        super().verify()
        whole, given = self.result.type, self.operand_types
        if isinstance(whole, VectorType) and len(given) > 1:
            given = [scalar_of(type) for type in given for _ in range(lanes(type))]
        if constituent_count(whole) != len(given) or any(member_type(whole, i) is not t for i, t in enumerate(given)):
            raise self.error(f"cannot make {whole} of ({', '.join(map(str, self.operand_types))})")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = parser.operands()
        parser.attr_dict(draft)
        parser.expect(":")
        if parser.at("("):
            parser.signature(draft)
        else:  # at first, only the result had a type
            draft.types = [parser.type()]


@spirv.op("CompositeExtract", Pure)
class Extract(Instruction):
    """A member of a composite, or a member of that, and so on."""

    composite = Operand(Composite)
    indices = Attr(Literals)
    syntax = "$composite$indices attr-dict : type($composite)"

    def infer(self, *operands: Type) -> Type:
        return _part(self, operands[0], self.indices)


@spirv.op("CompositeInsert", Pure)
class Insert(Instruction):
    """A composite with one part replaced."""

    part = Operand(AnySpirv)
    composite = Operand(Composite)
    indices = Attr(Literals)
    syntax = "$part, $composite$indices attr-dict : type($part) into type($composite)"

    def verify(self) -> None:
        if (wanted := _part(self, self.composite.type, self.indices)) is not self.part.type:
            raise self.error(f"puts {self.part.type} where {wanted} belongs", self.part)

    def infer(self, *operands: Type) -> Type:
        return operands[1]


@spirv.op("VectorShuffle", Pure)
class Shuffle(Instruction):
    """Lanes picked from `a` and then `b`. The component -1 gives an undefined lane."""

    a = Operand(Vector)
    b = Operand(Vector)
    components = Attr(Literals)
    gives = Vector
    syntax = "attr-dict $components $a, $b : type($a), type($b) -> type($result)"

    def verify(self) -> None:
        super().verify()
        if scalar_of(self.a.type) is not scalar_of(self.b.type):
            raise self.error(f"mixes {self.a.type} with {self.b.type}")
        count = lanes(self.a.type) + lanes(self.b.type)
        if not all(-1 <= pick < count for pick in self.components):
            raise self.error(f"picks {list(self.components)} out of {count} lanes")

    def infer(self, *operands: Type) -> Type:
        return VectorType(len(self.components), scalar_of(operands[0]))


_LANE = "$vector[$index] attr-dict : type($vector), type($index)"
family("VectorExtractDynamic", _LANE, Like(scalar_of), vector=Operand(Vector), index=Operand(Integer))
family(
    "VectorInsertDynamic",
    f"$component, {_LANE}",
    Like(),
    vector=Operand(Vector),
    component=Like(scalar_of),
    index=Operand(Integer),
)
family(
    "CopyLogical",
    CAST,
    Composite,
    needs=("another layout of as many members", lambda a, b: a is not b and member_count(a) == member_count(b)),
    operand=Operand(Composite),
)
