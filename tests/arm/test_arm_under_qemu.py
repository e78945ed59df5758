"""Runs objects under qemu, in a program that needs no C library for Arm."""

import subprocess
from itertools import accumulate

import numpy as np
import pytest

import pyre
from arm.programs import convolution, elementwise, numbers, product
from pyre.runtime.arrays import difference
from pyre_arm.relocations import RELOCATIONS
from pyre_llvm.objects.linker import link

# It flushes subnormals and rounds toward zero, calls the model, prints the memory, and fails if its mode is changed.
START = """
.globl _start
_start:
    mov x0, sp
    msr tpidr_el0, x0
    mov x19, 0x1c00000
    msr fpcr, x19
    {arguments}
    bl {function}
    mov x20, x0
    mov x0, 1
    ldr x1, =memory
    ldr x2, ={size}
    mov x8, 64
    svc 0
    mrs x0, fpcr
    cmp x0, x19
    cinc w0, w20, ne
    mov x8, 93
    svc 0
.ltorg
{model}
.data
.balign 16
memory: .incbin "memory"
.bss
.balign 16
arena: .zero 1 << 22
"""
# The pairs of keys and values follow the arguments and the environment, which each end in a zero.
GETAUXVAL = """
.globl getauxval
getauxval:
    mrs x1, tpidr_el0
.rept 2
1:  ldr x2, [x1], 8
    cbnz x2, 1b
.endr
1:  ldp x2, x3, [x1], 16
    cmp x2, x0
    ccmp x2, 0, 4, ne
    b.ne 1b
    mov x0, x3
    ret
"""
# As Pyre's own linker leaves it, at a place that is aligned to no larger page.
IMAGE = '.balign 65536\n.zero 4096\nimage: .incbin "image"\n{} = image + {}'


@pytest.fixture
def run(emit, tool, tmp_path):
    """Calls a function of a program's object with the addresses of these arrays. Gives its status and their bytes."""

    def assemble(name, text):
        command = [tool("llvm-mc-22"), "-triple=aarch64", "-filetype=obj", "-o", tmp_path / name]
        subprocess.run(command, input=text, text=True, cwd=tmp_path, check=True)
        return (tmp_path / name).read_bytes()

    def call(text, function, arrays, cpu, runs_on, linker="pyre"):
        code = emit("obj", text, "--cpu", cpu, "--triple", "aarch64-linux-gnu", "--name", "model")
        image = link([code, assemble("libc.o", GETAUXVAL)], RELOCATIONS)
        parts = [array.tobytes() + bytes(-array.nbytes % 16) for array in arrays]
        for name, data in {"memory": b"".join(parts), "image": image.code, "model.o": code}.items():
            (tmp_path / name).write_bytes(data)
        *places, size = accumulate(map(len, parts), initial=0)
        addresses = [*(f"memory + {place}" for place in places), "arena"]
        arguments = "\n".join(f"ldr x{i}, ={address}" for i, address in enumerate(addresses))
        model = IMAGE.format(function, image.symbols[function]) if linker == "pyre" else ""
        assemble("start.o", START.format(function=function, arguments=arguments, size=size, model=model))
        objects = ["start.o", *["model.o", "libc.o"] * (linker == "lld")]
        subprocess.run([tool("ld.lld"), *objects, "-o", "main"], cwd=tmp_path, check=True)
        done = subprocess.run([tool("qemu-aarch64"), "-cpu", runs_on, tmp_path / "main"], stdout=subprocess.PIPE)
        return done.returncode, [done.stdout[place:][: array.nbytes] for place, array in zip(places, arrays)]

    return call


@pytest.fixture
def assert_right(run):
    def check(text, inputs, cpu="cortex-a72", *, linker="pyre", exact=True):
        wanted, runs_on = pyre.compile(text, "interpreter")(*inputs), {"neoverse-v2": "max"}.get(cpu, cpu)
        status, memory = run(text, "model_main", [*inputs, np.zeros_like(wanted)], cpu, runs_on, linker)
        assert status == 0
        assert not difference(np.frombuffer(memory[-1], wanted.dtype).reshape(wanted.shape), wanted, *[0, 0] * exact)

    return check


@pytest.mark.parametrize(
    ("cpu", "runs_on", "answer"),
    [
        ("generic", "cortex-a72", 1),
        ("neoverse-n1", "cortex-a72", 0),
        ("neoverse-n1", "neoverse-n1", 1),
        ("neoverse-v2", "neoverse-n1", 0),
        ("neoverse-v2", "max", 1),
    ],
)
def test_an_object_tells_whether_the_cpu_can_run_it(run, cpu, runs_on, answer):
    assert run(elementwise("abs", 1, "f32"), "model_cpu_supported", [], cpu, runs_on)[0] == answer


@pytest.mark.parametrize(
    ("cpu", "lhs", "rhs", "constant"),
    [
        ("cortex-a72", "f32", "f32", False),
        ("cortex-a72", "f16", "f16", True),
        ("cortex-a72", "i8", "i8", True),
        ("neoverse-n1", "i8", "i8", False),
        ("neoverse-n1", "ui8", "i8", True),
        ("neoverse-n1", "i8", "ui8", True),
        ("neoverse-v2", "ui8", "i8", False),
        ("neoverse-v2", "bf16", "bf16", True),
    ],
)
def test_a_product(assert_right, cpu, lhs, rhs, constant):
    inputs = [numbers((83, 268), lhs), numbers((268, 70), rhs)]
    assert_right(product(83, 268, 70, lhs, rhs, constant=constant), inputs[: 2 - constant], cpu)


@pytest.mark.parametrize("element", ["f32", "i8"])
def test_a_convolution(assert_right, element):
    assert_right(convolution(14, 36, element), [numbers((1, 14, 14, 36), element)], "neoverse-n1")


@pytest.mark.parametrize("linker", ["pyre", "lld"])
@pytest.mark.parametrize("element", ["f32", "f64"])
def test_code_finds_its_constants(assert_right, linker, element):
    x = np.geomspace(1e-3, 1e30, 67).astype(f"float{element[1:]}")
    assert_right(elementwise("sine", 67, element), [x], linker=linker, exact=False)


@pytest.mark.parametrize("result", ["f16", "i8", "ui16", "i32", "ui32", "i64"])
def test_a_conversion_is_right_at_the_ends_whatever_the_callers_mode(assert_right, result):
    x = np.array(
        [np.nan, np.inf, 0, 0.9, 6e-8, 1e-40, 127.5, 129, 2049.5, 65519, 65520, 2**31, 2**32, 1e19], np.float32
    )
    assert_right(elementwise("convert", 2 * x.size, "f32", result), [np.concatenate([x, -x])])


def test_subnormals_are_kept_whatever_the_callers_mode(assert_right):
    assert_right(elementwise("sqrt", 4, "f32"), [np.array([1e-40, 1e-45, 2, 3], np.float32)])


@pytest.mark.parametrize("kind", [275, 283])
def test_a_distance_that_no_instruction_spans_is_refused(kind):
    with pytest.raises(pyre.Error, match="too large"):
        RELOCATIONS[kind](bytearray(4), 0, 1 << 32)
