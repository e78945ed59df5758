"""`pyre plugins`"""

from __future__ import annotations

from pyre.cli import common


def plugins(json: common.Json = False) -> None:
    """List the installed plugins, and what each adds."""
    from pyre.registry import registry

    listed = []
    for plugin in registry().plugins:
        provides = plugin.provides
        rows = [
            *(("dialect", entry.name, entry.summary) for entry in provides["dialects"]),
            *(("target", entry.name, entry.summary) for entry in provides["targets"]),
            *(("command", entry.name, entry.summary) for entry in provides["commands"]),
            *(("importer", entry.name, entry.summary) for entry in provides["importers"]),
            *(("pass", entry.name, entry.summary) for entry in provides["passes"]),
            *(("lowering", way.dialect, f"Into {', '.join(sorted(way.into))}") for way in provides["lowerings"]),
            *(("extends", f"@{extension.slot}", extension.passes) for extension in provides["extensions"]),
        ]
        adds = [dict(zip(("kind", "name", "summary"), row)) for row in rows]
        listed.append({"name": plugin.name, "version": plugin.version, "adds": adds})
        if not json:
            print(f"{plugin.name} {plugin.version}")
            for kind, name, summary in rows:
                print(f"  {kind:9}{name:33} {summary}".rstrip())
    if json:
        common.write_json(listed)
