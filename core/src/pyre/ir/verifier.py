"""Checks that a program is valid: its structure first, then each op's own rules."""

from __future__ import annotations

from pyre.diagnostics import Error, plural
from pyre.ir.builtin import Unregistered
from pyre.ir.fields import AnyType, Bodies
from pyre.ir.graph import Block, Op, Region, Trait, Value
from pyre.ir.types import Type, compatible


def verify(root: Op) -> None:
    """Raise `pyre.Error` at the first invalid op."""
    ops = root.walk()
    for op in ops:  # all fields first, so that one op's rules may read another op
        _check_fields(op)
    _check_tree(root, set(root.operands) | set(root.captures() if root.block else ()))


def inferred_types(op: Op, operands: list[Type]) -> list[Type] | None:
    """What the op's shape rule gives for these operand types, as a list."""
    inferred = op.infer(*operands)
    return None if inferred is None else [inferred] if isinstance(inferred, Type) else list(inferred)


def _check_fields(op: Op) -> None:
    schema = op.schema
    if schema.variadic or len(op.operands) != len(schema.operands):
        pairs = [(field, value) for field, group in zip(schema.operands, schema.groups(op)) for value in group]
    else:
        pairs = list(zip(schema.operands, op.operands))
    for field, value in pairs:
        if field.constraint is not AnyType and not field.constraint.accepts(value.type):
            raise op.error(f"needs '{field.name}' to be {field.constraint.description}, not {value.type}", value)
    for key in schema.required:
        if key not in op.attrs:
            raise op.error(f"needs the attribute '{key}'")
    if op.result_count is not None and len(op.results) != op.result_count:
        raise op.error(f"has {plural(op.result_count, 'result')}, not {len(op.results)}")
    if op.successor_count is not None and len(op.successors) != op.successor_count:
        raise op.error(f"has {plural(op.successor_count, 'successor')}, not {len(op.successors)}")
    if Trait.Terminator in op.traits and op.next:
        raise op.error("must be the last op of its block")
    if op.regions or schema.regions:
        _check_regions(op)


def _check_regions(op: Op) -> None:
    fields = list(op.schema.regions)
    if fields and isinstance(fields[-1], Bodies):
        fields[-1:] = fields[-1:] * (len(op.regions) - len(fields) + 1)
    if len(fields) != len(op.regions):
        raise op.error(f"has {plural(len(fields), 'region')}, not {len(op.regions)}")
    for field, region in zip(fields, op.regions):
        if not region.blocks and not field.optional:
            raise op.error(f"has an empty region '{field.name}'")
        if field.terminator and len(region.blocks) > 1:
            raise op.error(f"needs one block in '{field.name}', not {len(region.blocks)}")
        for block in region.blocks:
            last = block.last
            if field.terminator and (not last or last.name != field.terminator):
                raise op.error(f"needs '{field.name}' to end in {field.terminator}")
            ends = last and (Trait.Terminator in last.traits or isinstance(last, Unregistered))
            if not ends and Trait.NoTerminator not in op.traits:
                raise op.error("has a block that does not end in a terminator")
            if last and any(to.region is not region or to is region.block for to in last.successors):
                raise last.error("may branch only to a later block of its own region, never to the first")


def _check_tree(op: Op, visible: set[Value]) -> None:
    for value in op.operands:
        if value not in visible:
            raise op.error("uses a value that is not defined on every path to it", value)
    for region in op.regions:
        inside = set() if Trait.Isolated in op.traits else visible
        dominators = _dominators(region) if len(region.blocks) > 1 else {}
        for block in region.blocks:
            defined = [*block.arguments, *(v for other in dominators.get(block, ()) for v in _definitions(other))]
            inside.update(defined)
            for inner in block:
                _check_tree(inner, inside)
                inside.update(inner.results)
                defined += inner.results
            inside.difference_update(defined)
    if Trait.SymbolTable in op.traits:
        _check_symbols(op)
    try:
        op.verify()
        _check_results(op)
    except Error as error:
        raise op.locate(error) from None


def _check_results(op: Op) -> None:
    inferred = inferred_types(op, op.operand_types)
    if inferred is None:
        return
    if len(inferred) != len(op.results):
        raise op.error(f"has {plural(len(op.results), 'result')}, but its operands give {len(inferred)}")
    for result, type in zip(op.results, inferred):
        if not compatible(result.type, type):
            which = "its result" if len(inferred) == 1 else f"result {result.index}"
            raise op.error(f"declares {which} as {result.type}, but its operands give {type}")


def _check_symbols(table: Op) -> None:
    seen: dict[str, Op] = {}
    for op in table.regions[0].block:
        name = op.attrs.get("sym_name")
        if name is not None and (first := seen.setdefault(name, op)) is not op:
            raise Error(f"the symbol @{name} is defined twice", op.loc, [("the first is here", first.loc)])


def _definitions(block: Block) -> list[Value]:
    return [*block.arguments, *(result for op in block for result in op.results)]


def _dominators(region: Region) -> dict[Block, set[Block]]:
    """The other blocks through which every path to each block goes."""
    predecessors: dict[Block, list[Block]] = {block: [] for block in region.blocks}
    for block in region.blocks:
        for successor in block.last.successors if block.last else ():
            predecessors[successor].append(block)
    found = {block: set(region.blocks) for block in region.blocks}
    found[region.block] = {region.block}
    changed = True
    while changed:
        changed = False
        for block in region.blocks[1:]:
            common = set(region.blocks).intersection(*(found[p] for p in predecessors[block])) | {block}
            changed |= common != found[block]
            found[block] = common
    return {block: dominators - {block} for block, dominators in found.items()}
