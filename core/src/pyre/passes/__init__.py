"""What passes are written with, and how they are run."""

from pyre.passes.manager import PassManager, Step, parse_pipeline, repairs
from pyre.passes.rewrite import fold, rewrite

__all__ = ["PassManager", "fold", "rewrite"]
