"""DequantizePacked: the blocks in which GGUF files hold weights. Each format is a function on rows of bytes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from pyre import Error
from pyre.ir import f16, f32, i8, i16, i32
from pyre.ir.sizes import agree
from pyre_onnx.protos import dtype_of
from pyre_onnx.rules import rule
from pyre_stablehlo.tensors import Tensor, concatenate, constant, take, where

_NONLINEAR = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
_TWICE_FP4 = [sign * size for sign in (1, -1) for size in (0, 1, 2, 3, 4, 6, 8, 12)]


def _fields(x: Tensor, bits: int, run: int) -> Tensor:
    """The lowest bits of each byte in a run, then their next bits, and so on; and then the next run."""
    rows, width = x.shape
    shifts = constant(x.build, range(0, 8, bits), i32)[:, None]
    return ((x.reshape([rows, width // run, 1, run]) >> shifts) & (1 << bits) - 1).reshape([rows, width * 8 // bits])


def _half(b: Tensor, at: int) -> Tensor:
    return (b[:, at, None] | b[:, at + 1, None] << 8).astype(i16).view(f16).astype(f32)


def _single(b: Tensor) -> Tensor:
    return (b[:, 0:1] | b[:, 1:2] << 8 | b[:, 2:3] << 16 | b[:, 3:4] << 24).view(f32)


def _signed(x: Tensor) -> Tensor:
    return x.astype(i8).astype(i32)


def _looked_up(table: Any, codes: Tensor) -> Tensor:
    return take(constant(codes.build, table, f32), codes)


def _scaled(codes: Tensor, scales: Tensor, offsets: Tensor | None = None) -> Tensor:
    """A row has as many equal parts as it has scales."""
    (rows, width), parts = codes.shape, scales.shape[1]
    y = codes.astype(f32).reshape([rows, parts, width // parts]) * scales[..., None]
    return y if offsets is None else y + offsets[..., None]


def _times(half: Tensor, steps: Tensor) -> Tensor:
    return half * steps.astype(f32)


def _five_bits(b: Tensor) -> Tensor:
    return _fields(b[:, :4], 1, 1) << 4 | _fields(b[:, 4:], 4, 16)


def _q2_k(b: Tensor) -> Tensor:
    return _scaled(
        _fields(b[:, 16:80], 2, 32), _times(_half(b, 80), b[:, :16] & 15), -_times(_half(b, 82), b[:, :16] >> 4)
    )


def _q3_k(b: Tensor) -> Tensor:
    steps = (_fields(b[:, 104:108], 2, 4) << 4 | _fields(b[:, 96:104], 4, 8)) - 32
    return _scaled((_fields(b[:, :32], 1, 32) << 2 | _fields(b[:, 32:96], 2, 32)) - 4, _times(_half(b, 108), steps))


def _with_minima(b: Tensor, codes: Tensor) -> Tensor:
    """Eight scales and eight minima of six bits each, in twelve bytes."""
    scales, minima = (
        concatenate([first & 63, first >> 6 << 4 | rest], 1)
        for first, rest in ((b[:, 4:8], b[:, 12:16] & 15), (b[:, 8:12], b[:, 12:16] >> 4))
    )
    return _scaled(codes, _times(_half(b, 0), scales), -_times(_half(b, 2), minima))


def _q6_k(b: Tensor) -> Tensor:
    codes = _fields(b[:, 128:192], 2, 32) << 4 | _fields(b[:, :128], 4, 64)
    return _scaled(codes - 32, _times(_half(b, 208), _signed(b[:, 192:208])))


def _iq4_xs(b: Tensor) -> Tensor:
    steps = (_fields(b[:, 2:4], 2, 1) << 4 | _fields(b[:, 4:8], 4, 1)) - 32
    return _scaled(_looked_up(_NONLINEAR, _fields(b[:, 8:], 4, 16)), _times(_half(b, 0), steps))


def _tq1_0(b: Tensor) -> Tensor:
    """A byte is a fraction of 256, whose digits in base 3 are the codes."""
    runs = (b[:, :32], 5), (b[:, 32:48], 5), (b[:, 48:52], 4)
    digits = [(run * 3**place & 255) * 3 >> 8 for run, count in runs for place in range(count)]
    return _scaled(concatenate(digits, 1) - 1, _half(b, 52))


def _mxfp4(b: Tensor) -> Tensor:
    scales = _looked_up([2.0 ** (exponent - 128) for exponent in range(256)], b[:, :1])
    return _scaled(_looked_up(_TWICE_FP4, _fields(b[:, 1:], 4, 16)), scales)


def _nvfp4(b: Tensor) -> Tensor:
    halves = [math.ldexp(n % 8 + 8 * (n >= 8), max(n // 8, 1) - 11) for n in range(128)]  # of an unsigned E4M3
    scales = where(b[:, :4] == 127, 0, _looked_up(halves, b[:, :4] & 127))
    return _scaled(_looked_up(_TWICE_FP4, _fields(b[:, 4:], 4, 8)), scales)


# The numbers and the bytes in a block, and what makes the former of the latter, which it gets as i32.
_FORMATS: dict[str, tuple[int, int, Callable[[Tensor], Tensor]]] = {
    "q1_0": (128, 18, lambda b: _scaled(_fields(b[:, 2:], 1, 1) * 2 - 1, _half(b, 0))),
    "q2_0": (64, 18, lambda b: _scaled(_fields(b[:, 2:], 2, 1) - 1, _half(b, 0))),
    "q4_0": (32, 18, lambda b: _scaled(_fields(b[:, 2:], 4, 16) - 8, _half(b, 0))),
    "q4_1": (32, 20, lambda b: _scaled(_fields(b[:, 4:], 4, 16), _half(b, 0), _half(b, 2))),
    "q5_0": (32, 22, lambda b: _scaled(_five_bits(b[:, 2:]) - 16, _half(b, 0))),
    "q5_1": (32, 24, lambda b: _scaled(_five_bits(b[:, 4:]), _half(b, 0), _half(b, 2))),
    "q8_0": (32, 34, lambda b: _scaled(_signed(b[:, 2:]), _half(b, 0))),
    "q8_1": (32, 36, lambda b: _scaled(_signed(b[:, 4:]), _half(b, 0))),
    "q2_k": (256, 84, _q2_k),
    "q3_k": (256, 110, _q3_k),
    "q4_k": (256, 144, lambda b: _with_minima(b, _fields(b[:, 16:], 4, 32))),
    "q5_k": (256, 176, lambda b: _with_minima(b, _fields(b[:, 16:48], 1, 32) << 4 | _fields(b[:, 48:], 4, 32))),
    "q6_k": (256, 210, _q6_k),
    "q8_k": (256, 292, lambda b: _scaled(_signed(b[:, 4:260]), _single(b))),
    "iq4_nl": (32, 18, lambda b: _scaled(_looked_up(_NONLINEAR, _fields(b[:, 2:], 4, 16)), _half(b, 0))),
    "iq4_xs": (256, 136, _iq4_xs),
    "tq1_0": (256, 54, _tq1_0),
    "tq2_0": (256, 66, lambda b: _scaled(_fields(b[:, :64], 2, 32) - 1, _half(b, 64))),
    "mxfp4": (32, 17, _mxfp4),
    "nvfp4": (64, 36, _nvfp4),
}


@rule("DequantizePacked")
def dequantize_packed(x: Tensor, *, format: str, shape: list[int], output_dtype: int = 1) -> Tensor:
    family, _, name = format.partition(":")
    if family != "gguf" or name not in _FORMATS:
        raise Error(f"the format '{format}' is not supported; those of 'gguf:' are {', '.join(_FORMATS)}")
    numbers, size, decode = _FORMATS[name]
    blocks = math.prod(shape) // numbers
    if not shape or min(shape) < 0 or shape[-1] % numbers or x.dtype != "uint8" or not agree(x.size, blocks * size):
        raise Error(f"{x.type} does not hold the shape {shape} in blocks of {numbers} numbers and {size} bytes")
    return decode(x.reshape([blocks, size]).astype(i32)).reshape(shape).astype(dtype_of(output_dtype))
