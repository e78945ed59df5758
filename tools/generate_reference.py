"""Write docs/reference/ from the definitions of the passes and the ops. Run it after changing one."""

from __future__ import annotations

import inspect
import tomllib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_type_hints

from pyre import options
from pyre.ir import Attr, Dialect, Op, Operands, OptionalOperand, Record
from pyre.ir.fields import REQUIRED, Field, OperandField
from pyre.plugin import Entry, Pipeline
from pyre.registry import Plugin, registry

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- tools/generate_reference.py writes this page. Edit the definitions instead. -->"
_NAMES_IN_A_HEADING = 3


def pages() -> dict[str, str]:
    """The text of each page, by the name of its file."""
    projects = [ROOT / "core/pyproject.toml", *ROOT.glob("plugins/*/pyproject.toml")]
    ours = {tomllib.loads(path.read_text(encoding="utf-8"))["project"]["name"] for path in projects}
    plugins = sorted((plugin for plugin in registry().plugins if plugin.name in ours), key=lambda plugin: plugin.name)
    found = {"passes.md": ["# Passes", *(part for plugin in plugins for part in _passes(plugin))]}
    rows = ["| Dialect | What it is | Ops | Plugin |", "|---|---|---|---|"]
    for plugin in plugins:
        for entry in plugin.provides["dialects"]:
            dialect = registry().load("dialects", entry.name)
            name = f"`{entry.name}`"
            if dialect.ops and all(op.name.startswith(f"{entry.name}.") for op in dialect.ops.values()):
                found[f"{entry.name}.md"] = [f"# {entry.name}", f"{entry.summary}.", *_ops(dialect)]
                name = f"[{name}]({entry.name}.md)"
            rows.append(f"| {name} | {entry.summary} | {len(set(dialect.ops.values()))} | {plugin.name} |")
    found["README.md"] = [
        "# Reference",
        "[Passes and pipelines](passes.md), and the ops of each dialect:",
        "\n".join(rows),
    ]
    return {name: "\n\n".join([NOTICE, *parts]) + "\n" for name, parts in found.items()}


def _passes(plugin: Plugin) -> Iterator[str]:
    provides = plugin.provides
    uses = [f"- `{way.dialect}` is lowered by `{way.pipeline}`." for way in provides["lowerings"]]
    uses += [f"- `@{extension.slot}` gains `{extension.passes}`." for extension in provides["extensions"]]
    if provides["passes"]:
        yield "\n".join([f"## {plugin.name}", "", *uses]).rstrip()
    for record in sorted(provides["passes"], key=lambda record: record.name):
        yield f"### {record.name}"
        yield from [f"{record.summary}: `{record.passes}`"] if isinstance(record, Pipeline) else _pass(record)


def _pass(entry: Entry) -> Iterator[str]:
    function = registry().load("passes", entry.name)
    yield f"{entry.summary}."
    if function.__doc__:
        yield inspect.cleandoc(function.__doc__)
    parameters, lines = inspect.signature(function).parameters, []
    for name, kind in options.declared(function).items():
        default = parameters[name].default
        shown = f"; by default `{str(default).lower()}`" * (default not in (None, "", ()))
        lines.append(f"- `{name.replace('_', '-')}`: {options.describe(kind)}{shown}")
    if lines:
        yield "\n".join(lines)


def _ops(dialect: Dialect) -> Iterator[str]:
    """The ops of a family, whose descriptions are the same, share a section."""
    families: dict[str, list[str]] = {}
    for op in sorted(set(dialect.ops.values()), key=lambda op: op.name):
        families.setdefault("\n\n".join(_op(op)), []).append(op.name)
    for text, names in families.items():
        if len(names) > _NAMES_IN_A_HEADING:
            yield f"## {names[0]} and its kin\n\n{', '.join(f'`{name}`' for name in names)}"
        else:
            yield f"## {', '.join(names)}"
        yield text


def _op(op: type[Op]) -> Iterator[str]:
    yield inspect.cleandoc(op.__doc__ or "")
    lines = ["- " + _field(field).replace("<", "&lt;") for field in op.schema.fields.values()]
    lines += [f"- Syntax: `` {op.syntax} ``"] if op.syntax else []
    lines += [f"- Traits: {', '.join(sorted(trait.name for trait in op.traits))}"] if op.traits else []
    if lines:
        yield "\n".join(lines)


def _field(field: Field) -> str:
    if isinstance(field, OperandField):
        kind = (
            "Operands"
            if isinstance(field, Operands)
            else "Optional operand"
            if isinstance(field, OptionalOperand)
            else "Operand"
        )
        return f"{kind} `{field.name}`: {field.constraint.description}"
    if not isinstance(field, Attr):
        return f"Region `{field.name}`"
    text = f"`{field.key}`: {field.kind.description}"
    value = field.kind.of if isinstance(field.kind, Record) else get_type_hints(field.kind.decode).get("return")
    if field.kind.description.startswith("#") and isinstance(value, type) and is_dataclass(value):
        text += " with the members " + ", ".join(f"`{member.name}`" for member in fields(value))
    if field.default is REQUIRED:
        return f"Attribute {text}"
    shown = isinstance(field.default, int | float | str)
    return f"Optional attribute {text}" + f", by default `{field.default}`" * shown


if __name__ == "__main__":
    (folder := ROOT / "docs/reference").mkdir(exist_ok=True)
    for stale in folder.glob("*.md"):
        stale.unlink()
    for file, page in pages().items():
        (folder / file).write_text(page, encoding="utf-8")
