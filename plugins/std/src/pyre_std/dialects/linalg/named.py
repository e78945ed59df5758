"""Loop nests whose name implies their maps and their body."""

from __future__ import annotations

from typing import Any

from pyre.diagnostics import plural
from pyre.ir import AffineMap, Block, Builder, IntegerType, Region, TensorType, Type, f64, i32, i64
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects.linalg.base import Index, LoopNest, Yield, linalg, parse_ins_outs, print_ins_outs, print_results
from pyre_std.dialects.linalg.bounds import dims_of
from pyre_std.dialects.syntax import parse_arrow_types
from pyre_std.scalar import Scalar


def cast(x: Scalar, type: Type, unsigned: bool = False) -> Scalar:
    """`x` as an element of `type`, by linalg's rules: an i1 is an integer like any other."""
    source, target = x.type, type.element
    if source is target:
        return x
    if target.is_bool or (source.is_bool and not unsigned):
        if source.is_integer and target.is_bool:
            return x.convert(i64).apply("arith.trunci", type=target)
        return cast(x.apply("arith.extsi", type=i64) if source.is_bool else x.convert(i64), target)
    if unsigned and isinstance(source, IntegerType):
        return x.unsigned().convert(target)
    if unsigned and source.is_float and isinstance(target, IntegerType):
        return x.convert(IntegerType(target.width, "u")).bitcast(target)
    return x.convert(target)


class Named(LoopNest):
    """Has `arity` inputs and one output. It holds no region: `element` writes the body when one is needed."""

    arity: Any = 1

    def element(self, *arguments: Scalar) -> Scalar:
        """What the body yields, given an element of each operand."""
        raise NotImplementedError

    @property
    def iterators(self) -> tuple[str, ...]:
        stored: AffineMap = self.maps[-1]
        parallel = dims_of(stored.results)
        return tuple("parallel" if dim in parallel else "reduction" for dim in range(stored.dims))

    def payload(self) -> Region:
        block = Block(value.type.element for value in self.operands)
        build = Builder(block, None, self.loc)
        build.op(Yield, self.element(*(Scalar(build, argument) for argument in block.arguments)).value)
        return Region(block)

    def implied_regions(self) -> list[Region]:
        return [self.payload()]

    def verify(self) -> None:
        if (len(self.inputs), len(self.outputs)) != (self.arity, 1):
            raise self.error(
                f"takes {plural(self.arity, 'input')} and 1 output, not {len(self.inputs)} and {len(self.outputs)}"
            )
        for value in self.operands:
            if not (value.type.is_float or value.type.is_integer or value.type.is_complex):
                raise self.error(f"needs operands that hold numbers, not {value.type}", value)
        self.check_attributes()
        super().verify()

    def check_attributes(self) -> None:
        """Check what `maps` and `element` rely on."""

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parser.attr_dict(draft)
        parse_ins_outs(parser, draft)
        parser.attr_dict(draft)
        parse_arrow_types(parser, draft)

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        """The generic form spells out the body that the name implies."""
        for op in [op for region in draft.regions for block in region.blocks for op in block]:
            op.erase()
        draft.regions = []
        draft.attrs.pop("linalg.memoized_indexing_maps", None)

    def print(self, printer: Printer) -> str | None:
        operands = print_ins_outs(printer, self.inputs, self.outputs)
        return f"{self.print_head(printer)}{operands}{print_results(printer, self)}"

    def print_head(self, printer: Printer) -> str:
        """What stands before the operands."""
        return printer.attr_dict(self)


@linalg.op("fill")
class Fill(Named):
    """A tensor of the output's shape that holds the input, a scalar, everywhere."""

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        rank = self.outputs[0].type.rank
        return AffineMap(rank, ()), AffineMap.identity(rank)

    def check_attributes(self) -> None:
        scalar, output = self.operands
        if scalar.type is not output.type.element:
            raise self.error(f"cannot fill {output.type} with {scalar.type}", scalar)

    def element(self, *arguments: Scalar) -> Scalar:
        return arguments[0]

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        """Before MLIR 22, the op converted its scalar."""
        super().upgrade(draft, build)
        types = [value.type for value in draft.operands]
        if len(types) == 2 and not isinstance(types[0], TensorType) and all(t.is_float or t.is_integer for t in types):
            draft.operands[0] = cast(Scalar(build, draft.operands[0]), types[1]).value


@linalg.op("fill_rng_2d")
class FillRandom(Named):
    """A matrix of pseudo-random numbers between two bounds, from a seed and a linear congruential generator."""

    arity = 3
    maps = (*[AffineMap(2, ())] * 3, AffineMap.identity(2))

    def check_attributes(self) -> None:
        if self.operand_types[:3] != [f64, f64, i32]:
            raise self.error(f"needs f64 bounds and an i32 seed, not ({', '.join(map(str, self.operand_types[:3]))})")

    def element(self, *arguments: Scalar) -> Scalar:
        low, high, state, output = arguments
        for dim in range(2):
            position = state.like(state.build(Index, dim=dim)).convert(i32)
            state = (position + state) * 1103515245 + 12345
        return cast((state.convert(f64) + 2147483647) * ((high - low) * 2.3283064e-10) + low, output.type)
