"""TOSA's shape type, and the constraints on the types of its operands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pyre import Error
from pyre.ir import Constraint, FloatType, IntegerType, Shape, TensorType, Type, index
from pyre.text import AttributeParser

_LONGEST_SHAPE = 1 << 10
_INTEGER_WIDTHS = (1, 4, 8, 16, 32, 48, 64)


class ShapeType(Type):
    """`!tosa.shape<length>`: a list of sizes. It is held, and folded, as a vector of `index`."""

    length: int

    def __str__(self) -> str:
        return f"!tosa.shape<{self.length}>"

    @property
    def element(self) -> Type:
        return index

    @property
    def shape(self) -> Shape:
        return (self.length,)

    @staticmethod
    def parse(parser: AttributeParser) -> ShapeType:
        parser.expect("<")
        length = parser.integer()
        parser.expect(">")
        if not 0 <= length <= _LONGEST_SHAPE:
            raise Error(f"a !tosa.shape holds from 0 to {_LONGEST_SHAPE} sizes, not {length}")
        return ShapeType(length)


def number(type: Type) -> Type:
    """The type of the elements. TOSA computes on a quantized type's stored integers, and ignores its scale."""
    stored: Type = getattr(type.element, "storage", type.element)
    return stored


def _is_float(element: Type) -> bool:
    return isinstance(element, FloatType) and element.name not in ("tf32", "f80", "f128")


def _is_bits(element: Type) -> bool:
    return isinstance(element, IntegerType) and element.width in _INTEGER_WIDTHS


def _is_integer(element: Type) -> bool:
    return _is_bits(element) and element.bits > 1


@dataclass(frozen=True)
class Elements:
    """A set of element types. It is wider than any profile's, since `tosa-validate` checks those."""

    description: str
    accepts: Callable[[Type], bool]

    @staticmethod
    def only(*types: Type) -> Elements:
        return Elements(" or ".join(map(str, types)), lambda element: element in types)


ANY = Elements("numbers or booleans", lambda element: _is_bits(element) or _is_float(element))
NUMBER = Elements("numbers", lambda element: _is_integer(element) or _is_float(element))
BITS = Elements("integers or booleans", _is_bits)
INTEGER = Elements("integers", _is_integer)
FLOAT = Elements("floats", _is_float)
BOOL = Elements("booleans", lambda element: element.is_bool)


class Tensor(Constraint):
    """A tensor of these elements, and of this rank unless its own is unknown."""

    def __init__(self, elements: Elements = ANY, rank: int | None = None) -> None:
        def accepts(type: Type) -> bool:
            fits = isinstance(type, TensorType) and (rank is None or not type.ranked or type.rank == rank)
            return fits and elements.accepts(number(type))

        super().__init__(f"a {'' if rank is None else f'rank-{rank} '}tensor of {elements.description}", accepts)
        self.rank = rank


class Single(Tensor):
    """A tensor of shape [1]: how TOSA passes one number, such as a zero point."""

    def __init__(self, elements: Elements = ANY) -> None:
        super().__init__(elements, 1)


def Sizes(length: int | None = None) -> Constraint:
    """A `!tosa.shape`, of this length if one is given."""
    return Constraint(
        "a !tosa.shape" if length is None else str(ShapeType(length)),
        lambda type: isinstance(type, ShapeType) and length in (None, type.length),
    )
