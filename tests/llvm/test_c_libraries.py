"""Objects and shared libraries for hosts: run-time sizes, threads, the test of the CPU, and each system's format."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import pyre
from onnx_models import parsed
from pyre.testing import run_command

WIDTH, WORDS = 64, 50
LENGTHS = 1, 7, 0, 130, 33


def encoder():
    """Embeddings, self-attention and a layer, for any number of tokens. It gives each token's state, and their sum."""
    rng = np.random.default_rng(0)

    def weight(*shape):
        data = rng.normal(0, 0.3, shape).astype(np.float32).tobytes().hex()
        return f'arith.constant dense<"0x{data}"> : tensor<{"x".join(map(str, shape))}xf32>'

    rows, scores, square = f"tensor<?x{WIDTH}xf32>", "tensor<?x?xf32>", f"tensor<{WIDTH}x{WIDTH}xf32>"
    table, pooled = f"tensor<{WORDS}x{WIDTH}xf32>", f"tensor<{WIDTH}xf32>"
    return f"""func.func @main(%ids: tensor<?xi32>, %scale: {rows}) -> ({rows}, {pooled}) {{
      %table = {weight(WORDS, WIDTH)}
      %w = {weight(WIDTH, WIDTH)}
      %words = "stablehlo.gather"(%table, %ids) {{slice_sizes = array<i64: 1, {WIDTH}>, dimension_numbers =
        #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>
      }} : ({table}, tensor<?xi32>) -> {rows}
      %x = stablehlo.multiply %words, %scale : {rows}
      %q = stablehlo.dot %x, %w : ({rows}, {square}) -> {rows}
      %s = stablehlo.dot_general %q, %x, contracting_dims = [1] x [1] : ({rows}, {rows}) -> {scores}
      %p = linalg.softmax dimension(1) ins(%s : {scores}) outs(%s : {scores}) -> {scores}
      %a = stablehlo.dot %p, %x : ({scores}, {rows}) -> {rows}
      %h = stablehlo.dot %a, %w : ({rows}, {square}) -> {rows}
      %y = stablehlo.tanh %h : {rows}
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %sum = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [0]
        : ({rows}, tensor<f32>) -> {pooled}
      return %y, %sum : {rows}, {pooled}
    }}"""


# Two threads call it at once, at each length. Each buffer is exactly as large as the model says, with a mark behind it.
DRIVER = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "libmodel.h"
#define CHECK(condition) if (!(condition)) exit((printf("line %d\n", __LINE__), 1))
static const int lengths[] = {LENGTHS};
static const char *const messages[] = MODEL_MESSAGES;
static float *marked(size_t bytes) { return memset(malloc(bytes + 64), 0x7B, bytes + 64); }
static int intact(float *at, size_t bytes) { return ((char *)at)[bytes] == 0x7B && !memcmp((char *)at + bytes, (char *)at + bytes + 1, 63); }
static void *encode(void *file) {
  for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
    int n = lengths[i];
    model_main_shapes shapes = {.in0 = {n}, .in1 = {n, 64}};
    CHECK(!model_main_measure(&shapes));
    CHECK(shapes.out0[0] == n && shapes.out0[1] == 64 && shapes.out0_bytes == n * 256u && shapes.out1_bytes == 256);
    int32_t *ids = malloc(4 * n + 4);
    float *scale = marked(256 * n), *arena = marked(shapes.arena_bytes), sum[MODEL_MAIN_OUT1_COUNT];
    float *states = marked(shapes.out0_bytes + 4) + 1;
    for (int j = 0; j < n; j++) ids[j] = j * 7 % 50;
    for (int j = 0; j < n * 64; j++) scale[j] = 1 + j % 5 * 0.25f;
    for (int turn = 0; turn < 3; turn++) CHECK(!model_main(ids, scale, states, sum, &shapes, arena));
    CHECK(intact(arena, shapes.arena_bytes) && intact(states, shapes.out0_bytes));
    fwrite(states, 1, shapes.out0_bytes, file);
    fwrite(sum, 1, sizeof sum, file);
  }
  fclose(file);
  return 0;
}
static const char *refusal(int64_t ids, int64_t rows, int64_t width) {
  model_main_shapes shapes = {.in0 = {ids}, .in1 = {rows, width}};
  int status = model_main_measure(&shapes);
  CHECK(status && status == model_main(0, 0, 0, 0, &shapes, 0));
  return messages[status];
}
int main(void) {
  pthread_t other;
  CHECK(model_cpu_supported());
  CHECK(!pthread_create(&other, 0, encode, fopen("first", "wb")));
  encode(fopen("second", "wb"));
  pthread_join(other, 0);
#ifdef MODEL_THREADS
  CHECK(model_set_threads(100) == MODEL_THREADS && model_set_threads(2) == 2);
#endif
  encode(fopen("third", "wb"));
  printf("%s\n", refusal(3, 4, 64));
  printf("%s\n", refusal(3, 3, 63));
  printf("%s\n", refusal(-1, -1, 64));
  printf("%s\n", refusal(1ll << 56, 1ll << 56, 64)); /* its bytes would wrap around to 0 */
}
""".replace("LENGTHS", str(LENGTHS)[1:-1])  # noqa: E501
DOUBLE = "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> { %0 = arith.addf %x, %x : tensor<?xf32> return %0 : tensor<?xf32> }"  # noqa: E501
QEMU = {"x86": "qemu-x86_64", "aarch64": "qemu-aarch64 -L /usr/aarch64-linux-gnu"}
COMPILERS = {"x86": "x86_64-linux-gnu-gcc", "aarch64": "aarch64-linux-gnu-gcc"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC", raising=False)


def build(source, *flags):
    outcome = run_command("compile", *flags, stdin=source)
    assert outcome.status == 0, outcome.stderr


def refusal(source, *flags):
    outcome = run_command("compile", *flags, stdin=source)
    assert outcome.status == 1 and not os.listdir()
    return outcome.stderr


def run(command, **options):
    done = subprocess.run(command.split(), capture_output=True, text=True, timeout=100, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_outputs(printed):
    reference, expected = pyre.compile(encoder(), "interpreter"), []
    for n in LENGTHS:
        scale = 1 + np.arange(n * WIDTH, dtype=np.float32).reshape(n, WIDTH) % 5 / 4
        expected += [result.ravel() for result in reference(np.arange(n, dtype=np.int32) * 7 % WORDS, scale)]
    first, *others = (np.fromfile(name, np.float32) for name in ("first", "second", "third"))
    np.testing.assert_allclose(first, np.concatenate(expected), atol=1e-3)
    assert all((first == other).all() for other in others)
    unequal, narrow, negative, huge = printed.splitlines()
    assert "arg0_0 = arg1_0" in unequal and "arg1_1 = 64" in narrow
    assert negative == huge == "a size is negative or too large"


@pytest.mark.linux
@pytest.mark.parametrize(
    ("target", "output", "threads"), [("x86", "so", 3), ("x86", "a", 1), ("aarch64", "so", 3), ("aarch64", "o", 1)]
)
def test_c_calls_a_model_at_several_lengths_from_two_threads(tool, target, output, threads):
    compiler, *emulator = [tool(COMPILERS[target]), *QEMU[target].split()]
    build(encoder(), "--target", target, "--threads", threads, "-o", f"libmodel.{output}")
    Path("main.c").write_text(DRIVER)
    run(f"{compiler} -std=c11 -Wall -Wextra -Werror -pthread main.c ./libmodel.{output} -o main")
    is_native = pyre.target.create_target(target).is_host()
    check_outputs(run("./main" if is_native else " ".join([tool(emulator[0]), *emulator[1:], "./main"])))


@pytest.mark.linux
def test_the_manuals_program(tool):
    page = (Path(__file__).parents[2] / "docs/c.md").read_text("utf-8")
    compiling, linking = re.search(r"(?s)```sh\n(.*?)```", page)[1].splitlines()
    Path("main.c").write_text(re.search(r"(?s)```c\n(.*?)```", page)[1])
    onnx.save(parsed("main (int64[batch, length] ids) => (float[] y) { y = Cast<to = 1>(ids) }"), "model.onnx")
    tool("cc")
    assert run_command(*compiling.split()[1:]).status == 0
    run(linking)
    assert run("./main") == "3 tokens, the first with 101\n"


@pytest.mark.linux
@pytest.mark.parametrize(
    ("line", "compiler", "magic"), [(0, "aarch64-linux-gnu", b"\x7fELF"), (1, "x86_64-w64-mingw32", b"MZ")]
)
def test_the_manuals_libraries_for_other_machines(tool, line, compiler, magic):
    tool(f"{compiler}-gcc")
    page = (Path(__file__).parents[2] / "docs/c.md").read_text("utf-8")
    command = re.findall(r"(?m)^pyre (compile .*--triple .*)", page)[line].split()
    onnx.save(parsed("main (int64[batch, length] ids) => (float[] y) { y = Cast<to = 1>(ids) }"), "model.onnx")
    assert run_command(*command).status == 0 and Path(command[-1]).read_bytes().startswith(magic)


@pytest.mark.linux
def test_the_threads_start_with_the_first_call_and_can_be_ended(tool):
    tool("cc")
    build(DOUBLE, "--threads", 3, "-o", "libtwice.so.1")
    library, x, y = ctypes.CDLL("./libtwice.so.1"), np.arange(1 << 20, dtype=np.float32), np.zeros(1 << 20, np.float32)
    assert "int model_set_threads(int count);" in Path("libtwice.h").read_text()
    before, started = set(os.listdir("/proc/self/task")), []
    for threads in (None, 2, -5, 3, 1):
        assert threads is None or library.model_set_threads(threads) == max(threads, 1)
        y[:], shapes = 0, (ctypes.c_int64 * 4)(len(x))
        assert not library.model_main(x.ctypes, y.ctypes, shapes, None) and (y == 2 * x).all()
        started.append(len(set(os.listdir("/proc/self/task")) - before))
    assert started == [2, 1, 0, 2, 0]


@pytest.mark.linux
def test_a_library_offers_only_what_its_header_declares(tool):
    tool("cc")
    build(DOUBLE, "--threads", 2, "--name", "net", "-o", "net.so")
    offered = re.findall(r" T (\w+)", run(f"{tool('nm')} -D net.so"))
    assert sorted(offered) == sorted(re.findall(r"(?m)^int (\w+)\(", Path("net.h").read_text()))
    assert sorted(offered) == ["net_cpu_supported", "net_main", "net_main_measure", "net_set_threads"]


@pytest.mark.linux
def test_a_condition_inside_a_branch_has_a_status_too(tool):
    tool("cc")
    row = "tensor<?xf32>"
    text = f"""func.func @main(%go: i1, %x: {row}, %y: {row}) -> {row} {{
      %true = arith.constant true
      %0 = scf.if %go -> {row} {{ %1 = arith.addf %x, %y : {row}  scf.yield %1 : {row} }}
        else {{ scf.yield %x : {row} }}
      %i = arith.constant 0 : index
      %first = tensor.extract %x[%i] : {row}
      %known = arith.cmpf oeq, %first, %first : f32
      cf.assert %known, "not a number"
      return %0 : {row}
    }}"""
    build(text, "-o", "model.so")
    main, arena = ctypes.CDLL("./model.so").model_main, np.zeros(4096, np.uint8)
    messages = dict(re.findall(r'ASSERTION_(\d+) "(.*)"', Path("model.h").read_text()))

    def call(go, x, y):
        arrays = np.array(go), np.array(x, np.float32), np.array(y, np.float32), np.zeros(len(x), np.float32)
        status = main(*(array.ctypes for array in arrays), (ctypes.c_int64 * 5)(len(x), len(y)), arena.ctypes)
        return messages[str(status)] if status else arrays[-1].tolist()

    assert call(True, [1, 2], [3, 4]) == [4, 6] and call(False, [1, 2], [3]) == [1, 2]
    assert "arith.addf needs arg1_0 = arg2_0" in call(True, [1, 2], [3])
    assert call(True, [np.nan], [3]) == "not a number"


@pytest.mark.linux
def test_a_size_past_its_bound_is_refused(tool):
    tool("cc")
    free, bounded = "tensor<2x?xf32>", "tensor<2x?xf32, #stablehlo.bounds<?, 9>>"
    text = f"""func.func @main(%x: {free}, %y: {bounded}) -> {free} {{
      %0 = stablehlo.add %x, %y : ({free}, {bounded}) -> {free}
      return %0 : {free}
    }}"""
    build(text, "-o", "bounded.so")
    library, x = ctypes.CDLL("./bounded.so"), np.ones((2, 9), np.float32)
    fitting, past = ((ctypes.c_int64 * 8)(2, n, 2, n) for n in (9, 10))
    assert not library.model_main_measure(fitting)
    assert not library.model_main(x.ctypes, x.ctypes, (y := np.zeros_like(x)).ctypes, fitting, None) and (y == 2).all()
    assert (status := library.model_main_measure(past)) == library.model_main(None, None, None, past, None)
    assert f'ASSERTION_{status} "its type needs arg1_1 <= 9"' in Path("bounded.h").read_text()


@pytest.mark.linux
@pytest.mark.parametrize(
    ("target", "cpu", "answers"),
    [
        ("x86", "x86-64", {"qemu64": 1}),
        ("x86", "haswell", {"qemu64": 0, "Nehalem": 0, "Haswell": 1, "Haswell,-xsave": 0, "Haswell,-bmi2": 0}),
        ("x86", "cascadelake", {"Haswell": 0}),
        ("aarch64", "neoverse-n1", {"cortex-a72": 0, "neoverse-n1": 1}),
        ("aarch64", "neoverse-v2", {"neoverse-n1": 0, "max": 1}),
    ],
)
def test_an_object_tells_whether_a_cpu_can_run_it(tool, target, cpu, answers):
    build(DOUBLE, "--target", target, "--cpu", cpu, "-o", "model.o")
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\nint main() { putchar(48 + model_cpu_supported()); }'
    )
    run(f"{tool(COMPILERS[target])} -static main.c model.o -o main")
    emulator = tool(QEMU[target].split()[0])
    assert {name: int(run(f"{emulator} -cpu {name} ./main")) for name in answers} == answers


@pytest.mark.parametrize(
    ("target", "triple", "magic", "imported"),
    [
        ("x86", "x86_64-pc-windows-msvc", b"\x64\x86", b"CreateThread"),
        ("x86", "x86_64-apple-darwin", b"\xcf\xfa\xed\xfe", b"_pthread_create"),
        ("aarch64", "arm64-apple-macosx14.0", b"\xcf\xfa\xed\xfe", b"_sysctlbyname"),
        ("aarch64", "aarch64-w64-mingw32", b"\x64\xaa", b"IsProcessorFeaturePresent"),
    ],
)
def test_an_object_has_the_format_of_its_system(target, triple, magic, imported):
    cpu = {"x86": "haswell", "aarch64": "apple-m2"}[target]
    build(DOUBLE, "--target", target, "--cpu", cpu, "--triple", triple, "--threads", 2, "-o", "model.o")
    code = Path("model.o").read_bytes()
    assert code.startswith(magic) and imported in code and b"model_main_measure" in code


@pytest.mark.linux
def test_a_missing_or_wrong_compiler_is_named(tool, monkeypatch):
    native = tool("cc")
    monkeypatch.setenv("PATH", "")
    assert re.search("needs a C compiler for Linux on .*cc or gcc or clang.* CC", refusal(DOUBLE, "-o", "model.so"))
    monkeypatch.setenv("CC", "nothing-like-it")
    assert "cannot run the C compiler nothing-like-it" in refusal(DOUBLE, "-o", "model.so")
    monkeypatch.setenv("CC", native)
    message = refusal(DOUBLE, "--target", "x86", "--triple", "x86_64-w64-mingw32", "-o", "model.dll")
    assert f"needs a C compiler for Windows on x86_64, and {native} is for" in message


@pytest.mark.linux
@pytest.mark.parametrize("suffix", [".dll", ".dylib"])
def test_a_library_is_not_named_like_another_systems(tool, suffix):
    tool("cc")
    assert re.search(f"for Linux .* not what {suffix} says; .* --triple", refusal(DOUBLE, "-o", f"model{suffix}"))


def test_a_triple_does_not_choose_the_target():
    flags = "--target", "x86", "--triple", "aarch64-linux-gnu", "-o", "model.o"
    assert "code for aarch64 needs another --target" in refusal(DOUBLE, *flags)


def test_llvms_own_prefix_is_refused():
    assert "choose another with --name" in refusal(DOUBLE, "--name", "llvm", "-o", "model.o")


@pytest.mark.parametrize("name", ["main_measure", "main_shapes", "cpu_supported", "set_threads"])
def test_a_function_cannot_take_a_name_that_the_header_has(name):
    text = f"{DOUBLE} func.func @{name}() {{ return }}"
    assert f"@{name} needs another name" in refusal(text, "--threads", 2, "-o", "model.o")
