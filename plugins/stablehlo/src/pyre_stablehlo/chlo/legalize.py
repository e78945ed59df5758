"""The pass `chlo-legalize-to-stablehlo`. A function that the math dialect has becomes that op."""

from __future__ import annotations

from collections.abc import Callable

from pyre.ir import Builder, Module, Op, Patterns, Value, i32
from pyre.passes import rewrite
from pyre_stablehlo import tensors
from pyre_stablehlo.chlo import chlo, functions
from pyre_stablehlo.chlo.ops import Broadcasting, ConstantLikeOp, ConstantOp, TopK
from pyre_stablehlo.chlo.ragged_dot import RaggedDot
from pyre_stablehlo.chlo.scan import Scan
from pyre_stablehlo.ops.dot import DotDimensions
from pyre_stablehlo.tensors import Tensor, values, wrap
from pyre_stablehlo.tensors.control import stacking_loop
from pyre_stablehlo.tensors.ordering import total_top_k

Formula = Callable[..., Tensor]

patterns = Patterns()


def legalize(module: Module) -> None:
    rewrite(module, patterns)


def _in_f32(formula: Formula) -> Formula:
    """`formula`, computed in at least single precision and rounded once."""
    return lambda *xs: formula(*(x.widened() for x in xs)).astype(xs[0].element)


def _from_math(name: str) -> Formula:
    return lambda x: getattr(functions, f"complex_{name}")(x) if x.type.is_complex else x.emit(f"math.{name}", x)


_IN_MATH = "acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "erf", "erfc", "sinh"
_SPECIAL = "bessel_i1e", "digamma", "erf_inv", "lgamma", "polygamma", "zeta"
FORMULAS: dict[str, Formula] = {
    **{name: _from_math(name) for name in _IN_MATH},
    **{name: _in_f32(getattr(functions, name)) for name in _SPECIAL},
    "_asin_acos_kernel": functions.asin_acos_kernel,
    "conj": Tensor.conj,
    "is_inf": _from_math("isinf"),
    "is_neg_inf": lambda x: x.emit("math.isinf", x) & (x < 0),
    "is_pos_inf": lambda x: x.emit("math.isinf", x) & (x > 0),
    "mulhi": functions.mulhi,
    "next_after": functions.next_after,
    "square": lambda x: x * x,
    "tan": tensors.tan,
}


@patterns(*(chlo.ops[name] for name in FORMULAS))
def apply_formula(op: Op, build: Builder) -> Value:
    return FORMULAS[op.name.removeprefix("chlo.")](*wrap(build, op.operands)).value


@patterns(*(kind for kind in chlo.ops.values() if issubclass(kind, Broadcasting)))
def broadcast_explicitly(op: Broadcasting, build: Builder) -> Value:
    operands = tensors.broadcast(*wrap(build, op.operands), axes=op.axes(*(type.rank for type in op.operand_types)))
    return build(op.plain, *values(operands), type=op.result.type, **op.plain_fields)


@patterns(ConstantOp)
def constant(op: ConstantOp, build: Builder) -> Value:
    return build("stablehlo.constant", value=op.value)


@patterns(ConstantLikeOp)
def constant_like(op: ConstantLikeOp, build: Builder) -> Value:
    number = tensors.constant(build, op.number.array, op.result.type.element)
    return tensors.broadcast(number, Tensor(build, op.operand))[0].value


@patterns(TopK)
def greatest(op: TopK, build: Builder) -> list[Value]:
    return values(total_top_k(Tensor(build, op.operand), op.k))


@patterns(RaggedDot)
def ragged_dot(op: RaggedDot, build: Builder) -> Value:
    """Give `lhs` a last dimension over the groups, in which each element is zero but for its own group."""
    (lhs, rhs, sizes), numbers = wrap(build, op.operands), op.numbers
    contracting, group = numbers.contracting, lhs.ndim
    if op.mode != "batching":
        shape, sizes = (*lhs.shape, sizes.shape[-1]), sizes.astype(i32)
        groups = tensors.arange(shape[-1], like=lhs)
        ends = tensors.where(groups <= groups[:, None], sizes[..., None, :], 0).sum(-1)
        starts, ends = (tensors.broadcast_to(x, shape, [*op.outer_axes, group]) for x in (ends - sizes, ends))
        places = tensors.broadcast_to(tensors.arange(shape[op.ragged], like=lhs), shape, [op.ragged])
        lhs = tensors.where((starts <= places) & (places < ends), lhs[..., None], 0)
    if op.mode == "free":
        contracting = (*contracting[0], group), contracting[1] + numbers.rhs_group_dimensions
    plain = DotDimensions(*numbers.batching, *contracting)
    leading = [lhs.shape[axis] for axis in plain.batching[0] + plain.free(0, lhs.ndim)]
    type = op.result.type.with_shape([*leading, *(rhs.shape[axis] for axis in plain.free(1, rhs.ndim))])
    product = lhs.emit("stablehlo.dot_general", lhs, rhs, numbers=plain, type=type)
    return (product.moveaxis(len(leading) - 1, 0) if op.mode == "contracting" else product).value


@patterns(Scan)
def scan(op: Scan, build: Builder) -> list[Value]:
    length = op.inputs[0].type.sizes[op.dimension] if op.inputs else op.size or 0

    state, inputs = wrap(build, op.inits), wrap(build, op.inputs)
    pieces = [value.type for value in op.body.yielded[: op.output_count]]

    def step(state: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
        results = wrap(build, build.inline(op.body, values([*slices, *state])))
        return [*results[len(pieces) :], *results[: len(pieces)]]

    results = stacking_loop(build, length, step, state, inputs, pieces, op.dimension, op.reverse)
    return values([*results[len(state) :], *results[: len(state)]])
