"""ONNX models for Pyre. Names are imported on first use, since Pyre imports this package whenever it starts."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyre_onnx.extensions import rule
    from pyre_onnx.rules import Node
    from pyre_onnx.session import (
        ExecutionMode,
        GraphOptimizationLevel,
        InferenceSession,
        NodeArg,
        RunOptions,
        SessionOptions,
        get_available_providers,
        get_device,
        set_default_logger_severity,
    )

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Node",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "rule",
    "set_default_logger_severity",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pyre_onnx' has no attribute '{name}'")
    home = {"rule": "extensions", "Node": "rules"}.get(name, "session")
    return getattr(importlib.import_module(f"pyre_onnx.{home}"), name)
