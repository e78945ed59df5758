"""Fails if a plugin uses or overrides a member of another distribution's class that the API pages do not list.

Imports are checked by tests/examples/test_offered_names.py. Members need types, so this asks mypy.
Its arguments are mypy's.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mypy import build, nodes, types
from mypy.main import process_options
from mypy.server.subexpr import get_subexpressions

ROOT = Path(__file__).resolve().parents[1]


def listed_members(files: dict[str, nodes.MypyFile]) -> dict[str, list[nodes.TypeInfo]]:
    """For each member's name, the classes that it is listed for."""
    pages = "\n".join(page.read_text(encoding="utf-8") for page in [ROOT / "docs/api.md", *ROOT.glob("docs/api/*.md")])
    listed = defaultdict(list)
    for section in pages.split("\n## ")[1:]:
        module, owner = files[section.split()[0]], None
        for cell, meaning in re.findall(r"(?m)^\| (`.*?`) \|(.*)", section):
            for dot, name, parameters in re.findall(r"`(\.?)(\w+)([^`]*)`", cell):
                if not dot:
                    owner = module.names[name].node if name in module.names else None
                kept = re.findall(r"[( ](\w+)", parameters) if "parameters are members" in meaning else []
                if isinstance(owner, nodes.TypeInfo):
                    for member in [name] if dot else kept:
                        listed[member].append(owner)
    return listed


def classes_of(type: types.Type | None) -> list[nodes.TypeInfo]:
    """The classes in which a member of a value of this type is looked up."""
    match type := types.get_proper_type(type):
        case types.Instance():
            return [type.type]
        case types.UnionType():
            return [found for item in type.items for found in classes_of(item)]
        case types.TupleType():
            return classes_of(type.partial_fallback)
        case types.TypeType():
            return classes_of(type.item)
        case types.TypeVarType():
            return classes_of(type.upper_bound)
        case types.FunctionLike() if type.is_type_obj():
            return [type.type_object()]
    return []


def uses(file: nodes.MypyFile, typed: dict[nodes.Expression, types.Type]) -> Iterator[tuple[nodes.TypeInfo, str, int]]:
    """The class, the name and the line of each member that a file reads, sets or defines."""
    for node in get_subexpressions(file):
        if isinstance(node, nodes.MemberExpr):
            yield from ((owner, node.name, node.line) for owner in classes_of(typed.get(node.expr)))
        elif isinstance(node, nodes.SuperExpr) and node.info:
            yield node.info, node.name, node.line
    for symbol in file.names.values():
        if isinstance(owner := symbol.node, nodes.TypeInfo) and owner.module_name == file.fullname:
            yield from ((owner, name, owner.line) for name in owner.names)


def is_reachable(owner: nodes.TypeInfo, name: str, user: str, listed: list[nodes.TypeInfo]) -> bool:
    """Whether the module `user` may use this member. It is judged at the base class that first has it."""
    home = next((base for base in reversed(owner.mro) if name in base.names), None)
    if not home or name.startswith("__") or (home.is_named_tuple and name.startswith("_")):  # Python's own
        return True
    package = home.fullname.partition(".")[0]
    is_foreign = package.startswith("pyre") and package != user.partition(".")[0]
    return not is_foreign or any(each.has_base(home.fullname) for each in listed)


def main() -> None:
    sources, options = process_options(sys.argv[1:])
    options.preserve_asts = options.export_types = True
    sources = [source for source in sources if source.module.startswith("pyre")]
    for source in sources:  # mypy's cache holds no expressions, and is not asked for a source with a text
        source.text = Path(source.path or "").read_text(encoding="utf-8")
    result = build.build(sources, options)
    listed = listed_members(result.files)
    faults = {
        f"{source.path}:{line}: {owner.name}.{name} is not listed in docs/api"
        for source in sources
        for owner, name, line in uses(result.files[source.module], result.types)
        if not is_reachable(owner, name, source.module, listed[name])
    }
    sys.exit("\n".join(sorted(faults)) or None)


if __name__ == "__main__":
    main()
