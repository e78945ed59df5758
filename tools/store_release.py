"""Keep what this release writes, for later ones to be tested on: `python tools/store_release.py`.

It writes tests/releases/VERSION.zip, and needs a Vulkan device. The file of a release that is out is never made again.
For each program, the zip has its printed forms, its `.pyre` files, and what the interpreter gives for two calls.
"""

import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

import pyre
from pyre.runtime.arrays import random_inputs
from pyre.testing import run_command

# It has weights, a loop, two results, and a kernel that is large enough for several threads.
LOOP = """func.func @main(%x: tensor<96x16xf32>) -> (tensor<96xf32>, tensor<i32>) {
  %w = stablehlo.constant dense<WEIGHTS> : tensor<16x16xf32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end:2 = stablehlo.while(%i = %zero, %h = %x) : tensor<i32>, tensor<96x16xf32> cond {
    %more = stablehlo.compare LE, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %product = stablehlo.dot %h, %w : (tensor<96x16xf32>, tensor<16x16xf32>) -> tensor<96x16xf32>
    %bent = stablehlo.tanh %product : tensor<96x16xf32>
    stablehlo.return %next, %bent : tensor<i32>, tensor<96x16xf32>
  }
  %gram = stablehlo.dot_general %end#1, %x, contracting_dims = [1] x [1]
    : (tensor<96x16xf32>, tensor<96x16xf32>) -> tensor<96x96xf32>
  %square = stablehlo.dot %gram, %gram : (tensor<96x96xf32>, tensor<96x96xf32>) -> tensor<96x96xf32>
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %most = stablehlo.reduce(%square init: %least) applies stablehlo.maximum across dimensions = [1]
    : (tensor<96x96xf32>, tensor<f32>) -> tensor<96xf32>
  return %most, %end#0 : tensor<96xf32>, tensor<i32>
}""".replace("WEIGHTS", str((np.arange(256).reshape(16, 16) % 7 / 8 - 0.375).tolist()))

VARIABLE = """tosa.variable @total = dense<[1, 2]> : tensor<2xi32>
func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  %old = tosa.variable_read @total : tensor<2xi32>
  %new = tosa.add %old, %x : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  tosa.variable_write @total, %new : tensor<2xi32>
  return %new : tensor<2xi32>
}"""

DYNAMIC = """func.func @main(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<?x4xf32>) outs(%x : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}"""

# It has a named argument, an assertion, and a narrow weight that is large enough for a section of its own.
NARROW = """func.func @main(%x: tensor<?x256xf32> {pyre.name = "features"}) -> tensor<?x256xf32> {
  %bits = stablehlo.constant dense<"0xWEIGHTS"> : tensor<256x256xi8>
  %w = stablehlo.convert %bits : (tensor<256x256xi8>) -> tensor<256x256xf32>
  %zero = arith.constant 0 : index
  %first = tensor.extract %x[%zero, %zero] : tensor<?x256xf32>
  %ordered = arith.cmpf ord, %first, %first : f32
  cf.assert %ordered, "the first feature is NaN"
  %y = stablehlo.dot %x, %w : (tensor<?x256xf32>, tensor<256x256xf32>) -> tensor<?x256xf32>
  return %y : tensor<?x256xf32>
}""".replace("WEIGHTS", (np.arange(256 * 256) % 67 == 0).astype(np.int8).tobytes().hex())

PROGRAMS = {"loop": LOOP, "variable": VARIABLE, "dynamic": DYNAMIC, "narrow": NARROW}
PRINTED = {
    "custom": [],
    "generic": ["--mlir-print-op-generic", "--mlir-print-debuginfo"],
    "lowered": ["--pipeline", "stablehlo-to-linalg,tosa-to-linalg"],
}
TARGETS: dict[str, dict[str, Any]] = {
    "interpreter": {},
    "x86": {"cpu": "x86-64"},
    "aarch64": {"cpu": "cortex-a72"},
    "riscv32": {},
    "spirv": {},
}


def write_files(text: str, folder: Path) -> None:
    folder.mkdir()
    for form, flags in PRINTED.items():
        outcome = run_command("opt", *flags, "-o", folder / f"{form}.mlir", stdin=text)
        assert outcome.status == 0, outcome.stderr
    for target, options in TARGETS.items():
        pyre.compile(text, target, cache=False, **options).save(folder / f"{target}.pyre")
    reference = pyre.compile(text, "interpreter")
    inputs = random_inputs(reference.functions["main"].inputs)
    np.savez(folder / "inputs.npz", *inputs)
    np.savez(folder / "results.npz", *reference.run("main", inputs), *reference.run("main", inputs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in PROGRAMS.items():
            write_files(text, Path(scratch, name))
        path = Path(__file__).parents[1] / f"tests/releases/{pyre.__version__}.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(Path(scratch).glob("*/*")):
                archive.write(file, file.relative_to(scratch))
