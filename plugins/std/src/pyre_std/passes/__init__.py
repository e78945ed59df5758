"""The passes of this plugin. docs/dialects/std.md describes the core form that they lead to."""
