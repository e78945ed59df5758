"""Checks that a program is valid: its structure first, then each op's own rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from pyre.diagnostics import Error, plural
from pyre.ir.builtin import Unregistered
from pyre.ir.fields import AnyType, Bodies
from pyre.ir.graph import (
    Block,
    ConstantLike,
    Elementwise,
    Isolated,
    NoTerminator,
    Op,
    Region,
    SymbolTable,
    Terminator,
    Value,
)
from pyre.ir.types import TensorType, Type, compatible

_LARGEST_TENSOR = 256 << 30  # bytes


def verify(root: Op) -> None:
    """Raise `pyre.Error` at the first invalid op."""
    distinct = _distinct(root.walk())
    for op in distinct:  # all fields first, so that one op's rules may read another op
        _check_fields(op)
    _check_tree(root, set(root.operands) | set(root.captures() if root.block else ()), set(distinct))


def _distinct(ops: list[Op]) -> list[Op]:
    """`ops` less the simple ones that are valid if an earlier one is: all that their rules can see is equal."""
    constants = {
        op.results[0]: (type(op), op.results[0].type, *op.attrs, *map(id, op.attrs.values()))
        for op in ops
        if ConstantLike in op.traits and op.results
    }
    firsts: dict[object, Op] = {}
    for op in ops:
        key: Any = op
        simple = len(op.results) == 1 and not op.regions and not op.successors
        if simple and Elementwise in op.traits:
            key = (type(op), op.results[0].type, *op.attrs.items())
            for value in op.operands:
                key += (constants.get(value, value.type),)
        elif simple and not op.operands:
            key = constants.get(op.results[0], op)
        firsts.setdefault(key, op)
    return list(firsts.values())


def has_wrong_constant(op: Op) -> bool:
    """Whether the op breaks one of its own rules, and would not if the values of its operands were unknown."""

    def holds() -> bool:
        try:
            _check_fields(op)
            check_rules(op)
        except Error:
            return False
        return True

    operands = op.operands
    if all(value.constant is None for value in operands) or holds():
        return False
    op.operands = tuple(Value(value.type) for value in operands)
    try:
        return holds()
    finally:
        op.operands = operands


def inferred_types(op: Op, operands: list[Type]) -> list[Type] | None:
    """What the op's shape rule gives for these operand types, as a list."""
    inferred = op.infer(*operands)
    return None if inferred is None else [inferred] if isinstance(inferred, Type) else list(inferred)


def check_inputs(op: Op) -> None:
    """Check that the op has the operands and attributes that its fields ask for."""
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


def _check_fields(op: Op) -> None:
    check_inputs(op)
    if op.result_count is not None and len(op.results) != op.result_count:
        raise op.error(f"has {plural(op.result_count, 'result')}, not {len(op.results)}")
    if op.successor_count is not None and len(op.successors) != op.successor_count:
        raise op.error(f"has {plural(op.successor_count, 'successor')}, not {len(op.successors)}")
    if Terminator in op.traits and op.next:
        raise op.error("must be the last op of its block")
    if op.regions or op.schema.regions:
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
            ends = last and (Terminator in last.traits or isinstance(last, Unregistered))
            if not ends and NoTerminator not in op.traits:
                raise op.error("has a block that does not end in a terminator")
            if last and any(to.region is not region or to is region.block for to in last.successors):
                raise last.error("may branch only to a later block of its own region, never to the first")


def _check_tree(op: Op, visible: set[Value], distinct: set[Op]) -> None:
    for value in op.operands:
        if value not in visible:
            raise op.error("uses a value that is not defined on every path to it", value)
    for region in op.regions:
        _check_blocks(region, set() if Isolated in op.traits else visible, distinct)
    if SymbolTable in op.traits:
        _check_symbols(op)
    try:
        check_rules(op)
        if any(isinstance(type, TensorType) and type.encoding for type in op.operand_types):
            op.verify_encodings()
    except Error as error:
        raise op.locate(error) from None


def _check_blocks(region: Region, visible: set[Value], distinct: set[Op]) -> None:
    path: list[Block] = []  # the blocks whose values are visible
    dominators = _dominators(region)
    for block, dominator in dominators.items():
        while path and path[-1] is not dominator:
            visible.difference_update(_definitions(path.pop()))
        path.append(block)
        visible.update(block.arguments)
        for op in block:
            if op in distinct or not visible.issuperset(op.operands):
                _check_tree(op, visible, distinct)
            visible.update(op.results)
    if len(dominators) < len(region.blocks):  # code that never runs may use any value of its region
        visible.update(value for block in region.blocks for value in _definitions(block))
        for op in (op for block in region.blocks if block not in dominators for op in block):
            _check_tree(op, visible, distinct)
    for block in region.blocks:
        visible.difference_update(_definitions(block))


def check_rules(op: Op) -> None:
    """Check the op by its verifier and its shape rule."""
    op.verify()
    inferred = inferred_types(op, op.operand_types)
    if inferred is None:
        return
    if len(inferred) != len(op.results):
        raise op.error(f"has {plural(len(op.results), 'result')}, but its operands give {len(inferred)}")
    for result, type in zip(op.results, inferred):
        if result.type is not type and not compatible(result.type, type):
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


def _dominators(region: Region) -> dict[Block, Block]:
    """Each block with its immediate dominator, every subtree in one run. Blocks that no path reaches are left out."""
    if len(region.blocks) < 2:
        return {block: block for block in region.blocks}
    entry = region.block
    order = _postorder(entry, lambda block: block.last.successors if block.last else ())
    rank = {block: i for i, block in enumerate(order)}
    dominator, changed = {entry: entry}, True
    while changed:  # Cooper, Harvey and Kennedy's iteration
        changed = False
        for block in reversed(order):
            for successor in block.last.successors if block.last else ():
                a, b = block, dominator.get(successor, block)
                while a is not b:
                    a, b = (dominator[a], b) if rank[a] < rank[b] else (a, dominator[b])
                changed |= dominator.get(successor) is not a
                dominator[successor] = a
    children: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order[:-1]:
        children[dominator[block]].append(block)
    return {block: dominator[block] for block in reversed(_postorder(entry, children.__getitem__))}


def _postorder(root: Block, successors: Callable[[Block], Iterable[Block]]) -> list[Block]:
    order, seen, stack = [], {root}, [(root, iter(successors(root)))]
    while stack:
        block = next((block for block in stack[-1][1] if block not in seen), None)
        if block:
            seen.add(block)
            stack.append((block, iter(successors(block))))
        else:
            order.append(stack.pop()[0])
    return order


def check_sizes(module: Op) -> None:
    """Refuse a tensor that no machine holds, before anything tries to compute it."""
    seen: set[Type] = set()
    for op in module.walk():
        for value in (*op.operands, *op.results):
            if (type := value.type) not in seen and isinstance(type, TensorType) and type.static:
                seen.add(type)
                try:
                    size = type.count * type.dtype.itemsize
                except Error as error:
                    raise op.locate(error) from None
                if size > _LARGEST_TENSOR:
                    limit = f"{_LARGEST_TENSOR >> 30} GiB"
                    raise op.error(f"needs {size >> 30:,} GiB of memory for {type}; a tensor may take {limit}")
