"""Linkage, cooperative matrices, kernels' ops and MLIR's passes, with MLIR as the second reader of text and binary."""

import re
import subprocess

import pytest

import pyre
from common import transformed
from pyre.text import print_op
from pyre_spirv.binary import deserialize, serialize

A, B, C = (
    f"!spirv.coopmatrix<{s}, Subgroup, Matrix{u}>" for s, u in [("4x8xi8", "A"), ("8x2xi8", "B"), ("4x2xi32", "Acc")]
)
HALVES, SINGLES = (f"!spirv.coopmatrix<4x2x{element}, Subgroup, MatrixAcc>" for element in ("f16", "f32"))
WORDS, LOCAL, GENERIC = (f"!spirv.ptr<i32, {storage}>" for storage in ("StorageBuffer", "Function", "Generic"))
IMPORT = (
    'attributes {linkage_attributes = #spirv.linkage_attributes<linkage_name = "lib.twice", linkage_type = <Import>>}'
)


def module(arguments, body, declarations="", models="Logical GLSL450"):
    return f'spirv.module {models} {{ spirv.func @f({arguments}) "None" {{ {body}\nspirv.Return }}\n{declarations} }}'


# Each module, and the capabilities that it needs besides Linkage.
MODULES = {
    "linkage": (
        module(
            f"%x: i32, %p: {LOCAL} {{spirv.decoration = #spirv.decoration<Restrict>}}",
            "%0 = spirv.FunctionCall @twice(%x) : (i32) -> i32",
            f'spirv.func @twice(i32) -> i32 "Pure" {IMPORT}',
        ),
        "Shader",
    ),
    "cooperative": (
        module(
            f"%p: {WORDS}, %n: i32, %h: f16",
            f"""%a = spirv.KHR.CooperativeMatrixLoad %p, %n, <RowMajor> : {WORDS}, i32 -> {A}
            %b = spirv.KHR.CooperativeMatrixLoad %p, %n, <ColumnMajor>, <Aligned>, 32 : {WORDS}, i32 -> {B}
            %c = spirv.Constant dense<7> : {C}
            %d = spirv.KHR.CooperativeMatrixMulAdd %a, %b, %c, <ASigned|AccSat> : {A}, {B} -> {C}
            %e = spirv.ISub %d, %d : {C}
            spirv.KHR.CooperativeMatrixStore %p, %e, %n, <RowMajor>, <Volatile> : {WORDS}, {C}, i32
            %f = spirv.CompositeConstruct %h : (f16) -> {HALVES}
            %g = spirv.MatrixTimesScalar %f, %h : {HALVES}, f16
            %i = spirv.FConvert %g : {HALVES} to {SINGLES}
            %j = spirv.CompositeExtract %i[1 : i32] : {SINGLES}
            %k = spirv.KHR.CooperativeMatrixLength : {A}""",
        ),
        "Shader CooperativeMatrixKHR Int8 Float16",
    ),
    "bf16": (
        module(
            "%v: vector<2xbf16>",
            """%c = spirv.Constant dense<[1.5, -3.0]> : vector<2xbf16>
            %d = spirv.Dot %v, %c : vector<2xbf16> -> bf16
            %e = spirv.FConvert %d : bf16 to f32""",
        ),
        "Shader BFloat16TypeKHR BFloat16DotProductKHR",
    ),
    "kernel": (
        module(
            f"%x: f32, %n: i32, %p: {LOCAL}, %q: {LOCAL}",
            f"""%0 = spirv.CL.erf %x : f32
            %1 = spirv.CL.fma %0, %x, %x : f32
            %2 = spirv.CL.u_min %n, %n : i32
            %3 = spirv.PtrCastToGeneric %p : {LOCAL} to {GENERIC}
            %4 = spirv.GenericCastToPtrExplicit %3 : {GENERIC} to {LOCAL}
            %5 = spirv.GroupFMax <Workgroup> <InclusiveScan> %1 : f32
            %6 = spirv.GroupBroadcast <Workgroup> %5, %n : f32, i32""",
            models="Physical32 OpenCL",
        ),
        "Addresses Kernel GenericPointer Groups",
    ),
    "subgroups": (
        module(
            f"%n: i32, %t: i1, %p: {LOCAL}, %q: {LOCAL}",
            """%0 = spirv.KHR.SubgroupBallot %t : vector<4xi32>
            %1 = spirv.KHR.GroupIMul <Subgroup> <Reduce> %n : i32
            %2 = spirv.GroupNonUniformRotateKHR <Subgroup> %1, %n : i32, i32 -> i32
            spirv.KHR.AssumeTrue %t
            spirv.CopyMemory "Function" %p, "Function" %q ["Volatile"], ["Aligned", 16] : i32""",
        ),
        "Shader SubgroupBallotKHR GroupUniformArithmeticKHR GroupNonUniformRotateKHR ExpectAssumeKHR"
        " GroupNonUniformArithmetic",
    ),
}


def names(text):
    """The ops of a module, less those that a binary moves."""
    return sorted(re.findall(r"spirv\.(?!Constant)[A-Z][\w.]+", text))


@pytest.mark.parametrize(("text", "capabilities"), MODULES.values(), ids=MODULES)
def test_mlir_reads_the_text_and_the_binary(text, capabilities, mlir_opt, tool):
    parsed = pyre.parse(text)
    assert str(pyre.parse(print_op(parsed, generic=True))) == str(parsed)
    again = deserialize(binary := serialize(parsed))
    assert set(again.requires.capabilities) == {"Linkage", *capabilities.split()}
    done = subprocess.run([tool("mlir-translate-22"), "--deserialize-spirv"], input=binary, capture_output=True)
    assert names(done.stdout.decode()) == names(text), done.stderr
    ours = mlir_opt(str(again))
    assert names(ours) == names(text)
    for detail in re.findall(r'#spirv.decoration<\w+>|"lib.twice"|<\w+Major>(?:, <\w+>)?|<ASigned.*?>|\["Al.*?]', text):
        assert detail in ours and detail in done.stdout.decode()
    transformed(text, "canonicalize")


def test_a_repeated_constant_is_written_out(mlir_opt):
    rows = "!spirv.array<2 x vector<3xi32>>"
    text = module(
        "",
        f"""%0 = spirv.EXT.ConstantCompositeReplicate [5 : i32] : {rows}
        %1 = spirv.CompositeExtract %0[1 : i32] : {rows}""",
        "spirv.SpecConstant @s = 2.0 : f32\nspirv.EXT.SpecConstantCompositeReplicate @v (@s) : vector<2xf32>",
    )
    assert "Replicate [5 : i32]" in mlir_opt(str(pyre.parse(text)))
    again = str(deserialize(serialize(pyre.parse(text))))
    assert again.count("dense<5> : vector<3xi32>") == 2 and "@v (@s, @s)" in again


def test_a_return_may_end_any_function(mlir_opt):
    text = "func.func @f(%x: i32) -> i32 { %0 = spirv.ISub %x, %x : i32\nspirv.ReturnValue %0 : i32 }"
    assert "spirv.Constant 0" in mlir_opt(str(transformed(text, "canonicalize")))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"%0 = spirv.KHR.CooperativeMatrixMulAdd %a, %a, %c : {A}, {A} -> {C}", "needs a MatrixA, a MatrixB"),
        (f"%0 = spirv.FConvert %h : {HALVES} to f32", "as many lanes"),
        (f"%0 = spirv.Undef : {A.replace('i8', 'i1')}", "rows and columns of numbers"),
        (f"%0 = spirv.GenericCastToPtr %p : {LOCAL} to {LOCAL}", "in Generic and in Workgroup"),
        ("%0 = spirv.Undef : bf16\n%1 = spirv.FAdd %0, %0 : bf16", "to be f16, f32 or f64"),
        ("%0 = spirv.EXT.ConstantCompositeReplicate [1 : i32] : vector<2xf32>", "no part that"),
        ("%0 = spirv.Undef : !spirv.image<f32, Dim2D>", "leaves out images, samplers"),
    ],
)
def test_an_invalid_op_is_a_diagnostic(body, message):
    with pytest.raises(pyre.Error, match=message):
        pyre.parse(module(f"%a: {A}, %c: {C}, %h: {HALVES}, %p: {LOCAL}", body))


@pytest.mark.parametrize(("places", "made"), [([1, 0, 2, 1], True), ([0, 1, 1, 0], False)])
def test_inserts_that_set_every_member_become_a_construct(places, made):
    inserts = "\n".join(
        f"%v{i + 1} = spirv.CompositeInsert %{part}, %v{i}[{at} : i32] : f32 into vector<3xf32>"
        for i, (part, at) in enumerate(zip("abcd", places))
    )
    text = f"""func.func @f(%a: f32, %b: f32, %c: f32, %d: f32, %v0: vector<3xf32>) -> vector<3xf32> {{
      {inserts}\nreturn %v4 : vector<3xf32> }}"""
    (function,) = transformed(text, "spirv-rewrite-inserts").functions
    last, (_, b, c, d, _) = function.body.yielded[0].owner, function.body.arguments
    if made:
        assert (last.name, last.operands) == ("spirv.CompositeConstruct", (b, d, c))
    else:
        assert last.name == "spirv.CompositeInsert"


def targeted(offered):
    environment = (
        f"attributes {{spirv.target_env = #spirv.target_env<#spirv.vce<{offered}>, #spirv.resource_limits<>>}}"
    )
    models = f"Logical GLSL450 requires #spirv.vce<v1.6, [Int8], []> {environment}"
    return module(f"%x: f64, %p: {WORDS}", "%0 = spirv.FAdd %x, %x : f64", models=models)


@pytest.mark.parametrize(
    ("offered", "needed"),
    [
        ("v1.5, [Shader, Float64, Int64], []", "v1.3, [Shader, Float64], []"),
        ("v1.5, [Shader, Float64], [SPV_KHR_storage_buffer_storage_class]", "v1.0, [Shader, Float64], [SPV_KHR_st"),
    ],
)
def test_requirements_are_the_least_that_the_target_offers(offered, needed):
    assert f"requires #spirv.vce<{needed}" in str(transformed(targeted(offered), "spirv-update-vce"))


def test_what_the_target_lacks_is_named():
    with pytest.raises(pyre.Error, match=r"needs version 1\.3, Float64, which its spirv\.target_env"):
        transformed(targeted("v1.1, [Shader], []"), "spirv-update-vce")


BLOCK = "!spirv.ptr<!spirv.struct<(f32, !spirv.array<2 x vector<3xf32>>, !spirv.rtarray<f32>)>, StorageBuffer>"
KERNEL = f"""spirv.module Logical GLSL450 {{
  spirv.func @fill(
      %x: f32 {{spirv.interface_var_abi = #spirv.interface_var_abi<(0, 3), Uniform>}},
      %out: {BLOCK} {{spirv.interface_var_abi = #spirv.interface_var_abi<(1, 2)>}}) "None"
      attributes {{spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [8, 4, 1]>}} {{
    %two = spirv.Constant 2 : i32
    %tail = spirv.AccessChain %out[%two] : {BLOCK}, i32 -> !spirv.ptr<!spirv.rtarray<f32>, StorageBuffer>
    %at = spirv.AccessChain %tail[%two] : !spirv.ptr<!spirv.rtarray<f32>, StorageBuffer>, i32
      -> !spirv.ptr<f32, StorageBuffer>
    spirv.Store "StorageBuffer" %at, %x : f32
    spirv.Return
  }}
}}"""


def test_arguments_become_variables_with_vulkans_layout(validate, mlir_opt):
    lowered = transformed(KERNEL, "spirv-lower-abi-attrs,spirv-update-vce")
    validate(serialize(lowered))
    text = mlir_opt(str(lowered))
    assert "(f32 [0], !spirv.array<2 x vector<3xf32>, stride=16> [16], !spirv.rtarray<f32, stride=4> [48])" in text
    assert "@fill_arg_0 bind(0, 3)" in text and '@fill "LocalSize", 8, 4, 1' in text


def test_each_argument_of_a_shader_needs_a_binding():
    with pytest.raises(pyre.Error, match="each of its arguments needs"):
        transformed(KERNEL.replace("{spirv.interface_var_abi", "{my.note", 1), "spirv-lower-abi-attrs")
