"""What the ops of StableHLO have in common. Comments such as `# C1` cite the specification's constraints."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Sized
from typing import Any

from pyre.diagnostics import plural
from pyre.interpreter import Frame
from pyre.ir import (
    Array,
    Attribute,
    Builder,
    DialectAttr,
    Op,
    Operands,
    Region,
    Shape,
    TensorType,
    Terminator,
    Type,
    compatible,
    compatible_shapes,
    refined,
    tensor,
)
from pyre.ir.sizes import agree, fits
from pyre.text import Draft
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.bounds import check_bounds, largest
from pyre_stablehlo.ops.constraints import Tensor, baseline, category, is_quantized, quantized_axis

RETURN = "stablehlo.return"


def listed(items: Iterable[object]) -> str:
    """Types or sizes, for a message."""
    return f"({', '.join('?' if item is None else str(item) for item in items)})"


def differ(a: int | None, b: int | None) -> bool:
    """Whether two sizes are known to be unequal. Symbolic ones are assumed not to be."""
    return not agree(a, b)


class HloOp(Op):
    """An op with the checks that the specification's constraints are made of.

    `verify` checks attributes and regions. What depends on the operands' sizes is checked in `infer`,
    which the interpreter asks again once it knows the dynamic ones.
    """

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        for key, attribute in draft.attrs.items():
            if key in cls.schema.attrs:
                draft.attrs[key] = _respelled(attribute)

    def verify_encodings(self) -> None:
        check_bounds(self)

    def execute(self, frame: Frame, *operands: Array) -> Any:
        self.check_sizes(operands)
        return self.evaluate(*operands)

    def check_sizes(self, arrays: Sequence[Array]) -> None:
        """Apply the shape rule to the sizes that dynamic dimensions turn out to have."""
        if not all(value.type.static for value in self.operands):
            self.infer(*(value.type.with_shape(array.shape) for value, array in zip(self.operands, arrays)))

    @property
    def declared(self) -> Type:
        """The result's type, for an op whose operands do not tell all of it."""
        if not Tensor.accepts(self.result.type):
            raise self.error(f"needs its result to be {Tensor.description}, not {self.result.type}")
        return self.result.type

    @property
    def declared_static(self) -> Type:
        if not self.declared.sized:
            raise self.error(f"needs its result to have a static shape, not {self.declared}")
        return self.declared

    def like(self, type: Type, shape: Iterable[int | None] | None = None, result: int = 0) -> TensorType:
        """A result type with the elements of `type`, or with the declared ones if they are as good."""
        element = type.element
        if is_quantized(element) and result < len(self.results):
            declared = self.results[result].type
            element = declared.element if self.comparable(declared) == self.comparable(element) else element
        return tensor(type.shape if shape is None else shape, element)

    def comparable(self, type: Type) -> object:
        """What must agree between element types. The axis of a quantized one may move with the elements."""
        return type.element if quantized_axis(type) is None else (baseline(type), "per axis")

    def common_shape(self, *types: Type) -> Shape:
        """All that is known of the shape that these operands must share."""
        merged = types[0]
        for type in types[1:]:
            if type is not merged:
                if not compatible_shapes(merged, type):
                    raise self.error(f"needs operands of one shape, but has {merged} and {type}")
                merged = refined(merged, type)
        for type in (type for type in types if not type.sized):
            if not all(map(fits, merged.shape, largest(type))):
                raise self.error(
                    f"needs operands of one shape, but {listed(merged.shape)} is past the bounds of {type}"
                )
        return merged.shape

    def check_elements(self, first: Type, *others: Type) -> None:
        for other in others:
            if other.element is not first.element and self.comparable(other) != self.comparable(first):
                raise self.error(f"needs one element type, but has {first.element} and {other.element}")

    def check_count(self, name: str, values: Sized, count: int) -> None:
        if differ(len(values), count):
            raise self.error(f"needs {plural(count, 'value')} in {name}, not {len(values)}")

    def check_axis(self, name: str, axis: int, rank: int) -> None:
        if not 0 <= axis < rank:
            raise self.error(f"has {axis} in {name}, which is not a dimension of a tensor of rank {rank}")

    def check_axes(self, name: str, axes: Sequence[int], rank: int) -> None:
        """Check that `axes` are distinct dimensions of a tensor of this rank."""
        for axis in axes:
            self.check_axis(name, axis, rank)
        if len(set(axes)) != len(axes):
            raise self.error(f"repeats a dimension in {name}: {list(axes)}")

    def check_at_least(self, name: str, values: Sequence[int], least: int) -> None:
        if not all(fits(least, value) for value in values):
            raise self.error(f"needs {name} to be at least {least}, not {list(values)}")

    def check_region(self, name: str, region: Region, takes: Sequence[Type], gives: Sequence[Type]) -> None:
        """Check the types of a region's arguments and of what it returns."""
        for verb, values, wanted in (("take", region.arguments, takes), ("return", region.yielded, gives)):
            found = [value.type for value in values]
            if len(found) != len(wanted) or not all(map(interchangeable, found, wanted)):
                raise self.error(f"needs its {name} to {verb} {listed(wanted)}, not {listed(found)}")

    def check_reducer(self, name: str, region: Region, inputs: Sequence[Type]) -> list[Type]:
        """Check a region that combines two elements of each input. Return its element types, which may be wider."""
        if len(region.arguments) != 2 * len(inputs):
            raise self.error(f"needs its {name} to take {2 * len(inputs)} arguments, not {len(region.arguments)}")
        elements = [value.type.element for value in region.arguments[: len(inputs)]]
        scalars = [tensor((), element) for element in elements]
        self.check_region(name, region, scalars * 2, scalars)
        for type, element in zip(inputs, elements):
            if not _promotable(type.element, element):
                raise self.error(f"has {type.element} elements, which do not widen to the {element} of its {name}")
        return elements


class Arithmetic(HloOp):
    """An op that computes with the floats that quantized elements stand for, and quantizes its result."""

    def comparable(self, type: Type) -> object:
        return baseline(type)

    def execute(self, frame: Frame, *operands: Array) -> Any:
        self.check_sizes(operands)
        result = self.evaluate(*(dequantized(array, value.type) for array, value in zip(operands, self.operands)))
        return quantized(result, self.result.type)


def expressed(type: Type) -> Type:
    """The type of the numbers that the elements stand for."""
    return getattr(type.element, "expressed", type.element)


def stored(type: Type) -> Type:
    """The type of the numbers that hold the elements."""
    return getattr(type.element, "storage", type.element)


def dequantized(array: Array, type: Type) -> Array:
    return type.element.dequantize(array) if is_quantized(type) else array  # type: ignore[attr-defined]


def quantized(array: Array, type: Type) -> Array:
    return type.element.quantize(array) if is_quantized(type) else array  # type: ignore[attr-defined]


def interchangeable(a: Type, b: Type) -> bool:
    """Whether the types differ only in how much of the shape they know, and in quantization parameters."""
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        return baseline(a) == baseline(b) and compatible_shapes(a, b)
    return compatible(a, b)


def _promotable(source: Type, target: Type) -> bool:
    families = [(category(type) or "").removeprefix("un") for type in (source, target)]
    if families == ["quantized"] * 2 and expressed(source) is expressed(target):
        return stored(source).bits <= stored(target).bits
    return families[0] == families[1] != "quantized" and source.bits <= target.bits


def _respelled(attribute: Attribute) -> Attribute:
    """`attribute`, with `#mhlo` as `#stablehlo`."""
    if isinstance(attribute, tuple):
        return tuple(map(_respelled, attribute))
    if isinstance(attribute, DialectAttr) and attribute.name.startswith("mhlo"):
        body = attribute.body and attribute.body.replace("#mhlo", "#stablehlo")
        return DialectAttr(attribute.name.replace("mhlo", "stablehlo", 1), body)
    return attribute


@stablehlo.op("return", Terminator)
class Return(Op):
    """End a region with its results."""

    values = Operands()
    result_count = 0
    syntax = "$values attr-dict {{ : type($values) }}"
