"""What the name of a file promises about its contents."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pyre.diagnostics import Error

# What Pyre writes: each kind in words, and the suffixes that it may have, the usual one first.
KINDS = {
    "artifact": ("a compiled Pyre program", ".pyre"),
    "obj": ("an object file", ".o .obj .elf"),
    "lib": ("a static library", ".a .lib"),
    "shared": ("a shared library", ".so .dylib .dll"),
    "asm": ("assembly", ".s .asm .txt"),
    "llvm": ("LLVM IR", ".ll .txt"),
    "spv": ("SPIR-V", ".spv"),
    "mlir": ("MLIR text", ".mlir .txt"),
    "npy": ("a numpy array", ".npy"),
    "npz": ("an archive of numpy arrays", ".npz"),
    "html": ("a web page", ".html .htm"),
}
_OTHERS = (
    ".pyd .exe .wasm .hex .bc .ptx .vmfb .mlirbc"
    " .c .cc .cpp .cxx .cu .h .hh .hpp .rs .py .js .glsl .comp"
    " .onnx .tflite .tosa .pb .pt .pt2 .pth .safetensors .gguf .h5 .mat .pkl"
    " .json .csv .tsv .xml .yaml .md .png .jpg .svg .pdf .dot .zip .tar .gz .xz .bz2 .zst"
)
_TELLING = {suffix for listed in (_OTHERS, *(listed for _, listed in KINDS.values())) for suffix in listed.split()}


def unversioned(path: str) -> str:
    """Without the version of a name such as libm.so.6."""
    return re.sub(r"(?i)(?<=\.so)(\.\d+)+$", "", path)


def suffix_of(path: str | os.PathLike[str]) -> str:
    """In lower case."""
    return Path(unversioned(os.fspath(path).lower())).suffix


def check_suffix(path: str | os.PathLike[str], kind: str, hint: str = "") -> None:
    """Refuse a name that says something else. One that says nothing will do, and so will any for a plugin's kind."""
    if kind in KINDS and (suffix := suffix_of(path)) in _TELLING:
        what, fitting = KINDS[kind][0], KINDS[kind][1].split()
        if suffix not in fitting:
            raise Error(f"{path} would hold {what}, which is not what {suffix} says; end it in {fitting[0]}{hint}")
