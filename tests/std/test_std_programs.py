"""The programs of this folder's FileCheck tests, read and printed in both forms, and compiled."""

from pathlib import Path

import pytest

import pyre
from pyre.passes import PassManager
from pyre.testing import assert_matches_interpreter
from pyre.text import print_op

FOLDER = Path(__file__).parent
LOWERED = ["tensor_to_core", "linalg_to_core", "control_flow_to_core"]
PROGRAMS = [*LOWERED, "shape_to_std", "refine_shapes"]


def read(name):
    return pyre.parse(FOLDER / f"{name}.mlir")


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_printing_and_reading_changes_nothing(name, generic):
    module = read(name)
    assert str(pyre.parse(print_op(module, generic=generic))) == str(module)


@pytest.mark.parametrize("name", LOWERED)
def test_a_result_type_that_knows_less_than_the_operands_is_kept(name):
    module, tried = read(name), set()
    for op in module.walk():
        if op.name in tried or not op.results or not getattr(op.results[0].type, "dims", None):
            continue
        result, declared = op.results[0], op.results[0].type
        result.type = declared.with_shape([None] * declared.rank)
        text, result.type = print_op(module, generic=True), declared
        try:
            loosened = pyre.parse(text)
        except pyre.Error:
            continue
        tried.add(op.name)
        assert print_op(pyre.parse(str(loosened)), generic=True) == text
    assert tried


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_mlir_and_pyre_read_each_other(name, generic, mlir_opt):
    module, written = read(name), (FOLDER / f"{name}.mlir").read_text()
    assert mlir_opt(print_op(module, generic=generic)) == mlir_opt(written)
    assert str(pyre.parse(mlir_opt(written, *["--mlir-print-op-generic"] * generic))) == str(module)


@pytest.mark.parametrize(
    ("name", "pipeline"), [*((n, "linalg-core") for n in LOWERED), (PROGRAMS[-1], "refine-shapes")]
)
def test_mlir_accepts_what_the_passes_leave(name, pipeline, mlir_opt):
    module = read(name)
    PassManager().run(module, pipeline)
    assert "func.func" in mlir_opt(str(module))


@pytest.mark.parametrize("name", [*LOWERED, "shape_to_std"])
def test_compiled_code_agrees_with_the_interpreter(name):
    assert_matches_interpreter(read(name))


OTHER_SPELLINGS = {
    "linalg.matmul_transpose_b ins(%m, %m : !m, !m) outs(%m : !m) -> !m": "linalg.matmul indexing_maps = [",
    "linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%m, %v : !m, f32) outs(%m : !m) -> !m": "kind<mul>",
    "linalg.map outs(%m : !m) () { linalg.yield %v : f32 }": ": f32) {",
    "linalg.fill ins(%i : index) outs(%m : !m) -> !m": "arith.sitofp",
    "tensor.expand_shape %d [[0, 1]] : !d into tensor<?x2xf32>": "output_shape [%",
    "tensor.unpack %m inner_dims_pos = [0] inner_tiles = [2] into %d : !m -> !d": "linalg.unpack",
    "index.ceildivs %i, %i": "arith.ceildivsi",
    "index.cmp ult(%i, %i)": "arith.cmpi ult",
    "index.castu %i : index to i32": "arith.index_castui",
    "index.constant 3": "arith.constant 3 : index",
    "index.bool.constant true": "arith.constant true",
}


@pytest.mark.parametrize("written", OTHER_SPELLINGS, ids=lambda text: text.split()[0])
def test_other_spellings_are_read(written):
    text = f"""!m = tensor<2x2xf32>  !d = tensor<?xf32>
    func.func @f(%m: !m, %d: !d, %v: f32, %i: index) {{
      %0 = {written}
      return
    }}"""
    assert OTHER_SPELLINGS[written] in str(pyre.parse(text))
