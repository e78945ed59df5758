"""The ops of tm_tensor. Their results have the types of their `outputs`, and their bodies work on scalars."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cmp_to_key

import numpy as np

from pyre.diagnostics import plural
from pyre.interpreter import Frame
from pyre.ir import (
    F64,
    I64,
    Array,
    Attr,
    Body,
    Bool,
    Dialect,
    I64Array,
    NoFold,
    Op,
    Operands,
    OptionalAttr,
    Pure,
    RankedTensor,
    Region,
    Terminator,
    Type,
    Value,
    compatible,
    i1,
)
from pyre.ir.sizes import fits
from pyre_std import numerics
from pyre_std.defining import check_passed

tm_tensor = Dialect("tm_tensor")

_YIELD = "tm_tensor.yield"
_OPERANDS = "{{ ins($inputs : type($inputs)) }} outs($outputs : type($outputs))"


@tm_tensor.op("yield", Pure, Terminator)
class Yield(Op):
    """End a body with its result."""

    values = Operands()
    result_count = 0
    syntax = "attr-dict {{ $values : type($values) }}"


class TmOp(Op):
    inputs = Operands(RankedTensor)
    outputs = Operands(RankedTensor)
    result_count = None
    traits = frozenset({Pure, NoFold})

    def infer(self, *operands: Type) -> Sequence[Type]:
        return operands[len(self.inputs) :]

    def check_counts(self, inputs: Sequence[int], outputs: int) -> None:
        if len(self.inputs) not in inputs or len(self.outputs) != outputs:
            wanted = f"{' or '.join(map(str, inputs))} in `ins` and {outputs} in `outs`"
            raise self.error(f"needs operands: {wanted}, not {len(self.inputs)} and {len(self.outputs)}")

    def check_type(self, what: str, value: Value, wanted: Type) -> None:
        if not compatible(value.type, wanted):
            raise self.error(f"needs its {what} to be {wanted}, not {value.type}", value)

    def check_axis(self, axis: int, type: Type) -> None:
        if not 0 <= axis < type.rank:
            raise self.error(f"works along dimension {axis}, which {type} lacks")

    def check_body(self, body: Region, pairs: Sequence[Value], result: Type) -> None:
        elements = [value.type.element for value in pairs for _ in range(2)]
        check_passed(self, "has a body that takes", body.arguments, "it must take", elements)
        check_passed(self, "yields", body.yielded, "it must yield", [result])


def _order(frame: Frame, body: Region, rows: Sequence[Array]) -> list[int]:
    """The stable order of one row of each operand, whether the body is like `<` or like `<=`."""

    def precedes(i: int, j: int) -> int:
        return int(frame.run(body, [row[at, ...] for row in rows for at in (i, j)])[0])

    def compared(i: int, j: int) -> int:
        return precedes(j, i) - precedes(i, j)

    return sorted(range(len(rows[0])), key=cmp_to_key(compared))


def _sorted(frame: Frame, body: Region, arrays: Sequence[Array], axis: int) -> list[Array]:
    results = [np.moveaxis(array, axis, -1).copy() for array in arrays]
    for at in np.ndindex(results[0].shape[:-1]):
        order = _order(frame, body, [result[at] for result in results[: len(body.arguments) // 2]])
        for result in results:
            result[at] = result[at][order]
    return [np.moveaxis(result, -1, axis) for result in results]


@tm_tensor.op("scan")
class Scan(TmOp):
    """The running totals along a dimension, and the last of them.

    Unless it is `inclusive`, they start from the second output and leave out the last element.
    """

    dimension = Attr(I64)
    inclusive = Attr(Bool)
    body = Body(_YIELD)
    syntax = f"dimension($dimension) inclusive($inclusive) attr-dict {_OPERANDS} $body -> type($results)"

    def verify(self) -> None:
        self.check_counts([1], 2)
        type, axis = self.inputs[0].type, self.dimension
        self.check_axis(axis, type)
        self.check_type("output", self.outputs[0], type)
        self.check_type("accumulator", self.outputs[1], type.with_shape(type.shape[:axis] + type.shape[axis + 1 :]))
        self.check_body(self.body, self.inputs, type.element)

    def execute(self, frame: Frame, x: Array, output: Array, start: Array) -> list[Array]:
        rows = np.moveaxis(x, self.dimension, 0)
        totals = np.concatenate([rows[:0] if self.inclusive else start[None], rows])[: len(rows)]
        for i in range(1, len(totals)):
            for at in np.ndindex(totals.shape[1:]):
                (totals[i, *at],) = frame.run(self.body, [totals[i - 1, *at, ...], totals[i, *at, ...]])
        return [np.moveaxis(totals, 0, self.dimension), totals[-1] if len(totals) else start]


@tm_tensor.op("scatter")
class Scatter(TmOp):
    """Combine boxes of updates, the first input, into the output. The body takes an update and the old element.

    Each row of the second input has where a box starts in the dimensions `axes`. A box out of range is dropped.
    """

    axes = Attr(I64Array, "dimension_map")
    unique = Attr(Bool, "unique_indices", default=True)
    body = Body(_YIELD)
    syntax = f"attr-dict unique_indices($unique) {_OPERANDS} $body -> type($results)"

    def verify(self) -> None:
        self.check_counts([2], 1)
        updates, indices, whole = self.operand_types
        if len(set(self.axes) & set(range(whole.rank))) != len(self.axes):
            raise self.error(f"needs distinct dimensions of {whole}, not {list(self.axes)}")
        if not 0 < updates.rank <= whole.rank + 1 or updates.element is not whole.element:
            raise self.error(f"cannot update {whole} with {updates}", self.inputs[0])
        if not indices.is_integer or indices.is_bool:
            raise self.error(f"needs integers as its indices, not {indices}", self.inputs[1])
        self.check_type("indices", self.inputs[1], indices.with_shape([updates.shape[0], len(self.axes)]))
        if not all(map(fits, updates.shape[:0:-1], whole.shape[::-1])):
            raise self.error(f"cannot fit the boxes of {updates} into {whole}", self.inputs[0])
        if missing := set(range(whole.rank + 1 - updates.rank)) - set(self.axes):
            raise self.error(f"has neither an index nor a box for {plural(len(missing), 'dimension')} of {whole}")
        self.check_body(self.body, self.outputs, whole.element)

    def execute(self, frame: Frame, updates: Array, indices: Array, whole: Array) -> list[Array]:
        result = np.array(whole)
        for box, row in zip(updates, indices, strict=True):
            box, corner = np.array(box, ndmin=whole.ndim), np.zeros(whole.ndim, np.int64)
            corner[list(self.axes)] = row
            if (corner >= 0).all() and (corner <= np.subtract(whole.shape, box.shape)).all():
                for at in np.ndindex(box.shape):
                    place = *(corner + at), ...
                    (result[place],) = frame.run(self.body, [box[*at, ...], result[place]])
        return [result]


@tm_tensor.op("sort")
class Sort(TmOp):
    """Sort the outputs together, stably. The body takes two elements of each, and tells if they are in order."""

    dimension = Attr(I64)
    body = Body(_YIELD)
    syntax = f"attr-dict dimension($dimension) {_OPERANDS} $body -> type($results)"

    def verify(self) -> None:
        self.check_counts([0], max(len(self.outputs), 1))
        self.check_axis(self.dimension, self.outputs[0].type)
        for value in self.outputs:
            self.check_type("operand", value, value.type.with_shape(self.outputs[0].type.shape))
        self.check_body(self.body, self.outputs, i1)

    def execute(self, frame: Frame, *operands: Array) -> list[Array]:
        return _sorted(frame, self.body, operands, self.dimension)


@tm_tensor.op("topk")
class TopK(TmOp):
    """The first few values in the body's order, and their indices, which a second input may give.

    What the outputs hold takes part, after the input. Of equal values, the earlier comes first.
    """

    dimension = Attr(I64)
    body = Body(_YIELD)
    syntax = f"attr-dict dimension($dimension) {_OPERANDS} $body -> type($results)"

    def verify(self) -> None:
        self.check_counts([1, 2], 2)
        type, (best, places) = self.inputs[0].type, self.outputs
        self.check_axis(self.dimension, type)
        if not places.type.is_integer or places.type.is_bool:
            raise self.error(f"needs integers as its indices, not {places.type}", places)
        shape = [None if axis == self.dimension else size for axis, size in enumerate(type.shape)]
        self.check_type("output", best, type.with_shape(shape))
        self.check_type("output of indices", places, places.type.with_shape(best.type.shape))
        for given in self.inputs[1:]:
            self.check_type("input of indices", given, places.type.with_shape(type.shape))
        self.check_body(self.body, [best], i1)

    def execute(self, frame: Frame, x: Array, *others: Array) -> list[Array]:
        axis, (*given, best, places) = self.dimension, others
        indices = given[0] if given else np.indices(x.shape)[axis]
        joined = [np.concatenate(pair, axis) for pair in ((x, best), (indices, places))]
        return [array.take(range(best.shape[axis]), axis) for array in _sorted(frame, self.body, joined, axis)]


@tm_tensor.op("attention")
class Attention(TmOp):
    """softmax(scale query keys' + mask) values, for each matrix of a stack. `scale` defaults to 1 / sqrt(depth).

    The mask is optional, and one of i1 tells which keys count. A query for which none counts gives zeros.
    """

    scale = OptionalAttr(F64)
    syntax = f"attr-dict {_OPERANDS} -> type($results)"

    def verify(self) -> None:
        self.check_counts([3, 4], 1)
        query, keys, values = self.operand_types[:3]
        if not query.is_float or not 2 <= query.rank == keys.rank == values.rank:
            raise self.error(f"needs stacks of matrices of floats, not {query}, {keys} and {values}")
        *batch, rows, depth = query.shape
        self.check_type("keys", self.inputs[1], query.with_shape([*batch, None, depth]))
        self.check_type("values", self.inputs[2], query.with_shape([*batch, keys.shape[-2], None]))
        self.check_type("output", self.outputs[0], query.with_shape([*batch, rows, values.shape[-1]]))
        for mask in self.inputs[3:]:
            type = mask.type if mask.type.is_bool or mask.type.is_float else query
            self.check_type("mask", mask, type.with_shape([*batch, rows, keys.shape[-2]]))

    def execute(self, frame: Frame, *operands: Array) -> list[Array]:
        query, keys, values = (array.astype(np.float64) for array in operands[:3])
        scores = query @ keys.swapaxes(-1, -2) * (1 / np.sqrt(query.shape[-1]) if self.scale is None else self.scale)
        for mask in operands[3:-1]:
            scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask.astype(np.float64)
        top = scores.max(-1, keepdims=True, initial=np.finfo(np.float64).min)
        powers = np.exp(scores - top)
        return [numerics.convert(powers @ values / np.maximum(powers.sum(-1, keepdims=True), 1), self.operands[0].type)]
