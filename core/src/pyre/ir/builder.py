"""Creates ops at a place in a block."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

from pyre.diagnostics import Location
from pyre.ir.dialect import op_class
from pyre.ir.fields import SEGMENTS, Attr
from pyre.ir.graph import Block, Op, OpT, Region, Value
from pyre.ir.types import Type

OperandGroup = Value | Sequence[Value] | None


class Builder:
    """Adds ops in front of `anchor`, or at the end of `block`, each with the location `loc`."""

    __slots__ = ("anchor", "block", "created", "loc")

    def __init__(self, block: Block, anchor: Op | None = None, loc: Location | None = None) -> None:
        self.block, self.anchor, self.loc = block, anchor, loc
        self.created: list[Op] = []

    @staticmethod
    def before(op: Op) -> Builder:
        assert op.block
        return Builder(op.block, op, op.loc)

    @staticmethod
    def after(op: Op) -> Builder:
        assert op.block
        return Builder(op.block, op.next, op.loc)

    def __call__(self, kind: type[Op] | str, /, *operands: OperandGroup, **fields: Any) -> Value:
        """Add an op with one result, and return that. See `op`."""
        return self.op(kind, *operands, **fields).result

    @overload
    def op(self, kind: type[OpT], /, *operands: OperandGroup, **fields: Any) -> OpT: ...
    @overload
    def op(self, kind: str, /, *operands: OperandGroup, **fields: Any) -> Op: ...
    def op(self, kind: type[Op] | str, /, *operands: OperandGroup, **fields: Any) -> Op:
        """Add an op, given by its class or its name.

        Each operand field gets a value, or a sequence if it is variadic. Attributes and regions go by their
        fields' names, or by those in the text. The results have the types that `infer` gives, unless `type=` or
        `types=` says.
        """
        definition = op_class(kind) if isinstance(kind, str) else kind
        schema, attrs = definition.schema, {}
        groups = [(group,) if isinstance(group, Value) else group or () for group in operands]
        if schema.segmented:
            attrs[SEGMENTS] = (*map(len, groups), *[0] * (len(schema.operands) - len(groups)))
        types = [fields.pop("type")] if "type" in fields else fields.pop("types", None)
        regions: list[Region] = []
        for region_field in schema.regions:
            given = fields.pop(region_field.name, None)
            given = Region() if given is None else given
            regions += [given] if isinstance(given, Region) else given
        successors = fields.pop("successors", ())
        for name, value in fields.items():
            field = schema.fields.get(name) or schema.attrs.get(name)
            if not isinstance(field, Attr):
                raise TypeError(f"{definition.name} has no attribute '{name}'")
            field.store(attrs, value)
        op = definition(
            [value for group in groups for value in group], types or (), attrs, regions, self.loc, successors
        )
        if types is None and definition.result_count != 0:
            inferred = op.infer(*op.operand_types)
            if inferred is None:
                raise TypeError(f"{definition.name} cannot infer its result type; pass type= or types=")
            op.results = tuple(
                Value(t, op, i) for i, t in enumerate([inferred] if isinstance(inferred, Type) else inferred)
            )
        return self.insert(op)

    def insert(self, op: OpT) -> OpT:
        self.created.append(op)
        return self.block.insert(op, self.anchor)

    def region(self, types: Iterable[Type], body: Callable[..., OperandGroup], terminator: type[Op] | str) -> Region:
        """A region of one block. `body` gets a builder and the arguments, and returns what `terminator` yields."""
        block = Block(types)
        region, inner = Region(block), Builder(block, None, self.loc)
        inner.op(terminator, body(inner, *block.arguments))
        return region

    def inline(self, region: Region, arguments: Sequence[Value]) -> list[Value]:
        """Copy the ops of a one-block region here, and return what it yields."""
        mapping = dict(zip(region.arguments, arguments, strict=True))
        *body, terminator = region.block
        for op in body:
            self.insert(op.clone(mapping))
        return [mapping.get(value, value) for value in terminator.operands]
