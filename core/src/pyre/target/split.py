"""A target that names a `rest` and that other target, as one. `pyre.claims` divides a program between them."""

from __future__ import annotations

from dataclasses import asdict, make_dataclass
from functools import cache
from typing import Any, ClassVar

from pyre.diagnostics import Error
from pyre.ir import Module
from pyre.storage.artifact import Artifact
from pyre.storage.headers import damaged
from pyre.target.interface import Program, Target


@cache
def joined(own: type[Target], rest: type[Target]) -> type[Target]:
    """It has the name of `own`, and the options of both."""
    bases = [a for a, b in ((own.Options, rest.Options), (rest.Options, own.Options)) if not issubclass(b, a)]
    options = make_dataclass("Options", [], bases=tuple(bases or [own.Options]), frozen=True)
    members = {"name": own.name, "Options": options, "kinds": (own, rest), "emits": rest.emits, "calls_c": rest.calls_c}
    return type(own.__name__, (Split,), members)


class Split(Target):
    kinds: ClassVar[tuple[type[Target], type[Target]]]

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        defaults = asdict(self.Options())
        given = {key: value for key, value in vars(options).items() if value != defaults[key]}
        self._own, self._rest = (
            kind(kind.Options(**{key: given[key] for key in given.keys() & asdict(kind.Options())}))
            for kind in self.kinds
        )
        self.sides = {"claimed": self._own, "rest": self._rest}
        self.is_scalar, self.is_wide = self._rest.is_scalar, self._rest.is_wide
        self.has_fast_f64 = self._rest.has_fast_f64

    def fingerprint(self) -> str:
        return repr((self._own.fingerprint(), self._rest.name, self._rest.fingerprint()))

    def compile(self, module: Module) -> Program:
        raise Error(f"the target {self.name} takes only a part of a program, which pyre.compile splits off for it")

    def load(self, artifact: Artifact) -> Program:
        raise damaged(f"it is not split, as a program for {self.name} must be")

    def link(self, code: bytes, name: str) -> bytes:
        return self._rest.link(code, name)

    def measure_peak(self) -> float | None:
        return self._rest.measure_peak()

    def measure_bandwidth(self, size: int) -> float | None:
        return self._rest.measure_bandwidth(size)
