"""What a target tells the shared code generator about its machine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyre import Error
from pyre.ir import Type, f32, i8, i16, i32

if TYPE_CHECKING:
    from pyre.target import Target

__all__ = ["Dot", "Machine", "VectorUnit"]


@dataclass(frozen=True, kw_only=True)
class Dot:
    """An instruction that adds, to each of its totals, `depth` products of narrow numbers from two 32-bit words.

    Its `intrinsic` takes the totals, then the vectors of `lhs` and of `rhs`, and has `lanes` totals: an instruction
    has a row for each of its widths. Without one, integers are multiplied and added in a way that LLVM recognises.

    With `pairs`, it is two intrinsics. That one takes the vectors, and saturates the sum of each two products to an
    i16. `intrinsic` multiplies those by ones and adds each two. It is used only where the weights keep it exact.

    With no `lanes`, it is a scalar core's, and takes the two words and then the total. If its factors are i16,
    `widens` may name an intrinsic that makes such a word of bytes 0 and 2 of another, so that it serves for i8 too.
    """

    lhs: Type
    rhs: Type
    depth: int
    total: Type
    intrinsic: str = ""
    lanes: int = 4
    fused: bool = True  # if not, the sum is an instruction of its own
    pairs: str = ""
    widens: str = ""

    def __post_init__(self) -> None:
        types = self.lhs, self.rhs, self.total
        words = self.depth > 1 and self.lhs.bits * self.depth == self.rhs.bits * self.depth == 32
        floats = self.total is f32 and self.lhs.is_float and self.rhs.is_float and self.intrinsic
        if not words or self.lhs.bits < 8 or not (floats or (self.total is i32 and all(t.is_integer for t in types))):
            raise Error(
                f"a Dot takes words of 2 or 4 numbers, to a total of i32 or with an intrinsic of f32,"
                f" and not {self.depth} of {self.lhs} and {self.rhs} to {self.total}"
            )
        if self.pairs and (self.depth != 4 or self.fused or not self.intrinsic):
            raise Error("a Dot with pairs needs the depth 4, an intrinsic and fused=False")
        if not self.lanes and (self.total is not i32 or not self.intrinsic or self.pairs):
            raise Error("a Dot without lanes needs a total of i32 and one intrinsic")
        if self.widens and (self.lanes or not self.lhs is self.rhs is i16):
            raise Error("a Dot that widens needs factors of i16, and no lanes")


@dataclass(frozen=True, kw_only=True)
class VectorUnit:
    """Registers beside those of a microcontroller's scalar core, for integers of up to 32 bits and perhaps for f32."""

    bytes: int  # of a register
    registers: int
    group: int = 1  # the most registers that one operand should span
    floats: bool = False


@dataclass(frozen=True, kw_only=True)
class Machine:
    """The defaults describe a scalar core without caches."""

    index_bits: int = 64
    vector_bytes: int = 0
    registers: int = 16  # that hold a vector each
    ports: int = 2  # vector operations, and also loads, that start in a cycle
    latency: int = 4  # cycles until a total can be added to again
    masked_bits: int = 0  # the narrowest element that loads and stores can mask; 0 if none
    l1_bytes: int = 0
    l2_bytes: int = 0
    line_bytes: int = 16  # buffers are aligned to it
    follows_streams: bool = False  # whether a core reads one stream at full speed without prefetches
    lane_factors: bool = False  # whether a product can take a factor from any lane of a register
    saturates: bool = False  # whether a float that is out of range converts to the nearest integer, and a NaN to 0
    # Out of fma, floor, ceil, trunc, roundeven, sqrt, f16 (conversions from and to f32),
    # and the kernel ops scale and lookup.
    native: frozenset[str] = frozenset()
    floats: frozenset[str] = frozenset({"f32", "f64"})  # that it computes on; a microcontroller may lack either
    dots: tuple[Dot, ...] = ()
    vector_unit: VectorUnit | None = None  # of a microcontroller, whose `vector_bytes` are 0
    small_code: bool = False  # whether a microcontroller's code should be short rather than quick

    def dots_of(self, lhs: Type, rhs: Type) -> list[Dot]:
        """The rows for these operands, from the narrowest."""
        return sorted((dot for dot in self.dots if (dot.lhs, dot.rhs) == (lhs, rhs)), key=lambda dot: dot.lanes)

    def scalar_dot(self, lhs: Type, rhs: Type) -> Dot | None:
        """The row without lanes that takes words of these, as they are or widened."""
        rows = [dot for dot in self.dots if not dot.lanes]
        return next(
            (dot for dot in rows if (dot.lhs, dot.rhs) == (lhs, rhs) or (dot.widens and lhs is rhs is i8)), None
        )


def machine_of(target: Target) -> Machine:
    machine = getattr(target, "machine", None)
    if not isinstance(machine, Machine):
        raise Error(f"for this pass, {target.name} needs the member `machine`, a pyre_codegen.machine.Machine")
    return machine
