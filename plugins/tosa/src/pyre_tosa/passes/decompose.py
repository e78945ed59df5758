"""`tosa-optional-decompositions`: rewrites convolutions as simpler TOSA ops, for back ends that lack them."""

from __future__ import annotations

from pyre.ir import Builder, Module, Op, Patterns, Type, Value, i8
from pyre.passes import rewrite
from pyre_tosa.ops.base import is_dynamic
from pyre_tosa.ops.building import emit, holds_only, instead_of, reshape
from pyre_tosa.ops.conversion import Cast
from pyre_tosa.ops.data import single
from pyre_tosa.ops.elementwise import Mul
from pyre_tosa.ops.layout import Pad, Reverse, Slice, Tile, Transpose
from pyre_tosa.ops.windows import Conv2d, DepthwiseConv2d, TransposeConv2d

patterns = Patterns()


def optional_decompositions(module: Module) -> None:
    rewrite(module, patterns)


def _can_decompose(op: Op) -> bool:
    """Only the batch size may be dynamic. No profile rearranges i4 or i48, and quantized types would be mixed up."""
    x, *others = op.operand_types
    if not x.ranked or any(map(is_dynamic, x.shape[1:])) or not all(type.static for type in others):
        return False
    types = [*op.operand_types, *op.result_types]
    return all(type.is_float or (type.is_integer and type.bits not in (4, 48)) for type in types)


@patterns(TransposeConv2d)
def transpose_conv_as_conv(op: TransposeConv2d, build: Builder) -> Value | None:
    """One conv2d computes all phases as extra channels, which are then interleaved and cropped."""
    if not _can_decompose(op):
        return None
    batch, height, width, _ = op.input.type.shape
    channels, *kernel, depth = op.weight.type.sizes
    rows, columns = op.phases((height or 0, width or 0), kernel)
    count = rows.count * columns.count

    padding = [0, 0, 0, -kernel[0] % rows.count, 0, -kernel[1] % columns.count, 0, 0]
    weight = emit(build, Pad, op.weight, padding, op.weight_zp)
    if count > 1:
        weight = reshape(build, weight, [channels, rows.taps, rows.count, columns.taps, columns.count, depth])
        weight = emit(build, Transpose, weight, perms=(2, 4, 0, 1, 3, 5))
        weight = reshape(build, weight, [count * channels, rows.taps, columns.taps, depth])
    weight = emit(build, Reverse, emit(build, Reverse, weight, axis=1), axis=2)
    bias = emit(build, Tile, op.bias, [count if op.bias.type.count > 1 else 1])

    image = emit(
        build,
        Conv2d,
        *(op.input, weight, bias, op.input_zp, op.weight_zp),
        element=op.element,
        pad=(*rows.pad(rows.taps), *columns.pad(columns.taps)),
        stride=(1, 1),
        dilation=(1, 1),
        acc_type=op.acc_type,
        local_bound=op.local_bound,
    )
    if count > 1:
        image = reshape(build, image, [batch, rows.steps, columns.steps, rows.count, columns.count, channels])
        image = emit(build, Transpose, image, perms=(0, 1, 3, 2, 4, 5))
        image = reshape(build, image, [batch, rows.steps * rows.count, columns.steps * columns.count, channels])
    image = emit(build, Slice, image, [0, rows.skip, columns.skip, 0], [batch, rows.size, columns.size, channels])
    return instead_of(op, image, build)


@patterns(DepthwiseConv2d)
def depthwise_conv_as_mul(op: DepthwiseConv2d, build: Builder) -> Value | None:
    """With a kernel of one pixel and a stride of 1, each result is one product and a bias."""
    if not _can_decompose(op) or op.weight.type.shape[:2] != (1, 1) or op.stride != (1, 1):
        return None
    element = op.acc_type
    x = _centred(build, emit(build, Pad, op.input, [0, 0, *op.pad, 0, 0], op.input_zp), op.input_zp, element)
    weight = _centred(build, op.weight, op.weight_zp, element)
    _, _, channels, multiplier = weight.type.sizes
    factors = reshape(build, x, [*x.type.shape, 1]), reshape(build, weight, [1, 1, 1, channels, multiplier])
    product = emit(build, Mul, *factors, single(build, 0, i8))
    product = reshape(build, product, [*x.type.shape[:3], channels * multiplier])
    bias = reshape(build, emit(build, Cast, op.bias, element=element), [1, 1, 1, -1])
    return instead_of(op, emit(build, Cast, emit(build, "tosa.add", product, bias), element=op.element), build)


def _centred(build: Builder, x: Value, zero_point: Value, element: Type) -> Value:
    x = emit(build, Cast, x, element=element)
    if holds_only(zero_point, 0):
        return x
    return emit(build, "tosa.sub", x, reshape(build, emit(build, Cast, zero_point, element=element), [1, 1, 1, 1]))
