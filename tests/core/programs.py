"""Small programs that several tests use."""

import pytest

import pyre

SUBTRACT = """\
func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.mulf %a, %a : tensor<4xf32>
  %1 = arith.subf %0, %b : tensor<4xf32>
  %2 = arith.addf %1, %a : tensor<4xf32>
  return %2 : tensor<4xf32>
}
"""

DOUBLE = """\
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = toy.double %x : tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}
"""


def identity(type):
    return f"func.func @main(%x: {type}) -> {type} {{\n  return %x : {type}\n}}\n"


def refusal(action, *arguments, **options):
    """The diagnostic that `action` raises, which must be short and must not be an internal error."""
    with pytest.raises(pyre.Error) as caught:
        action(*arguments, **options)
    assert not isinstance(caught.value, pyre.InternalError), caught.value
    assert len(str(caught.value).encode()) < 2000
    return str(caught.value)
