"""The index dialect. arith has each of its ops for the type `index`, so they are read as those."""

from __future__ import annotations

from typing import ClassVar

from pyre import ir
from pyre.ir import Builder, Constant, Dialect, DialectAttr, Op, i1, op_class
from pyre.text import Draft, Parser
from pyre_std.dialects.syntax import respell

index = Dialect("index")


class Spelling(Op):
    """Read as the arith op `reads_as`."""

    reads_as: ClassVar[str]

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = parser.operands()
        parser.attr_dict(draft)
        draft.types = [ir.index]

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        draft.kind = op_class(f"arith.{cls.reads_as}")
        draft.kind.upgrade(draft, build)


BINARY = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "shl", "and", "or", "xor", "floordivs")},
    **{name + sign: f"{name}{sign}i" for name in ("div", "ceildiv", "rem", "max", "min", "shr") for sign in "su"},
}
for name, reads_as in BINARY.items():
    index.define(name, Spelling, reads_as=reads_as)
respell(index, "casts", "arith.index_cast")
respell(index, "castu", "arith.index_castui")


@index.op("constant")
class IndexConstant(Spelling):
    """Read as arith.constant."""

    reads_as = "constant"

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parser.attr_dict(draft)
        draft.attrs["value"] = parser.number(ir.index)


@index.op("bool.constant")
class BoolConstant(Spelling):
    """Read as arith.constant."""

    reads_as = "constant"

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parser.attr_dict(draft)
        draft.attrs["value"] = Constant(ir.Bool.parse(parser), i1)


@index.op("cmp")
class Compare(Spelling):
    """Read as arith.cmpi."""

    reads_as = "cmpi"

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.attrs["predicate"] = parser.word()
        draft.operands = parser.delimited("(", parser.operand, ")")
        parser.attr_dict(draft)
        draft.types = [i1]

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        if isinstance(predicate := draft.attrs.pop("pred", None), DialectAttr):
            draft.attrs["predicate"] = (predicate.body or "").rpartition(" ")[2]
        super().upgrade(draft, build)
