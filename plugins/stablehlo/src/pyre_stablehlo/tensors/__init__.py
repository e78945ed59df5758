"""Array programs written as with numpy, each step of which emits StableHLO. Front ends and decompositions use them."""

from pyre_stablehlo.tensors.attention import Attention, attention, head_product
from pyre_stablehlo.tensors.control import as_size, cond, repeat, require, result_types, scan, while_loop
from pyre_stablehlo.tensors.elements import elements
from pyre_stablehlo.tensors.indexing import (
    gather,
    positions,
    scatter,
    scatter_along_axis,
    take,
    take_along_axis,
    take_rows,
)
from pyre_stablehlo.tensors.interpolation import corners, tap_weight, taps_at
from pyre_stablehlo.tensors.layout import arange, concatenate, pad, pad_to, split, stack, tile
from pyre_stablehlo.tensors.modules import FunctionBuilder, ModuleBuilder, Variable
from pyre_stablehlo.tensors.ordering import argmax, argmin, sort, top_k
from pyre_stablehlo.tensors.products import einsum, matmul
from pyre_stablehlo.tensors.random import normal, random_key, uniform
from pyre_stablehlo.tensors.spans import axis_of
from pyre_stablehlo.tensors.statistics import log_softmax, moments, softmax
from pyre_stablehlo.tensors.tensor import (
    Tensor,
    broadcast,
    broadcast_to,
    constant,
    elementwise,
    flip,
    full_like,
    make_complex,
    region,
    values,
    where,
    wrap,
)
from pyre_stablehlo.tensors.windows import conv, conv_transpose, cumulative, nonzero, pool, pooled_positions

__all__ = [
    "Attention",
    "FunctionBuilder",
    "ModuleBuilder",
    "Tensor",
    "Variable",
    "arange",
    "argmax",
    "argmin",
    "as_size",
    "attention",
    "axis_of",
    "broadcast",
    "broadcast_to",
    "concatenate",
    "cond",
    "constant",
    "conv",
    "conv_transpose",
    "corners",
    "cumulative",
    "einsum",
    "elements",
    "elementwise",
    "flip",
    "full_like",
    "gather",
    "head_product",
    "log_softmax",
    "make_complex",
    "matmul",
    "moments",
    "nonzero",
    "normal",
    "pad",
    "pool",
    "pooled_positions",
    "positions",
    "random_key",
    "region",
    "repeat",
    "require",
    "result_types",
    "scan",
    "scatter",
    "scatter_along_axis",
    "softmax",
    "sort",
    "split",
    "stack",
    "take",
    "take_along_axis",
    "tap_weight",
    "taps_at",
    "tile",
    "top_k",
    "uniform",
    "where",
    "while_loop",
]

# As numpy has them, for the code that runs on either.
maximum, minimum, atan2, copysign = Tensor.maximum, Tensor.minimum, Tensor.atan2, Tensor.copysign
sqrt, rsqrt, exp, log, log1p = Tensor.sqrt, Tensor.rsqrt, Tensor.exp, Tensor.log, Tensor.log1p
sin, cos, tan, rint, isinf = Tensor.sin, Tensor.cos, Tensor.tan, Tensor.rint, Tensor.isinf
