"""Binaries from glslang there and back, what a module needs, and damaged binaries."""

import random
import runpy
import struct
import subprocess
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

import pyre
from pyre.passes import PassManager
from pyre.testing import run_command
from pyre_spirv.binary import deserialize, serialize
from pyre_spirv.vulkan.commands import run_once
from pyre_spirv.vulkan.memory import Staging
from pyre_spirv.vulkan.pipelines import Dispatcher, Pipelines
from spirv.shaders import SHADERS, source

ROOT = Path(__file__).parents[2]


@pytest.fixture
def glslang(tool, tmp_path):
    def build(name, *, ssa=False, environment="vulkan1.1"):
        (path := tmp_path / "a.comp").write_text(source(name))
        command = [tool("glslangValidator"), "--target-env", environment, path, "-o", binary := tmp_path / "a.spv"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert not done.returncode, done.stdout
        if ssa:
            passes = ["--ssa-rewrite", "--eliminate-dead-code-aggressive", "--merge-blocks"]
            subprocess.run([tool("spirv-opt"), *passes, binary, "-o", binary], check=True)
        return binary.read_bytes()

    return build


def run(device, binary):
    """What a shader makes of one buffer."""
    connection, words = device.connect(), np.arange(1, 17, dtype=np.uint32)
    staging, pipelines, dispatcher = Staging(connection, 64, "a test"), Pipelines(connection), Dispatcher(connection)
    staging.write([(words, span := staging.whole.part(0, 64))])
    run_once(connection, dispatcher.dispatch(pipelines.compile(binary, 1, 1), [span], [1, 1, 1], 0, 0))
    staging.read([(span, words)])
    return words.tolist()


@pytest.mark.parametrize("ssa", [False, True], ids=["variables", "phis"])
@pytest.mark.parametrize("name", SHADERS)
def test_a_shader_computes_the_same_after_a_round_trip(name, ssa, glslang, validate, device):
    binary = glslang(name, ssa=ssa, environment="vulkan1.2" if ssa else "vulkan1.1")
    module = pyre.parse(str(deserialize(binary)))
    validate(serialize(module))
    module.requires = module.requires._replace(capabilities=(), extensions=())  # so that they are worked out
    PassManager().run(module, "canonicalize,cse")
    again = validate(serialize(pyre.parse(str(module))))
    if name != "narrow_and_wide_numbers":  # the device is opened without arithmetic on those
        assert run(device, again) == run(device, binary) != list(range(1, 17))


@pytest.mark.parametrize("name", ["loops_in_a_row", "swapping_phis", "early_returns", "do_while_with_a_long_condition"])
def test_mlir_reads_what_is_deserialized(name, glslang, mlir_opt):
    text = str(deserialize(glslang(name, ssa=True)))
    assert "spirv.mlir.loop" in mlir_opt(text)


def test_either_byte_order_is_read(glslang):
    binary = glslang("atomics")
    assert str(deserialize(np.frombuffer(binary, "<u4").byteswap().tobytes())) == str(deserialize(binary))


def test_every_cut_is_a_diagnostic(glslang):
    binary = glslang("early_returns")
    for length in [*range(24), *range(24, len(binary), 4)]:
        with pytest.raises(pyre.Error, match=f"the binary: it {'is cut short' if length > 3 else 'does not begin'}"):
            deserialize(binary[:length])


@pytest.mark.parametrize("name", ["switch_in_a_loop", "specialization", "structs_and_matrices"])
def test_damage_is_a_diagnostic_or_gives_text_that_reads_back(name, glslang):
    binary, rng, refused = glslang(name, ssa=True), random.Random(0), 0
    for _ in range(60):
        words = list(struct.unpack(f"<{len(binary) // 4}I", binary))
        at = rng.randrange(len(words))
        words[at] = rng.choice([0, 1, words[at] + 1, words[at] ^ 1 << rng.randrange(32), rng.choice(words)]) % (1 << 32)
        try:
            text = str(deserialize(struct.pack(f"<{len(words)}I", *words)))
        except pyre.Error:
            refused += 1
            continue
        module = pyre.parse(text)
        with suppress(pyre.Error):
            serialize(module)
    assert refused > 15


def shader(body, declarations="", requires=""):
    return f"""spirv.module Logical GLSL450 {requires} {{
      {declarations}
      spirv.func @main() "None" {{
        {body}
        spirv.Return
      }}
      spirv.EntryPoint "GLCompute" @main
      spirv.ExecutionMode @main "LocalSize", 1, 1, 1
    }}"""


def buffer(element, stride):
    block = f"!spirv.ptr<!spirv.struct<(!spirv.rtarray<{element}, stride={stride}> [0])>, StorageBuffer>"
    body = f"""%b = spirv.mlir.addressof @b : {block}
      %zero = spirv.Constant 0 : i32
      %p = spirv.AccessChain %b[%zero, %zero] : {block}, i32, i32 -> !spirv.ptr<{element}, StorageBuffer>
      %x = spirv.Load "StorageBuffer" %p : {element}
    """
    return body, f"spirv.GlobalVariable @b bind(0, 0) : {block}"


@pytest.mark.parametrize(
    ("element", "op", "version", "capabilities", "extensions"),
    [
        ("i32", "", 0, "", "storage_buffer_storage_class"),
        ("i8", "", 0, "StorageBuffer8BitAccess", "storage_buffer_storage_class 8bit_storage"),
        (
            "f16",
            "spirv.FAdd %x, %x : f16",
            0,
            "StorageBuffer16BitAccess Float16",
            "storage_buffer_storage_class 16bit_storage",
        ),
        (
            "f64",
            "spirv.GroupNonUniformFAdd <Subgroup> <Reduce> %x : f64 -> f64",
            3,
            "Float64 GroupNonUniformArithmetic",
            "",
        ),
        (
            "i64",
            "spirv.AtomicIAdd <Device> <None> %p, %x : !spirv.ptr<i64, StorageBuffer>",
            0,
            "Int64Atomics",
            "storage_buffer_storage_class",
        ),
        (
            "f32",
            "spirv.EXT.AtomicFAdd <Device> <None> %p, %x : !spirv.ptr<f32, StorageBuffer>",
            0,
            "AtomicFloat32AddEXT",
            "storage_buffer_storage_class shader_atomic_float_add",
        ),
    ],
)
def test_requirements_follow_from_the_ops(element, op, version, capabilities, extensions, validate):
    body, declarations = buffer(element, int(element[1:]) // 8)
    needs = deserialize(validate(serialize(pyre.parse(shader(body + op, declarations))))).requires
    assert (needs.version, set(needs.capabilities)) == (version, {"Shader", *capabilities.split()})
    assert {name[len("SPV_KHR_") :] for name in needs.extensions} == set(extensions.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func @f() { return }", "holds one spirv.module, but the program has 0"),
        (shader("%0 = arith.constant 1 : i32"), "arith.constant cannot be part of a SPIR-V function"),
        (shader("", 'spirv.func @f() "None"'), "@f has no body"),
        (
            shader("%c = spirv.Undef : i1\nspirv.BranchConditional %c, ^a, ^b\n^a:\nspirv.Return\n^b:"),
            "must start a spirv.mlir.selection",
        ),
        (shader("", "spirv.GlobalVariable @g : !spirv.ptr<!spirv.array<@n x f32>, Workgroup>"), "the length @n of"),
        (shader("", 'spirv.SpecConstantExpression @n = "Not"(@n) : i32'), "@n is defined in terms of itself"),
    ],
    ids=["no module", "foreign op", "declaration", "unstructured", "length", "cycle"],
)
def test_what_no_binary_can_hold_is_a_diagnostic(text, message):
    outcome = run_command("translate", "--serialize-spirv", stdin=text)
    assert outcome.status == 1 and message in outcome.stderr, outcome.stderr


def test_the_command_needs_one_direction_and_is_listed():
    assert run_command("translate", stdin="").status == 2
    assert "magic number" in run_command("translate", "--deserialize-spirv", stdin="text").stderr
    assert "translate" in run_command("--help").stdout


def test_the_table_agrees_with_the_grammar_of_khronos(tool):
    writer = runpy.run_path(ROOT / "plugins/spirv/tools/write_grammar.py")
    if not writer["HEADERS"].exists():
        tool("spirv-headers")  # skips or fails, as for any tool that is missing
    table = files("pyre_spirv").joinpath("grammar.txt").read_text().splitlines()
    assert table == list(writer["lines"]())


@pytest.mark.parametrize("name", ["switch_in_a_loop", "specialization"])
def test_attributes_for_which_a_custom_form_has_no_place_are_kept(name, glslang):
    module = deserialize(glslang(name, ssa=True))
    for op in module.walk():
        op.attrs["my.note"] = "kept"
    assert [op.name for op in pyre.parse(str(module)).walk()[1:] if "my.note" not in op.attrs] == []


def test_a_switch_literal_must_fit_the_selector():
    text = shader("%x = spirv.Constant 1 : si8  spirv.Switch %x : si8, [default: ^end, CASE: ^end]\n ^end:")
    assert "-56: ^bb" in str(pyre.parse(text.replace("CASE", "200")))
    with pytest.raises(pyre.Error, match="300 does not fit in i8"):
        pyre.parse(text.replace("CASE", "300"))
