"""Moves ops into a function of another module, and leaves a call in their place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pyre.interpreter import PART, Frame
from pyre.ir import Array, Builder, DialectAttr, FunctionLike, FunctionType, Module, NoFold, Op, Type, Value
from pyre.runtime.stateful import first_call


@dataclass(frozen=True)
class Part(DialectAttr):
    """Of a function without a body: the module that has it. No pass sees that, but the interpreter runs it."""

    module: Module = field(default_factory=Module.empty)
    revision: int = 0

    def __call__(self, name: str, arguments: Sequence[Array]) -> list[Array]:
        function = self.module.symbol(name)
        assert isinstance(function, FunctionLike)
        return first_call(Frame(), function, arguments)


def part_for(target: str) -> Part:
    return Part(PART, f'"{target}"')


def parts_in(module: Module) -> list[Module]:
    """The modules that have been split off it, and off those."""
    found = {part.module: None for f in module.functions if isinstance(part := f.attrs.get(PART), Part)}
    return [each for part in found for each in (part, *parts_in(part))]


def note_change(module: Module) -> None:
    """Make it differ from its earlier copies, since one of its parts does."""
    for function in module.functions:
        if isinstance(part := function.attrs.get(PART), Part):
            function.attrs[PART] = replace(part, revision=part.revision + 1)


def is_copied(op: object) -> bool:
    """Whether it is a constant or the like, of which each side has its own."""
    return isinstance(op, Op) and not op.operands and not op.regions and op.pure and NoFold not in op.traits


def can_cross(type: Type) -> bool:
    return type.static and type.dtype.kind != "O"


def used_by(op: Op) -> list[Value]:
    return [*op.operands, *(op.captures() if op.regions else ())]


def outline(module: Module, ops: Sequence[Op], stem: str, part: Part) -> FunctionLike:
    """`ops` follow each other in a function of `module`. Returns the declaration of what is called instead."""
    inside = {inner for op in ops for inner in op.walk()}
    foreign = list({value: None for op in ops for value in used_by(op) if value.owner not in inside})
    inputs = [value for value in foreign if not is_copied(value.owner)]
    outputs = [value for op in ops for value in op.results if not inside.issuperset(value.uses)]
    for value in (*inputs, *outputs):
        if not can_cross(value.type):
            raise ops[0].error(f"cannot be split off: {value.type} cannot pass from one target to another", value)

    def body(build: Builder, *arguments: Value) -> list[Value]:
        mapping = dict(zip(inputs, arguments))
        constants = {value.owner: None for value in foreign if isinstance(value.owner, Op) and is_copied(value.owner)}
        for op in (*constants, *ops):
            build.insert(op.clone(mapping))
        return [mapping[value] for value in outputs]

    number = len(part.module.entry_points)
    while module.symbol(name := f"{stem}_{number}"):
        number += 1
    signature = FunctionType(tuple(value.type for value in inputs), tuple(value.type for value in outputs))
    there, here = (Builder(each.body.block, None, ops[0].loc) for each in (part.module, module))
    region = there.region(signature.inputs, body, "func.return")
    there.op("func.func", sym_name=name, function_type=signature, body=region)
    declaration = here.op("func.func", sym_name=name, function_type=signature, visibility="private")
    assert isinstance(declaration, FunctionLike)
    declaration.attrs[PART] = part
    call = Builder.before(ops[0]).op("func.call", inputs, callee=name, types=signature.results)
    for old, new in zip(outputs, call.results):
        old.replace_uses(new)
    for op in reversed(ops):
        op.erase()
    for value in foreign:
        if isinstance(source := value.owner, Op) and source.block and is_copied(source) and source.dead:
            source.erase()
    return declaration
