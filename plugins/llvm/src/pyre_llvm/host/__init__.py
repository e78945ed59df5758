"""What targets share whose code runs in this process: their base class, and the thread pool."""

from pyre_llvm.host.features import feature_test
from pyre_llvm.host.target import HostOptions, HostTarget
from pyre_llvm.memory import load_code
from pyre_llvm.objects.linker import Relocation

__all__ = ["HostOptions", "HostTarget", "Relocation", "feature_test", "load_code"]
