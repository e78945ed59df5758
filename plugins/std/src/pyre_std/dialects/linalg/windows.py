"""Convolutions and poolings: named ops that slide a window over their first input.

Their names spell their layouts: `n` is the batch, `d`, `h` and `w` are spatial, `c` is the input's channel,
`f` the output's, `g` the group and `m` a depthwise multiplier.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from pyre.ir import I64, Affine, AffineMap, ArrayOf, Attribute, Constant, OptionalAttr, i64, tensor
from pyre_std.dialects.linalg.base import linalg
from pyre_std.dialects.linalg.contractions import MultiplyAdd
from pyre_std.dialects.linalg.named import Named, cast
from pyre_std.scalar import Scalar

_SPATIAL = "dhw"


class _Steps(ArrayOf[int]):
    """`dense<[1, 2]> : tensor<2xi64>`"""

    def encode(self, value: tuple[int, ...]) -> Attribute:
        return Constant(value, tensor([len(value)], i64))


class Windowed(Named):
    """`layout` has the letters of the input, the window and the output."""

    strides = OptionalAttr(_Steps(I64, i64))
    dilations = OptionalAttr(_Steps(I64, i64))
    layout: ClassVar[tuple[str, str, str]]

    @property
    def spatial(self) -> list[str]:
        return [letter for letter in self.layout[0] if letter in _SPATIAL]

    def check_attributes(self) -> None:
        for name, steps in (("strides", self.strides), ("dilations", self.dilations)):
            if steps is not None and (len(steps) != len(self.spatial) or min(steps) < 1):
                raise self.error(f"needs {len(self.spatial)} positive {name}, not {list(steps)}")

    def window_maps(self) -> tuple[AffineMap, AffineMap, AffineMap]:
        source, window, output = self.layout
        window = "".join(letter.upper() if letter in _SPATIAL else letter for letter in window)
        loops = {letter: Affine.dim(i) for i, letter in enumerate(dict.fromkeys(output + window))}
        reads, ones = dict(loops), [1] * len(self.spatial)
        for letter, stride, dilation in zip(self.spatial, self.strides or ones, self.dilations or ones):
            reads[letter] = loops[letter] * stride + loops[letter.upper()] * dilation
        return (
            AffineMap.of(len(loops), map(reads.__getitem__, source)),
            AffineMap.of(len(loops), map(loops.__getitem__, window)),
            AffineMap.of(len(loops), map(loops.__getitem__, output)),
        )


class Convolution(Windowed, MultiplyAdd):
    """Adds to the output the products of each window and the filter. The `_q` ones take two zero points."""

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return self.with_zero_points(*self.window_maps())


class Pooling(Windowed):
    """Combines each window with the output. The second input gives only the window's shape."""

    arity = 2
    combine: ClassVar[Callable[[Scalar, Scalar], Scalar]]
    unsigned: ClassVar[bool]

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return self.window_maps()

    def element(self, *arguments: Scalar) -> Scalar:
        x, _, total = arguments
        x = cast(x, total.type, self.unsigned)
        if self.unsigned and total.type.is_integer:
            return type(self).combine(total.unsigned(), x.unsigned()).bitcast(total.type)
        return type(self).combine(total, x)


CONVOLUTIONS = [  # the name, the output's layout, and whether there is a quantized twin
    ("conv_1d_nwc_wcf", "nwf", False),
    ("conv_1d_ncw_fcw", "nfw", False),
    ("conv_2d_nhwc_hwcf", "nhwf", True),
    ("conv_2d_nhwc_fhwc", "nhwf", True),
    ("conv_2d_nchw_fchw", "nfhw", True),
    ("conv_2d_ngchw_fgchw", "ngfhw", False),
    ("conv_2d_ngchw_gfchw", "ngfhw", True),
    ("conv_2d_nhwgc_gfhwc", "nhwgf", True),
    ("conv_3d_ndhwc_dhwcf", "ndhwf", True),
    ("conv_3d_ncdhw_fcdhw", "nfdhw", False),
    ("depthwise_conv_1d_nwc_wc", "nwc", False),
    ("depthwise_conv_1d_ncw_cw", "ncw", False),
    ("depthwise_conv_1d_nwc_wcm", "nwcm", False),
    ("depthwise_conv_2d_nhwc_hwc", "nhwc", True),
    ("depthwise_conv_2d_nchw_chw", "nchw", False),
    ("depthwise_conv_2d_nhwc_hwcm", "nhwcm", True),
    ("depthwise_conv_3d_ndhwc_dhwc", "ndhwc", False),
    ("depthwise_conv_3d_ncdhw_cdhw", "ncdhw", False),
    ("depthwise_conv_3d_ndhwc_dhwcm", "ndhwcm", False),
]
for name, output, quantized in CONVOLUTIONS:
    layout = (*name.split("_")[-2:], output)
    linalg.define(name, Convolution, layout=layout)
    if quantized:
        linalg.define(f"{name}_q", Convolution, layout=layout, arity=4)
for rank in (1, 2, 3):
    linalg.define(f"conv_{rank}d", Convolution, layout=(_SPATIAL[-rank:],) * 3)

_COMBINE = {"sum": Scalar.__add__, "max": Scalar.maximum, "min": Scalar.minimum}
POOLINGS = [
    ("nwc", "sum max max_unsigned min min_unsigned"),
    ("ncw", "sum max"),
    ("nhwc", "sum max max_unsigned min min_unsigned"),
    ("nchw", "sum max"),
    ("ndhwc", "sum max min"),
]
for letters, kinds in POOLINGS:
    for kind in kinds.split():
        layout = (letters, "".join(letter for letter in letters if letter in _SPATIAL), letters)
        unsigned = kind.endswith("unsigned")
        linalg.define(
            f"pooling_{letters}_{kind}", Pooling, layout=layout, combine=_COMBINE[kind[:3]], unsigned=unsigned
        )
