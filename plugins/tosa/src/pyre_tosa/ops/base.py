"""The tosa dialect, and the base classes of its ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, ClassVar

from pyre.interpreter import Frame
from pyre.ir import (
    TOO_MANY_ELEMENTS,
    Array,
    Builder,
    Choice,
    Constraint,
    Dialect,
    Op,
    Shape,
    TensorType,
    Type,
    Value,
    compact,
    compatible,
    i8,
    tensor,
)
from pyre.ir.sizes import agree, at_most, better_known, fits, is_symbolic, largest, limits, quotient
from pyre.text import Draft, Parser, Printer
from pyre_std import numerics
from pyre_tosa.ops.syntax import parse_op, print_op
from pyre_tosa.ops.types import ShapeType, Single, Tensor, number

tosa = Dialect("tosa")
tosa.types["shape"] = ShapeType.parse

# By op name: what turns an older spelling into today's. `pyre_tosa.ops.upgrade` fills it.
UPGRADES: dict[str, Callable[[Draft, Builder], None]] = {}

NanMode = Choice("tosa.nan_mode", "PROPAGATE IGNORE")


class TosaOp(Op):
    """An op with TOSA's syntax."""

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parse_op(parser, draft)

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        if upgrade := UPGRADES.get(cls.name):
            upgrade(draft, build)

    def print(self, printer: Printer) -> str | None:
        return print_op(printer, self)

    def check_axis(self, axis: int, rank: int) -> None:
        if not 0 <= axis < rank:
            raise self.error(f"has the axis {axis}, but its input has rank {rank}")

    def agree(self, what: str, *sizes: int | None) -> int | None:
        """The one size that these all are, as far as they are known."""
        best = reduce(better_known, sizes, None)
        for size in sizes:
            if not agree(best, size):
                raise self.error(f"has operands that differ in {what}: {best} and {size}")
        return best


class ShapeOp(TosaOp):
    """An op that makes a `!tosa.shape`."""

    def sizes(self, *operands: Shape | None) -> Shape:
        """The result, given each shape operand's sizes and each tensor's shape. None is what is not known yet."""
        raise NotImplementedError


def known(value: Value) -> Shape | None:
    """What the types tell: a tensor's shape if it is ranked, or the sizes in a `!tosa.shape`."""
    found: dict[Value, Shape | None] = {}
    pending = [value]
    while pending:
        top = pending[-1]
        op = top.producer(ShapeOp)
        if op is None:
            found[pending.pop()] = top.type.dims if isinstance(top.type, TensorType) else (None,) * top.type.count
        elif missing := [operand for operand in op.operands if operand not in found]:
            pending += missing
        else:
            found[pending.pop()] = op.sizes(*(found[operand] for operand in op.operands))
    return found[value]


class TensorOp(TosaOp):
    """An op that computes tensors of one shape.

    Its shape rule is `shape`, which also checks the operands' sizes: in the verifier, in shape inference and,
    where sizes are dynamic, in the interpreter. The elements of the results are as declared.
    """

    produces: ClassVar[Constraint] = Tensor()
    alike: ClassVar[tuple[str, ...]] = ()  # groups of fields with one element type; "result" is the results

    def shape(self, *operands: Any) -> Shape:
        """The results' shape, given each tensor's shape and the sizes in each `!tosa.shape`."""
        raise NotImplementedError

    def implied_rank(self) -> int | None:
        """The rank that an unranked input must have, where something else tells."""
        return None

    def verify(self) -> None:
        for result in self.results:
            if not self.produces.accepts(result.type):
                raise self.error(f"needs its result to be {self.produces.description}, not {result.type}")
        for value in (*self.operands, *self.results):
            if isinstance(value.type, TensorType) and not all(fits(1, size) for size in value.type.dims or ()):
                raise self.error(f"has the type {value.type}, but no dimension of a TOSA tensor is 0")
        for group in self.alike:
            (first, model), *others = [(name, value) for name in group.split() for value in self._named(name)]
            for name, value in others:
                if number(value.type) is not number(model.type):
                    raise self.error(
                        f"needs '{first}' and '{name}' to have one element type, "
                        f"not {model.type.element} and {value.type.element}"
                    )

    def _named(self, name: str) -> Sequence[Value]:
        found = self.results if name == "result" else getattr(self, name)
        return [found] if isinstance(found, Value) else found

    def check_zero_point(self, name: str) -> None:
        """Only 8-bit integers have zero points."""
        point: Value = getattr(self, name)
        element, given = number(point.type), point.constant
        if given is not None and compact(given).any() and not (element.is_integer and element.bits == i8.bits):
            raise self.error(f"has {name} {given.flat[0]}, but the zero point of {element} must be 0", point)

    def infer(self, *operands: Type) -> list[Type]:
        shapes = [t.dims if isinstance(t, TensorType) else known(value) for value, t in zip(self.operands, operands)]
        shape = self._checked_shape(shapes)
        return [TensorType(shape, type.element) for type in self.result_types or operands[:1]]

    def _checked_shape(self, shapes: list[Shape | None]) -> Shape | None:
        fields = self.schema.operands
        for i, given in enumerate(shapes):
            field = fields[min(i, len(fields) - 1)]
            rank = field.constraint.rank if isinstance(field.constraint, Tensor) else None
            if given is None:
                rank = self.implied_rank() if rank is None else rank
                shapes[i] = None if rank is None else (None,) * rank
            elif rank is not None and len(given) != rank:
                raise self.error(f"needs '{field.name}' to have rank {rank}, not {len(given)}")
            elif isinstance(field.constraint, Single) and not agree(given[0], 1):
                raise self.error(f"needs '{field.name}' to have 1 element, not {given[0]}", self.operands[i])
        if None in shapes:
            return None
        shape = self.shape(*shapes)
        if math.prod(map(least, shape)) >= TOO_MANY_ELEMENTS:
            raise self.error(f"gives {show(shape)} elements, but a tensor must have fewer than 2^56")
        return shape

    def execute(self, frame: Frame, *operands: Array) -> Any:
        if not all(isinstance(type, TensorType) and type.static for type in self.operand_types):
            self._check_running(operands)
        return self.evaluate(*operands)

    def _check_running(self, operands: Sequence[Array]) -> None:
        """What the verifier could not check without the sizes."""
        shapes: list[Shape | None] = []
        for type, array in zip(self.operand_types, operands):
            if isinstance(type, TensorType) and array.size == 0:
                raise self.error(f"got a tensor of shape {show(array.shape)}, but no dimension of a TOSA tensor is 0")
            shapes.append(array.shape if isinstance(type, TensorType) else tuple(array.tolist()))
        shape = self._checked_shape(shapes)
        for declared in self.result_types:
            if not compatible(declared, found := tensor(shape or (), declared.element)):
                raise self.error(f"declares its result as {declared}, but its operands give {found}")

    @property
    def element(self) -> Type:
        """The type of the results' numbers."""
        return number(self.results[0].type)

    def convert(self, array: Array) -> Array:
        """`array` with the results' elements: floats round once, and integers wrap."""
        return numerics.convert(array, self.element)


def is_dynamic(size: int | None) -> bool:
    return size is None or is_symbolic(size)


def least(size: int | None) -> int:
    """The least that the size of a tensor may turn out to be."""
    return 1 if size is None else int(max(limits(size)[0], 1))


def divided(size: int, divisor: int) -> int:
    """Rounded down, for a divisor that the op needs to be positive."""
    exact = quotient(size, divisor)
    return size // (divisor if at_most(0, divisor) else largest(divisor, 1)) if exact is None else exact


def show(shape: Shape) -> str:
    """`2x?x3`"""
    return "x".join("?" if size is None else str(size) for size in shape) or "a scalar"
