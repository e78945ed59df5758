"""`tosa-to-linalg`: lowers all of TOSA to linalg, tensor, scf and ml_program."""

from __future__ import annotations

from pyre.ir import Module, Op, Patterns, TensorType, Type
from pyre.passes import rewrite
from pyre.target import Target
from pyre_std import external
from pyre_std.lowering import named_sizes, retype
from pyre_tosa.lower import contractions, control_flow, elementwise, fourier, layout, reductions, variables, wide
from pyre_tosa.ops.base import tosa
from pyre_tosa.ops.control_flow import ControlFlow, Yield
from pyre_tosa.ops.data import Custom
from pyre_tosa.ops.types import number
from pyre_tosa.passes.constant_fold import layerwise_constant_fold
from pyre_tosa.passes.infer_shapes import infer_shapes

_PATTERNS = Patterns(
    *(part.patterns for part in (contractions, control_flow, elementwise, fourier, layout, reductions, variables))
)


def to_linalg(
    module: Module,
    target: Target | None,
    aggressive_reduce_constant: bool = False,
    disable_tosa_decompositions: bool = False,
) -> None:
    """Both options are MLIR's. The second changes nothing, since every op is lowered as it stands."""
    if aggressive_reduce_constant:
        layerwise_constant_fold(module, aggressive_reduce_constant)
    if _tosa_ops(module):
        with named_sizes(module):
            _lower(module, is_wide=bool(target and target.is_wide))


def to_arith(module: Module, include_apply_rescale: bool = False, use_32_bit: bool = False) -> None:
    """MLIR's options change nothing: tosa.apply_scale is always lowered, and exactly, with a product of 64 bits."""
    to_linalg(module, None)


def to_linalg_named(module: Module, prefer_conv2d_kernel_layout_hwcf: bool = False) -> None:
    """MLIR's option changes nothing, since a convolution becomes a linalg.generic, which reads any layout."""
    to_linalg(module, None)


def _lower(module: Module, *, is_wide: bool) -> None:
    if not all(type.sized for op in _tosa_ops(module) for type in op.result_types):
        infer_shapes(module)
    ops = _tosa_ops(module)
    for op in ops:
        _check(op)
    if any(number(value.type) is not value.type.element for op in ops for value in (*op.operands, *op.results)):
        retype(module, _as_stored)
    for op in ops:
        if isinstance(op, Custom):
            name = "_".join(filter(None, (op.domain_name, op.operator_name)))
            op.replace(external.call(op, name, op.inputs, op.implementation_attrs))
    rewrite(module, Patterns(wide.patterns, _PATTERNS) if is_wide else _PATTERNS)
    for op in _tosa_ops(module):
        raise op.error("cannot be lowered, since an op outside TOSA uses its result")


def _tosa_ops(module: Module) -> list[Op]:
    return [op for op in module.walk() if op.dialect is tosa]


def _check(op: Op) -> None:
    if isinstance(op, Custom) and not external.is_in_object(op):
        raise op.unknown()
    hands_over = isinstance(op, ControlFlow | Yield)  # a loop or a branch may change a size
    for value in (*op.operands, *op.results):
        if not (value.type.ranked if hands_over else value.type.sized):
            raise op.error(
                f"cannot be lowered with the dynamic type {value.type}: "
                "shapes must follow from those of the inputs, which a call or `pyre compile --shape` gives"
            )


def _as_stored(type: Type) -> Type:
    """A quantized tensor as its stored integers, which is all that TOSA computes on."""
    return type.with_element(number(type)) if isinstance(type, TensorType) else type
