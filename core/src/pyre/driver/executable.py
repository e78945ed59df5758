"""`Executable`: a compiled program behind checks of its arguments."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from operator import contains
from pathlib import Path
from typing import Any

from numpy import ndarray

from pyre.diagnostics import Error, blame, plural, suggest
from pyre.ir import Array, FunctionType, Type
from pyre.isolation import isolated
from pyre.runtime.arrays import conform, describe, has_spare_bits, size_ranges
from pyre.runtime.chained import Chained
from pyre.runtime.compiled import Compiled
from pyre.runtime.dlpack import is_writable, to_numpy
from pyre.runtime.loading import Loader
from pyre.runtime.stateful import Stateful
from pyre.storage.artifact import decode_artifact
from pyre.storage.files import aligned_copy, replacing
from pyre.target import Refusal
from pyre.text.names import label, spellings


def choose_function(public: Collection[str], name: str | None = None) -> str:
    """`name`, which may have its `@`, if it is one of `public`. Without a name, the only one, or `main`."""
    if name is None and len(public) == 1:
        return next(iter(public))
    chosen = "main" if name is None else name if name in public else str(name).removeprefix("@")
    if chosen not in public:
        if not public:
            raise Error("the program has no public function to run: it is empty, or all are private")
        listing = ", ".join(f"@{other}" for other in public)
        raise Error(f"the program has no @{chosen}; name one of {listing}{suggest(chosen, public)}")
    return chosen


@dataclasses.dataclass(frozen=True)
class TensorInfo:
    """An input or an output. If it has a scale, an integer q in it stands for `(q - zero_point) * scale`."""

    name: str | None
    dtype: Any
    shape: tuple[int | None, ...] | None
    count: int | None
    scale: float | None = None
    zero_point: int | None = None


class Executable(Compiled):
    """What `pyre.compile` and `pyre.load` return."""

    def __init__(self, compiled: Compiled) -> None:
        super().__init__(compiled.target, compiled.program, compiled.functions, compiled.names)
        self._written = {name: own["written"] for name, own in self.names.items() if "written" in own}
        self._calls: dict[str, Callable[[Any], list[Array]]] = {}
        self._attempts: dict[str, Callable[[Any], list[Array] | None]] = {}

    def __repr__(self) -> str:
        return f"<Executable for {self.target.name}: {', '.join(f'@{n}{t}' for n, t in self.functions.items())}>"

    @cached_property
    def default_function(self) -> str:
        """The only public function, or `main`."""
        return choose_function(self.functions)

    @property
    def claims(self) -> str:
        """If its target claims only some ops, which went where. With dynamic shapes, it tells of the last call."""
        return "\n".join(self.program.claims)

    def signature(self, function: str) -> FunctionType:
        return self.functions[choose_function(self.functions, function)]

    def inputs(self, function: str | None = None) -> list[TensorInfo]:
        """What a caller must know of each input of a function, or of the default one."""
        function = choose_function(self.functions, function)
        return self._described(function, "inputs", self.functions[function].inputs)

    def outputs(self, function: str | None = None) -> list[TensorInfo]:
        function = choose_function(self.functions, function)
        return self._described(function, "results", self.functions[function].results[: self._kept(function)])

    def _described(self, function: str, side: str, types: Sequence[Type]) -> list[TensorInfo]:
        names: Any = self.names.get(function, {})
        scales = {i: rest for i, *rest in names.get("quantized", {}).get(side, ())}
        return [
            TensorInfo(
                label(names.get(side, {}), i),
                type.dtype,
                tuple(size if isinstance(size, int) else None for size in type.shape) if type.ranked else None,
                type.count if type.static else None,
                *scales.get(i, ()),
            )
            for i, type in enumerate(types)
        ]

    def run(self, function: str, inputs: Sequence[Any] | Mapping[str, Any], *, written: bool = False) -> list[Array]:
        """Run a public function. Only donated inputs may be changed, and the results belong to the caller.

        With `written`, the new values of the arguments that it writes follow the results.
        """
        try:
            if (attempt := self._attempts.get(function)) and (results := attempt(inputs)) is not None:
                return results
            results = (self._calls.get(function) or self._bind(function))(inputs)
            return results[: self._kept(function)] if self._written and not written else results
        except Refusal as refusal:
            raise refusal.named(self._input_names(choose_function(self.functions, function))) from None
        except Exception:  # entering `blame` for each call would cost more than a small function takes
            if not isinstance(function, str | None):
                raise Error(f"run takes the name of a function first, not {type(function).__name__}") from None
            with blame(f"the target {self.target.name}"):
                raise

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Run the default function, which may write its arguments. Returns its one result, or a tuple."""
        function = self.default_function
        given = self._in_order(function, inputs, named) if named else inputs
        results = self._run_and_write(function, given) if function in self._written else self.run(function, given)
        return results[0] if len(results) == 1 else tuple(results)

    @isolated
    def reset(self) -> None:
        """Give its state the first values again."""
        self.program.reset()

    @isolated
    def copy(self) -> Executable:
        """The same code and weights, with a state of its own that starts as this one is now."""
        return Executable(Compiled(self.target, self.program.copy(), self.functions, self.names))

    def __deepcopy__(self, memo: dict[int, Any]) -> Executable:
        return self.copy()  # by way of a pickle, it would lose its state

    __copy__ = copy

    @isolated
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.pyre` file, which `pyre.load` reads."""
        from pyre.storage.suffixes import check_suffix

        if not isinstance(path, str | os.PathLike):
            raise Error(f"save takes the path of a .pyre file, not {type(path).__name__}")
        check_suffix(path, "artifact")
        pieces = self.encoded()
        with replacing(Path(path)) as file:
            file.writelines(pieces)

    @isolated
    def __reduce__(self) -> tuple[Any, ...]:
        """It pickles as its `.pyre` file and its options, so another process need not compile it again."""
        return _unpickled, (b"".join(self.encoded()), dataclasses.asdict(self.target.options))

    def _kept(self, function: str) -> int:
        """How many of its results are not the new values of inputs."""
        function = choose_function(self.functions, function)
        signature, written = self.functions[function], self._written.get(function, ())
        if len(written) > len(signature.results) or any(i >= len(signature.inputs) for i in written):
            raise Error(f"@{function} lacks an input that it is said to write, or a result for it")
        return len(signature.results) - len(written)

    def _run_and_write(self, function: str, inputs: Sequence[Any]) -> list[Array]:
        kept, written = self._kept(function), self._written[function]
        for i in written:
            if i < len(inputs) and not is_writable(inputs[i]):
                refusal = Refusal(f"input {i} of @{function} is changed, so it must be a writable array", inputs=[i])
                raise refusal.named(self._input_names(function))
        results = self.run(function, inputs, written=True)
        for i, new in zip(written, results[kept:]):
            if (old := to_numpy(inputs[i])).shape != new.shape or old.dtype != new.dtype:
                raise Error(f"@{function} cannot write {describe(new)} into input {i}, which is {describe(old)}")
            old[...] = new
        return results[:kept]

    def _input_names(self, function: str) -> Mapping[str, int]:
        return self.names[function]["inputs"] if function in self.names else {}

    @cached_property
    def _keywords(self) -> dict[str, dict[str, int]]:
        return {name: spellings(self._input_names(name), len(type.inputs)) for name, type in self.functions.items()}

    def _in_order(self, function: str, first: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        known, count, given = self._keywords[function], len(self.functions[function].inputs), dict(enumerate(first))

        def called(position: int) -> str:
            return label(self._input_names(function), position) or f"arg{position}"

        for key, array in named.items():
            if key not in known:
                names = [called(i) for i in range(count)]
                listing = f"its inputs are {', '.join(names)}" if names else "it has none"
                raise Error(f"@{function} has no input '{key}': {listing}{suggest(str(key), names)}")
            if known[key] in given:
                raise Error(f"input {known[key]} of @{function} is given twice, the second time as '{key}'")
            given[known[key]] = array
        if len(given) < count:
            missing = [f"'{called(i)}'" for i in range(count) if i not in given]
            raise Error(f"@{function} lacks {plural(len(missing), 'input')}: {', '.join(missing)}")
        return [given[i] for i in range(len(given))]

    @isolated
    def _bind(self, name: str) -> Callable[[Any], list[Array]]:
        name = choose_function(self.functions, name)
        types = self.functions[name].inputs
        runner = self.program.runner(name, self.functions[name])
        expected = [(i, getattr(type, "dims", ()), type.dtype, size_ranges(type)) for i, type in enumerate(types)]
        plain = not any(map(has_spare_bits, types))

        def call(inputs: Any) -> list[Array]:
            if not isinstance(inputs, (list, tuple)):
                if not isinstance(inputs, Mapping):
                    raise Error(f"the inputs of @{name} must be a list of arrays, not {type(inputs).__name__}")
                inputs = self._in_order(name, (), inputs)
            if plain and len(inputs) == len(expected):  # the usual case is checked without building anything
                for i, shape, dtype, ranges in expected:
                    array = inputs[i]
                    if type(array) is not ndarray or array.dtype != dtype:
                        break
                    if array.shape != shape and not (
                        array.ndim == len(ranges) > 0 and all(map(contains, ranges, array.shape))
                    ):
                        break
                    if not ((flags := array.flags).c_contiguous and flags.aligned):
                        break
                else:
                    return runner(inputs)
            arrays = conform(name, types, inputs)
            # Dynamic sizes tend to stay as they were in the last call.
            expected[:] = [(i, x.shape, dtype, ranges) for (i, _, dtype, ranges), x in zip(expected, arrays)]
            return runner(arrays)

        self._calls[name] = call
        if plain and name not in self._written and hasattr(runner, "attempt"):
            self._attempts[name] = runner.attempt
        return call


def loader_of(data: memoryview, name: str, options: Mapping[str, Any]) -> Loader:
    """What opens the bytes of any `.pyre` file."""
    from pyre.driver.variants import Specializing  # few compiles need it

    return Loader(*decode_artifact(data, name), name, options, (Stateful, Chained, Specializing))


@isolated
def _unpickled(data: bytes, options: dict[str, Any]) -> Executable:
    loader = loader_of(aligned_copy(data), "the pickled executable", options)
    loader.open_target({})
    return Executable(loader.compiled())
