"""The linalg ops that are more than one loop nest: `softmax`, `pack` and `unpack`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyre.ir import (
    I64,
    Array,
    Attr,
    I64Array,
    NoFold,
    Op,
    Operand,
    Operands,
    OptionalOperand,
    Pure,
    RankedTensor,
    Shape,
    Type,
    compatible,
)
from pyre.ir.sizes import agree, ceiling, fits, is_symbolic, largest
from pyre.text import Draft, Parser, Printer
from pyre_std import numerics
from pyre_std.dialects.checks import IndexValue
from pyre_std.dialects.linalg.base import linalg
from pyre_std.dialects.mixed import Mixed, check_mixed, merge, parse_mixed, print_mixed
from pyre_std.dialects.size import known_size
from pyre_std.dialects.syntax import parse_type_of, same_types


@linalg.op("softmax", Pure, NoFold)
class Softmax(Op):
    """exp(x - max(x)), divided by its sum, along one dimension. Narrow floats are computed in f32."""

    source = Operand(RankedTensor)
    output = Operand(RankedTensor)
    dimension = Attr(I64)
    syntax = (
        "attr-dict dimension($dimension) ins($source : type($source)) outs($output : type($output)) -> type($result)"
    )

    def infer(self, source: Type, output: Type) -> Type:
        if not source.is_float or not compatible(source, output):
            raise self.error(f"needs floats of one type and shape, but has {source} and {output}")
        if not 0 <= self.dimension < source.rank:
            raise self.error(f"works along dimension {self.dimension}, which {source} lacks")
        return output

    def evaluate(self, source: Array, output: Array) -> Array:
        x = source.astype(np.float64)
        powers = np.exp(x - x.max(self.dimension, keepdims=True, initial=-np.inf))
        return numerics.round_to(powers / powers.sum(self.dimension, keepdims=True), source.dtype)


class Relayout(Op):
    """Goes between a plain tensor and a packed one.

    Each dimension of `inner_dims` is cut into tiles. The packed tensor has the plain one's dimensions, counted in
    tiles and permuted by `outer_order`, and then the dimensions inside a tile.
    """

    outer_order = Attr(I64Array, "outer_dims_perm", default=())
    inner_dims = Attr(I64Array, "inner_dims_pos")
    static_tiles = Attr(I64Array, "static_inner_tiles")
    source: Any
    dest: Any
    dynamic_tiles: Any
    traits = frozenset({Pure, NoFold})

    @property
    def tiles(self) -> tuple[Mixed, ...]:
        return merge(self.static_tiles, self.dynamic_tiles)

    def check_layout(self, plain: Shape, packed: Shape, tiles: Sequence[int | None]) -> None:
        rank, order = len(plain), self.outer_order or range(len(plain))
        if sorted(order) != list(range(rank)) or len(set(self.inner_dims) & set(order)) != len(self.inner_dims):
            raise self.error(f"cannot tile {list(self.inner_dims)} and order {list(order)} of {rank} dimensions")
        if not all(fits(1, tile) for tile in tiles):
            raise self.error(f"needs positive tiles, not {list(tiles)}")
        tile_of = {axis: tile and largest(tile, 1) for axis, tile in zip(self.inner_dims, tiles)}
        pairs = [(plain[axis], tile_of.get(axis, 1)) for axis in order]
        wanted = [*(None if size is None or tile is None else ceiling(size, tile) for size, tile in pairs), *tiles]
        if not compatible(self.dest.type.with_shape(packed), self.dest.type.with_shape(wanted)):
            raise self.error(f"packs the shape {list(plain)} into {wanted}, not {list(packed)}".replace("None", "?"))
        padded = not isinstance(self, Pack) or self.padding
        if not padded and not all(agree(size % tile, 0) for size, tile in pairs if size and tile):
            raise self.error(f"needs a padding value to cut the shape {list(plain)} into tiles of {list(tiles)}")

    def verify(self) -> None:
        check_mixed(self, "tiles", self.static_tiles, self.dynamic_tiles, len(self.inner_dims))
        if any(
            value.type.element is not self.dest.type.element
            for value in self.operands[: -len(self.dynamic_tiles) or None]
        ):
            raise self.error(f"needs one element type, but has ({', '.join(map(str, self.operand_types))})")
        plain, packed = (self.source, self.dest) if isinstance(self, Pack) else (self.dest, self.source)
        tiles = [size if is_symbolic(size := known_size(tile)) or tile is size else None for tile in self.tiles]
        self.check_layout(plain.type.shape, packed.type.shape, tiles)

    def infer(self, source: Type, dest: Type, *others: Type) -> Type:
        return dest

    def arrangement(self, packed: Sequence[int]) -> tuple[list[int], list[int], list[int]]:
        """The plain shape in whole tiles; that shape with its dimensions split; the transposition that packs it."""
        rank = len(packed) - len(self.inner_dims)
        outer = list(self.outer_order or range(rank))
        groups = [[outer.index(axis)] for axis in range(rank)]
        for position, axis in enumerate(self.inner_dims, rank):
            groups[axis].append(position)
        order = [position for group in groups for position in group]
        whole = [math.prod(packed[position] for position in group) for group in groups]
        return whole, [packed[position] for position in order], [*map(order.index, range(len(order)))]

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        source, padding = parser.operand(), []
        if cls is Pack and parser.accept("padding_value"):
            parser.expect("(")
            padding = parser.typed_operands()
            parser.expect(")")
        if parser.accept("outer_dims_perm"):
            parser.expect("=")
            draft.fields["outer_order"] = I64Array.parse(parser)
        parser.expect("inner_dims_pos", "=")
        draft.fields["inner_dims"] = I64Array.parse(parser)
        parser.expect("inner_tiles", "=")
        draft.fields["static_tiles"], tiles = parse_mixed(parser)
        parser.expect("into")
        dest = parser.operand()
        draft.set_operands([source], [dest], *[padding] * (cls is Pack), tiles)
        parser.attr_dict(draft)
        parse_type_of(parser, ":", source)
        draft.types = [parse_type_of(parser, "->", dest)]

    def print(self, printer: Printer) -> str | None:
        if not same_types(self.results, [self.dest]):
            return None
        text = f" {printer.value(self.source)}"
        if isinstance(self, Pack) and self.padding:
            text += f" padding_value({printer.typed_values([self.padding])})"
        if self.outer_order:
            text += f" outer_dims_perm = {list(self.outer_order)}"
        return (
            f"{text} inner_dims_pos = {list(self.inner_dims)} inner_tiles = {print_mixed(printer, self.tiles)}"
            f" into {printer.value(self.dest)}{printer.attr_dict(self, *self.schema.attrs)}"
            f" : {self.source.type} -> {self.dest.type}"
        )


@linalg.op("pack")
class Pack(Relayout):
    """Cut a tensor into tiles. `padding` completes those at its edges."""

    source = Operand(RankedTensor)
    dest = Operand(RankedTensor)
    padding = OptionalOperand()
    dynamic_tiles = Operands(IndexValue)

    def evaluate(self, source: Array, dest: Array, *others: Array) -> Array:
        tiles = merge(self.static_tiles, map(int, others[bool(self.padding) :]))
        self.check_layout(source.shape, dest.shape, tiles)
        whole, split, order = self.arrangement(dest.shape)
        padded = np.full(whole, others[0] if self.padding else 0, source.dtype)
        padded[tuple(map(slice, source.shape))] = source
        return padded.reshape(split).transpose(order)


@linalg.op("unpack")
class Unpack(Relayout):
    """Put tiles together again, without their padding."""

    source = Operand(RankedTensor)
    dest = Operand(RankedTensor)
    dynamic_tiles = Operands(IndexValue)

    def evaluate(self, source: Array, dest: Array, *tiles: Array) -> Array:
        self.check_layout(dest.shape, source.shape, merge(self.static_tiles, map(int, tiles)))
        whole, _, order = self.arrangement(source.shape)
        return source.transpose(np.argsort(order)).reshape(whole)[tuple(map(slice, dest.shape))]
