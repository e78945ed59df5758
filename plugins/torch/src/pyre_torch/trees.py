"""The lists, dicts and other containers in which a program's arguments and results lie."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torch.utils._pytree import TreeSpec

Path = tuple[str | int, ...]


def fields(context: Any, count: int) -> list[str] | None:
    """The names of a container's members, as a named tuple, a dict or a dataclass keeps them."""
    for names in getattr(context, "_fields", None), context, *(context[:1] if isinstance(context, list) else ()):
        if isinstance(names, list | tuple) and len(names) == count and all(isinstance(name, str) for name in names):
            return list(names)
    return None


def paths(tree: TreeSpec) -> Iterator[Path]:
    """The keys and positions that lead to each leaf."""
    if tree.is_leaf():
        yield ()
    names = fields(tree.context, tree.num_children)
    for i, child in enumerate(tree.children()):
        yield from ((names[i] if names else i, *path) for path in paths(child))
