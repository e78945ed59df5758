"""Programs at each stage of the back end, for a CPU that is the same on every machine."""

import pyre
from pyre.passes import PassManager
from pyre.target import create_target

STAGES = [
    "linalg-to-kernels",
    "kernel-winograd",
    "kernel-peel",
    "kernel-pack",
    "kernel-bufferize",
    "kernel-group",
    "kernel-tile",
    "kernel-plan",
]


def stages(text):
    """The program's text after each of `STAGES`."""
    module, passes = pyre.parse(text), PassManager(create_target("x86", cpu="haswell"))
    passes.run(module, "stablehlo-to-linalg")
    for stage in STAGES:
        passes.run(module, stage)
        yield str(module)
