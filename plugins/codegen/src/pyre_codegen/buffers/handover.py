"""Tensors whose sizes a loop or a branch changes go through cells, and the op carries only those sizes.

Each such tensor is put into a cell where it is handed over, and taken out where it arrives. Neither copies it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from pyre.ir import Block, Builder, FunctionLike, Op, Type, Value, index
from pyre.ir.sizes import Symbol
from pyre_codegen.kernel import Cell, Put, Take
from pyre_std.dialects import scf, tensor
from pyre_std.dialects.size import Bind, known_size
from pyre_std.scalar import Scalar


def hand_over_in_cells(function: FunctionLike) -> None:
    ops = function.walk()
    if all(type.sized for op in ops for type in op.operand_types):
        return
    for op in ops:
        if isinstance(op, tensor.Cast) and not op.result.type.sized:
            op.replace([op.source])
    handover = _Handover({op.symbol for op in ops if isinstance(op, Bind)})
    flows = [flow for op in ops if isinstance(op, scf.For | scf.While | scf.If) and op.block for flow in _flows(op)]
    cells = [handover.receive(op, receivers) for op, _, receivers in flows]
    for (_, senders, _), (types, held) in zip(flows, cells):
        for sender in senders:
            _send(sender, types, held)
    for op in function.walk():
        if isinstance(op, tensor.Dim):
            size = op.source.type.sizes[known_size(op.axis) or 0]
            op.replace([Scalar.constant(Builder.before(op), size, index).value])


def _flows(op: scf.For | scf.While | scf.If) -> list[tuple[Op, list[Op], list[Op | Block]]]:
    """The ops whose last operands go to the same places, and the owners of those places."""
    if isinstance(op, scf.For):
        return [(op, [op, op.body.block.terminator], [op, op.body.block])]
    if isinstance(op, scf.If):
        return [(op, op.exits, [op])]
    before, after = op.before.block, op.after.block
    return [(op, [op, after.terminator], [before]), (op, [before.terminator], [op, after])]


def _values(owner: Op | Block) -> Sequence[Value]:
    return owner.results if isinstance(owner, Op) else owner.arguments


def _send(sender: Op, types: Sequence[Type], cells: Sequence[Value]) -> None:
    if not cells:
        return
    build, start, free = Builder.before(sender), len(sender.operands) - len(types), iter(cells)
    operands = list(sender.operands[:start])
    for value, type in zip(sender.operands[start:], types):
        if type.sized:
            operands.append(value)
        else:
            build.op(Put, value, next(free))
            changing = [size for size, given in zip(value.type.sizes, type.shape) if given is None]
            operands += [Scalar.constant(build, size, index).value for size in changing]
    sender.set_operands(operands)


class _Handover:
    def __init__(self, taken: set[str]) -> None:
        self._names = (name for number in count() if (name := f"carried{number}") not in taken)

    def receive(self, op: Op, owners: Sequence[Op | Block]) -> tuple[list[Type], list[Value]]:
        """Returns the types that were handed over, and a cell for each that has no sizes."""
        types = [value.type for value in _values(owners[0])]
        cells = [Builder.before(op)(Cell) for type in types if not type.sized]
        for owner in owners if cells else ():
            free, values = iter(cells), list[Value]()
            for value in _values(owner):
                values += [value] if value.type.sized else self._arrive(owner, value, next(free))
            for position, value in enumerate(values):
                value.index = position
            if isinstance(owner, Op):
                owner.results = tuple(values)
            else:
                owner.arguments = values
        return types, cells

    def _arrive(self, owner: Op | Block, value: Value, cell: Value) -> list[Value]:
        """Returns the indices that stand for its unknown sizes."""
        sizes = {axis: Value(index, owner) for axis, size in enumerate(value.type.shape) if size is None}
        for user in list(value.uses):
            if isinstance(user, tensor.Dim) and (axis := known_size(user.axis)) in sizes:
                user.replace([sizes[axis]])
        users = list(value.uses)
        if len(users) == 1 and isinstance(cast := users[0], tensor.Cast) and cast.block is value.block:
            cast.replace([Builder.before(cast)(Take, cell, type=cast.result.type)])
        elif users:  # it is passed on as it is, by a loop or a branch that a lowering has made
            build = Builder.after(owner) if isinstance(owner, Op) else Builder(owner, owner.first, value.loc)
            shape = list(value.type.shape)
            for axis, size in sizes.items():
                shape[axis] = Symbol(build.op(Bind, size, symbol=next(self._names)).symbol).size
            value.replace_uses(build(Take, cell, type=value.type.with_shape(shape)))
        return list(sizes.values())
