"""What targets share whose code runs in this process: their base class, the thread pool and the profiler."""

from pyre_llvm.host.target import HostOptions, HostTarget
from pyre_llvm.objects.linker import Relocation

__all__ = ["HostOptions", "HostTarget", "Relocation"]
