"""Convolution, with its layouts, groups and dilations."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre import Error
from pyre.diagnostics import plural, suggest
from pyre.ir import (
    I64,
    Array,
    Attr,
    Attribute,
    BoolArray,
    DialectAttr,
    I64Array,
    Kind,
    OptionalAttr,
    Pure,
    Record,
    Shape,
    TensorType,
    Type,
)
from pyre.text import AttributeParser, AttributePrinter, Draft, Parser, Printer
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.attributes import Axes, I64List, I64Pairs
from pyre_stablehlo.ops.base import differ
from pyre_stablehlo.ops.constraints import is_quantized, quantized_axis
from pyre_stablehlo.ops.dot import Contraction
from pyre_stablehlo.ops.regions import doubled
from pyre_stablehlo.ops.windows import Window


@dataclass(frozen=True, kw_only=True)
class ConvDimensions:
    """Which dimension of each tensor plays which part."""

    input_batch_dimension: int = 0
    input_feature_dimension: int = 0
    input_spatial_dimensions: Axes = ()
    kernel_input_feature_dimension: int = 0
    kernel_output_feature_dimension: int = 0
    kernel_spatial_dimensions: Axes = ()
    output_batch_dimension: int = 0
    output_feature_dimension: int = 0
    output_spatial_dimensions: Axes = ()

    @staticmethod
    def of(*layouts: Axes) -> ConvDimensions:
        """From the `input`, `kernel` and `output` layouts."""
        values = [value for first, second, *spatial in layouts for value in (first, second, tuple(spatial))]
        return ConvDimensions(**dict(zip(ConvDimensions.__annotations__, values)))  # type: ignore[arg-type]

    @property
    def input(self) -> Axes:
        return self.input_batch_dimension, self.input_feature_dimension, *self.input_spatial_dimensions

    @property
    def kernel(self) -> Axes:
        return (
            self.kernel_input_feature_dimension,
            self.kernel_output_feature_dimension,
            *self.kernel_spatial_dimensions,
        )

    @property
    def output(self) -> Axes:
        return self.output_batch_dimension, self.output_feature_dimension, *self.output_spatial_dimensions


class _ConvNumbers(Kind[ConvDimensions]):
    """`#stablehlo.conv<[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]>`, or `<raw ...>` with each field by name."""

    description = "#stablehlo.conv<...>"
    _raw = Record(
        "stablehlo.conv",
        ConvDimensions,
        **{key: I64List if "spatial" in key else I64 for key in ConvDimensions.__annotations__},
    )

    def decode(self, attribute: Attribute) -> ConvDimensions:
        parser = self.reader(attribute, self._raw.name)
        if parser.accept("raw"):
            return self._raw.decode(DialectAttr(self._raw.name, parser.text[parser.position :]))
        numbers = self.parse(parser)
        if not parser.at_end:
            raise self.mismatch()
        return numbers

    def encode(self, value: ConvDimensions) -> Attribute:
        return DialectAttr(self._raw.name, self.print(AttributePrinter(), value))

    def parse(self, parser: AttributeParser) -> ConvDimensions:
        layouts = []
        for letters, separator in (("bf", "x"), ("io", "->"), ("bf", None)):
            if not parser.at("["):
                raise parser.expected("a layout, such as [b, 0, 1, f]")
            names = re.split(r"\s*,\s*", parser.balanced().strip())
            wanted = [*letters, *map(str, range(len(names) - 2))]
            if sorted(names) != sorted(wanted):
                raise Error(f"expected each of {', '.join(wanted)} once in the layout [{', '.join(names)}]")
            layouts.append(tuple(map(names.index, wanted)))
            if separator:
                parser.expect(separator)
        return ConvDimensions.of(*layouts)

    def print(self, printer: AttributePrinter, value: ConvDimensions) -> str:
        def layout(letters: str, axes: Axes) -> str:
            names = [*letters, *map(str, range(len(axes) - 2))]
            return f"[{', '.join(name for _, name in sorted(zip(axes, names)))}]"

        return f"{layout('bf', value.input)}x{layout('io', value.kernel)}->{layout('bf', value.output)}"


ConvNumbers = _ConvNumbers()
stablehlo.attributes["conv"] = ConvNumbers.decode
_WINDOW_KEYS = {
    "stride": "strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "reversal",
}


class ConvolutionFields(Contraction):
    """What convolution shares with dynamic_conv: all but the padding."""

    numbers = Attr(ConvNumbers, "dimension_numbers")
    strides = OptionalAttr(I64Array, "window_strides")
    lhs_dilation = OptionalAttr(I64Array)
    rhs_dilation = OptionalAttr(I64Array)
    reversal = OptionalAttr(BoolArray, "window_reversal")
    feature_groups = Attr(I64, "feature_group_count")
    batch_groups = Attr(I64, "batch_group_count")

    @property
    def window(self) -> Window:
        rank = len(self.numbers.input_spatial_dimensions)
        return Window.of(
            rank,
            self.strides,
            self.attrs.get("padding") if "padding" in self.schema.attrs else None,
            self.lhs_dilation,
            self.rhs_dilation,
        )

    def verify(self) -> None:
        super().verify()  # C24
        lhs, rhs, numbers = self.lhs.type, self.rhs.type, self.numbers
        if lhs.rank != rhs.rank:  # C1
            raise self.error(f"needs operands of one rank, but has {lhs} and {rhs}")
        for name, axes in (("input", numbers.input), ("kernel", numbers.kernel), ("output", numbers.output)):
            self.check_count(f"its {name} layout", axes, lhs.rank)  # C12, C17, C19
            self.check_axes(f"its {name} layout", axes, lhs.rank)  # C13, C18, C20
        self.window.check(self, lhs.rank - 2)  # C2-C8
        if self.reversal:
            self.check_count("window_reversal", self.reversal, lhs.rank - 2)  # C9
        groups = [self.feature_groups, self.batch_groups]
        self.check_at_least("its feature and batch group counts", groups, 1)  # C21, C22
        if min(groups) > 1:  # C23
            raise self.error(
                f"cannot have both {self.feature_groups} feature groups and {self.batch_groups} batch groups"
            )
        if not is_quantized(rhs) and not all(type.is_float and type.bits == 8 for type in (lhs, rhs)):
            self.check_elements(lhs, rhs)  # C27
        features = (None, numbers.kernel_output_feature_dimension, numbers.output_feature_dimension)
        for type, feature in zip((lhs, rhs, self.declared), features):
            if (axis := quantized_axis(type)) not in (None, feature):  # C29, C30
                raise self.error(f"may quantize only by output feature, not along dimension {axis} of {type}")

    def shape(self, lhs: Type, rhs: Type) -> Shape:
        """The result's batch size, feature count and spatial sizes."""
        batch, features, *spatial = (lhs.shape[axis] for axis in self.numbers.input)
        inputs, outputs, *sizes = (rhs.shape[axis] for axis in self.numbers.kernel)
        for what, size, groups in (
            ("batch", batch, self.batch_groups),  # C10
            ("input features", features, self.feature_groups),  # C11
            ("output features", outputs, self.batch_groups * self.feature_groups),  # C15, C16
        ):
            if size is not None and differ(size % groups, 0):
                raise self.error(f"cannot split its {what} of size {size} into {groups} groups")
        if differ(features and features // self.feature_groups, inputs):  # C14
            groups_text = plural(self.feature_groups, "group")
            raise self.error(f"has {features} input features in {groups_text}, but a kernel for {inputs} in each")
        return batch and batch // self.batch_groups, outputs, *self.window.count(tuple(spatial), tuple(sizes))

    def laid_out(self, shape: Shape) -> TensorType:
        return self.product.with_shape(size for _, size in sorted(zip(self.numbers.output, shape)))  # C25, C26


@stablehlo.op("convolution", Pure)
class Convolution(ConvolutionFields):
    """Slide the kernel `rhs` over `lhs`, and sum the products over the window and the input features."""

    padding = OptionalAttr(I64Pairs)

    def infer(self, lhs: Type, rhs: Type) -> TensorType:
        return self.laid_out(self.shape(lhs, rhs))

    def contract(self, lhs: Array, rhs: Array) -> Array:
        numbers, groups = self.numbers, self.feature_groups * self.batch_groups
        types = self.lhs.type.with_shape(lhs.shape), self.rhs.type.with_shape(rhs.shape)
        batch, outputs, *counts = (size or 0 for size in self.shape(*types))
        lhs = lhs.transpose(*numbers.input[2:], *numbers.input[:2])
        rhs = rhs.transpose(*numbers.kernel[2:], *numbers.kernel[:2])
        rhs = np.flip(rhs, tuple(axis for axis, flipped in enumerate(self.reversal or ()) if flipped))
        *sizes, inputs, _ = rhs.shape

        # Both get the dimensions (spatial..., group, rows, columns), so that each tap is one stack of matrix products.
        if self.batch_groups > 1:
            lhs = lhs.reshape(*lhs.shape[:-2], groups, batch, inputs)
        else:
            lhs = lhs.reshape(*lhs.shape[:-1], groups, inputs).swapaxes(-3, -2)
        rhs = rhs.reshape(*sizes, inputs, groups, outputs // groups).swapaxes(-3, -2)
        dtype = lhs.dtype if self.accumulator.is_integer else doubled(self.accumulator).dtype
        total = np.zeros((*counts, groups, batch, outputs // groups), dtype)
        if math.prod(sizes) <= math.prod(counts):
            for offset, tap in self.window.taps(lhs, 0, sizes):
                total += self.matmul(tap, rhs[offset])
        else:  # as for the gradient of a kernel; the window's dimensions join those that are summed over
            depth = math.prod(sizes) * inputs
            rhs = np.moveaxis(rhs, -3, 0).reshape(groups, depth, outputs // groups)
            for place, patch in self.window.places(lhs, 0, sizes):
                total[place] = self.matmul(np.moveaxis(patch, (-3, -2), (0, 1)).reshape(groups, batch, depth), rhs)
        total = total.swapaxes(-3, -2).reshape(*counts, batch, outputs)
        return total.transpose(np.argsort([*numbers.output[2:], *numbers.output[:2]]))

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        def flag() -> bool:
            return parser.accept("true") or (not parser.accept("false") and parser.integer() != 0)

        def entry() -> None:
            start, key = parser.position, parser.word()
            if key not in _WINDOW_KEYS or _WINDOW_KEYS[key] in draft.fields:
                raise parser.error(f"a window has no field '{key}', or has it twice{suggest(key, _WINDOW_KEYS)}", start)
            parser.expect("=")
            kind: Kind[Any] = I64Pairs if key == "pad" else I64List
            value = parser.delimited("[", flag, "]") if key == "reverse" else kind.parse(parser)
            draft.fields[_WINDOW_KEYS[key]] = value

        draft.operands = parser.delimited("(", parser.operand, ")")
        parser.expect("dim_numbers", "=")
        draft.fields["numbers"] = ConvNumbers.parse(parser)
        parser.expect(",", "window", "=")
        parser.delimited("{", entry, "}")
        parser.attr_dict(draft)
        parser.expect(":")
        parser.signature(draft)

    def print(self, printer: Printer) -> str:
        fields: dict[str, Any] = {key: self.schema.fields[name] for key, name in _WINDOW_KEYS.items()}
        window = ", ".join(
            f"{key} = {field.kind.print(printer, self.attrs[field.key])}"
            for key, field in fields.items()
            if field.key in self.attrs
        )
        attrs = printer.attr_dict(self, "dimension_numbers", *(field.key for field in fields.values()))
        return (
            f"({printer.values(self.operands)}) dim_numbers = {ConvNumbers.print(printer, self.numbers)}, "
            f"window = {{{window}}}{attrs} : {printer.signature(self)}"
        )
