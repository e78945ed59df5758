"""`pyre plugins`"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from pyre.cli import common
from pyre.diagnostics import suggest

if TYPE_CHECKING:
    from pyre.plugin import Entry


def plugins(json: common.Json = False) -> None:
    """List the installed plugins, and what each adds."""
    from pyre.registry import registry

    listed = []
    for plugin in registry().plugins:
        provides = plugin.provides
        rows = [
            *(("dialect", entry.name, entry.summary) for entry in provides["dialects"]),
            *(("target", entry.name, entry.summary + _lack(entry)) for entry in provides["targets"]),
            *(("command", entry.name, entry.summary) for entry in provides["commands"]),
            *(("importer", entry.name, entry.summary) for entry in provides["importers"]),
            *(("view", entry.name, entry.summary) for entry in provides["views"]),
            *(("pass", entry.name, entry.summary) for entry in provides["passes"]),
            *(("lowering", way.dialect, f"Into {', '.join(sorted(way.into))}") for way in provides["lowerings"]),
            *(("extends", f"@{e.slot}", e.passes + _doubt(e.slot)) for e in provides["extensions"]),
        ]
        adds = [dict(zip(("kind", "name", "summary"), row)) for row in rows]
        listed.append({"name": plugin.name, "version": plugin.version, "adds": adds})
        if not json:
            print(f"{plugin.name} {plugin.version}")
            print("".join(f"  {line}\n" for line in common.columns(rows)), end="")
    if json:
        common.write_json(listed)


def _lack(entry: Entry) -> str:
    return f" (it cannot compile without {entry.needs}, which is not installed)" * entry.is_lacking


def _doubt(slot: str) -> str:
    """Passes in a mistyped slot would never run. But a slot may also be a target's own, or a missing plugin's."""
    from pyre.registry import registry

    texts = [getattr(record, "passes", "") for kind in ("passes", "extensions") for record in registry().records(kind)]
    texts += [lowering.pipeline for lowering in registry().records("lowerings")]
    slots = set(re.findall(r"@([\w.-]+)", ",".join(texts)))
    near = "" if slot in slots else suggest(slot, slots)
    return near and f" (no installed pipeline has this slot{near})"
