"""The target interface: how a plugin turns a module into something that runs."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pyre.diagnostics import Error, Location, Note, suggest
from pyre.ir import Array, Constant, FunctionType, Module, Op
from pyre.storage.artifact import Artifact
from pyre.text.names import label

# Gets contiguous, aligned arrays of exactly the function's types, which it must not change. Returns new arrays.
# It may have a function `attempt`, which takes anything, and gives None unless it has run on a list of such arrays.
Runner = Callable[[Sequence[Array]], list[Array]]


@dataclass(frozen=True)
class TargetOptions:
    """The options of every target. A target adds its own in a subclass."""

    cache: bool = True
    # Makes random numbers the same in each run. It matters only while running, so it is no part of the fingerprint.
    seed: int | None = field(default=None, repr=False)


@dataclass(frozen=True)
class KernelTime:
    """What one kernel took and did over all its launches."""

    name: str
    location: str  # in the source, or "" if it has none
    launches: int
    seconds: float
    operations: int  # arithmetic on elements, of which a fused multiply-add is two
    bytes: int  # in the tensors that it reads and writes
    constant_bytes: int  # those of them that are weights


@dataclass(frozen=True)
class InPlace:
    """What a function does with its donated arguments, which must be writable and share no memory with others."""

    taken: frozenset[int] = frozenset()  # the positions of those that it overwrites or returns
    overwritten: frozenset[int] = frozenset()
    fails_late: bool = False  # whether it may report a failure after it has begun to overwrite them
    check: Callable[[Sequence[Array]], object] | None = None  # raises what would refuse a call before any code runs


class Refusal(Error):
    """The arrays of a call do not suit its function. `inputs` has the positions of those at fault."""

    def __init__(
        self, message: str, loc: Location | None = None, notes: Sequence[Note] = (), *, inputs: Iterable[int] = ()
    ) -> None:
        super().__init__(message, loc, notes)
        self.inputs = sorted(set(inputs))

    def named(self, names: Mapping[str, int]) -> Error:
        """The error for a user, who may know the inputs by their names."""
        told = ", ".join(f"input {i} is '{name}'" for i in self.inputs if (name := label(names, i)))
        return Error(f"{self.message} ({told})" if told else self.message, self.loc, self.notes)


class DeviceState(ABC):
    """A program's state, where its target keeps it in memory of its own. All functions and variants get the same."""

    @abstractmethod
    def reset(self) -> None:
        """Go back to the first values."""

    @abstractmethod
    def copy(self) -> DeviceState:
        """Another with the values that this one has now."""


class Program(ABC):
    """A compiled module."""

    is_finished: ClassVar[bool] = True  # whether it has all its code, which no option can then change

    @abstractmethod
    def runner(self, function: str, signature: FunctionType) -> Runner:
        """What runs a public function. Raise `pyre.Error` if this machine cannot."""

    @abstractmethod
    def store(self) -> Artifact:
        """What `Target.load` needs to make this program again."""

    def reset(self) -> None:  # noqa: B027
        """Give its variables their first values. Only a target that accepts a dialect of variables has any."""

    def copy(self) -> Program:
        """The same code and weights, with a copy of its variables."""
        return self

    def sharing(self, state: Any) -> Program:
        """The same program, with the hidden arguments that the core keeps in `state`."""
        return self

    @property
    def instructions(self) -> int | None:
        """How many the last call took, if its target counts them."""
        return None

    @property
    def claims(self) -> Sequence[str]:
        """If it is split between targets, the lines that say which ops went where."""
        return ()

    def device_state(self, first: Sequence[Constant]) -> DeviceState | None:
        """A new state with these values. With None, the core keeps it in arrays, and passes those to `runner`."""
        return None

    def device_runner(self, function: str, signature: FunctionType, state: DeviceState) -> Runner:
        """As `runner`, but it updates `state` itself unless the status is a failure. `signature` has nothing hidden."""
        raise NotImplementedError

    def in_place(self, function: str) -> InPlace:
        """What it has made of the offer of donated arguments."""
        return InPlace()

    def profile(self, function: str) -> list[KernelTime]:
        """The kernels that `function` has launched since this was last asked.

        A target that can tell has the option `profile`, and counts only in programs that are compiled with it.
        """
        return []


class Target(ABC):
    """The core lowers a module to the dialects in `accepts`, runs `pipeline`, and hands it to `compile` or `emit`.

    One that names a `rest` gets only the ops that it `claims`, in a module with a function for each region of them.
    """

    name: ClassVar[str]
    Options: ClassVar[type[TargetOptions]] = TargetOptions
    accepts: ClassVar[frozenset[str] | None] = None  # besides builtin; None for any dialect
    pipeline: str = ""
    rest: ClassVar[str | None] = None  # the name of the target for the ops that it does not claim
    before_claims: str = ""  # passes for the whole program, before it is asked about any op
    emits: ClassVar[tuple[str, ...]] = ()  # the kinds that `emit` takes, to name them when it is asked for another
    symbolic_sizes: ClassVar[bool] = False  # whether it compiles dynamic dimensions, once the core has named them
    updates_in_place: ClassVar[bool] = False  # whether it is offered donated arguments and the state to overwrite
    copies_weights: ClassVar[bool] = False  # whether its programs keep none of the module's arrays
    calls_c: ClassVar[bool] = False  # whether what it emits leaves functions without a body to a linker
    dynamic_shapes: ClassVar[bool] = False  # if not, the core compiles a function again for each call's shapes
    is_scalar: bool = False  # whether it computes on one element at a time, so that small sequential algorithms suit it
    is_wide: bool = False  # whether it computes on thousands at a time, so that more work in fewer steps suits it
    has_fast_f64: bool = False  # whether it computes on f64 about as fast as on f32
    sides: Mapping[str, Target] = {}  # of what `create_target` makes of one with a `rest`: itself, and that other

    def __init__(self, options: Any) -> None:
        self.options = options

    @classmethod
    def is_host(cls) -> bool:
        """Whether its code runs natively on this machine."""
        return False

    def fingerprint(self) -> str:
        """All that its output depends on besides the program and the plugins' code. It is part of the cache key."""
        return repr(self.options)

    def claims(self, op: Op) -> bool | str:
        """With a `rest`, whether it takes an op of a dialect in `accepts`. A string is the reason why not."""
        return True

    def scratch_bytes(self, region: Op) -> int:
        """The memory that an object lends to the C function for a prepared region."""
        return 0

    def before_passes(self) -> None:  # noqa: B027
        """Start what `compile` will need, so that it gets ready while the passes run."""

    def after_passes(self, module: Module) -> None:  # noqa: B027
        """Check or complete a module that has been through `pipeline`, and so is prepared."""

    @abstractmethod
    def compile(self, module: Module) -> Program:
        """The program for a prepared module, which the target may keep or change."""

    @abstractmethod
    def load(self, artifact: Artifact) -> Program:
        """The program that `Program.store` described."""

    def emit(self, module: Module, kind: str, name: str) -> Mapping[str, bytes]:
        """Files for `pyre compile --emit KIND`, by suffix. "" is the output itself, and "/NAME" is a file in it."""
        kinds = "artifact", *self.emits
        offer = f": it emits {', '.join(kinds)}" if self.emits else ""
        raise Error(f"the target {self.name} cannot emit '{kind}'{offer}{suggest(kind, kinds)}")

    def link(self, code: bytes, name: str) -> bytes:
        """The shared library of this file name, out of what `emit` has given for the kind `shared`."""
        return code

    def measure_peak(self) -> float | None:
        """The most operations on f32 that its code can do in a second here, if it can tell."""
        return None

    def measure_bandwidth(self, size: int) -> float | None:
        """The most bytes that its code can read in a second here, out of data of this size, if it can tell."""
        return None


def c_identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)
