"""Where in the user's code a node comes from."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import PurePath

import torch

_FRAME = re.compile(r'File "([^"\n]*)", line (\d+).*(?:\n(?!\s*File ")(.*))?')
_LIBRARY = re.compile(r"(site|dist)-packages[/\\]torch[/\\]|^<eval_with_key>")


def operator_name(node: torch.fx.Node) -> str:
    for target in node.target, *node.args[:1]:  # one that changes its arguments is wrapped in another
        if isinstance(target, torch._ops.OpOverload):
            return str(target).removesuffix(".default")
    return getattr(node.target, "__name__", str(node.target))


def place(node: torch.fx.Node) -> str:
    """The node's name and its line, without the folders, which a compiled program should not tell."""
    line, _ = _innermost(node.meta.get("stack_trace") or "")
    return f"{node.name} at {line}" if line else node.name


def source_text(node: torch.fx.Node) -> str:
    return _innermost(node.meta.get("stack_trace") or "")[1]


@lru_cache(1024)
def _innermost(trace: str) -> tuple[str, str]:
    frames = _FRAME.findall(trace)
    for file, line, text in reversed([frame for frame in frames if not _LIBRARY.search(frame[0])] or frames):
        return f"{PurePath(file).name}:{line}", text.strip()
    return "", ""
