"""Names of arguments, and what the driver and its commands do with dynamic shapes."""

import gc
import json
import pickle

import numpy as np
import pytest

import pyre
from pyre.storage import cache
from pyre.testing import run_command
from pyre.text import set_names

VECTOR = "tensor<?xf32>"
SUBTRACT = f"""func.func @main(%left: {VECTOR}, %arg1: {VECTOR} {{pyre.name = "self"}}) -> {VECTOR} {{
  %0 = arith.subf %left, %arg1 : {VECTOR}
  return %0 : {VECTOR}
}}"""
SOFTMAX = """func.func @main(%x: tensor<?x300xf32>) -> tensor<?x300xf32> {
  %zero = arith.constant 0 : index
  %n = tensor.dim %x, %zero : tensor<?x300xf32>
  %empty = tensor.empty(%n) : tensor<?x300xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<?x300xf32>) outs(%empty : tensor<?x300xf32>) -> tensor<?x300xf32>
  return %y : tensor<?x300xf32>
}"""
SQUARES = """func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = stablehlo.dot %x, %x : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %1 = stablehlo.dot %0, %0 : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %1 : tensor<?x?xf32>
}"""
A, B = np.float32([5, 7]), np.float32([1, 2])


def test_a_call_takes_keywords():
    executable = pickle.loads(pickle.dumps(pyre.compile(SUBTRACT)))
    results = executable(A, self=B), executable(self=B, left=A), executable.run("main", {"arg1": B, "left": A})[0]
    assert np.array_equal(results, [[4, 5]] * 3)


@pytest.mark.parametrize(
    ("inputs", "named", "message"),
    [
        ([A], {"slef": B}, "@main has no input 'slef': its inputs are left, self; did you mean 'self'?"),
        ([A], {"left": B}, "input 0 of @main is given twice, the second time as 'left'"),
        ([{"left": A}], {}, "@main takes arrays, and not a dict of them; pass its items as keywords, with **"),
        ([], {"self": B}, "@main lacks 1 input: 'left'"),
        ([A], {"self": B[None]}, "input 1 of @main must be tensor<?xf32>, but is 1x2xf32 (input 1 is 'self')"),
    ],
)
def test_bad_keywords(inputs, named, message):
    with pytest.raises(pyre.Error) as caught:
        pyre.compile(SUBTRACT, "interpreter")(*inputs, **named)
    assert caught.value.message == message


@pytest.mark.parametrize("target", ["x86", "toy"])
def test_sizes_that_disagree_name_their_arguments(target, toy):
    with pytest.raises(pyre.Error, match=r"\(input 0 is 'left', input 1 is 'self'\)"):
        pyre.compile(SUBTRACT, target)(A, np.float32([1, 2, 3]))


def test_run_takes_no_list_of_outputs():
    with pytest.raises(pyre.Error, match="run takes the name of a function first, not list"):
        pyre.compile(SUBTRACT, "interpreter").run(["main"], [A, B])


def test_names_that_are_set_on_a_module_outlast_printing():
    module = pyre.parse(SUBTRACT)
    set_names(module.symbol("main"), ["input.1", None], ["left"])
    names = pyre.compile(str(module), "interpreter").names["main"]
    assert (names["inputs"]["input.1"], names["inputs"]["self"], names["results"]) == (0, 1, {"left": 0})
    with pytest.raises(pyre.Error, match="has 1 result, but got 2 names"):
        set_names(module.symbol("main"), results=["a", "b"])


def test_variants_are_found_in_the_disk_cache(toy, tmp_path):
    pyre.compile(SUBTRACT, "toy")(A, B)
    again = pyre.compile(SUBTRACT, "toy")
    assert again(B, A).tolist() == again.copy()(B, A).tolist() == [-4, -5] and len(toy.log) == 1
    assert again(A[:1], B[:1]).tolist() == [4] and len(toy.log) == 2
    assert pyre.compile(SUBTRACT.replace("subf", "addf"), "toy")(A, B).tolist() == [6, 9]


@pytest.mark.parametrize("target", ["x86", "riscv32"])
def test_a_program_that_no_shapes_suit_is_refused(target):
    text = """func.func @main(%x: tensor<?x3xf32>, %y: tensor<?x4xf32>) -> tensor<?x?xf32> {
      %a = tensor.cast %x : tensor<?x3xf32> to tensor<?x?xf32>
      %b = tensor.cast %y : tensor<?x4xf32> to tensor<?x?xf32>
      %sum = stablehlo.add %a, %b : tensor<?x?xf32>
      return %sum : tensor<?x?xf32>
    }"""
    with pytest.raises(pyre.Error, match=r"4:14: error: stablehlo\.add"):
        pyre.compile(text, target)


def test_an_unranked_argument_is_compiled_at_the_call(caplog):
    executable = pyre.compile(SUBTRACT.replace("<?x", "<*x"), "x86", donate=[0])
    assert "so the program is compiled at the call" in caplog.text
    assert pickle.loads(pickle.dumps(executable))(a := A[None].copy(), B[None]) is a and a.tolist() == [[4, 5]]


def test_each_pass_of_a_symbolic_compile_is_checked(caplog):
    outcome = run_command("run", "--check-each", "--input", "29x300xf32=1", "--json", stdin=SOFTMAX)
    assert (outcome.status, outcome.stderr, caplog.text) == (0, "", "")
    assert json.loads(outcome.stdout)["results"][0]["values"] == pytest.approx([1 / 300] * 29 * 300)


def test_symbolic_kernels_count_the_work_of_each_call():
    executable, work = pyre.compile(SOFTMAX, "x86", profile=True), {}
    for rows in (0, 1, 101, 1000):
        executable(np.ones((rows, 300), np.float32))
        kernels = executable.program.profile("main")
        work[rows] = sum(kernel.operations for kernel in kernels), sum(kernel.bytes for kernel in kernels)
        assert not any("{" in kernel.name for kernel in kernels)
    assert work[1][0] > 300 and work == {rows: (rows * work[1][0], rows * 2 * 300 * 4) for rows in work}


def test_a_group_inside_another_counts_its_work():
    jax = pytest.importorskip("jax")
    n, m = jax.export.symbolic_shape("n, m")
    attend = jax.jit(lambda q, k, v: jax.nn.softmax(q @ k.swapaxes(1, 2)) @ v)
    types = [jax.ShapeDtypeStruct((12, rows, 64), np.float32) for rows in (n, m, m)]
    executable = pyre.compile(jax.export.export(attend)(*types).mlir_module(), "x86", profile=True)
    executable(*(np.ones((12, rows, 64), np.float32) for rows in (101, 50, 50)))
    products = 2 * 2 * 12 * 101 * 50 * 64
    assert products < sum(kernel.operations for kernel in executable.program.profile("main")) < 1.5 * products


def test_a_page_has_the_symbolic_passes_and_the_real_sizes():
    page = run_command("view", "--input", "32x32xf32=1", "--seconds", 0, stdin=SQUARES).stdout
    assert "{arg0_0}" in page and "[32x32 over 32]" in page and "4,096 bytes at" in page


def test_variants_share_their_weights(runnable):
    runnable("spirv")
    w = np.random.default_rng(0).integers(-3, 3, (256, 256)).astype(np.float32)
    w[0, 0] = 257  # which is no bf16, so that it is stored as f32
    text = f"""func.func @main(%x: tensor<?x256xf32>) -> tensor<?x256xf32> {{
      %w = stablehlo.constant dense<"0x{w.tobytes().hex()}"> : tensor<256x256xf32>
      %y = stablehlo.dot %x, %w : (tensor<?x256xf32>, tensor<256x256xf32>) -> tensor<?x256xf32>
      return %y : tensor<?x256xf32>
    }}"""
    for turn in "compiled", "with the weights damaged", "from the cache":
        executable = pyre.compile(text, "spirv")
        assert all(np.array_equal(executable(w[:rows]), w[:rows] @ w) for rows in (1, 2, 3))
        variants = [executable.program._variants.compiled["main"]((rows, 256)).program for rows in (1, 2, 3)]
        assert len({id(variant._on_device._loaded.weights["weight@0"]) for variant in variants}) == 1
        (large,) = (file for file in cache.directory().glob("*.pyre") if file.stat().st_size > w.nbytes)
        if turn == "compiled":
            large.write_bytes(b"")
        del executable, variants
        gc.collect()
