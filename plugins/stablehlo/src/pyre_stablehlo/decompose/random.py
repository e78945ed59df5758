"""Random numbers as integer arithmetic."""

from __future__ import annotations

from pyre.diagnostics import Error
from pyre.ir import Block, Builder, IntegerType, Module, Op, Patterns, Value
from pyre_stablehlo import generators, tensors
from pyre_stablehlo.ops.random import Rng, RngBitGenerator
from pyre_stablehlo.tensors import Tensor

patterns = Patterns()

_WORD = IntegerType(64, "u")


@patterns(RngBitGenerator)
def generate_bits(op: RngBitGenerator, build: Builder) -> list[Value]:
    op.check_state(op.state.type)
    start, output = Tensor(build, op.state), op.results[1].type
    state, bits = generators.random_bits(tensors, op.algorithm, start.astype(_WORD), output.sizes, output.bits)
    return tensors.values(
        [state.astype(start.element), bits.astype(IntegerType(output.bits, "u")).view(output.element)]
    )


@patterns(Rng)
def refuse_draw(op: Rng, build: Builder) -> None:
    raise op.error("can be compiled only in a function, in the body of a loop or in a branch")


def number_draws(module: Module) -> None:
    """Replace each `rng`, seeding it with a count of the earlier ones that passes through loops and branches."""
    for function in module.functions:
        if len(function.body.blocks) == 1 and _draws(function):
            block = function.body.block
            _count_through(block, tensors.constant(Builder(block, block.first, function.loc), 0, _WORD).value)


def _draws(op: Op) -> bool:
    return any(isinstance(inner, Rng) for inner in op.walk())


def _count_through(block: Block, count: Value) -> Value:
    """Seed the draws of a block from `count` on, and return the count after them."""
    for op in block:
        if isinstance(op, Rng):
            seed, a, b = tensors.wrap(Builder.before(op), [count, op.a, op.b])
            try:
                shape = op.infer(*op.operand_types).sizes if op.shape.constant is not None else op.result.type.sizes
            except Error as error:
                raise op.locate(error) from None
            count = (seed + 1).value
            op.replace([generators.draw(tensors, op.distribution, seed, a, b, shape).value])
        elif op.name in ("stablehlo.while", "stablehlo.if", "stablehlo.case") and _draws(op):
            branches = [region.block for region in op.regions]
            if op.name == "stablehlo.while":
                op.set_operands([*op.operands, count])
                branches.pop(0).add_argument(count.type)
                count = branches[0].add_argument(count.type)
            for branch in branches:
                after = _count_through(branch, count)
                branch.terminator.set_operands([*branch.terminator.operands, after])
            count = Value(count.type, op, len(op.results))
            op.results += (count,)
    return count
