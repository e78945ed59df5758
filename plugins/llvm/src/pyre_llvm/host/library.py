"""What an object for a host has besides its program: a test of the CPU, and threads."""

from __future__ import annotations

import re

from pyre import Error, system
from pyre.ir import Module
from pyre.target.convention import Hidden
from pyre_llvm.c.interface import Interface
from pyre_llvm.host import runtime
from pyre_llvm.ir.subtarget import Subtarget


class Library(Interface):
    """Its object is in the system's own format. It calls the C library only for threads and for features."""

    def __init__(
        self,
        module: Module,
        subtarget: Subtarget,
        prefix: str,
        hidden: Hidden,
        threads: int,
        *,
        abi: system.Abi,
        cpu_test: str,
        pause: str,
        triple: str,
        is_shared: bool,
    ) -> None:
        self._abi, self._cpu_test, self._pause = abi, cpu_test, pause
        super().__init__(module, subtarget.adding(abi.object_attributes), prefix, hidden, threads)
        self.export = abi.export * is_shared
        passes = f"{self.target_machine.get('optimizations', '')} GlobalDCE"  # it drops the unused calls of libraries
        self.target_machine = {**self.target_machine, "triple": triple, "optimizations": passes}

    def own_names(self) -> dict[str, str]:
        names = {"cpu_supported": "tells whether the CPU can run it"} if self._cpu_test else {}
        return super().own_names() | names | ({"set_threads": "chooses its threads"} if self.threads > 1 else {})

    def declarations(self) -> list[list[str]]:
        test = [
            "/* 1 if this CPU has those features, and otherwise 0. After a 0, call no other function. */",
            f"int {self.prefix}_cpu_supported(void);",
        ]
        threads = [
            "/* A call uses this many threads, its caller's among them. The first call starts the others. */",
            f"#define {self.prefix.upper()}_THREADS {self.threads}",
            "/* Use from 1 to that many instead, and return the number. No call may be running. With 1, no thread is",
            "   left, as unloading the library and fork require. */",
            f"int {self.prefix}_set_threads(int count);",
        ]
        return [test] * bool(self._cpu_test) + [threads] * (self.threads > 1)

    def _call(self, entry: str, arguments: str) -> list[str]:
        if self.threads == 1:
            return super()._call(entry, arguments)
        return [f"  call void @.with_threads(ptr @{entry}, {arguments})"]

    def text(self) -> str:
        abi, start = self._abi, f"define {self.export} i32 @{self.prefix}"
        parts = [abi.functions(), self._cpu_test, f"attributes #1 = {{ nounwind {abi.object_attributes} }}"]
        if self.threads > 1:
            parts += [runtime.read(self._pause, "runtime", "library")]
        inner = "\n".join(parts).replace(" hidden ", " internal ")
        reset = f"call void @llvm.reset.{self._float_mode[0]}()" if self._float_mode else ""
        words = {"$pool": runtime.pool_bytes(self.threads), "$most": self.threads, "$default_float_mode": reset}
        for key, value in words.items():
            inner = inner.replace(key, str(value))
        if taken := sorted(set(self.symbols) & set(re.findall(r"@(\w+)", inner))):
            raise Error(f"the name {taken[0]} is in use in the object already; choose another with --name")
        if taken := sorted(self.externals.keys() & set(re.findall(r"@(\w+)", inner))):
            raise self.externals[taken[0]].error(f"@{taken[0]} needs another name: the object uses that one already")
        outer = []
        if self._cpu_test:
            body = "%has = call i1 @.cpu_test()  %answer = zext i1 %has to i32  ret i32 %answer"
            outer += [f"{start}_cpu_supported() #1 {{ {body} }}"]
        if self.threads > 1:
            body = "%count = call i32 @.set_threads(i32 %wanted)  ret i32 %count"
            outer += [f"{start}_set_threads(i32 %wanted) #0 {{ {body} }}"]
        return "\n".join([inner, *outer, super().text()])
