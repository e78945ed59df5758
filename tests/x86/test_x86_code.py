"""The code that each CPU gets, and where it may run."""

import re
import subprocess
import sys

import numpy as np
import pytest

import pyre
from pyre.runtime.arrays import difference
from pyre.target import create_target
from pyre.testing import run_command
from pyre_llvm.objects import workers
from pyre_x86 import cpus


def matmul(element="f32", total="f32"):
    a, b, c = f"tensor<192x256x{element}>", f"tensor<256x192x{element}>", f"tensor<192x192x{total}>"
    return f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %c = stablehlo.dot %a, %b : ({a}, {b}) -> {c}
      return %c : {c}
    }}"""


def succeed(*arguments, stdin=""):
    outcome = run_command(*arguments, stdin=stdin)
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


@pytest.fixture
def assembly(tmp_path):
    def make(text, *options):
        succeed("compile", "--emit", "asm", "-o", tmp_path / "out.s", *options, stdin=text)
        return (tmp_path / "out.s").read_text()

    return make


def hottest_loop(text, mnemonic):
    """Of the blocks that jump back to their own start, the one that has this instruction most often."""
    blocks = re.findall(r"^(\.LBB\w+):(.*?)(?=^\.L)", text, re.MULTILINE | re.DOTALL)
    loops = [body[: end.end()] for label, body in blocks if (end := re.search(rf"\tj\w+\t{re.escape(label)}\n", body))]
    return max(loops, key=lambda body: body.count(mnemonic))


@pytest.mark.parametrize(
    ("cpu", "types", "mnemonic", "register", "least"),
    [
        ("cascadelake", ("f32", "f32"), "vfmadd", "zmm", 16),
        ("cascadelake", ("f64", "f64"), "vfmadd", "zmm", 16),
        ("cascadelake", ("i8", "i32"), "vpdpwssd", "zmm", 8),
        ("haswell", ("i8", "i32"), "vpmaddwd", "ymm", 4),
        ("haswell", ("f32", "f32"), "vfmadd", "ymm", 8),
        ("x86-64", ("f32", "f32"), "mulps", "xmm", 4),
    ],
)
def test_a_product_keeps_its_tile_in_the_widest_registers(assembly, cpu, types, mnemonic, register, least):
    text = assembly(matmul(*types), "--cpu", cpu)
    loop = hottest_loop(text, mnemonic)
    assert len(re.findall(rf"{mnemonic}.*%{register}", loop)) >= least
    assert not re.search(r"mm\d+, -?\d*\(%r[sb]p\)|\(%rsp\)", loop), "it spills"
    assert max(re.findall(r"%([xyz]mm)", text)) == register


def test_a_feature_can_be_taken_away(assembly):
    text = assembly(matmul(), "--cpu", "cascadelake", "--features", "-avx512f,-fma")
    assert "%ymm" in text and "%zmm" not in text and "vfmadd" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cpu", "haswel"], "unknown x86 CPU 'haswel'.*did you mean '?haswell"),
        (["--features", "+avx513f"], r"unknown x86 feature '\+avx513f'"),
        (["--features", "fma"], r"unknown x86 feature 'fma': each is \+ or -"),
        (["--option", "schedule=neon"], "schedule"),
        (["--triple", "aarch64-linux-gnu"], "is not one for the target x86, such as x86_64-unknown-linux-gnu, "),
        (["--triple", "x86_64-linux-gnux32"], "is not one for the target x86"),
    ],
)
def test_an_unknown_name_is_refused(tmp_path, options, message):
    outcome = run_command("compile", "-o", tmp_path / "out.pyre", *options, stdin=matmul())
    assert outcome.status == 1
    assert re.search(message, outcome.stderr)
    assert not (tmp_path / "out.pyre").exists()


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "x86_64-pc-linux-gnu", "x86_64-unknown-linux-musl"])
def test_a_triple_for_linux_is_taken(triple):
    assert create_target("x86", triple=triple).fingerprint() == create_target("x86").fingerprint()


def test_llvm_knows_each_cpu():
    """It would abort, or warn, at a name that it does not know."""
    for name in cpus.CPUS:
        target, logs = create_target("x86", cpu=name), []
        text = f"define void @f() #0 {{ ret void }} attributes #0 = {{ {target.attributes} }}"
        workers.translate([text], target.target_machine, log=logs.append)
        assert logs == [""], name


@pytest.mark.linux
@pytest.mark.skipif(not cpus.runs_here("x86_64"), reason="it asks an x86 CPU")
def test_the_host_has_the_features_that_linux_lists():
    with open("/proc/cpuinfo") as lines:
        listed = next(line for line in lines if line.startswith("flags")).replace("_", "").split()
    spelled = {"sse3": "pni", "bmi": "bmi1", "lzcnt": "abm"}
    assert cpus.host().features == {f for f in cpus.FEATURES if spelled.get(f, f.replace(".", "")) in listed}


@pytest.mark.parametrize(("cpu", "status"), [("cascadelake", 1), ("haswell", 0)])
def test_a_haswell_runs_only_what_it_can(tmp_path, tool, cpu, status):
    succeed("compile", "--cpu", cpu, "-o", tmp_path / "model.pyre", stdin=matmul())
    arrays = ["--input", "192x256xf32=1", "--input", "256x192xf32=2", "--expect", "192x192xf32=512"]
    command = [tool("qemu-x86_64"), "-cpu", "Haswell", sys.executable, "-m", "pyre", "run", tmp_path / "model.pyre"]
    done = subprocess.run([*command, *arrays], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert ("compiled for cascadelake and needs AVX-512" in done.stderr) == bool(status)


LAYER = """
func.func @main(%x: tensor<640x40xf32>) -> (tensor<640x1024xf32>, tensor<640xf32>) {
  %w = stablehlo.constant dense<"0xWEIGHTS"> : tensor<40x1024xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.tanh %x : tensor<640x40xf32>
  %1 = stablehlo.dot %0, %w : (tensor<640x40xf32>, tensor<40x1024xf32>) -> tensor<640x1024xf32>
  %2 = stablehlo.reduce(%1 init: %zero) applies stablehlo.maximum across dimensions = [1]
    : (tensor<640x1024xf32>, tensor<f32>) -> tensor<640xf32>
  %3 = stablehlo.reverse %1, dims = [0] : tensor<640x1024xf32>
  return %3, %2 : tensor<640x1024xf32>, tensor<640xf32>
}
"""
# Nothing is aligned better than the header asks for.
DRIVER = """
#include <stdio.h>
#include "layer.h"
static _Alignas(64) float x[1 + 640 * 40], y[1 + 640 * 1024], z[1 + 640];
static _Alignas(64) char arena[16 + LAYER_MAIN_ARENA_BYTES];
int main(void) {
  if (fread(x + 1, 4, 640 * 40, stdin) != 640 * 40) return 1;
  layer_main(x + 1, y + 1, z + 1, arena + 16);
  fwrite(y + 1, 4, 640 * 1024, stdout);
  fwrite(z + 1, 4, 640, stdout);
}
"""


@pytest.mark.parametrize(("cpu", "kind"), [("host", "obj"), ("x86-64", "lib")])
def test_an_object_links_into_a_c_program(tmp_path, tool, cpu, kind):
    rng, code = np.random.default_rng(0), tmp_path / {"obj": "layer.o", "lib": "layer.a"}[kind]
    text = LAYER.replace("WEIGHTS", rng.standard_normal((40, 1024), np.float32).tobytes().hex())
    succeed("compile", "--cpu", cpu, "--emit", kind, "--name", "layer", "-o", code, stdin=text)
    (tmp_path / "main.c").write_text(DRIVER)
    flags = ["-std=c11", "-Wall", "-Werror", "-Wl,--fatal-warnings"]
    subprocess.run([tool("gcc"), *flags, "main.c", code, "-o", "main"], cwd=tmp_path, check=True)
    x = rng.standard_normal((640, 40), np.float32)
    output = subprocess.run(tmp_path / "main", input=x.tobytes(), capture_output=True, check=True).stdout
    want = np.concatenate([result.ravel() for result in pyre.compile(text, "interpreter")(x)])
    assert not difference(np.frombuffer(output, np.float32), want)


def test_what_a_program_names_stays_data_in_an_object_and_its_header(tmp_path, tool):
    name, type = r'"../a*/ int b(void); /*\0A#error"', 'tensor<4xf32, #other<*\\\n/ int c = d; /* "*/">>'
    text = f"func.func @{name}(%x: {type}) -> {type} {{ return %x : {type} }}"
    succeed("compile", "-o", tmp_path / "model.o", stdin=text)
    (tmp_path / "main.c").write_text('#include "model.h"\nint main(void) { float x[4] = {0}; CALL(x, x, 0); }')
    flags = ["-Wall", "-Werror", "-DCALL=model____a___int_b_void_______error"]
    subprocess.run([tool("gcc"), *flags, "main.c", "model.o", "-o", "main"], cwd=tmp_path, check=True)


def test_an_object_keeps_subnormals_and_its_callers_mode(tmp_path, tool):
    text = "func.func @main(%x: f32) -> f32 { %y = arith.addf %x, %x : f32 return %y : f32 }"
    succeed("compile", "--cpu", "x86-64", "-o", tmp_path / "model.o", stdin=text)
    (tmp_path / "main.c").write_text("""#include <xmmintrin.h>
    #include "model.h"
    int main(void) {
      union { float number; int bits; } x = {.bits = 3}, y;
      unsigned flushing = _mm_getcsr() | 0x8040;
      _mm_setcsr(flushing);
      return model_main(&x.number, &y.number, 0) || y.bits != 6 || _mm_getcsr() != flushing;
    }""")
    subprocess.run([tool("gcc"), "main.c", "model.o", "-o", "main"], cwd=tmp_path, check=True)
    subprocess.run(tmp_path / "main", check=True)


ROW_SUMS = """func.func @main(%x: tensor<1024x1024xf32>) -> tensor<1024xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<1024x1024xf32>, tensor<f32>) -> tensor<1024xf32>
  return %0 : tensor<1024xf32>
}"""


def test_a_sum_is_prefetched_only_where_the_core_needs_it(assembly):
    assert "prefetch" in assembly(ROW_SUMS, "--cpu", "cascadelake")
    assert "prefetch" not in assembly(ROW_SUMS, "--cpu", "znver5")


@pytest.mark.parametrize(("length", "is_prefetched"), [(768, True), (8192, False)])
def test_a_matrix_of_short_rows_is_prefetched_for_a_product_with_a_vector(assembly, length, is_prefetched):
    matrix, vector, result = f"tensor<4096x{length}xf32>", f"tensor<{length}xf32>", "tensor<4096xf32>"
    source = f"""func.func @main(%a: {matrix}, %x: {vector}) -> {result} {{
      %0 = stablehlo.dot %a, %x : ({matrix}, {vector}) -> {result}
      return %0 : {result}
    }}"""
    assert ("prefetch" in assembly(source, "--cpu", "znver4")) == is_prefetched


def test_streaming_stores_are_fenced_before_another_thread_hears_of_them(monkeypatch):
    translate, texts = workers.translate, []

    def both(modules, machine, **keywords):
        texts.extend(translate(modules, machine, flags=keywords["flags"], assembly=True))
        return translate(modules, machine, **keywords)

    monkeypatch.setattr(workers, "translate", both)
    text = "func.func @main(%x: T) -> T { %0 = arith.addf %x, %x : T return %0 : T }"
    pyre.compile(text.replace("T", "tensor<67108864xf32>"), "x86", cpu="haswell", cache=False)
    (kernel,) = [function for function in b"".join(texts).decode().split(".Lfunc_end") if "movnt" in function]
    *paths, _ = kernel.split("retq")
    assert paths and all(re.search("mfence|lock", path.rpartition("movnt")[2]) for path in paths)
