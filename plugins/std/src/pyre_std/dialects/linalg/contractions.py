"""The matmul family: named ops that add products to their output."""

from __future__ import annotations

from typing import ClassVar

from pyre.ir import AffineMap, Attr, Choice, ListOf, MapAttr, OptionalAttr
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects.linalg.base import linalg
from pyre_std.dialects.linalg.bounds import dims_of
from pyre_std.dialects.linalg.named import Named, cast
from pyre_std.dialects.syntax import respell
from pyre_std.scalar import Scalar

Maps = ListOf(MapAttr)
CastKind = Choice("linalg.type_fn", "cast_signed cast_unsigned")


class MultiplyAdd(Named):
    """Adds the products of two inputs to the output. With four inputs, the last two are their zero points."""

    arity = 2
    unsigned = False

    def element(self, *arguments: Scalar) -> Scalar:
        *inputs, total = arguments
        lhs, rhs, *zeros = (cast(x, total.type, self.unsigned) for x in inputs)
        return total + ((lhs - zeros[0]) * (rhs - zeros[1]) if zeros else lhs * rhs)

    def with_zero_points(self, lhs: AffineMap, rhs: AffineMap, output: AffineMap) -> tuple[AffineMap, ...]:
        return lhs, rhs, *[AffineMap(output.dims, ())] * (self.arity - 2), output


def _maps(loops: str, operands: str) -> tuple[AffineMap, ...]:
    return tuple(AffineMap.select(len(loops), map(loops.index, letters)) for letters in operands.split())


class Contraction(MultiplyAdd):
    """A sum of products whose maps its name gives."""

    layout: ClassVar[tuple[AffineMap, ...]]

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return self.with_zero_points(*self.layout)


class Mappable(MultiplyAdd):
    """A sum of products whose `indexing_maps` may transpose or broadcast its operands."""

    given_maps = OptionalAttr(Maps, "indexing_maps")
    cast_kind = Attr(CastKind, "cast", default="cast_signed")
    layout: ClassVar[tuple[AffineMap, ...]] = ()

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return self.given_maps or self.layout

    @property
    def unsigned(self) -> bool:  # type: ignore[override]
        return self.cast_kind == "cast_unsigned"

    def check_attributes(self) -> None:
        if len(self.maps) != 3:
            raise self.error(f"needs 3 indexing maps, not {len(self.maps)}")
        for i, map in enumerate(self.maps):
            if not all(result.variable for result in map.results) or len(dims_of(map.results)) != len(map.results):
                raise self.error(f"needs map {i} to list different loops, not {map}")
            if self.layout and not dims_of(map.results) <= dims_of(self.layout[i].results):
                raise self.error(f"needs map {i} to use only the loops of {self.layout[i]}, not {map}")
        if self.layout and dims_of(self.maps[2].results) != dims_of(self.layout[2].results):
            raise self.error(f"cannot broadcast its output with {self.maps[2]}")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        if parser.accept("indexing_maps"):
            parser.expect("=")
            draft.attrs["indexing_maps"] = parser.attribute()
        super().parse(parser, draft)

    def print_head(self, printer: Printer) -> str:
        maps = f" indexing_maps = {Maps.print(printer, self.maps)}" if self.maps != self.layout else ""
        return maps + printer.attr_dict(self, "indexing_maps")


CONTRACTIONS = [  # the name, the base, the loops, and the loops of each operand
    ("matmul", Mappable, "mnk", "mk kn mn"),
    ("batch_matmul", Mappable, "bmnk", "bmk bkn bmn"),
    ("batch_reduce_matmul", Mappable, "bmnk", "bmk bkn mn"),
    ("contract", Mappable, "", ""),
    ("quantized_matmul", Contraction, "mnk", "mk kn mn"),
    ("quantized_batch_matmul", Contraction, "bmnk", "bmk bkn bmn"),
    ("mmt4d", Contraction, "MNKmnk", "MKmk NKnk MNmn"),
    ("batch_mmt4d", Contraction, "bMNKmnk", "bMKmk bNKnk bMNmn"),
    ("matvec", Contraction, "mk", "mk k m"),
    ("vecmat", Contraction, "nk", "k kn n"),
    ("batch_matvec", Contraction, "bmk", "bmk bk bm"),
    ("batch_vecmat", Contraction, "bnk", "bk bkn bn"),
]
for name, base, loops, operands in CONTRACTIONS:
    linalg.define(name, base, layout=_maps(loops, operands), arity=4 if name.startswith("quantized") else 2)
linalg.define("dot", Contraction, layout=(*_maps("k", "k k"), AffineMap(1, ())))

# Before MLIR 22
respell(linalg, "matmul_transpose_a", "linalg.matmul", given_maps=_maps("mnk", "km kn mn"))
respell(linalg, "matmul_transpose_b", "linalg.matmul", given_maps=_maps("mnk", "mk nk mn"))
respell(linalg, "batch_matmul_transpose_a", "linalg.batch_matmul", given_maps=_maps("bmnk", "bkm bkn bmn"))
respell(linalg, "batch_matmul_transpose_b", "linalg.batch_matmul", given_maps=_maps("bmnk", "bmk bnk bmn"))
respell(linalg, "matmul_unsigned", "linalg.matmul", cast_kind="cast_unsigned")
