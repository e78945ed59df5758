"""Dividing by a value that all lanes share goes through its reciprocal, and must still round as IEEE says."""

import numpy as np
import pytest

import pyre

ROWS = """func.func @main(%x: T, %d: tensor<512xf32>) -> T {
  %spread = stablehlo.broadcast_in_dim %d, dims = [0] : (tensor<512xf32>) -> T
  %quotient = stablehlo.divide %x, %spread : T
  return %quotient : T
}""".replace("T", "tensor<512x256xf32>")


@pytest.mark.parametrize("operands", ["any bits", "any dividend", "tiny dividends", "hard to round"])
def test_quotients_are_exact(operands):
    rng = np.random.default_rng(0)
    x, d = rng.integers(0, 1 << 32, (512, 256), np.uint32), rng.integers(0, 1 << 32, 512, np.uint32)
    if operands != "any bits":
        x = x & 0x807FFFFF | rng.integers(0, 50 if operands == "tiny dividends" else 256, (512, 1), np.uint32) << 23
        d = d & 0x7FFFFF | rng.integers(124, 152, 512, np.uint32) << 23
        x[:, ::7] &= 0x80000000  # both zeros
    if operands == "hard to round":
        d |= 0x7FFFF0
        x[:, 1::7] |= 0x7FFFF8
    x, d = x.view(np.float32), d.view(np.float32)
    with np.errstate(all="ignore"):
        got, want = pyre.compile(ROWS, "x86")(x, d), x / d[:, None]
    assert np.all((got.view(np.uint32) == want.view(np.uint32)) | (np.isnan(got) & np.isnan(want)))
