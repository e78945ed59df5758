"""The ops that combine many elements into one with a region: over dimensions, or over windows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import (
    Array,
    Attr,
    Block,
    Body,
    Builder,
    Commutative,
    Elementwise,
    EqualVariadics,
    I64Array,
    Location,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    Pure,
    Region,
    Shape,
    SizeArray,
    TensorType,
    Type,
    compatible_shapes,
    i1,
    op_class,
    tensor,
)
from pyre.text import Draft, Parser, Printer
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.attributes import I64Pairs
from pyre_stablehlo.ops.base import RETURN, HloOp, Return, listed
from pyre_stablehlo.ops.constraints import Rank0Tensor, Tensor
from pyre_stablehlo.ops.regions import accumulator, apply, combine_at, combiners, doubled, is_float_sum, promoted
from pyre_stablehlo.ops.scans import Scan
from pyre_stablehlo.ops.windows import Window
from pyre_std.numerics import convert


class Reduction(HloOp):
    """An op that starts each element of its results from `inits`, and combines elements of `inputs` into it."""

    inputs = Operands(Tensor)
    inits = Operands(Rank0Tensor)
    body = Body(RETURN)
    result_count = None

    def verify(self) -> None:
        if not self.inputs:
            raise self.error("needs at least one input")
        for input, init in zip(self.inputs, self.inits):
            self.check_elements(input.type, init.type)
        self.check_reducer("body", self.body, [input.type for input in self.inputs])

    def infer(self, *operands: Type) -> list[TensorType]:
        shape = self.reduced(self.common_shape(*operands[: len(operands) // 2]))
        return [self.like(value.type, shape, i) for i, value in enumerate(self.body.yielded)]

    def reduced(self, shape: Shape) -> Shape:
        raise NotImplementedError

    def terms(self, input: Array, init: Array, op: Op | None = None) -> Iterable[Array]:
        """The elements that go into the result, as arrays of its shape, in row-major order.

        Given one of the body's `combiners`, it may combine some of them first.
        """
        raise NotImplementedError

    def execute(self, frame: Frame, *operands: Array) -> list[Array]:
        self.check_sizes(operands)
        count = len(self.inputs)
        inputs = promoted(operands[:count], self.inputs, self.body)
        return self.combine(frame, inputs, promoted(operands[count:], self.inits, self.body))

    def combine(self, frame: Frame, inputs: list[Array], inits: list[Array]) -> list[Array]:
        shape = [size or 0 for size in self.reduced(inputs[0].shape)]
        totals = [np.broadcast_to(init, shape) for init in inits]
        if ops := combiners(self.body):
            return list(map(self._total, ops, inputs, inits, totals))
        for terms in zip(*map(self.terms, inputs, inits)):
            totals = apply(frame, self.body, [*totals, *terms])
        return totals

    def _total(self, op: Op, input: Array, init: Array, total: Array) -> Array:
        type = accumulator(op)
        total = convert(total, doubled(type) if is_float_sum(op) else type)
        for term in self.terms(convert(input, type), init, op):
            total = np.asarray(op.evaluate(total, term), total.dtype)
        return convert(total, op.result.type.element)


def _in_pairs(op: Op, rows: Array) -> Array:
    """At most one row, into which `op` has combined all. Pairs are both faster and more accurate than a chain."""
    while half := len(rows) // 2:
        odd, rows = rows[2 * half :], np.asarray(op.evaluate(rows[:half], rows[half : 2 * half]), rows.dtype)
        rows = np.concatenate([rows, odd]) if len(odd) else rows
    return rows


@stablehlo.op("reduce", Pure, EqualVariadics)
class Reduce(Reduction):
    """Combine the elements along some dimensions."""

    dimensions = Attr(I64Array)

    def verify(self) -> None:
        super().verify()  # C2, C3, C6
        self.check_axes("dimensions", self.dimensions, self.inputs[0].type.rank)  # C4, C5

    def reduced(self, shape: Shape) -> Shape:
        return tuple(size for axis, size in enumerate(shape) if axis not in self.dimensions)  # C7

    def terms(self, input: Array, init: Array, op: Op | None = None) -> Iterable[Array]:
        count = math.prod(input.shape[axis] for axis in self.dimensions)
        rows = np.moveaxis(input, sorted(self.dimensions), range(len(self.dimensions)))
        rows = rows.reshape(count, *rows.shape[len(self.dimensions) :])
        rows = _in_pairs(op, rows) if op else rows
        return (rows[i, ...] for i in range(len(rows)))

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        inputs, inits = [], []
        while parser.accept("("):
            inputs.append(parser.operand())
            parser.expect("init", ":")
            inits.append(parser.operand())
            parser.expect(")")
            parser.accept(",")
        draft.operands = inputs + inits
        start, applied = parser.position, parser.word() if parser.accept("applies") else None
        parser.expect("across", "dimensions", "=")
        draft.fields["dimensions"] = I64Array.parse(parser)
        parser.attr_dict(draft)
        parser.expect(":")
        parser.signature(draft)
        if applied is None:
            parser.expect("reducer")
            pairs = [parser.delimited("(", parser.argument, ")") for _ in inputs]
            draft.regions.append(parser.region([pair[i] for i in (0, 1) for pair in pairs if len(pair) == 2]))
            return
        kind = op_class(applied)
        if len(inputs) != 1 or kind.dialect is not stablehlo or not {Commutative, Elementwise} <= kind.traits:
            raise parser.error("'applies' needs one input, and a commutative op of stablehlo with two operands", start)
        draft.regions.append(applying(kind, inputs[0].type.element, parser.place(start)))

    def print(self, printer: Printer) -> str:
        text = ", ".join(
            f"({printer.value(x)} init: {printer.value(init)})" for x, init in zip(self.inputs, self.inits)
        )
        attrs = printer.attr_dict(self, "dimensions")
        rest = f" across dimensions = {list(self.dimensions)}{attrs} : {printer.signature(self)}"
        ops, arguments, count = combiners(self.body), self.body.arguments, len(self.inputs)
        op, scalar = ops[0] if len(ops) == 1 else None, tensor((), self.inputs[0].type.element)
        if op and not op.attrs and op.operands == tuple(arguments) and {*op.operand_types, op.result.type} == {scalar}:
            return f"{text} applies {op.name}{rest}"
        pairs = " ".join(f"({printer.arguments(pair)})" for pair in zip(arguments, arguments[count:]))
        return f"{text}{rest}\n{printer.indent} reducer{pairs} {printer.region(self.body, arguments=False)}"


def applying(kind: type[Op], element: Type, loc: Location | None) -> Region:
    """The region that applies a binary op to two scalars."""
    scalar = tensor((), element)
    return Builder(Block(), None, loc).region([scalar] * 2, lambda build, a, b: build(kind, a, b, type=scalar), Return)


@stablehlo.op("reduce_window", Pure, EqualVariadics)
class ReduceWindow(Reduction):
    """Combine the elements in each place of a sliding window. The padding and the dilation's holes hold `inits`."""

    sizes = Attr(SizeArray, "window_dimensions")
    strides = OptionalAttr(SizeArray, "window_strides")
    base_dilations = OptionalAttr(SizeArray)
    dilations = OptionalAttr(SizeArray, "window_dilations")
    padding = OptionalAttr(I64Pairs)

    @property
    def window(self) -> Window:
        return Window.of(len(self.sizes), self.strides, self.padding, self.base_dilations, self.dilations)

    def verify(self) -> None:
        super().verify()  # C1, C3, C13
        _check_window(self, self.window, self.sizes, self.inputs[0].type)  # C4-C12

    def reduced(self, shape: Shape) -> Shape:
        return self.window.count(shape, self.sizes)  # C15

    def scan(self, shape: Sequence[int]) -> Scan | None:
        return Scan.of(self.window, self.sizes, shape)

    def combine(self, frame: Frame, inputs: list[Array], inits: list[Array]) -> list[Array]:
        scan = self.scan(inputs[0].shape)
        return scan.run(frame, self.body, inputs, inits) if scan else super().combine(frame, inputs, inits)

    def terms(self, input: Array, init: Array, op: Op | None = None) -> Iterable[Array]:
        shape = [size or 0 for size in self.reduced(input.shape)]
        if not op or math.prod(shape) >= math.prod(self.sizes):
            return (tap for _, tap in self.window.taps(input, init, self.sizes))
        totals = np.empty(shape, input.dtype)
        for place, elements in self.window.places(input, init, self.sizes):
            (totals[place],) = _in_pairs(op, elements.ravel())
        return [totals]


def _check_window(op: HloOp, window: Window, sizes: Sequence[int], input: Type) -> None:
    op.check_count("window_dimensions", sizes, input.rank)
    op.check_at_least("window_dimensions", sizes, 1)
    window.check(op, input.rank)


@stablehlo.op("select_and_scatter", Pure)
class SelectAndScatter(HloOp):
    """Choose an element of `operand` in each window with `select`, and combine the window's `source` in at its place.

    `select` tells whether to keep the element chosen so far rather than the next. Padding is never chosen.
    """

    operand = Operand(Tensor)
    source = Operand(Tensor)
    init = Operand(Rank0Tensor)
    sizes = Attr(I64Array, "window_dimensions", default=())
    strides = OptionalAttr(I64Array, "window_strides")
    padding = OptionalAttr(I64Pairs)
    select = Body(RETURN)
    scatter = Body(RETURN)

    @property
    def window(self) -> Window:
        return Window.of(len(self.sizes), self.strides, self.padding)

    def verify(self) -> None:
        operand = self.operand.type
        self.check_elements(*self.operand_types)  # C1, C3
        _check_window(self, self.window, self.sizes, operand)  # C4-C8
        self.check_region("select region", self.select, [operand.with_shape(())] * 2, [tensor((), i1)])  # C9
        self.check_reducer("scatter region", self.scatter, [operand])  # C10

    def infer(self, operand: Type, source: Type, init: Type) -> TensorType:
        windows = self.window.count(operand.shape, self.sizes)
        if not compatible_shapes(source, source.with_shape(windows)):  # C2
            raise self.error(f"needs a source with an element for each of its {listed(windows)} windows, not {source}")
        return self.like(self.scatter.yielded[0].type, operand.shape)  # C11, C12

    def execute(self, frame: Frame, *operands: Array) -> Array:
        self.check_sizes(operands)
        operand, source, init = operands
        elements, chosen = operand.reshape(-1), np.full(source.shape, -1)
        places = np.arange(operand.size).reshape(operand.shape)
        for _, candidates in self.window.taps(places, -1, self.sizes) if operand.size else ():
            (keep,) = apply(frame, self.select, [elements[chosen, ...], elements[candidates, ...]])
            chosen = np.where((candidates < 0) | (keep & (chosen >= 0)), chosen, candidates)
        source, init = promoted([source, init], [self.source, self.init], self.scatter)
        result = np.full(operand.size, init)
        combine_at(frame, self.scatter, [result], chosen[chosen >= 0], [source[chosen >= 0]])
        return result.reshape(operand.shape)
