"""A size that an op names is in its types too, as MLIR demands."""

import numpy as np
import pytest

import pyre
from common import transformed

SOURCE, DEST = "tensor<?x?xf32>", "tensor<5x1x4xf32>"


def function(result, body):
    return f"""func.func @main(%x: {SOURCE}, %into: {DEST}) -> {result} {{
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %n = tensor.dim %x, %c1 : {SOURCE}
      %r = {body}
      return %r : {result}
    }}"""


FOLDED = {
    "insert": function(
        DEST, f"tensor.insert_slice %x into %into[1, 0, 0] [%c2, 1, %n] [1, 1, 1] : {SOURCE} into {DEST}"
    ),
    "expand": function(
        "tensor<?x?x?xf32>",
        f"tensor.expand_shape %x [[0, 1], [2]] output_shape [%c1, %c2, %n] : {SOURCE} into tensor<?x?x?xf32>",
    ),
    "forall": function(
        DEST,
        f"""scf.forall (%i) in (2) shared_outs(%o = %into) -> {DEST} {{
          %at = arith.muli %i, %c2 : index
          scf.forall.in_parallel {{
            tensor.parallel_insert_slice %x into %o[%at, 0, 0] [%c2, 1, %n] [1, 1, 1] : {SOURCE} into {DEST}
        }} }}""",
    ),
}


@pytest.mark.parametrize("text", FOLDED.values(), ids=FOLDED)
def test_a_folded_size_narrows_the_source(text, mlir_opt):
    folded = str(transformed(text, "canonicalize"))
    assert "to tensor<2x?xf32>" in mlir_opt(folded)
    inputs = np.arange(6, dtype=np.float32).reshape(2, 3), np.full((5, 1, 4), -1, np.float32)
    expected = pyre.compile(text, "interpreter")(*inputs)
    np.testing.assert_array_equal(pyre.compile(folded, "interpreter")(*inputs), expected)
    np.testing.assert_array_equal(pyre.compile(text)(*inputs), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FOLDED["insert"].replace("[%c2,", "[2,"), "has the static size 2 in dimension 0, where"),
        (FOLDED["expand"].replace("[%c1, %c2,", "[1, 2,").replace("?x?x?", "1x2x?"), "so it must be 2, not"),
    ],
    ids=["insert", "expand"],
)
def test_a_static_size_with_a_dynamic_type_is_refused(text, message):
    with pytest.raises(pyre.Error, match=message):
        pyre.parse(text)


def test_a_comparison_keeps_the_encoding():
    pyre.parse("""func.func @f(%a: tensor<3xi8, "tag">) -> tensor<3xi1, "tag"> {
      %0 = arith.cmpi ult, %a, %a : tensor<3xi8, "tag">
      return %0 : tensor<3xi1, "tag">
    }""")
