"""`spirv-update-vce`"""

from __future__ import annotations

from pyre import Error
from pyre.ir import Module, Op
from pyre_spirv.binary.requirements import with_implied
from pyre_spirv.binary.writer import least_requirements
from pyre_spirv.dialect.structure import Requirements, RequirementsAttr, ShaderModule

_KEY = "spirv.target_env"


def update_vce(module: Module) -> None:
    """Set `requires` to the least that the ops need. A `spirv.target_env` on or around a module must offer that."""
    for op in module.walk():
        if isinstance(op, ShaderModule):
            offered = _offered(op)
            needs = least_requirements(op, offered)
            if offered and (lacking := _lacking(needs, offered)):
                raise op.error(f"needs {', '.join(lacking)}, which its {_KEY} does not offer")
            op.requires = needs


def _offered(op: Op | None) -> Requirements | None:
    while op and _KEY not in op.attrs:
        op = op.parent
    if op is None:
        return None
    try:
        return RequirementsAttr.decode(RequirementsAttr.reader(op.attrs[_KEY], _KEY).attribute())
    except Error as error:
        raise op.error(f"has a wrong '{_KEY}': {error.message}") from None


def _lacking(needs: Requirements, offered: Requirements) -> list[str]:
    has = {*with_implied(offered.capabilities), *offered.extensions}
    version = [f"version 1.{needs.version}"] if needs.version > offered.version else []
    return version + [name for name in (*needs.capabilities, *needs.extensions) if name not in has]
