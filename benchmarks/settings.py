"""What the command line says about how to measure."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    pattern: str
    engines: list[str] | None  # None for all
    threads: int
    options: dict[str, str]  # Pyre's
    rounds: int | None  # None for the suite's own number
    seconds: float
    timeout: float
    cold: bool
    retry_below: float  # a workload with a smaller lead is measured again
    gigabytes: float

    def wants(self, workload: str) -> bool:
        return bool(re.search(self.pattern, workload))

    def among(self, *engines: str) -> list[str]:
        """Those of `engines` that take part. One may come more than once, as in `iree:o3,iree:tiled`."""
        return [engine for engine in self.engines or engines if engine.partition(":")[0] in engines]
