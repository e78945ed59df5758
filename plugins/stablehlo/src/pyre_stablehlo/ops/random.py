"""Random numbers."""

from __future__ import annotations

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import MAX_RANK, Array, Attr, Choice, Operand, Pure, Type
from pyre.ir.sizes import fits
from pyre_stablehlo import generators
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import HloOp
from pyre_stablehlo.ops.constraints import Rank0Tensor, ShapeTensor, tensor_of
from pyre_std import numerics
from pyre_std.dialects.random import next_key
from pyre_std.dialects.size import known_sizes

Algorithm = Choice("stablehlo rng_algorithm", "DEFAULT THREE_FRY PHILOX")
Bits = tensor_of("integer", "float")


@stablehlo.op("rng")
class Rng(HloOp):
    """Numbers from a uniform distribution over [a, b), or a normal one. They are new each time that it runs."""

    a = Operand(Rank0Tensor)
    b = Operand(Rank0Tensor)
    shape = Operand(ShapeTensor)
    distribution = Attr(Choice("stablehlo rng_distribution", "UNIFORM NORMAL"), "rng_distribution")
    syntax = "$a, $b, $shape, distribution = $distribution attr-dict : signature"

    def verify(self) -> None:
        a = self.a.type.element
        self.check_elements(a, self.b.type)  # C1
        if not (a.is_float or (a.is_integer and self.distribution == "UNIFORM")):  # C2
            raise self.error(f"cannot draw {a} from the distribution {self.distribution}")

    def infer(self, a: Type, b: Type, shape: Type) -> Type:
        rank, sizes = shape.count, known_sizes(self.shape)
        if rank > MAX_RANK:
            raise self.error(f"needs a shape of at most {MAX_RANK} sizes, not {rank}")
        return a.with_shape([None] * rank if sizes is None else self._sizes(sizes))  # C3

    def _sizes(self, shape: Array) -> tuple[int, ...]:
        for size in (sizes := tuple(shape.tolist())):
            if not fits(0, size):
                raise self.error(f"has the negative size {size}")
        return sizes

    def execute(self, frame: Frame, *operands: Array) -> Array:
        a, b, shape = operands
        return generators.draw(np, self.distribution, next_key(frame).astype(np.uint64), a, b, self._sizes(shape))


@stablehlo.op("rng_bit_generator", Pure)
class RngBitGenerator(HloOp):
    """The next state of a generator, and its random bits. The default algorithm is Philox."""

    state = Operand(Bits)
    algorithm = Attr(Algorithm, "rng_algorithm")
    result_count = 2
    syntax = "$state, algorithm = $algorithm attr-dict : signature"

    def verify(self) -> None:
        output = self.results[1].type
        if not (Bits.accepts(output) and output.sized):
            raise self.error(f"needs an output of integers or floats with a static shape, not {output}")

    def infer(self, state: Type) -> list[Type]:
        return [state, self.results[1].type]  # C1

    def check_state(self, state: Type) -> None:
        """The form of a state is the implementation's choice, so only running checks it."""
        if state.rank != 1 or not state.is_integer or state.bits != 64 or state.count not in (2, 3):  # C2
            raise self.error(f"needs a state of two or three 64-bit integers, not {state}", self.state)

    def evaluate(self, state: Array) -> list[Array]:
        self.check_state(self.state.type.with_shape(state.shape))
        output = self.results[1].type
        state, bits = generators.random_bits(np, self.algorithm, state.astype(np.uint64), output.sizes, output.bits)
        return [state, numerics.unsigned(bits, output.bits).view(output.dtype)]
