"""Random numbers as integer arithmetic."""

from __future__ import annotations

from pyre.ir import Builder, IntegerType, Value, i64
from pyre_stablehlo import generators, tensors
from pyre_stablehlo.ops.control_flow import Case, If, While
from pyre_stablehlo.ops.random import Rng, RngBitGenerator
from pyre_stablehlo.tensors import Tensor
from pyre_std import structured
from pyre_std.dialects.size import known_sizes

_WORD = IntegerType(64, "u")


def generate_bits(op: RngBitGenerator, build: Builder) -> list[Value]:
    op.check_state(op.state.type)
    start, output = Tensor(build, op.state), op.results[1].type
    state, bits = generators.random_bits(tensors, op.algorithm, start.astype(_WORD), output.sizes, output.bits)
    return tensors.values(
        [state.astype(start.element), bits.astype(IntegerType(output.bits, "u")).view(output.element)]
    )


def draw(op: Rng, build: Builder) -> Value:
    holder = op.parent
    while holder and (holder.dialect is not op.dialect or isinstance(holder, While | If | Case)):
        holder = holder.parent
    if holder:
        raise op.error("can be compiled only in a function, in the body of a loop or in a branch")
    shape = op.infer(*op.operand_types).sizes if known_sizes(op.shape) is not None else op.result.type.sizes
    key, a, b = tensors.wrap(build, [structured.fill(build, build("random.key"), i64.with_shape(())), op.a, op.b])
    drawn: Tensor = generators.draw(tensors, op.distribution, key.astype(_WORD), a, b, shape)
    return drawn.value
