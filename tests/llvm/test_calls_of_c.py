"""Objects that call C, for functions without a body and for custom operators."""

import ctypes
import subprocess

import numpy as np
import pytest

import pyre
from pyre.testing import run_command

T = "tensor<64x512xf32>"
CUSTOM = 'tosa.custom %{} {{domain_name = "acme", operator_name = "scale", implementation_attrs = "{}"}} : (T) -> T'
PROGRAM = f"""
tosa.variable @last : T
func.func private @total(T, T, f32) -> (f32, index)
func.func @main(%x: T) -> (T, T, f32, index) {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %ones = arith.constant dense<1.0> : T
  %half = arith.constant 0.5 : f32
  %old = tosa.variable_read @last : T
  %a = tosa.abs %x : (T) -> T
  %b = {CUSTOM.format("a", "2")}
  %c = tosa.add %a, %b : (T, T) -> T
  %d = {CUSTOM.format("c", "3")}
  %e = scf.for %i = %zero to %three step %one iter_args(%now = %d) -> T {{
    %next = stablehlo.custom_call @reverse(%now) {{backend_config = {{n = 1 : i32}}, api_version = 4 : i32}} : (T) -> T
    scf.yield %next : T
  }}
  %f = tosa.add %e, %old : (T, T) -> T
  tosa.variable_write @last, %f : T
  %sum, %count = call @total(%x, %ones, %half) : (T, T, f32) -> (f32, index)
  return %f, %b, %sum, %count : T, T, f32, index
}}""".replace("T", T)
LIBRARY = """#include <stdlib.h>
#include "model.h"
#define EACH for (int i = 0, n = MODEL_ACME_SCALE_IN0_COUNT; i < n; i++)
void acme_scale(const float *x, float *y) { EACH y[i] = x[i] * atoi(MODEL_ACME_SCALE_CONFIG); }
void acme_scale_2(const float *x, float *y) { EACH y[i] = x[i] * atoi(MODEL_ACME_SCALE_2_CONFIG); }
void reverse(const float *x, float *y) { EACH y[i] = x[n - 1 - i]; }
void total(const float *x, const float *w, const float *start, float *sum, int64_t *count) {
  *sum = *start;
  EACH *sum += x[i] * w[i], *count = n;
}
int twice(const float *x, float *f, float *b, float *sum, int64_t *count) {
  static _Alignas(16) char state[MODEL_STATE_BYTES], arena[MODEL_MAIN_ARENA_BYTES];
  model_reset(state);
  return model_main(x, f, b, sum, count, state, arena) + model_main(x, f, b, sum, count, state, arena);
}"""


@pytest.mark.linux
def test_each_kind_of_call_reaches_c(tool, tmp_path):
    outcome = run_command("compile", "-o", tmp_path / "model.o", stdin=PROGRAM)
    assert outcome.status == 0, outcome.stderr
    assert '#define MODEL_REVERSE_CONFIG "{n = 1 : i32}"' in (tmp_path / "model.h").read_text()
    (tmp_path / "library.c").write_text(LIBRARY)
    command = [tool("cc"), "-Wall", "-Werror", "-shared", "-fPIC", "library.c", "model.o", "-o", "both.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    x = np.random.default_rng(0).integers(-9, 9, (64, 512)).astype(np.float32)
    f, b, total, count = np.empty_like(x), np.empty_like(x), np.empty((), np.float32), np.empty((), np.int64)
    assert ctypes.CDLL(str(tmp_path / "both.so")).twice(*(array.ctypes for array in (x, f, b, total, count))) == 0
    np.testing.assert_array_equal(f, 18 * abs(x)[::-1, ::-1])
    np.testing.assert_array_equal(b, 2 * abs(x))
    assert (total, count) == (x.sum() + 0.5, x.size)


def calling(name, type="tensor<2xf32>"):
    return f"""func.func private @"{name}"({type}) -> {type}
    func.func @main(%x: {type}) -> {type} {{
      %y = call @"{name}"(%x) : ({type}) -> {type}
      return %y : {type} }}"""


@pytest.mark.parametrize(
    ("type", "c"),
    [("tensor<2xcomplex<f32>>", "float"), ("bf16", "uint16_t"), ("tensor<0xi1>", "uint8_t"), ("index", "int64_t")],
)
def test_a_bare_core_passes_tensors_as_its_own_functions_take_them(type, c, tmp_path):
    outcome = run_command("compile", "--target", "riscv32", "-o", tmp_path / "m.o", stdin=calling("f", type))
    assert outcome.status == 0, outcome.stderr
    assert f"void f(const {c} *in0, {c} *out0);" in (tmp_path / "m.h").read_text()


IN_A_NEST = """func.func private @f(f32) -> f32
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = linalg.map ins(%x : tensor<2xf32>) outs(%x : tensor<2xf32>) (%a: f32) {
    %b = func.call @f(%a) : (f32) -> f32
    linalg.yield %b : f32 }
  return %y : tensor<2xf32> }"""
TRANSPOSED = """func.func @main(%x: T) -> T {
  %y = stablehlo.custom_call @f(%x) {operand_layouts = [L], result_layouts = [L]} : (T) -> T
  return %y : T }""".replace("T", T).replace("L", "dense<[0, 1]> : tensor<2xindex>")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (calling("a(); b"), "needs a name that a C function can have"),
        (calling("int"), "needs a name that a C function can have"),
        *((calling(name), "not a word of C or C++") for name in ("class", "int8_t", "SIZE_MAX", "linux")),
        *((calling(name), "not a part of the C library") for name in ("memcpy", "expf")),
        (calling("_Bool"), "needs a name that a C function can have"),
        (calling("MODEL_MESSAGES"), "the header would have MODEL_MESSAGES twice"),
        (calling("MAIN"), "the header would have MODEL_MAIN_IN0_COUNT twice"),
        (calling("model_main"), "the object defines a function of that one"),
        (calling("f", "tensor<?xf32>"), "takes numbers in static shapes"),
        (IN_A_NEST, "pass it whole tensors"),
        (TRANSPOSED, "not row-major"),
    ],
    ids=range(15),
)
def test_what_c_cannot_be_given_is_refused(text, message, tmp_path):
    outcome = run_command("compile", "--target", "x86", "-o", tmp_path / "m.o", stdin=text)
    assert outcome.status == 1 and message in outcome.stderr, outcome.stderr


def test_a_program_that_runs_in_this_process_calls_no_c():
    with pytest.raises(pyre.Error, match="@f has no body; an object can call a C function"):
        pyre.compile(f'module attributes {{pyre.object = "model"}} {{ {calling("f")} }}', "x86")


def test_a_prefix_does_not_complete_a_word_of_c(tmp_path):
    text = "func.func @t(%x: f32) -> f32 { return %x : f32 }"
    outcome = run_command("compile", "--target", "x86", "--name", "int8", "-o", tmp_path / "m.o", stdin=text)
    assert outcome.status == 1 and "int8_t is a word of C or C++" in outcome.stderr, outcome.stderr
