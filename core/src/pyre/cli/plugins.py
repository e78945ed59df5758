"""`pyre plugins`"""

from __future__ import annotations


def plugins() -> None:
    """List the installed plugins, and what each adds."""
    from pyre.registry import registry

    for plugin in registry().plugins:
        provides = plugin.provides
        rows = [
            *(("dialect", entry.name, entry.summary) for entry in provides["dialects"]),
            *(("target", entry.name, entry.summary) for entry in provides["targets"]),
            *(("command", entry.name, entry.summary) for entry in provides["commands"]),
            *(("pass", entry.name, entry.summary) for entry in provides["passes"]),
            *(("lowering", way.dialect, f"Into {', '.join(sorted(way.into))}") for way in provides["lowerings"]),
            *(("extends", f"@{extension.slot}", extension.passes) for extension in provides["extensions"]),
        ]
        print(f"{plugin.name} {plugin.version}")
        for kind, name, summary in rows:
            print(f"  {kind:9}{name:33} {summary}".rstrip())
