"""The C functions that an object calls. Each takes the addresses of its inputs and of its results."""

from __future__ import annotations

import re
from collections.abc import Collection

from pyre.ir import FunctionLike, Module
from pyre_codegen.kernel import Call

# No name that begins with two underscores, since LLVM calls such routines itself.
_NAME = re.compile(r"(?!__)[A-Za-z_]\w*", re.ASCII)
_KEYWORDS = """auto bool break case char const continue default do double else enum extern float for goto if inline
int long main register restrict return short signed sizeof static struct switch typedef union unsigned void volatile
while"""


def externals_of(module: Module, exported: Collection[str]) -> dict[str, FunctionLike]:
    called = {op.callee for op in module.walk() if isinstance(op, Call)}
    found = {function.sym_name: function for function in module.functions if function.sym_name in called}
    for name, function in found.items():
        if not _NAME.fullmatch(name) or name in _KEYWORDS.split():
            raise function.error(f"@{name} has no body, so it needs a name that a C function can have")
        if name in exported:
            raise function.error(f"@{name} needs another name: the object defines a function of that one")
    return found


def declaration(function: FunctionLike) -> str:
    count = len(function.function_type.inputs) + len(function.function_type.results)
    return f"declare void @{function.sym_name}({', '.join(['ptr'] * count)}) nounwind nobuiltin"
