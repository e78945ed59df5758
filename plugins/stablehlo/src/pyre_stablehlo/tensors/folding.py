"""The builder that computes on shapes as a front end makes them, and what it makes of sizes that broadcast."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from pyre import Error
from pyre.ir import (
    Block,
    Builder,
    ConstantLike,
    Op,
    Shape,
    Size,
    Value,
    verify,
)
from pyre.ir.sizes import broadcast as broadcast_sizes
from pyre.ir.sizes import is_symbolic
from pyre.passes import fold, structure
from pyre_std.dialects.size import known_sizes
from pyre_std.refining import SMALL, fold_sizes


class FoldingBuilder(Builder):
    """A front end's builder. It computes on shapes at once, since the next op's type may depend on the outcome.

    It makes nothing twice in a block, so equal sizes that come from data get the same symbol.
    """

    def __init__(self, block: Block, equal_sizes: bool) -> None:
        super().__init__(block)
        self.equal_sizes = equal_sizes  # whether symbolic sizes that meet in a broadcast must be equal, or may be 1
        self.symbols = set[str]()
        self.scalars: dict[tuple[Block, Value, int], Value] = {}  # the elements that a block has taken out of values
        self.required = set[tuple[Block, Value]]()
        self._made: dict[Hashable, Sequence[Value]] = {}

    def simplest(self, op: Op) -> Sequence[Value]:
        """What stands for a new op: what an equal one gave, what it folds to, or else its own results."""
        if not op.pure:
            return op.results
        found = self._made.get(key := (self.block, structure(op)))
        if not found or not all(value.block for value in found):
            found = self._made[key] = self._folded(op) or op.results
        if found is not op.results:
            op.erase()
        return found

    def _folded(self, op: Op) -> Sequence[Value]:
        is_small = all(x.type.static and x.type.count <= SMALL for x in (*op.operands, *op.results))
        if not is_small or op.regions or ConstantLike in op.traits or any(known_sizes(x) is None for x in op.operands):
            return ()
        verify(op)
        start = len(self.created)
        found = [size] if (size := fold_sizes(op, self)) else fold(op, self) or ()
        new = {made.result: made for made in self.created[start:]}
        return [self.simplest(new[x])[0] if x in new else x for x in found]


def has_equal_sizes(build: Builder) -> bool:
    return isinstance(build, FoldingBuilder) and build.equal_sizes


def meeting(build: Builder, sizes: Sequence[Size]) -> Size:
    """The size that these broadcast to."""
    others = [size for size in dict.fromkeys(sizes) if size != 1]
    if sum(not is_symbolic(size) for size in others) > 1:
        raise Error(f"cannot broadcast the sizes {' and '.join(map(str, others))}")
    return min(others or [1], key=is_symbolic) if has_equal_sizes(build) else broadcast_sizes(*sizes)


def broadcast_size(sizes: Iterable[Size | None]) -> Size | None:
    """The size that these broadcast to, if they do."""
    others: Shape = tuple(size for size in sizes if size != 1)
    known = [size for size in others if size is not None]
    size = broadcast_sizes(*known)
    return None if None in others and (not known or is_symbolic(size)) else size
