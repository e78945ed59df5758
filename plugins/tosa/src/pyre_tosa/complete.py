"""The whole dialect: importing each part adds its ops, upgrades or canonicalizations."""

from pyre_tosa import canonicalize, upgrade  # noqa: F401
from pyre_tosa.dialect import tosa
from pyre_tosa.ops import (  # noqa: F401
    control_flow,
    conversion,
    data,
    elementwise,
    image,
    layout,
    linear,
    reduction,
    shape,
    variables,
    windows,
)

__all__ = ["tosa"]

tosa.ops.update({old: tosa.ops[new] for old, new in upgrade.RENAMED.items()})
