import ctypes
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pyre.ir import Array, FunctionType, Module, Op
from pyre.target import Artifact, Program, Runner, Target
from pyre_convlib import layers


class ConvLib(Target):
    name = "convlib"
    accepts = frozenset({"func", "tosa"})
    rest = "riscv32"

    def claims(self, op: Op) -> bool | str:
        conv = op.operands[0].made_by("tosa.conv2d") if op.name == "tosa.rescale" else op
        return layers.fits(conv) if conv and conv.name == "tosa.conv2d" else "the library has only conv2d"

    def scratch_bytes(self, region: Op) -> int:
        return layers.scratch(region)[1]

    def emit(self, module: Module, kind: str, name: str) -> dict[str, bytes]:
        return {".convlib.c": layers.c_source(module).encode()}

    def compile(self, module: Module) -> Program:
        sizes = {region.sym_name: self.scratch_bytes(region) for region in module.entry_points}
        return Library(Artifact(sizes, {"c": memoryview(layers.c_source(module).encode())}))

    def load(self, artifact: Artifact) -> Program:
        return Library(artifact)


class Library(Program):
    """The same C on this machine, in place of a simulator of the device."""

    def __init__(self, artifact: Artifact) -> None:
        self.artifact = artifact
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", path := str(Path(folder, "convlib.so"))]
            subprocess.run(command, input=bytes(artifact.sections["c"]), check=True)
            self.code = ctypes.CDLL(path)

    def runner(self, function: str, signature: FunctionType) -> Runner:
        def run(inputs: Sequence[Array]) -> list[Array]:
            results = [np.empty(type.sizes, np.int8) for type in signature.results]
            scratch = np.empty(self.artifact.metadata[function], np.int8)
            self.code[function](*(array.ctypes for array in (*inputs, *results, scratch)))
            return results

        return run

    def store(self) -> Artifact:
        return self.artifact
