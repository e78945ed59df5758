"""The base of the ops that stand for other ops: those with sizes in operands, and those of older versions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from pyre.interpreter import Frame
from pyre.ir import TOO_MANY_ELEMENTS, Array, Block, Builder, Op, Region, Type, Value, compatible
from pyre.ir.sizes import is_symbolic
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import HloOp, Return
from pyre_std.dialects.size import SizeValue, known_sizes


class Derived(HloOp):
    """`expand` is its one definition: its shape rule, its value and its canonical form all come from that."""

    data: ClassVar[int]  # how many operands hold data; those after them hold sizes

    if TYPE_CHECKING:  # each definition names its own operands
        expand: Any
        outline: Any
    else:

        def expand(self, build: Builder, *operands: Any) -> Value:
            """Build the ops that it stands for, from the values that hold data and the lists that the others hold."""
            raise NotImplementedError

        def outline(self, *operands: Type) -> Type:
            """The shape rule for when it cannot be expanded yet."""
            return self.declared

    def sizes(self) -> list[Any] | None:
        """What the operands that hold sizes hold, if that is known before running."""
        arrays = [known_sizes(value) for value in self.operands[self.data :]]
        return None if any(array is None for array in arrays) else [a.tolist() for a in arrays if a is not None]

    def infer(self, *operands: Type) -> Type | None:
        outline = self.outline(*operands)  # also for its checks
        sizes, data = self.sizes(), operands[: self.data]
        if sizes is None or not all(type.sized for type in data):
            return outline
        return self.expansion(data, sizes).yielded[0].type

    def execute(self, frame: Frame, *operands: Array) -> Array:
        data = operands[: self.data]
        types = [value.type.with_shape(array.shape) for value, array in zip(self.operands, data)]
        is_known = not any(value.producer(SizeValue) for value in self.operands[self.data :]) and self.sizes()
        region = self.expansion(types, is_known or [array.tolist() for array in operands[self.data :]])
        self.check_result(region.yielded[0])
        return Frame().run(region, data)[0]

    def check_result(self, expanded: Value) -> None:
        if not compatible(expanded.type, self.result.type):
            raise self.error(f"declares its result as {self.result.type}, but its operands give {expanded.type}")

    def expansion(self, data: Sequence[Type], sizes: Sequence[Any]) -> Region:
        """The expansion on its own, for operands of these types."""
        return Builder(Block(), None, self.loc).region(data, lambda b, *values: self.expand(b, *values, *sizes), Return)

    def checked(self, build: Builder, kind: type[Op], *operands: Any, **fields: Any) -> Value:
        """Build an op whose attributes may be invalid, and that has the elements of this one."""
        op = build.op(kind, *operands, **{"type": self.declared, **fields})
        op.verify()
        op.result.type = op.infer(*op.operand_types) or op.result.type
        return op.result

    def shaped(self, shape: Sequence[int]) -> Type:
        """The result's type, if it has this shape."""
        self.check_at_least("its result's sizes", shape, 0)
        if math.prod(size for size in shape if size and not is_symbolic(size)) >= TOO_MANY_ELEMENTS:
            raise self.error(f"asks for the shape {list(shape)}, which is too large")
        return self.declared.with_shape(shape)


@stablehlo.canonicalization(Derived)
def expand_derived(op: Derived, build: Builder) -> Value | None:
    """The canonicalization of every derived op."""
    sizes, data = op.sizes(), op.operands[: op.data]
    if sizes is None or not all(value.type.sized for value in data):
        return None
    result = op.expand(build, *data, *sizes)
    op.check_result(result)
    return result
