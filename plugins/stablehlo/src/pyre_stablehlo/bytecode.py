"""Reads StableHLO's portable bytecode and JAX's serialized exports, through the user's JAX."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pyre import Error
from pyre.diagnostics import reporting
from pyre.ir import Module


def _read(source: Path | bytes, what: str, *packages: str) -> tuple[bytes, str]:
    name = str(source) if isinstance(source, Path) else "the program"
    if not all(map(find_spec, packages)):
        raise Error(f"{name} is {what}, which only JAX reads: pip install {' '.join(packages)}")
    if not isinstance(source, Path):
        return source, name
    with reporting("read", source):
        return source.read_bytes(), name


def from_portable(source: Path | bytes) -> str:
    data, name = _read(source, "MLIR bytecode", "jax")

    from jax.interpreters import mlir
    from jaxlib.mlir.dialects import stablehlo

    with mlir.make_ir_context() as context:
        complaints: list[str] = []

        def handled(found: Any) -> bool:
            complaints.append(found.message)
            return True

        handler = context.attach_diagnostic_handler(handled)
        try:
            module = stablehlo.deserialize_portable_artifact(context, data)
            return str(module.operation.get_asm(enable_debug_info=True))
        except ValueError:
            why = complaints[0] if complaints else "it is damaged"
            raise Error(f"JAX cannot read {name} as StableHLO's portable bytecode: {why}") from None
        finally:
            handler.detach()


def from_serialized(source: Path | bytes) -> Module:
    data, name = _read(source, "a serialized export", "jax", "flatbuffers")

    import jax

    from pyre_stablehlo.importers import from_exported

    try:
        exported = jax.export.deserialize(bytearray(data))
        exported.mlir_module()
    except Exception as error:  # flatbuffers checks nothing, so damage shows as any error at all
        raise Error(f"JAX cannot read {name} as a serialized export: {error or type(error).__name__}") from None
    return from_exported(exported)
