"""Sizes that come from data, compiled once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyre
from common import symbolic_executable
from llvm.data_programs import PROGRAMS, M, V, floats, main
from pyre import system
from pyre.debug.check import Checker
from pyre.driver.stages import prepare
from pyre.passes import PassManager, name_sizes
from pyre.target import create_target
from pyre_llvm import memory
from pyre_llvm.host import cells


def outcome(executable, inputs):
    try:
        return [(array.shape, array.dtype, array.tolist()) for array in executable.run("main", inputs)]
    except pyre.Error as error:
        assert type(error) is not pyre.diagnostics.InternalError, error
        return "refused"


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_the_interpreter(name):
    text, inputs = PROGRAMS[name]
    compiled, reference = symbolic_executable(text), pyre.compile(text, "interpreter")
    found = {n: outcome(compiled, inputs(n)) for n in (5, 0, 1, 2, 3, 13, -1, 6, 12, 7)}
    assert found == {n: outcome(reference, inputs(n)) for n in found}
    assert any(each != "refused" for each in found.values())


@pytest.mark.parametrize("name", [name for name in PROGRAMS if "?" in name][::2])
def test_every_stage_reads_back_and_runs(name):
    text, inputs = PROGRAMS[name]
    module, target = pyre.parse(text), create_target("x86")
    reference = pyre.compile(text, "interpreter")
    taken = next(inputs(n) for n in (5, 3, 12) if outcome(reference, inputs(n)) != "refused")
    passes, checker = PassManager(target), Checker(module, inputs={"main": taken})
    passes.observers.append(lambda step, module, seconds: checker(step, pyre.parse(str(module)), seconds))
    name_sizes(module, passes)
    prepare(module, target, passes)


ONES = main(
    "%n: index, %m: index",
    M,
    f"%one = arith.constant 1.0 : f32\n %r = tensor.splat %one[%n, %m] : {M}\n return %r : {M}",
)
# A joined tensor is stored.
LAST_OF_MANY = """
func.func @main(%n: tensor<1xi64>) -> tensor<i32> {
  %all = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi64>) -> tensor<?xi32>
  %kept = stablehlo.concatenate %all, %all, dim = 0 : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  %far = stablehlo.constant dense<2000000000> : tensor<i32>
  %last = stablehlo.dynamic_slice %kept, %far, sizes = [1] : (tensor<?xi32>, tensor<i32>) -> tensor<1xi32>
  %r = stablehlo.reshape %last : (tensor<1xi32>) -> tensor<i32>
  return %r : tensor<i32>
}"""


@pytest.mark.parametrize(
    ("n", "m", "message"),
    [
        (-1, 1, "a size in line 7 is negative or too large, where data0 = -1 comes from data"),
        (1, 1 << 62, "negative or too large"),
        (1 << 32, 1 << 32, "negative or too large"),  # 0 in 64 bits
        ((1 << 31) + 1, 1 << 31, "negative or too large"),  # 8 GiB, once its bytes wrap around
        (1 << 25, 1 << 25, "needs 4,503,599,627,370,496 bytes for a tensor whose size comes from data"),
    ],
)
def test_refuses_an_absurd_size_and_stays_usable(n, m, message):
    executable = symbolic_executable(ONES)
    with pytest.raises(pyre.Error, match=message):
        executable(n, m)
    assert executable(2, 3).tolist() == [[1, 1, 1]] * 2


def test_counts_all_cells_against_the_memory_that_there_is(monkeypatch):
    text, _ = PROGRAMS["loop_grows-tensor<?xf32>"]
    executable = symbolic_executable(text)
    monkeypatch.setattr(system, "memory_bytes", lambda: 1 << 20)
    with pytest.raises(pyre.Error, match="this machine has 1,048,576 for this process"):
        executable(floats(600), 600)  # two tensors of 0.7 MB
    assert len(executable(floats(600), 100)) == 2 + 99 * 50


def test_results_are_the_callers_whether_copied_or_given():
    executable = symbolic_executable(ONES)
    results = [executable(n, 1025) for n in (3, 1100, 3, 1100, 0)]
    for i, result in enumerate(results):
        result += i
    del executable
    assert [(len(r), set(np.unique(r))) for r in results] == [(3, {1}), (1100, {2}), (3, {3}), (1100, {4}), (0, set())]


def test_cells_are_reused_and_do_not_stay_huge(monkeypatch):
    made, plain = [], cells.Cells.__init__
    monkeypatch.setattr(cells.Cells, "__init__", lambda self, *given: made.append(self) or plain(self, *given))
    executable = symbolic_executable(LAST_OF_MANY)

    def held(n):
        assert executable(np.array([n])) == n - 1
        (only,) = made
        return only._cells[:, :2].tolist()

    large = held(5_000_000)
    assert held(4_000_000) == held(10) == large
    assert sum(size for _, size in [held(10) for _ in range(memory.PATIENCE + 1)][-1]) < 1 << 20


SOFTMAX = main(
    f"%x: {M}, %n: index, %m: index",
    M,
    f"""%some = tensor.extract_slice %x[0, 0] [%n, %m] [1, 1] : {M} to {M}
    %empty = tensor.empty(%n, %m) : {M}
    %r = linalg.softmax dimension(1) ins(%some : {M}) outs(%empty : {M}) -> {M}
    return %r : {M}""",
)


def test_groups_have_scratch_memory_in_calls_that_overlap():
    module, x = pyre.parse(SOFTMAX), floats(300, 5000)
    name_sizes(module)
    prepare(module, create_target("x86"))
    assert [op.cell for op in module.walk() if op.name == "kernel.group"] not in ([], [None])
    executable = symbolic_executable(SOFTMAX, threads=3)

    def check(shape):
        powers = np.exp(x[: shape[0], : shape[1]])
        np.testing.assert_allclose(executable(x, *shape), powers / powers.sum(1, keepdims=True), 1e-5)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, [(1, 1), (300, 7), (0, 9), (97, 5000), (300, 1031), (5, 4999)] * 2))


def test_a_saved_program_runs(tmp_path):
    text, inputs = PROGRAMS["loop_swaps_and_repeats-tensor<12xf32>"]
    (executable := symbolic_executable(text)).save(tmp_path / "a.pyre")
    assert outcome(pyre.load(tmp_path / "a.pyre"), inputs(5)) == outcome(executable, inputs(5)) != "refused"


def test_state_is_kept_beside_a_tensor_that_grows():
    text = """ml_program.global private mutable @calls(dense<0.0> : tensor<2xf32>) : tensor<2xf32>\n""" + main(
        "%x: tensor<2xf32>, %n: index",
        V,
        f"""%old = ml_program.global_load @calls : tensor<2xf32>
        %new = arith.addf %old, %x : tensor<2xf32>
        ml_program.global_store @calls = %new : tensor<2xf32>
        %few = arith.cmpi sle, %n, %c3 : index
        cf.assert %few, "too many"
        %list = tensor.cast %old : tensor<2xf32> to {V}
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%all = %list) -> {V} {{
          %longer = tensor.concat dim(0) %all, %x : ({V}, tensor<2xf32>) -> {V}
          scf.yield %longer : {V}
        }}
        %negated = arith.negf %r : {V}
        return %negated : {V}""",
    )
    executable, x = symbolic_executable(text), np.float32([-1, -2])
    assert executable(x, 1).tolist() == [0, 0, 1, 2]
    with pytest.raises(pyre.Error, match="too many"):
        executable(x, 4)
    assert executable(x, 2).tolist() == [1, 2] * 3


GUARDED = {
    "branch": "%r = scf.if %same -> $V { $ADD scf.yield %sum : $V } else { scf.yield %a : $V }",
    "loop": "%r = scf.for %i = %c0 to %turns step %c1 iter_args(%s = %a) -> $V { $ADD scf.yield %sum : $V }",
}


@pytest.mark.parametrize("name", GUARDED)
def test_a_block_that_does_not_run_needs_nothing(name):
    body = GUARDED[name].replace("$ADD", "%sum = arith.addf %b, %a : $V\n").replace("$V", V)
    text = main(
        f"%a: {V}, %b: {V}, %same: i1", V, f"%turns = arith.index_castui %same : i1 to index\n{body}\n return %r : {V}"
    )
    executable, a, b = symbolic_executable(text), floats(3), floats(5)
    assert executable(a, b, False).tolist() == a.tolist()
    assert executable(a, a, True).tolist() == (2 * a).tolist()
    with pytest.raises(pyre.Error, match=r"arith\.addf needs arg0_0 = arg1_0"):
        executable(a, b, True)


def test_a_condition_on_data_tells_nothing_of_the_arguments_elsewhere():
    """Inside the branch, %b is no longer than %x. The code outside must not count on that."""
    text = main(
        f"%x: tensor<4xf32>, %b: {V}, %n: index, %go: i1",
        f"{V}, index",
        f"""%r = scf.if %go -> {V} {{
          %first = tensor.extract_slice %x[0] [%n] [1] : tensor<4xf32> to {V}
          %sum = arith.addf %first, %b : {V}
          scf.yield %sum : {V}
        }} else {{ scf.yield %b : {V} }}
        %length = tensor.dim %b, %c0 : {V}
        %nine = arith.constant 9 : index
        %least = arith.minsi %length, %nine : index
        return %r, %least : {V}, index""",
    )
    assert symbolic_executable(text)(floats(4), floats(20), 0, False)[1] == 9


def test_an_operand_is_not_packed_before_its_size_is_checked():
    text = main(
        f"%a: {M}, %b: {M}, %out: {M}, %n: index",
        M,
        f"""%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %out) -> {M} {{
          %next = linalg.matmul ins(%a, %b : {M}, {M}) outs(%s : {M}) -> {M}
          scf.yield %next : {M}
        }}
        return %r : {M}""",
    )
    module = pyre.parse(text)
    name_sizes(module)
    prepare(module, create_target("x86"))
    readers = module.entry_points[0].body.arguments[1].uses
    (loop,) = [op for op in module.walk() if op.name == "scf.for"]
    assert readers and set(readers) <= set(loop.walk())


def test_other_targets_and_objects_say_why_they_cannot():
    text, _ = PROGRAMS["slice_put_back-tensor<12xf32>"]
    with pytest.raises(pyre.Error, match="does not follow from those of the inputs"):
        prepare(pyre.parse(text), create_target("riscv32"))
    prepare(module := pyre.parse(text), target := create_target("x86"))
    with pytest.raises(pyre.Error, match="this size comes from data"):
        target.emit(module, "obj", "model")


def test_a_symbol_must_have_a_value_where_it_is_used():
    text = main(
        "%n: index, %go: i1",
        V,
        f"""scf.if %go {{ size.bind "n" = %n : index }}
        %r = tensor.empty() : tensor<{{n}}xf32>
        %any = tensor.cast %r : tensor<{{n}}xf32> to {V}
        return %any : {V}""",
    )
    with pytest.raises(pyre.Error, match="uses the size n where it has no value"):
        prepare(pyre.parse(text), create_target("x86"))
