"""What a target is to the core, and how one is found."""

from pyre.storage.artifact import Artifact
from pyre.storage.files import aligned
from pyre.storage.headers import check_form, check_keys, damaged
from pyre.target.interface import (
    DeviceState,
    InPlace,
    KernelTime,
    Program,
    Refusal,
    Runner,
    Target,
    TargetOptions,
    c_identifier,
)
from pyre.target.lookup import create_target

__all__ = [
    "Artifact",
    "DeviceState",
    "InPlace",
    "KernelTime",
    "Program",
    "Refusal",
    "Runner",
    "Target",
    "TargetOptions",
    "aligned",
    "c_identifier",
    "check_form",
    "check_keys",
    "create_target",
    "damaged",
]
