"""Named ops whose loops are all parallel: arithmetic, copies, transposes and broadcasts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from pyre.ir import AffineMap, Attr, Builder, Choice, DialectAttr, I64Array, TensorType, Value
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects.linalg.base import OneOutput, linalg, parse_ins_outs, print_ins_outs
from pyre_std.dialects.linalg.contractions import CastKind, Maps
from pyre_std.dialects.linalg.named import Named, cast
from pyre_std.dialects.syntax import same_types
from pyre_std.scalar import Scalar


def _math(name: str) -> Callable[..., Scalar]:
    return lambda x, *others: x.math(name, *others)


def _unsigned(function: Callable[[Scalar, Scalar], Scalar]) -> Callable[..., Scalar]:
    return lambda x, y: function(x.unsigned(), y.unsigned()).bitcast(x.type) if x.type.is_integer else function(x, y)


FUNCTIONS: dict[str, tuple[int, bool, Callable[..., Scalar]]] = {  # the arity, whether it needs floats, the function
    **{
        name: (1, True, _math(name))
        for name in ("exp", "log", "ceil", "floor", "round", "sqrt", "rsqrt", "tanh", "erf")
    },
    "abs": (1, True, Scalar.__abs__),
    "negf": (1, True, Scalar.__neg__),
    "reciprocal": (1, True, lambda x: 1 / x),
    "square": (1, True, lambda x: x * x),
    "add": (2, False, Scalar.__add__),
    "sub": (2, False, Scalar.__sub__),
    "mul": (2, False, Scalar.__mul__),
    "div": (2, False, Scalar.__truediv__),
    "div_unsigned": (2, False, _unsigned(Scalar.__truediv__)),
    "max_signed": (2, False, Scalar.maximum),
    "min_signed": (2, False, Scalar.minimum),
    "max_unsigned": (2, False, _unsigned(Scalar.maximum)),
    "min_unsigned": (2, False, _unsigned(Scalar.minimum)),
    "powf": (2, True, _math("powf")),
    "select": (3, False, Scalar.select),
}


def _pointwise_maps(operands: Sequence[Value]) -> tuple[AffineMap, ...]:
    rank = operands[-1].type.rank if operands else 0
    return tuple(
        AffineMap.identity(rank) if isinstance(value.type, TensorType) else AffineMap(rank, ()) for value in operands
    )


class Pointwise(Named):
    """Each input has the output's shape, or is a scalar."""

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return _pointwise_maps(self.operands)


@linalg.op("copy")
class Copy(Pointwise):
    """The input, converted to the output's element type."""

    cast_kind = Attr(CastKind, "cast", default="cast_signed")

    def element(self, *arguments: Scalar) -> Scalar:
        return cast(arguments[0], arguments[1].type, self.cast_kind == "cast_unsigned")


class Arithmetic(Pointwise):
    """One function of the inputs' elements, which have the output's type."""

    kind: Any

    @property
    def arity(self) -> int:
        return FUNCTIONS[self.kind][0]

    def check_attributes(self) -> None:
        element = self.outputs[0].type.element
        if FUNCTIONS[self.kind][1] and not element.is_float:
            raise self.error(f"needs floats, not {element}")
        for i, value in enumerate(self.inputs):
            if not (value.type.is_bool if (self.kind, i) == ("select", 0) else value.type.element is element):
                raise self.error(f"cannot take {value.type} as input {i} for a result of {element}", value)

    def element(self, *arguments: Scalar) -> Scalar:
        return FUNCTIONS[self.kind][2](*arguments[:-1])


for kind in FUNCTIONS:
    if kind not in ("max_unsigned", "min_unsigned"):
        linalg.define(kind.removesuffix("_signed"), Arithmetic, kind=kind)


@linalg.op("elementwise")
class Elementwise(Arithmetic):
    """The function that `kind` names. `indexing_maps` may transpose or broadcast the inputs."""

    kind = Attr(Choice("linalg.elementwise_kind", " ".join(FUNCTIONS)))
    maps = Attr(Maps, "indexing_maps")

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        super().upgrade(draft, build)
        draft.attrs.setdefault("indexing_maps", _pointwise_maps(draft.operands))

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parser.expect("kind", "=")
        draft.attrs["kind"] = parser.attribute()
        if parser.accept("indexing_maps"):
            parser.expect("=")
            draft.attrs["indexing_maps"] = parser.attribute()
        super().parse(parser, draft)

    def print_head(self, printer: Printer) -> str:
        maps = f" indexing_maps={Maps.print(printer, self.maps)}" if self.maps != _pointwise_maps(self.operands) else ""
        return f" kind=#linalg.elementwise_kind<{self.kind}>{maps}{printer.attr_dict(self, *self.schema.attrs)}"


class OlderElementwise(Named):
    """Before MLIR 21. Read as `linalg.elementwise`."""

    default: ClassVar[str]

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        function = draft.attrs.pop("fun", None)
        draft.kind = Elementwise
        draft.attrs["kind"] = function.body if isinstance(function, DialectAttr) else cls.default
        Elementwise.upgrade(draft, build)


linalg.define("elemwise_unary", OlderElementwise, default="exp")
linalg.define("elemwise_binary", OlderElementwise, default="add")


class Rearranging(Named, OneOutput):
    """Copies its input along other axes. `keyword` names the attribute that lists them."""

    keyword: ClassVar[str]

    def element(self, *arguments: Scalar) -> Scalar:
        return arguments[0]

    def check_attributes(self) -> None:
        source, output = self.operand_types
        axes = self.attrs[self.keyword]
        if not isinstance(source, TensorType) or source.element is not output.element:
            raise self.error(f"cannot turn {source} into {output}")
        if len(set(axes) & set(range(output.rank))) != len(axes):
            raise self.error(f"needs different dimensions below {output.rank}, not {list(axes)}")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parse_ins_outs(parser, draft)
        parser.expect(cls.keyword, "=")
        draft.fields[cls.keyword] = I64Array.parse(parser)
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str | None:
        if not same_types(self.results, self.outputs):
            return None
        axes = f" {self.keyword} = {list(self.attrs[self.keyword])}{printer.attr_dict(self, self.keyword)}"
        return print_ins_outs(printer, self.inputs, self.outputs) + axes


@linalg.op("transpose")
class Transpose(Rearranging):
    """As `np.transpose`."""

    permutation = Attr(I64Array)
    keyword = "permutation"

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        rank = self.outputs[0].type.rank
        if len(self.permutation) != rank:
            raise self.error(f"needs a permutation of {rank} dimensions, not {list(self.permutation)}")
        return AffineMap.select(rank, map(self.permutation.index, range(rank))), AffineMap.identity(rank)


@linalg.op("broadcast")
class Broadcast(Rearranging):
    """The input, repeated along the output's `dimensions`."""

    dimensions = Attr(I64Array)
    keyword = "dimensions"

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        rank = self.outputs[0].type.rank
        kept = [axis for axis in range(rank) if axis not in self.dimensions]
        return AffineMap.select(rank, kept), AffineMap.identity(rank)
