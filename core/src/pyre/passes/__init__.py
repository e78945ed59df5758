"""What passes are written with, and how they are run."""

from pyre.passes.cse import structure
from pyre.passes.manager import PassManager, Step, parse_pipeline, repairs
from pyre.passes.rewrite import fold, rewrite
from pyre.passes.shapes import name_sizes

__all__ = ["PassManager", "fold", "name_sizes", "repairs", "rewrite", "structure"]
