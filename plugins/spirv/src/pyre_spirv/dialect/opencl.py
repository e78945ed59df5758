"""The instructions of OpenCL.std that MLIR has. None is folded."""

from __future__ import annotations

from pyre.ir import Operand, Operands, i32
from pyre_spirv.dialect.arithmetic import BINARY, UNARY
from pyre_spirv.dialect.base import Like, family
from pyre_spirv.dialect.types import AnySpirv, Floats, Integers, Pointer, exactly


def _cl(names: str) -> str:
    return " ".join(f"CL.{name}" for name in names.split())


family(
    _cl(
        "acos acosh asin asinh atan atanh ceil cos cosh erf exp exp2 exp10 fabs floor log log2 log10"
        " rint round rsqrt sin sinh sqrt tan tanh"
    ),
    UNARY,
    Like(),
    operand=Operand(Floats),
)
family(_cl("atan2 fmax fmin pow"), BINARY, Like(), a=Operand(Floats), b=Like())
family(_cl("fma mix"), "$a, $b, $c attr-dict : type($a, $b, $c)", Like(), a=Operand(Floats), b=Like(), c=Like())
family(_cl("clz s_abs"), UNARY, Like(), operand=Operand(Integers))
family(_cl("s_max s_min u_max u_min"), BINARY, Like(), a=Operand(Integers), b=Like())
family(
    _cl("printf"),
    "$format {{ $arguments }} attr-dict : type($format) {{, type($arguments) }} -> type($result)",
    exactly(i32),
    (),
    format=Operand(Pointer),
    arguments=Operands(AnySpirv),
)
