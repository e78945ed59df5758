"""The general matrix product."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from pyre.ir import (
    I64,
    Array,
    Attr,
    Bool,
    ComplexType,
    DialectAttr,
    Operand,
    OptionalAttr,
    Pure,
    Record,
    TensorType,
    Type,
    TypeAttr,
    f32,
    f64,
    i8,
)
from pyre.text import Draft, Parser, Printer
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.attributes import Axes, I64List, Precisions
from pyre_stablehlo.ops.base import Arithmetic, differ, expressed
from pyre_stablehlo.ops.constraints import Tensor, is_quantized
from pyre_stablehlo.ops.regions import doubled
from pyre_std.numerics import convert

_PIECE = 1 << 22  # elements of the operands that the interpreter widens at a time


@dataclass(frozen=True)
class DotDimensions:
    lhs_batching_dimensions: Axes = ()
    rhs_batching_dimensions: Axes = ()
    lhs_contracting_dimensions: Axes = ()
    rhs_contracting_dimensions: Axes = ()

    @property
    def batching(self) -> tuple[Axes, Axes]:
        return self.lhs_batching_dimensions, self.rhs_batching_dimensions

    @property
    def contracting(self) -> tuple[Axes, Axes]:
        return self.lhs_contracting_dimensions, self.rhs_contracting_dimensions

    def free(self, side: int, rank: int) -> Axes:
        """The other dimensions of the left (0) or the right (1) operand."""
        return tuple(axis for axis in range(rank) if axis not in self.batching[side] + self.contracting[side])


@dataclass(frozen=True)
class Algorithm:
    """The least precision that the program asks for. Pyre never computes with less than its operands have."""

    lhs_precision_type: Type
    rhs_precision_type: Type
    accumulation_type: Type
    lhs_component_count: int
    rhs_component_count: int
    num_primitive_operations: int
    allow_imprecise_accumulation: bool


_TYPES = ("lhs_precision_type", "rhs_precision_type", "accumulation_type")
_COUNTS = ("lhs_component_count", "rhs_component_count", "num_primitive_operations")
DotNumbers = Record("stablehlo.dot", DotDimensions, **dict.fromkeys(DotDimensions.__annotations__, I64List))
_Algorithm = Record(
    "stablehlo.dot_algorithm",
    Algorithm,
    **dict.fromkeys(_TYPES, TypeAttr),
    **dict.fromkeys(_COUNTS, I64),
    allow_imprecise_accumulation=Bool,
)
stablehlo.attributes |= {"dot": DotNumbers.decode, "dot_algorithm": _Algorithm.decode}


class Contraction(Arithmetic):
    """An op whose result's elements are sums of products of an element of `lhs` and one of `rhs`."""

    lhs = Operand(Tensor)
    rhs = Operand(Tensor)
    precision = OptionalAttr(Precisions, "precision_config")

    def verify(self) -> None:
        if len(self.precision or ()) > 2:
            raise self.error(f"has {len(self.precision or ())} values in precision_config, but 2 operands")
        lhs, rhs, result = self.lhs.type, self.rhs.type, self.declared
        if any(map(is_quantized, (lhs, rhs, result))):
            if not is_quantized(rhs) or is_quantized(lhs) != is_quantized(result):
                raise self.error(f"needs all or only its rhs to be quantized, but makes {result} of {lhs} and {rhs}")
            if not expressed(lhs) is expressed(rhs) is expressed(result):
                raise self.error(f"needs {lhs}, {rhs} and {result} to stand for one float type")

    @property
    def product(self) -> Type:
        """The type of the result's elements, which may be wider than the operands'."""
        return (self.declared if self.results else self.lhs.type).element

    @property
    def accumulator(self) -> Type:
        """The type in which products are made and summed. The sum is then converted, once."""
        types = [expressed(type) for type in (self.lhs.type, self.rhs.type, self.product)]
        parts = [type.part if isinstance(type, ComplexType) else type for type in types]
        if not any(part.is_float for part in parts):
            return self.product
        real = f64 if f64 in parts else f32
        return ComplexType(real) if parts != types else real

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        wide = self.accumulator
        if (
            wide.is_integer and 1 < wide.bits < 8
        ):  # numpy multiplies no matrices of these, and wrapping once is the same
            wide = i8
        return convert(self.contract(convert(lhs, wide), convert(rhs, wide)), expressed(self.product))

    def contract(self, lhs: Array, rhs: Array) -> Array:
        raise NotImplementedError

    def matmul(self, lhs: Array, rhs: Array) -> Array:
        """`lhs @ rhs` for stacks of matrices. Floats are summed in double precision, since BLAS lets sums drift."""
        if self.accumulator.is_integer:
            return lhs @ rhs
        depth, dtype = lhs.shape[-1], doubled(self.accumulator).dtype
        step = max(_PIECE * depth // (lhs.size + rhs.size + 1), 256)
        pieces = (slice(start, start + step) for start in range(0, depth or 1, step))
        return reduce(np.add, (lhs[..., k].astype(dtype) @ rhs[..., k, :].astype(dtype) for k in pieces))


@stablehlo.op("dot_general", Pure)
class DotGeneral(Contraction):
    """Sum products over the contracting dimensions. The result has the batching ones, then each operand's others."""

    numbers = Attr(DotNumbers, "dot_dimension_numbers")
    algorithm = OptionalAttr(_Algorithm)

    def verify(self) -> None:
        super().verify()  # C11
        batching, contracting = self.numbers.batching, self.numbers.contracting
        self.check_count("rhs_batching_dimensions", batching[1], len(batching[0]))  # C1
        self.check_count("rhs_contracting_dimensions", contracting[1], len(contracting[0]))  # C2
        for side, name in enumerate(("lhs", "rhs")):
            axes, rank = batching[side] + contracting[side], self.operands[side].type.rank
            self.check_axes(f"the batching and contracting dimensions of {name}", axes, rank)  # C3-C8
        if self.algorithm:
            if set(self.precision or ()) - {"DEFAULT"}:  # C21
                raise self.error(
                    f"has an algorithm, so its precision must be DEFAULT, not {list(self.precision or ())}"
                )
            counts = [getattr(self.algorithm, key) for key in _COUNTS]
            self.check_at_least("its algorithm's counts", counts, 1)  # C22-C24
            for key in _TYPES:
                if not (type := getattr(self.algorithm, key)).is_float or isinstance(type, TensorType):
                    raise self.error(f"needs its algorithm's {key} to be a float type, not {type}")

    def infer(self, lhs: Type, rhs: Type) -> TensorType:
        numbers = self.numbers
        for left, right in (*zip(*numbers.batching), *zip(*numbers.contracting)):
            if differ(lhs.shape[left], rhs.shape[right]):  # C9, C10
                raise self.error(
                    f"pairs dimension {left} of {lhs}, of size {lhs.shape[left]}, "
                    f"with dimension {right} of {rhs}, of size {rhs.shape[right]}"
                )
        shape = [
            rhs.shape[right] if lhs.shape[left] is None else lhs.shape[left] for left, right in zip(*numbers.batching)
        ]
        for side, type in enumerate((lhs, rhs)):
            shape += [type.shape[axis] for axis in numbers.free(side, type.rank)]
        return self.product.with_shape(shape)  # C12

    def contract(self, lhs: Array, rhs: Array) -> Array:
        numbers, matrices = self.numbers, []
        shape = [lhs.shape[axis] for axis in numbers.lhs_batching_dimensions]
        for side, array in enumerate((lhs, rhs)):
            groups = numbers.batching[side], numbers.free(side, array.ndim), numbers.contracting[side]
            sizes = [[array.shape[axis] for axis in group] for group in groups]
            matrices.append(array.transpose(sum(groups, ())).reshape([math.prod(group) for group in sizes]))
            shape += sizes[1]
        return self.matmul(matrices[0], matrices[1].swapaxes(1, 2)).reshape(shape)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        def pair(keyword: str) -> tuple[Axes, Axes]:
            parser.expect(keyword, "=")
            left = I64List.parse(parser)
            parser.expect("x")
            return left, I64List.parse(parser)

        draft.operands = parser.operands()
        parser.expect(",")
        batching: tuple[Axes, Axes] = (), ()
        if parser.at("batching_dims"):
            batching = pair("batching_dims")
            parser.expect(",")
        draft.fields["numbers"] = DotDimensions(*batching, *pair("contracting_dims"))
        while parser.accept(","):
            if parser.accept("algorithm"):
                parser.expect("=")
                draft.attrs["algorithm"] = DialectAttr(_Algorithm.name, parser.balanced())
            else:
                parser.expect("precision", "=")
                draft.fields["precision"] = Precisions.parse(parser)
        parser.attr_dict(draft)
        parser.expect(":")
        parser.signature(draft)

    def print(self, printer: Printer) -> str:
        def pair(keyword: str, axes: tuple[Axes, Axes]) -> str:
            return f", {keyword} = {list(axes[0])} x {list(axes[1])}"

        text = f" {printer.values(self.operands)}"
        if self.numbers.lhs_batching_dimensions:
            text += pair("batching_dims", self.numbers.batching)
        text += pair("contracting_dims", self.numbers.contracting)
        if self.precision:
            text += f", precision = {Precisions.print(printer, self.precision)}"
        if self.algorithm:
            text += f", algorithm = <{_Algorithm.encode(self.algorithm).body}>"
        return f"{text}{printer.attr_dict(self, *self.schema.attrs)} : {printer.signature(self)}"
