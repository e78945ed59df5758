"""A weight is packed once, whatever uses it, and an argument only where its rows repay that."""

import tracemalloc

import numpy as np
import pytest

import pyre
from common import symbolic_executable, tensor
from fuzz.trials import cramped_machine
from pyre.driver.stages import prepare
from pyre.passes import PassManager, name_sizes
from pyre.target import create_target
from pyre_codegen.buffers import WeightStore
from pyre_stablehlo import tensors
from pyre_std.dialects import arith

TYPES = {"f32": (np.float32, "f32"), "i8": (np.int8, "i32")}


def numbers(shape, element="f32"):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(TYPES[element][0])


def layers(weights, element, rows, *, axis=0, first=False):
    """A function for each number of rows, which contracts `axis` of the weights. Those come second, or `first`."""
    w, depth, columns, text = tensor(weights.shape, element), weights.shape[axis], weights.shape[1 - axis], ""
    for i, n in enumerate(rows):
        x = tensor([depth, n] if first else [n, depth], element)
        y = tensor([columns, n] if first else [n, columns], TYPES[element][1])
        product = f"%w, %x, contracting_dims = [{axis}] x [0] : ({w}, {x})"
        product = product if first else f"%x, %w, contracting_dims = [1] x [{axis}] : ({x}, {w})"
        text += f"""func.func @f{i}(%x: {x}) -> {y} {{
          %w = stablehlo.constant dense<"0x{weights.tobytes().hex()}"> : {w}
          %y = stablehlo.dot_general {product} -> {y}
          return %y : {y} }}"""
    return text


def stored(module, cpu):
    prepare(module, create_target("x86", cpu=cpu))
    store = WeightStore(64)
    for op in module.walk():
        if isinstance(op, arith.Constant) and op.result.type.rank:
            store.place(op)
    return store


CASES = [
    pytest.param((300, 250), "f32", {}, id="ragged"),
    pytest.param((192, 100), "f32", {"axis": 1}, id="transposed"),
    pytest.param((96, 200), "f32", {"axis": 1, "first": True}, id="first"),
    pytest.param((600, 3), "f32", {}, id="thin"),
    pytest.param((130, 192), "i8", {}, id="words"),
]


@pytest.mark.parametrize("cpu", ["haswell", "cascadelake"])
@pytest.mark.parametrize(
    ("shape", "element", "form"), [*CASES, pytest.param((1100, 192), "f32", {}, id="in several stretches")]
)
def test_one_layout_serves_any_number_of_rows(shape, element, form, cpu):
    weights = numbers(shape, element)
    weights[0, 0] = 257 if element == "f32" else 1  # no bf16 holds it, so the weights keep their width
    size = stored(pyre.parse(layers(weights, element, [1, 3, 200, 20], **form)), cpu).size
    assert weights.nbytes <= size == stored(pyre.parse(layers(weights, element, [200], **form)), cpu).size


@pytest.mark.parametrize(("shape", "element", "form"), CASES)
def test_each_kernel_reads_a_shared_layout_rightly(shape, element, form):
    weights, rows = numbers(shape, element), [1, 40, "?"]
    with cramped_machine():
        executable = symbolic_executable(layers(weights, element, rows, **form), schedule="avx2")
    matrix = (weights.T if form.get("axis") else weights).astype(np.int32)
    for i, n in enumerate([1, 40, 5]):
        x = numbers((n, len(matrix)), element)
        (got,) = executable.run(f"f{i}", [x.T.copy() if form.get("first") else x])
        np.testing.assert_array_equal(got.T if form.get("first") else got, x @ matrix)


@pytest.mark.parametrize("element", ["f32", "i8"])
def test_packing_holds_no_copy_of_a_large_weight(element):
    weights = numbers((1030, 1001), element)
    module, passes = pyre.parse(layers(weights, element, [64])), PassManager(create_target("x86", cpu="cascadelake"))
    passes.run(module, "stablehlo-to-linalg,linalg-to-kernels")
    passes.run(module.clone(), "kernel-pack")  # its imports take memory too
    tracemalloc.start()
    passes.run(module, "kernel-pack")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weights.nbytes * 0.8
    x = numbers((64, 1030), element)
    np.testing.assert_array_equal(pyre.compile(layers(weights, element, [64]))(x), x @ weights.astype(np.float32))


def product(lhs, rhs, result):
    a, b, y = map(tensor, (lhs, rhs, result))
    return f"""func.func @main(%a: {a}, %b: {b}) -> {y} {{
      %y = stablehlo.dot %a, %b : ({a}, {b}) -> {y}
      return %y : {y} }}"""


def test_few_rows_have_a_version_that_packs_nothing():
    name_sizes(module := pyre.parse(product(["?", 200], [200, 200], ["?", 200])))
    prepare(module, create_target("x86", cpu="haswell"))
    (branch,) = (op for op in module.walk() if op.name == "scf.if")
    few, many = ([op for op in region.block if op.name == "kernel.map"] for region in branch.regions)
    assert len(few) == 1
    assert not few[0].tiling.panel
    assert many[-1].tiling.panel
    assert sum(op.name == "kernel.map" for op in module.walk()) == len(few) + len(many)


@pytest.mark.parametrize("sizes", [(200, 300), ("?", "?")])
def test_each_version_is_right(sizes):
    with cramped_machine():
        executable = symbolic_executable(product(["?", sizes[0]], sizes, ["?", sizes[1]]))
    for rows in (0, 1, 2, 3, 7, 8, 29):
        np.testing.assert_array_equal(executable(a := numbers((rows, 200)), b := numbers((200, 300))), a @ b)


def test_products_with_the_same_rows_share_a_branch():
    q, k, v, s = (tensor([3, *sizes]) for sizes in (("?", 40), (150, 40), (150, 40), ("?", 150)))
    text = f"""func.func @main(%q: {q}, %k: {k}, %v: {v}) -> ({q}, {s}) {{
      %0 = stablehlo.dot_general %q, %k, batching_dims = [0] x [0], contracting_dims = [2] x [2] : ({q}, {k}) -> {s}
      %1 = stablehlo.abs %0 : {s}
      %2 = stablehlo.dot_general %1, %v, batching_dims = [0] x [0], contracting_dims = [2] x [1] : ({s}, {v}) -> {q}
      return %2, %1 : {q}, {s} }}"""
    name_sizes(module := pyre.parse(text))
    prepare(module, create_target("x86", cpu="haswell"))
    (branch,) = (op for op in module.walk() if op.name == "scf.if")
    assert sum(op.name == "kernel.reduce" for op in branch.walk()) == 4
    executable, keys, values = symbolic_executable(text), numbers((3, 150, 40)), numbers((3, 150, 40))[::-1].copy()
    for rows in (0, 1, 2, 3, 29):
        queries = numbers((3, rows, 40))
        got, scores = executable(queries, keys, values)
        np.testing.assert_array_equal(scores, abs(queries @ keys.swapaxes(1, 2)))
        np.testing.assert_array_equal(got, scores @ values)


def test_queries_that_share_their_keys_have_a_version_for_one_step():
    builder = tensors.ModuleBuilder()
    main = builder.function()
    q, cache = main.argument("q", "f4", [2, 3, "new", 40]), main.argument("cache", "f4", [2, "total", 40])
    scores = abs(q.reshape([2, 3 * q.shape[2], 40]) @ cache.transposed)
    main.returns([scores @ cache])
    text = str(builder.finish())
    name_sizes(module := pyre.parse(text))
    prepare(module, create_target("x86", cpu="haswell"))
    (branch,) = (op for op in module.walk() if op.name == "scf.if")
    step = [op for outer in branch.then.block for op in outer.walk() if op.name == "kernel.map"]
    assert [bool(op.reduction) for op in step] == [True, True]  # and no copy
    executable = symbolic_executable(text)
    for new, total in (1, 1), (1, 150), (1, 0), (0, 5), (2, 150), (29, 31):
        queries, keys = numbers((2, 3, new, 40)), numbers((2, total, 40))
        want = abs(queries.reshape(2, 3 * new, 40) @ keys.swapaxes(1, 2)) @ keys
        np.testing.assert_array_equal(executable(queries, keys), want)


@pytest.mark.parametrize(("rows", "depth"), [(2, 16), (3, 64), (11, 32)])
@pytest.mark.parametrize("count", [19, "?"])
def test_a_few_vectors_share_the_transposes_of_short_rows(rows, depth, count):
    a, b, y = tensor([2, rows, depth]), tensor([2, count, depth]), tensor([2, rows, count])
    text = f"""func.func @main(%a: {a}, %b: {b}) -> {y} {{
      %y = stablehlo.dot_general %a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [2] : ({a}, {b}) -> {y}
      return %y : {y} }}"""
    name_sizes(module := pyre.parse(text))
    prepare(module, create_target("x86", cpu="cascadelake"))
    if count == "?":
        assert [(op.tiling.along, op.tiling.across) for op in module.walk() if op.name == "kernel.map"][-1] == (2, 1)
    executable = symbolic_executable(text)
    for length in (0, 1, 15, 16, 17, 150) if count == "?" else [count]:
        vectors, matrix = numbers((2, rows, depth)), numbers((2, length, depth))
        np.testing.assert_array_equal(executable(vectors, matrix), vectors @ matrix.swapaxes(1, 2))


def test_one_row_is_not_left_to_fill_the_lanes():
    a, b, y = tensor(["?", 96]), tensor([1000, 96]), tensor(["?", 1000])
    text = f"""func.func @main(%a: {a}, %b: {b}) -> {y} {{
      %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [1] : ({a}, {b}) -> {y}
      return %y : {y} }}"""
    name_sizes(module := pyre.parse(text))
    prepare(module, create_target("x86", cpu="cascadelake"))
    (branch,) = (op for op in module.walk() if op.name == "scf.if")
    assert [op.tiling.along for op in branch.then.block if op.name == "kernel.map"] == [2]


@pytest.mark.parametrize("rows", [1, 40, "length"])
def test_a_table_is_read_from_the_panels_of_its_product(rows, tmp_path, runnable):
    runnable("x86")
    table, builder = numbers((1003, 72)), tensors.ModuleBuilder()
    main = builder.function()
    words = tensors.take(main.weight("table", table), main.argument("ids", "i4", [rows]))
    main.returns([words, (words + 1) @ main.weight("head", table).transposed])
    executable = pyre.compile(builder.finish(), "x86")
    ids = np.linspace(1002, 0, 7 if rows == "length" else rows).astype("i4")
    for got, want in zip(executable(ids), (table[ids], (table[ids] + 1) @ table.T)):
        np.testing.assert_array_equal(got, want)
    executable.save(path := tmp_path / "tied.pyre")
    assert path.stat().st_size < 1.5 * table.nbytes
