"""The ops that the specification has dropped, but that exports still hold."""

from __future__ import annotations

import re

from pyre.ir import I64, Attr, Builder, Constant, I64Array, Operand, OptionalAttr, Pure, String, Type, Value
from pyre.ir.sizes import smallest
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.attributes import Precisions
from pyre_stablehlo.ops.constraints import IntegerTensor, Tensor
from pyre_stablehlo.ops.derived import Derived
from pyre_stablehlo.ops.dot import DotDimensions, DotGeneral
from pyre_stablehlo.ops.indexing import Gather, GatherDimensions
from pyre_stablehlo.ops.reductions import Reduce, applying
from pyre_stablehlo.ops.shapes import BroadcastInDim, ConstantOp, Transpose

_EQUATION = re.compile(r"([A-Za-z,]*)(?:->([A-Za-z]*))?")


@stablehlo.op("broadcast", Pure)
class Broadcast(Derived):
    """Repeat a tensor along new leading dimensions."""

    operand = Operand(Tensor)
    leading = Attr(I64Array, "broadcast_sizes")
    syntax = "$operand, sizes = $leading attr-dict : signature"
    data = 1

    def verify(self) -> None:
        self.check_at_least("broadcast_sizes", self.leading, 0)

    def outline(self, operand: Type) -> Type:
        return self.like(operand, self.leading + operand.shape)

    def expand(self, build: Builder, operand: Value) -> Value:
        type = self.shaped(self.leading + operand.type.sizes)
        return self.checked(build, BroadcastInDim, operand, dimensions=range(len(self.leading), type.rank), type=type)


@stablehlo.op("dot", Pure)
class Dot(Derived):
    """The product of vectors or matrices."""

    lhs = Operand(Tensor)
    rhs = Operand(Tensor)
    precision = OptionalAttr(Precisions, "precision_config")
    syntax = "$lhs, $rhs{{, precision = $precision}} attr-dict : signature"
    data = 2

    def outline(self, lhs: Type, rhs: Type) -> Type:
        if not {lhs.rank, rhs.rank} <= {1, 2}:
            raise self.error(f"needs vectors or matrices, not {lhs} and {rhs}")
        return self.expansion([lhs, rhs], []).yielded[0].type

    def expand(self, build: Builder, lhs: Value, rhs: Value) -> Value:
        numbers = DotDimensions((), (), (lhs.type.rank - 1,), (0,))
        return self.checked(build, DotGeneral, lhs, rhs, numbers=numbers, precision=self.precision)


class Summation(Derived):
    """An op that an equation in Einstein's notation describes, such as "ij,jk->ik"."""

    equation = Attr(String, "einsum_config")

    @property
    def labels(self) -> list[str]:
        """The letters of each operand, and those of the result."""
        if not (found := _EQUATION.fullmatch(self.equation.replace(" ", ""))):
            raise self.error(f"cannot read the equation '{self.equation}'; it looks like ij,jk->ik")
        implied = "".join(sorted(c for c in found[1] if c != "," and found[1].count(c) == 1))
        return [*found[1].split(","), implied if found[2] is None else found[2]]

    def verify(self) -> None:
        labels, ranks = self.labels, [type.rank for type in (*self.operand_types, self.declared)]
        if [len(letters) for letters in labels] != ranks:
            raise self.error(f"has the equation '{self.equation}' for tensors of the ranks {ranks}")
        if any(len(set(letters)) < len(letters) for letters in labels) or set(labels[-1]) - set("".join(labels[:-1])):
            raise self.error(f"repeats a letter within a tensor, or has one only in the result: '{self.equation}'")

    def summed(self, build: Builder, value: Value, letters: str, needed: str) -> tuple[Value, str]:
        """`value` summed over its letters that are not needed, and the letters that it has left."""
        if axes := [axis for axis, letter in enumerate(letters) if letter not in needed]:
            zero = build(ConstantOp, value=Constant(0, value.type.with_shape(())))
            body = applying(stablehlo.ops["add"], value.type.element, self.loc)
            value = build(Reduce, [value], [zero], dimensions=axes, body=body)
        return value, "".join(letter for letter in letters if letter in needed)


@stablehlo.op("einsum", Pure)
class Einsum(Summation):
    """A sum of products of two tensors."""

    lhs = Operand(Tensor)
    rhs = Operand(Tensor)
    syntax = "$lhs, $rhs, config = $equation attr-dict : signature"
    data = 2

    def expand(self, build: Builder, lhs: Value, rhs: Value) -> Value:
        left, right, result = self.labels
        lhs, left = self.summed(build, lhs, left, right + result)
        rhs, right = self.summed(build, rhs, right, left + result)
        batching = [letter for letter in left if letter in right and letter in result]
        contracting = [letter for letter in left if letter not in result]
        axes = [tuple(map(side.index, letters)) for letters in (batching, contracting) for side in (left, right)]
        product = self.checked(build, DotGeneral, lhs, rhs, numbers=DotDimensions(*axes))
        made = batching + [letter for letter in left + right if letter not in batching + contracting]
        return build(Transpose, product, permutation=map(made.index, result))


@stablehlo.op("unary_einsum", Pure)
class UnaryEinsum(Summation):
    """Sums and a transposition of one tensor."""

    operand = Operand(Tensor)
    syntax = "$operand, config = $equation attr-dict : signature"
    data = 1

    def expand(self, build: Builder, operand: Value) -> Value:
        letters, result = self.labels
        operand, letters = self.summed(build, operand, letters, result)
        return build(Transpose, operand, permutation=map(letters.index, result))


@stablehlo.op("torch_index_select", Pure)
class TorchIndexSelect(Derived):
    """Replace dimension `dim` by the entries that `index` names. Both share their first `batch_dims` dimensions."""

    operand = Operand(Tensor)
    index = Operand(IntegerTensor)
    dim = Attr(I64)
    batch_dims = Attr(I64)
    data = 2

    @property
    def axes(self) -> tuple[int, int]:
        """`dim` and `batch_dims`, of which a negative one counts from the end."""
        operand, index = self.operand.type.rank, self.index.type.rank
        return self.dim + operand * (self.dim < 0), self.batch_dims + index * (self.batch_dims < 0)

    def outline(self, operand: Type, index: Type) -> Type:
        axis, batch = self.axes
        if not 0 <= batch <= min(axis, index.rank) or axis >= operand.rank:
            raise self.error(f"cannot index dimension {axis} of {operand} by {index} with {batch} batch dimensions")
        return self.like(operand, operand.shape[:axis] + index.shape[batch:] + operand.shape[axis + 1 :])

    def expand(self, build: Builder, operand: Value, index: Value) -> Value:
        (axis, batch), rank = self.axes, self.declared.rank
        window = (*range(batch, axis), *range(axis + index.type.rank - batch, rank))
        numbers = GatherDimensions(window, (axis,), tuple(range(batch)), tuple(range(batch)), (axis,), index.type.rank)
        sizes = [smallest(size, 1) if i < batch or i == axis else size for i, size in enumerate(operand.type.sizes)]
        return self.checked(build, Gather, operand, index, numbers=numbers, sizes=sizes)
