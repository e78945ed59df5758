"""`pyre.compile` and what it returns, on the interpreter and on this machine's own target."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import pyre
from core.programs import DOUBLE, SUBTRACT, identity, refusal

A, B = np.float32([1, 2, 3, 4]), np.float32([5, 6, 7, 8])
RESULT = A * A - B + A
SEVERAL = """
func.func @pair(%x: tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>) {
  %c = arith.constant dense<[1, 2]> : tensor<2xi32>
  return %x, %c : tensor<2xi32>, tensor<2xi32>
}
func.func @nothing() { return }
func.func private @hidden() { return }
"""


@pytest.fixture(params=["interpreter", "host"])
def target(request):
    return request.param


def test_a_program_is_text_bytes_a_path_or_a_module(target, tmp_path):
    (path := tmp_path / "model.mlir").write_text(SUBTRACT)
    module = pyre.parse(SUBTRACT)
    before = str(module)
    for source in (SUBTRACT, SUBTRACT.encode(), path, module):
        np.testing.assert_array_equal(pyre.compile(source, target, threads=1)(A, B), RESULT, strict=True)
    assert str(module) == before


def test_run_gives_a_list_and_a_call_an_array_or_a_tuple(target):
    executable = pyre.compile(SEVERAL + identity("tensor<i32>"), target)
    assert list(executable.functions) == ["pair", "nothing", "main"]
    assert executable.run("nothing", []) == []
    assert isinstance(executable.run("main", [7]), list)
    assert isinstance(executable(7), np.ndarray) and executable(7) == 7
    assert isinstance(pyre.compile(SEVERAL.replace("@pair", "@main"), target)([3, 4]), tuple)


def test_the_function_must_be_public_and_clear():
    executable = pyre.compile(SEVERAL, "interpreter")
    assert "no @main; name one of @pair, @nothing" in refusal(executable)
    assert len(pyre.compile(SUBTRACT, "interpreter").run(None, [A, B])) == 1
    assert "no @hidden" in refusal(executable.run, "hidden", [])
    assert "did you mean 'pair'?" in refusal(executable.run, "par", [])
    assert "no public function" in refusal(pyre.compile("", "interpreter"))


def test_a_function_may_be_named_with_its_sigil():
    executable = pyre.compile("func.func @f(%x: i32) -> i32 { return %x : i32 }", "interpreter")
    assert executable.run("@f", [3]) == [3]
    assert "has no @g;" in refusal(executable.run, "@g", [3])


def test_save_takes_only_a_path():
    assert "not NoneType" in refusal(pyre.compile(SUBTRACT, "interpreter").save, None)


def test_results_belong_to_the_caller(target):
    executable, given = pyre.compile(SEVERAL, target), np.int32([8, 9])
    first = executable.run("pair", [given])
    executable.run("pair", [np.int32([0, 0])])
    assert [array.tolist() for array in first] == [[8, 9], [1, 2]]
    for array in first:
        array[:] = -1
    assert [array.tolist() for array in executable.run("pair", [given])] == [[8, 9], [1, 2]]


def test_any_layout_of_an_input_is_taken(target):
    executable = pyre.compile(identity("tensor<2x3xf32>"), target)
    plain = np.arange(6, dtype=np.float32).reshape(2, 3)
    unaligned = np.frombuffer(b"\0" + plain.tobytes(), np.float32, offset=1).reshape(2, 3)
    strided = np.repeat(plain, 2, axis=1)[:, ::2]
    for given in (np.asfortranarray(plain), plain.astype(">f4"), unaligned, strided, plain.tolist()):
        np.testing.assert_array_equal(executable(given), plain, strict=True)


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("i1", bool),
        ("i4", ml_dtypes.int4),
        ("ui16", np.uint16),
        ("i48", np.int64),
        ("bf16", ml_dtypes.bfloat16),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
        ("complex<f32>", np.complex64),
    ],
)
def test_element_types_as_numpy_has_them(target, element, dtype):
    given = np.array([1, 0, 1]).astype(dtype)
    result = pyre.compile(identity(f"tensor<3x{element}>"), target)(given)
    assert result.dtype == dtype and result.tobytes() == given.tobytes()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([A], "@main takes 2 inputs (tensor<4xf32>, tensor<4xf32>), but got 1"),
        ([A, B[:3]], "input 1 of @main must be tensor<4xf32>, but is 3xf32"),
        ([A, B[None]], "but is 1x4xf32"),
        ([A.astype(float), B], "input 0 of @main must be tensor<4xf32>, but is 4xf64"),
        ([A, "text"], "input 1 of @main must be"),
        ([A, [1, [2]]], "is not an array of that type"),
        ([A, None], "input 1 of @main must be"),
        (np.stack([A, B]), "must be a list of arrays, not ndarray"),
        (None, "must be a list of arrays"),
    ],
)
def test_wrong_inputs_are_refused(target, inputs, message):
    assert message in refusal(pyre.compile(SUBTRACT, target).run, "main", inputs)


def test_python_numbers_are_not_narrowed():
    executable = pyre.compile(identity("tensor<i8>"), "interpreter")
    assert "300 does not fit in i8" in refusal(executable, 300)
    assert "but is f64" in refusal(executable, 1.5)


def test_one_executable_serves_many_threads(target):
    executable = pyre.compile(SUBTRACT, target)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: executable(A, B + n), range(200)))
    np.testing.assert_array_equal(results, [RESULT - n for n in range(200)])


def test_options_are_values_or_strings(toy):
    as_values = pyre.compile(SUBTRACT, "toy", cache=False, threads=3, sizes=[1, 2]).target.options
    assert pyre.compile(SUBTRACT, "toy", cache="no", threads="3", sizes="1,2").target.options == as_values
    assert as_values == toy.ToyOptions(cache=False, threads=3, sizes=(1, 2))


def test_the_name_of_a_model_on_a_hub_is_not_parsed():
    assert "nothing is downloaded" in refusal(pyre.compile, "someone/all-MiniLM-L6-v2")


def test_bad_options_and_targets(toy):
    assert "its options are cache, fault, seed, sizes, threads" in refusal(pyre.compile, SUBTRACT, "toy", thread=1)
    assert "must be an integer, not 1.5" in refusal(pyre.compile, SUBTRACT, "toy", threads=1.5)
    assert "must be true or false" in refusal(pyre.compile, SUBTRACT, "toy", cache="maybe")
    start, _, listed = refusal(pyre.compile, SUBTRACT, "gpu").partition(", and the installed ones are ")
    assert start.endswith("unknown target 'gpu': 'host' is this machine's CPU")
    assert {"interpreter", "toy", "x86"} <= set(listed.split(", "))
    assert "unknown target 'None'" in refusal(pyre.compile, SUBTRACT, None)


def test_dynamic_shapes_are_compiled_once_each_and_only_a_few_are_kept(toy):
    executable = pyre.compile(DOUBLE.replace("2x2", "?x2"), "toy", cache=False)
    for rows in (1, 3, 1, 3):
        assert executable(np.ones((rows, 2), np.float32)).tolist() == [[2, 2]] * rows
    assert len(toy.log) == 2 and "tensor<3x2xf32>" in toy.log[1]
    for rows in (*range(4, 20), 1):
        executable(np.ones((rows, 2), np.float32))
    assert len(toy.log) == 19
    assert "must be tensor<?x2xf32>, but is 2x3xf32" in refusal(executable, np.ones((2, 3), np.float32))


@pytest.mark.parametrize("name", ["interpreter", "toy"])
def test_dynamic_sizes_that_disagree_are_bad_input(toy, name):
    message = refusal(pyre.compile(SUBTRACT.replace("<4x", "<?x"), name), A, B[:3])
    assert "3:8: error: arith.subf" in message
