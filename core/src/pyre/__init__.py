"""Pyre, a tensor compiler. Names are imported on first use, so that the command line starts quickly."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from pyre.collector import collector_paused
from pyre.diagnostics import Error, InternalError

if TYPE_CHECKING:
    from pyre.api import compile, load, parse
    from pyre.driver.executable import Executable
    from pyre.ir import Module

__all__ = ["Error", "Executable", "InternalError", "Module", "compile", "load", "parse"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pyre' has no attribute '{name}'")
    from pyre.isolation import isolated

    with collector_paused():  # modules compute constants as they load
        return getattr(isolated(importlib.import_module)("pyre.api"), name)
