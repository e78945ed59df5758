"""The instructions that each CPU gets. An emulator tells no times, so LLVM's models of the cores judge the loops."""

import re
import subprocess

import pytest

from arm.programs import convolution, elementwise, product
from common import tensor
from pyre.target import create_target
from pyre_arm import cpus
from pyre_llvm.objects import workers

PRODUCTS_IN_A_CYCLE = {"neoverse-n1": 2, "neoverse-v2": 4}  # of 128 bits, by Arm's guides to optimizing for them
LOOPS = {
    "matmul": ("fmla", lambda: product(192, 256, 192, constant=False)),
    "dense layer": ("fmla", lambda: product(128, 384, 384)),
    "any number of rows": ("fmla", lambda: product("?", 256, 96)),
    "convolution": ("fmla", lambda: convolution(28, 64)),
    "channels first": ("fmla", lambda: convolution(28, 64, channels_first=True)),
    "int8 product": ("sdot", lambda: product(128, 384, 384, "i8")),
    "int8 convolution": ("sdot", lambda: convolution(28, 64, "i8")),
}


def hottest_loop(text, mnemonic):
    """Of the blocks that jump back to their own start, the one that has this instruction most often."""
    blocks = re.finditer(r"(?ms)^(\.LBB\w+):.*?(?=^\.L)", text)
    loops = [found[0] for block in blocks if (found := re.match(rf"(?s).*?[\t ]{re.escape(block[1])}\n", block[0]))]
    return max(loops, key=lambda loop: loop.count(f"\t{mnemonic}\t"))


@pytest.mark.parametrize("cpu", PRODUCTS_IN_A_CYCLE)
@pytest.mark.parametrize("name", LOOPS)
def test_an_inner_loop_keeps_the_multipliers_busy(assembly, tool, name, cpu):
    mnemonic, program = LOOPS[name]
    loop = hottest_loop(assembly(program(), cpu=cpu), mnemonic)
    products = re.findall(rf"\t{mnemonic}\t.*", loop)
    assert all(each.endswith("]") for each in products), "a factor is not taken from a lane"
    assert not re.search(r"\bsp\b", loop), "it spills"
    command = [tool("llvm-mca-22"), "-mtriple=aarch64", f"-mcpu={cpu}", "-iterations=100"]
    report = subprocess.run(command, input=loop, capture_output=True, text=True, check=True).stdout
    cycles = int(re.search(r"Total Cycles: +(\d+)", report)[1]) / 100
    assert 0.85 <= len(products) / cycles / PRODUCTS_IN_A_CYCLE[cpu] <= 1


@pytest.mark.parametrize(
    ("options", "lhs", "rhs", "wanted"),
    [
        ("--cpu cortex-a72", "i8", "i8", set()),
        ("--cpu cortex-a72 --features +dotprod", "i8", "i8", {"sdot"}),
        ("--cpu neoverse-n1", "ui8", "ui8", {"udot"}),
        ("--cpu neoverse-n1", "ui8", "i8", set()),
        ("--cpu neoverse-n1", "bf16", "bf16", set()),
        ("--cpu neoverse-v2", "ui8", "i8", {"sudot"}),
        ("--cpu neoverse-v2", "bf16", "bf16", {"bfdot"}),
        ("--cpu neoverse-v2 --features -bf16", "bf16", "bf16", set()),
    ],
)
def test_a_cpu_gets_the_dot_products_that_it_has(emit, options, lhs, rhs, wanted):
    text = emit("asm", product(96, 256, 96, lhs, rhs, constant=False), *options.split()).decode()
    assert set(re.findall(r"\t(\w+dot)\t", text)) == wanted
    assert not re.search(r"\b[zp]\d+\.", text), "nothing checks for SVE"


@pytest.mark.parametrize(
    ("source", "result", "mnemonic"), [("f16", "f32", "fcvtl"), ("f32", "f16", "fcvtn"), ("f32", "i32", "fcvtzs")]
)
def test_a_conversion_is_one_instruction(emit, source, result, mnemonic):
    text = emit("asm", elementwise("convert", 4096, source, result)).decode()
    on_vectors = re.findall(r"\t(\w+?)2?\tv\d", hottest_loop(text, mnemonic))
    assert set(on_vectors) == {mnemonic}


def test_rounded_activations_are_taken_from_lanes_too(emit):
    text = emit("asm", product(64, 512, 512), "--cpu", "neoverse-n1", "--option", "weights=int4").decode()
    products = re.findall(r"\tsdot\t.*", loop := hottest_loop(text, "sdot"))
    assert all(each.endswith("]") for each in products) and len(products) > 8 * loop.count("ld1r")


TRANSPOSE = """func.func @main(%x: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %y = stablehlo.transpose %x, dims = [1, 0] : (tensor<256x256xf32>) -> tensor<256x256xf32>
  return %y : tensor<256x256xf32> }"""


@pytest.mark.parametrize("text", [TRANSPOSE, product(128, 384, 64, "i8")], ids=["transpose", "words of bytes"])
def test_no_vector_is_filled_lane_by_lane(emit, text):
    assert not re.search(r"\t(ld1\t.*\}\[|mov\tv\d+\.[bhs]\[)", emit("asm", text, "--cpu", "neoverse-n1").decode())


@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "arm64-apple-macos", "aarch64-pc-windows-msvc"])
def test_the_systems_register_is_never_touched(assembly, emit, triple):
    type, names = tensor([64, 65]), range(40)
    sums = "\n".join(f"%s{i + 1} = stablehlo.add %s{i}, %x{i} : {type}" for i in names)
    arguments = ", ".join(f"%x{i}: {type}" for i in names)
    text = f"func.func @main(%s0: {type}, {arguments}) -> {type} {{ {sums} return %s40 : {type} }}"
    for code in (emit("asm", text, "--triple", triple).decode(), assembly(text, triple=triple)):
        used = {int(number) for number in re.findall(r"\b[xw](\d+)\b", code)}
        assert set(range(29)) - used == {18}


def test_llvm_knows_each_cpu():
    """It would abort, or warn, at a name that it does not know."""
    for name in cpus.CPUS:
        target, logs = create_target("aarch64", cpu=name), []
        text = f"define void @f() #0 {{ ret void }} attributes #0 = {{ {target.attributes} }}"
        workers.translate([text], target.target_machine, log=logs.append)
        assert logs == [""], name
