"""The ops of Shardy's dialect `sdy` that jax.export leaves in a program. On one device they mean nothing."""

from __future__ import annotations

from pyre import Error
from pyre.ir import (
    I64,
    Array,
    Attr,
    Attribute,
    Dialect,
    DialectAttr,
    Kind,
    Module,
    NoFold,
    Op,
    Operand,
    Pure,
    RankedTensor,
    String,
    Type,
)
from pyre.text import AttributeParser, AttributePrinter, Draft, Parser, Printer

sdy = Dialect("sdy")


class _Carried(Kind[str]):
    """`#sdy.name<...>`, or only `<...>` in a syntax, kept as it is written."""

    def __init__(self, name: str) -> None:
        self.name, self.description = name, f"#{name}<...>"

    def decode(self, attribute: Attribute) -> str:
        return self.reader(attribute, self.name).text

    def encode(self, value: str) -> Attribute:
        return DialectAttr(self.name, value)

    def parse(self, parser: AttributeParser) -> str:
        return parser.balanced() if parser.at("<") else super().parse(parser)

    def print(self, printer: AttributePrinter, value: str) -> str:
        return f"<{value}>"


_Mesh = _Carried("sdy.mesh")


@sdy.op("mesh")
class Mesh(Op):
    """A named arrangement of devices."""

    sym_name = Attr(String)
    mesh = Attr(_Mesh)
    result_count = 0

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.fields["sym_name"] = parser.symbol()
        parser.expect("=")
        draft.fields["mesh"] = _Mesh.parse(parser)
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        return f" {printer.symbol(self.sym_name)} = <{self.mesh}>{printer.attr_dict(self, *self.schema.attrs)}"


class Placed(Op):
    """Its operand, spread over devices in some way."""

    input = Operand(RankedTensor)
    sharding = Attr(_Carried("sdy.sharding"))
    syntax = "$input $sharding attr-dict : type($input)"

    def infer(self, input: Type) -> Type:
        return input

    def evaluate(self, input: Array) -> Array:
        return input


sdy.define("sharding_constraint", Placed, Pure, NoFold)
sdy.define("reshard", Placed, Pure, NoFold)


@sdy.op("sharding_group")
class ShardingGroup(Op):
    """Asks that all tensors of one group be spread alike."""

    input = Operand(RankedTensor)
    group_id = Attr(I64)
    syntax = "$input group_id=$group_id attr-dict : type($input)"
    result_count = 0

    def evaluate(self, input: Array) -> None:
        """It has no effect."""


@sdy.op("manual_computation")
class ManualComputation(Op):
    """Code that each of several devices runs on its own part of the data. It is refused on reading."""

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        raise Error("needs several devices, but Pyre runs a program on one; export it for a mesh of one device")


def remove_sharding(module: Module) -> None:
    for op in module.walk():
        if op.dialect is sdy:
            op.replace(op.operands[: len(op.results)])
