"""What an object for a host has besides its program: a test of the CPU, and threads."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyre import system
from pyre.diagnostics import Error
from pyre.ir import Module
from pyre.runtime.hidden import Hidden
from pyre_llvm.host import runtime
from pyre_llvm.ir import syntax
from pyre_llvm.objects.interface import Interface

if TYPE_CHECKING:
    from pyre_llvm.host.target import HostTarget


def feature_test(features: Sequence[system.Feature]) -> str:
    """A `cpu_test` that asks the system for each of these."""
    names, lines = [], ["define internal i1 @.cpu_test() #1 {", "  %all0 = or i1 true, true"]
    for i, feature in enumerate(features):
        names += [f"@.feature{i} = private constant {syntax.byte_string(feature.macos.encode() + bytes(1))}"]
        lines += [f"  %has{i} = call i1 @os.has(i64 {feature.linux}, ptr @.feature{i}, i32 {feature.windows})"]
        lines += [f"  %all{i + 1} = and i1 %all{i}, %has{i}"]
    return "\n".join([*names, *lines, f"  ret i1 %all{len(features)}", "}"])


class Library(Interface):
    """Its object is in the system's own format. It calls the C library only for threads and for features."""

    def __init__(
        self, module: Module, target: HostTarget, prefix: str, hidden: Hidden, triple: str, is_shared: bool
    ) -> None:
        self._target, self._cpu_test = target, target.cpu_test()
        super().__init__(module, target, prefix, hidden, target.options.threads or 1, target.abi.object_attributes)
        self.export = target.abi.export * is_shared
        passes = f"{target.target_machine.get('optimizations', '')} GlobalDCE"  # it drops the unused calls of libraries
        self.target_machine = {**target.target_machine, "triple": triple, "optimizations": passes}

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
        abi, start = self._target.abi, f"define {self.export} i32 @{self.prefix}"
        parts = [abi.functions(), self._cpu_test, f"attributes #1 = {{ nounwind {abi.object_attributes} }}"]
        if self.threads > 1:
            parts += [runtime.read(self._target.pause, "runtime", "library")]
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
