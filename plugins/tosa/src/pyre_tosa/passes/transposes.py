"""`tosa-reduce-transposes`: lets transposes meet and cancel, across the elementwise ops between them.

A front end for NCHW models puts transposes around every convolution. Connected elementwise ops form an island
that can work in any layout. The pass gives each island the layout that needs the fewest transposes on its shores.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyre.ir import Builder, Module, Op, Patterns, Value
from pyre.passes import rewrite
from pyre_tosa.ops.building import emit, reshape
from pyre_tosa.ops.canonicalize import keeps_order, merge_transposes
from pyre_tosa.ops.conversion import Rescale
from pyre_tosa.ops.elementwise import Pointwise
from pyre_tosa.ops.layout import Reshape, Transpose

Perms = tuple[int, ...]

_merges = Patterns()
_merges(Transpose)(merge_transposes)


def reduce_transposes(module: Module) -> None:
    rewrite(module, _merges)
    for island in list(_islands(module)):
        unchanged = tuple(range(island.rank))
        best = min([unchanged, *island.layouts()], key=island.cost)
        if best != unchanged:
            island.transpose(best)
    rewrite(module, _merges)


def _inverse(perms: Perms) -> Perms:
    return tuple(perms.index(axis) for axis in range(len(perms)))


class Island:
    """Elementwise ops of one rank, each connected to another by a value."""

    def __init__(self, ops: Sequence[Pointwise]) -> None:
        self.ops, self.members, self.rank = ops, set[Op](ops), ops[0].result.type.rank

    @property
    def inputs(self) -> list[Value]:
        return list({x: None for op in self.ops for x in op.inputs if x.owner not in self.members})

    def users(self, op: Pointwise) -> list[Op]:
        """Those outside the island."""
        return [user for user in op.result.uses if user not in self.members]

    def layouts(self) -> Iterator[Perms]:
        """The orders of the axes that would cancel a transpose."""
        yield from (_inverse(before.perms) for x in self.inputs if (before := x.producer(Transpose)))
        yield from (user.perms for op in self.ops for user in self.users(op) if isinstance(user, Transpose))

    def cost(self, perms: Perms) -> int:
        """How many transposes would move data on the island's shores, if it were transposed by `perms`."""
        moves, count = list(perms) != sorted(perms), 0
        for x in self.inputs:
            if before := x.producer(Transpose):
                stays = not self.members.issuperset(x.uses)
                count += before.perms != _inverse(perms) and (moves or not stays)
            else:
                count += moves and x.constant is None and not keeps_order(x, perms)
        for op in self.ops:
            users = self.users(op)
            count += sum(user.perms != perms for user in users if isinstance(user, Transpose))
            count += moves and not all(isinstance(user, Transpose) for user in users)
        return count

    def transpose(self, perms: Perms) -> None:
        moved = {x: _transposed(x, perms) for x in self.inputs}
        for op in self.ops:
            op.set_operands([*(moved.get(x, x) for x in op.inputs), *op.operands[op.arity :]])
        for op in self.ops:
            result, users, build = op.result, self.users(op), Builder.after(op)
            old, result.type = result.type, result.type.with_shape(result.type.shape[axis] for axis in perms)
            back = build(Transpose, result, perms=_inverse(perms), type=old)
            for user in users:
                user.set_operands(back if x is result else x for x in user.operands)


def _transposed(value: Value, perms: Perms) -> Value:
    owner, block = value.owner, value.block
    assert block
    build = Builder.after(owner) if isinstance(owner, Op) else Builder(block, block.first, value.loc)
    if value.producer(Transpose) or not keeps_order(value, perms):
        return emit(build, Transpose, value, perms=perms)
    source = owner.input if isinstance(owner, Reshape) else value
    return reshape(build, source, [value.type.shape[axis] for axis in perms])


def _islands(module: Module) -> Iterator[Island]:
    """A rescale per channel is bound to the last axis, so it is on no island."""
    free = {
        op: None
        for op in module.walk()
        if isinstance(op, Pointwise)
        and all(value.type.ranked for value in (*op.inputs, op.result))
        and op.result.type.rank > 1
        and not (isinstance(op, Rescale) and op.per_channel)
    }
    seen: set[Op] = set()
    for first in free:
        if first not in seen:
            seen.add(first)
            ops = [first]
            for op in ops:
                for other in (*(x.owner for x in op.inputs), *op.result.uses):
                    if isinstance(other, Pointwise) and other in free and other not in seen:
                        seen.add(other)
                        ops.append(other)
            yield Island(ops)
