"""A script that turns LLVM IR into machine code: `worker.py LIBRARIES [FLAG]...` serves requests from standard input.

LLVM aborts the process on some errors and holds a global lock, so programs are compiled in processes of their own.
Importing llvmlite's classes takes longer than compiling a small program, so this calls the C functions that they wrap,
and imports next to nothing. A test holds it to llvmlite's own results.
"""

import ctypes
import marshal
import os
import sys

Pointer = ctypes.c_void_p


class Refusal(Exception):
    """What LLVM says about a request."""


class LLVM:
    """The shared library in llvmlite, which is the last of `paths`."""

    def __init__(self, paths: str, flags: list[str]) -> None:
        *_, self._library = map(ctypes.CDLL, paths.split(os.pathsep))
        for part in ("TargetInfos", "Targets", "TargetMCs", "AsmPrinters"):
            self._call(f"InitializeAll{part}")
        for flag in flags:
            self._call("SetCommandLine", "pyre", flag)

    def _call(self, name: str, *arguments: object) -> Pointer:
        """The result means something only where the function gives a pointer or a size."""
        function = self._library[f"LLVMPY_{name}"]
        function.restype = Pointer
        return Pointer(function(*[given.encode() if isinstance(given, str) else given for given in arguments]))

    def _ask(self, name: str, *arguments: object) -> tuple[Pointer, str]:
        """Call a function whose last parameter takes a text for its caller."""
        text = ctypes.c_char_p()
        result = self._call(name, *arguments, ctypes.byref(text))
        said = (text.value or b"").decode(errors="replace")
        self._call("DisposeString", text)
        return result, said

    def _attempt(self, name: str, *arguments: object) -> Pointer:
        result, complaint = self._ask(name, *arguments)
        if complaint:
            raise Refusal(complaint)
        return result

    def translate(self, text: str, assembly: bool, triple: str, optimizations: str = "", **choices: str) -> bytes:
        """`optimizations` names passes, such as `InstCombine`, with spaces between them."""
        machine, context = self._machine(triple, **choices), self._call("ContextCreate")
        try:
            module = self._attempt("ParseAssembly", context, text)
            self._call("SetTarget", module, triple)
            self._call("SetDataLayout", module, self._data_layout(machine))
            self._attempt("VerifyModule", module)
            if optimizations:
                self._optimize(module, machine, optimizations.split())
            return self._emit(module, machine, assembly)
        finally:
            self._call("ContextDispose", context)  # and with it the module
            self._call("DisposeTargetMachine", machine)

    def _machine(
        self,
        triple: str,
        cpu: str = "",
        features: str = "",
        opt: str = "2",
        reloc: str = "default",
        codemodel: str = "default",
        abiname: str = "",
    ) -> Pointer:
        target = self._attempt("GetTargetFromTriple", triple)
        return self._call(
            "CreateTargetMachine", target, triple, cpu, features, int(opt), reloc, codemodel, 0, 0, abiname
        )

    def _data_layout(self, machine: Pointer) -> str:
        layout = self._call("CreateTargetMachineData", machine)
        _, text = self._ask("CopyStringRepOfTargetData", layout)
        self._call("DisposeTargetData", layout)
        return text

    def _optimize(self, module: Pointer, machine: Pointer, names: list[str]) -> None:
        passes, tuning = self._call("CreateNewModulePassManager"), self._call("CreatePipelineTuningOptions")
        builder = self._call("CreatePassBuilder", machine, tuning)
        for name in names:
            self._call(f"module_Add{name}Pass", passes)
        self._call("RunNewModulePassManager", passes, module, builder)
        self._call("DisposeNewModulePassManger", passes)  # so spelled
        self._call("DisposePassBuilder", builder)
        self._call("DisposePipelineTuningOptions", tuning)

    def _emit(self, module: Pointer, machine: Pointer, assembly: bool) -> bytes:
        buffer = self._attempt("TargetMachineEmitToMemory", machine, module, not assembly)
        code = ctypes.string_at(self._call("GetBufferStart", buffer), self._call("GetBufferSize", buffer).value or 0)
        self._call("DisposeMemoryBuffer", buffer)
        return code


def serve(llvm: LLVM) -> None:
    """Answer each request with bytes, or with the text of a refusal."""
    while True:
        try:
            request = marshal.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            reply: bytes | str = llvm.translate(**request)
        except Refusal as refusal:
            reply = str(refusal)
        marshal.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(LLVM(sys.argv[1], sys.argv[2:]))
