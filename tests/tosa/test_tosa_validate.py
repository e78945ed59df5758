"""`tosa-validate` names the limit, the profile or the extension that a program breaks."""

import re
import subprocess

import pytest

import pyre
from common import transformed
from tosa.programs import F0, I0, PROGRAMS, program, rescale_attrs, zp


def nested(depth):
    body = "tosa.cond_if %c : tensor<i1> {" * depth + "} else {}" * depth
    return f"func.func @main(%c: tensor<i1>) {{ {body}\n return }}"


def unary(op, type):
    return program(op, [type], type)


BEYOND_8K = [
    (unary("abs", "1x1x1x1x1x1x2xf32"), "is 7, but MAX_RANK is 6"),
    (unary("abs", f"{2**29}xf32"), "is 32, but MAX_LOG2_SIZE is 31"),
    (
        program(
            "transpose_conv2d",
            ["1x1x1x1xf32", "1x1x1x1xf32", F0, F0, F0],
            "1x1x8194x1xf32",
            "out_pad([0, 0, 8193, 0]) stride([1, 1]) acc_type(f32)",
        ),
        "out_pad is 8193, but MAX_KERNEL is 8192",
    ),
    (
        program("max_pool2d", ["1x1x1x1xi8"], "1x1x1x1xi8", "kernel([1, 1]) stride([1, 8193]) pad([0, 0, 0, 0])"),
        "the stride is 8193, but MAX_STRIDE is 8192",
    ),
    (program("rfft2d", ["1x16384x1xf32"], "1x16384x1xf32 1x16384x1xf32"), "is 16384, but MAX_KERNEL is 8192"),
    (
        program("resize", ["1x2x1x1xf32", [257, 1, 1, 1], [0, 0], [0, 0]], "1x258x1x1xf32", "mode<BILINEAR>"),
        "the scale is 257, but MAX_SCALE is 256",
    ),
    (program("concat", ["1xi8"] * 65, "65xi8", "axis(0)"), "is 65, but MAX_TENSOR_LIST_SIZE is 64"),
    (nested(6), "is 7, but MAX_NESTING is 6"),
]


@pytest.mark.parametrize(("text", "message"), BEYOND_8K, ids=[message.split()[-3] for _, message in BEYOND_8K])
def test_levels(text, message):
    transformed(text, "tosa-validate{level=none}")
    with pytest.raises(pyre.Error, match=re.escape(f"{message} at level 8k")):
        transformed(text, "tosa-validate{level=8k}")


DOUBLE = program("rescale", ["2xi8", zp(1, "i32"), zp(9, "i8"), I0, I0], "2xi8", rescale_attrs("DOUBLE"))


@pytest.mark.parametrize(
    ("text", "enough", "too_little", "message"),
    [
        (unary("exp", "2xf32"), "profile=pro_fp", "profile=pro_int", "requires the profile pro_fp"),
        (unary("exp", "2xbf16"), "profile=pro_fp extension=bf16", "profile=pro_fp", "requires the extension bf16"),
        (DOUBLE, "extension=int16,doubleround", "extension=int16", "requires the extension doubleround"),
        (nested(1), "", "profile=pro_int,pro_fp", "requires the extension controlflow"),
        (
            program("table", ["2xi8", "256xi8"], "2xi8"),
            "extension=dynamic",
            "profile=pro_int",
            "'table' is not a constant",
        ),
        (unary("exp", "2xf64"), "allow-invalid-op-datatype-combinations", "", "has the element types (f64), but"),
        (unary("exp", "?xf32"), "", "strict-op-spec-alignment", "the shapes of TOSA 1.0 are static"),
    ],
)
def test_options(text, enough, too_little, message):
    transformed(text, f"tosa-validate{{{enough}}}")
    with pytest.raises(pyre.Error, match=re.escape(message)):
        transformed(text, f"tosa-validate{{{too_little}}}")


@pytest.mark.parametrize(
    "target", ["profiles=pro_int extensions=int4,dynamic", "profiles=pro_fp extensions=bf16,fft level=none"]
)
def test_mlir_gives_the_same_verdicts_for_an_attached_target(tool, target):
    texts = [
        str(transformed(text, f"tosa-attach-target{{{target}}}")) for text in PROGRAMS.values() if "apply" not in text
    ]
    command = [tool("mlir-opt-22"), "--split-input-file", "--tosa-validate=strict-op-spec-alignment"]
    done = subprocess.run(command, input="\n// -----\n".join(texts), capture_output=True, text=True)
    for text, output in zip(texts, done.stdout.split("// -----"), strict=True):
        if output.strip():
            transformed(text, "tosa-validate")
        else:
            with pytest.raises(pyre.Error, match=r"requires|element types"):
                transformed(text, "tosa-validate")
