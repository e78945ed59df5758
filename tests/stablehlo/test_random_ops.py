import os
import pickle

import numpy as np
import pytest

import pyre
from pyre.debug.check import run_checked
from pyre.target import create_target
from pyre_stablehlo import generators
from stablehlo.compound import apply, both_ways, every_way, one_op, run


def words(*numbers):
    return tuple(np.array([number], np.uint32) for number in numbers)


def test_block_functions_give_the_published_answers():
    """The vectors of Random123 that are made of the digits of pi."""
    assert generators.threefry(words(0x13198A2E, 0x03707344), words(0x243F6A88, 0x85A308D3)) == (0xC4923A9C, 0x483DF7A0)
    block = generators.philox(words(0xA4093822, 0x299F31D0), words(0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344))
    assert block == (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)


@pytest.mark.parametrize(("algorithm", "size"), [("THREE_FRY", 2), ("PHILOX", 2), ("PHILOX", 3)])
@pytest.mark.parametrize(("shape", "dtype"), [((), np.uint8), ((3, 5), np.int32), ((3, 2), np.float64), ((0,), "u4")])
def test_bits_are_the_same_both_ways(algorithm, size, shape, dtype):
    state = np.array([7, 2**64 - 2, 5][:size], np.uint64)
    arguments = [state], [state, np.zeros(shape, dtype)], f"rng_algorithm = #stablehlo<rng_algorithm {algorithm}>"
    want, got = (apply(way, "stablehlo.rng_bit_generator", *arguments) for way in ("reference", "decomposed"))
    assert [array.tobytes() for array in got] == [array.tobytes() for array in want]
    assert (want[0] == state).all() == (0 in shape)


def draws(way, distribution, type, a, b):
    source = f"""
    func.func @main(%a: tensor<{type}>, %b: tensor<{type}>) -> tensor<20000x{type}> {{
      %shape = stablehlo.constant dense<20000> : tensor<1xi64>
      %0 = stablehlo.rng %a, %b, %shape, distribution = {distribution}
        : (tensor<{type}>, tensor<{type}>, tensor<1xi64>) -> tensor<20000x{type}>
      return %0 : tensor<20000x{type}>
    }}"""
    return run(way, source, a, b)[0].astype(float)


@both_ways
@pytest.mark.parametrize("type", ["bf16", "f32", "f64"])
def test_distributions_of_floats(way, type):
    uniform, normal = draws(way, "UNIFORM", type, 1.0, 3.0), draws(way, "NORMAL", type, 1.0, 3.0)
    assert 1 <= uniform.min() < uniform.max() < 3
    moments = [uniform.mean(), uniform.var(), normal.mean(), normal.std(), np.mean(normal > 4)]
    np.testing.assert_allclose(moments, [2, 1 / 3, 1, 3, 0.1587], 0.05)


@every_way
def test_uniform_integers_cover_their_range(way):
    assert set(draws(way, "UNIFORM", "i8", -100, 100)) == set(range(-100, 100))


def test_each_turn_of_a_loop_draws_anew():
    draw = "stablehlo.rng %a, %b, %shape, distribution = UNIFORM : (tensor<i32>, tensor<i32>, tensor<0xi64>)"
    source = f"""
    func.func @main(%a: tensor<i32>, %b: tensor<i32>) -> (tensor<i32>, tensor<i32>) {{
      %shape = stablehlo.constant dense<> : tensor<0xi64>
      %zero = stablehlo.while(%x = %b) : tensor<i32>
      cond {{
        %again = stablehlo.compare NE, %x, %a : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %again : tensor<i1>
      }} do {{
        %next = "stablehlo.case"(%x) ({{
          %drawn = {draw} -> tensor<i32>
          stablehlo.return %drawn : tensor<i32>
        }}) : (tensor<i32>) -> tensor<i32>
        stablehlo.return %next : tensor<i32>
      }}
      %after = {draw} -> tensor<i32>
      return %zero, %after : tensor<i32>, tensor<i32>
    }}"""
    want = run("reference", source, 0, 50)
    assert want[0] == 0
    assert run("decomposed", source, 0, 50) == run("host", source, 0, 50) == want


# Four draws of a function that is called in a loop, beside a variable and an assertion.
DRAWS = """
ml_program.global private mutable @calls(0 : i32) : i32
func.func private @draw() -> tensor<1xi64> {
  %a = stablehlo.constant dense<0> : tensor<i64>
  %b = stablehlo.constant dense<0x7000000000000000> : tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<1xi64>
  %0 = stablehlo.rng %a, %b, %one, distribution = UNIFORM : (tensor<i64>, tensor<i64>, tensor<1xi64>) -> tensor<1xi64>
  return %0 : tensor<1xi64>
}
func.func @main(%x: !t) -> (!t, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : !t
  %all = scf.for %i = %c0 to %n step %c1 iter_args(%some = %x) -> !t {
    %drawn = func.call @draw() : () -> tensor<1xi64>
    %more = tensor.insert_slice %drawn into %some[%i] [1] [1] : tensor<1xi64> into !t
    scf.yield %more : !t
  }
  %one = arith.constant 1 : i32
  %before = ml_program.global_load @calls : i32
  %calls = arith.addi %before, %one : i32
  %counts = arith.cmpi sgt, %calls, %before : i32
  cf.assert %counts, "too many calls"
  ml_program.global_store @calls = %calls : i32
  return %all, %calls : !t, i32
}"""
STATIC, DYNAMIC = (f"!t = tensor<{size}xi64>{DRAWS}" for size in "4?")


def two_calls(executable):
    (first, one), (second, two) = (executable(np.zeros(4, np.int64)) for _ in range(2))
    assert two == one + 1
    return [*first, *second]


@pytest.mark.parametrize("text", [STATIC, DYNAMIC], ids=["static", "dynamic"])
@pytest.mark.parametrize("target", ["interpreter", "host", "riscv32", "spirv"])
def test_no_draw_repeats_unless_a_seed_is_given(target, text, runnable, tmp_path):
    runnable(target)
    seeded, path = pyre.compile(text, target, seed=7), tmp_path / "draws.pyre"
    want = two_calls(pyre.compile(text, "interpreter", seed=7))
    assert two_calls(seeded) == want
    seeded.save(path)
    assert two_calls(pyre.load(path, seed=7)) == two_calls(pickle.loads(pickle.dumps(seeded))) == want
    cached = pyre.compile(text, target)
    others = cached, pyre.load(path), pyre.load(path, seed=8), pickle.loads(pickle.dumps(cached))
    assert len({*want, *(number for other in others for number in two_calls(other))}) == 5 * 8
    assert len(list((tmp_path / "cache").glob("*.pyre"))) <= 2  # with that of `runnable`


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_draws_its_own_numbers():
    executable, (reading, writing) = pyre.compile(STATIC, threads=1), os.pipe()
    two_calls(executable)
    if not (child := os.fork()):
        try:
            os.write(writing, np.array(two_calls(executable)).tobytes())
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert len({*np.frombuffer(pipe.read(), np.int64), *two_calls(executable)}) == 16


@pytest.mark.parametrize("seed", [None, 7])
def test_each_pass_is_checked_on_the_same_draws(seed, caplog):
    drawn, _ = run_checked(pyre.parse(STATIC), "main", [np.zeros(4, np.int64)], "", create_target("host", seed=seed))
    assert drawn.tolist() == two_calls(pyre.compile(STATIC, seed=seed or 0))[:4]
    assert not caplog.text


@both_ways
def test_a_state_of_another_form_is_refused_when_run(way):
    types, algorithm = ["tensor<4xui32>"], "rng_algorithm = #stablehlo<rng_algorithm DEFAULT>"
    with pytest.raises(pyre.Error, match="two or three 64-bit integers"):
        run(way, one_op("stablehlo.rng_bit_generator", types, types * 2, algorithm), np.zeros(4, np.uint32))


def test_normal_integers_are_refused():
    types, distribution = ["tensor<i32>"] * 2, "rng_distribution = #stablehlo<rng_distribution NORMAL>"
    with pytest.raises(pyre.Error, match="cannot draw i32 from the distribution NORMAL"):
        pyre.parse(one_op("stablehlo.rng", [*types, "tensor<0xi64>"], types[:1], distribution))
