"""A call of compiled code as a JAX primitive, whose derivatives and batched forms are such calls too."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import config
from jax.extend.core import Primitive, jaxpr_as_fun, primitives
from jax.interpreters import ad, batching, mlir

import pyre

_COPIED_BYTES = 1 << 17  # up to here, JAX copies a result sooner than it takes one over
# From 0.12 on, JAX turns larger closed-over arrays into arguments. Its public switch would change that for all threads.
_embedding_up_to = getattr(config, "embedded_constants_max_bytes", contextlib.nullcontext)

Arrays = Sequence[Any]
Mask = tuple[bool, ...]


class Program:
    """A traced function of arrays. It is compiled when it is first called with values.

    The operands at the positions `offered` are donated, as far as results of their types can take their memory.
    """

    def __init__(self, jaxpr: Any, compile: Callable[..., pyre.Executable], offered: Sequence[int] = ()) -> None:
        wanted, self._donated = [(type.shape, type.dtype) for type in jaxpr.out_avals], list[int]()
        for i in offered:
            type = jaxpr.in_avals[i]
            if (type.shape, type.dtype) in wanted and type.size and isinstance(type.dtype, np.dtype):
                wanted.remove((type.shape, type.dtype))
                self._donated.append(i)
        self.jaxpr, self.function, self._compile = jaxpr, jaxpr_as_fun(jaxpr), compile
        self._derived: dict[Hashable, Program] = {}

    def __call__(self, *operands: Any) -> Arrays:
        return _call.bind(*operands, program=self)

    def derive(self, key: Hashable, function: Callable[..., Arrays], operands: Arrays) -> Arrays:
        """Call a transformed form of this program, which is traced once for each key."""
        if key not in self._derived:
            self._derived[key] = Program(jax.make_jaxpr(function)(*operands), self._compile)
        return self._derived[key](*operands)

    @functools.cached_property
    def run(self) -> Callable[[Arrays], Arrays]:
        types = [jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in self.jaxpr.in_avals]
        with _embedding_up_to(-1):  # any size: as constants, weights are packed once
            lowered = jax.jit(self.function, keep_unused=True).trace(*types).lower(lowering_platforms=("cpu",))
        executable = self._compile(lowered.as_text(), donate=self._donated)
        readers, writers = list(map(_reader, types)), list(map(_writer, self.jaxpr.out_avals))

        def run(operands: Arrays) -> Arrays:
            results = executable.run("main", [read(operand) for read, operand in zip(readers, operands)])
            return [write(result) for write, result in zip(writers, results, strict=True)]

        def run_in_place(operands: Arrays) -> Arrays:
            given = [i for i in self._donated if isinstance(operands[i], jax.Array) and _is_plain(operands[i])]
            owned = dict(zip(given, _take_over([operands[i] for i in given]))) if given else {}
            arrays = [_writable(owned[i]) if i in owned else readers[i](x) for i, x in enumerate(operands)]
            for i in set(self._donated) - set(owned):  # as in JAX, a numpy array never changes
                arrays[i] = np.array(arrays[i])
            homes = {id(arrays[i]): x for i, x in owned.items()}
            results = executable.run("main", arrays)
            return [
                home if (home := homes.get(id(result))) is not None and not type.weak_type else write(result)
                for write, result, type in zip(writers, results, self.jaxpr.out_avals, strict=True)
            ]

        return run_in_place if self._donated else run


def _is_plain(x: Any) -> bool:
    """Whether its memory is one numpy array's."""
    is_packed = x.dtype != bool and jax.dtypes.itemsize_bits(x.dtype) < 8
    return [device.platform for device in x.devices()] == ["cpu"] and not (is_packed or x.weak_type)


# JAX deletes the arrays, and gives new ones whose memory nothing else sees. That takes a copy only if something did.
_take_over = jax.jit(jax.lax.optimization_barrier, donate_argnums=0)


def _writable(x: Any) -> Any:
    memory: Any = (ctypes.c_char * x.nbytes).from_address(x.block_until_ready().unsafe_buffer_pointer())
    memory.owner = x
    return np.ndarray(x.shape, x.dtype, memory)


def _reader(type: Any) -> Callable[[Any], Any]:
    is_key = jax.dtypes.issubdtype(type.dtype, jax.dtypes.prng_key)
    return jax.random.key_data if is_key else functools.partial(np.asarray, dtype=type.dtype)


def _writer(type: Any) -> Callable[[Any], Any]:
    if jax.dtypes.issubdtype(type.dtype, jax.dtypes.prng_key):
        return functools.partial(jax.random.wrap_key_data, impl=jax.random.key_impl(jnp.zeros((), type.dtype)))
    if type.dtype == jax.dtypes.float0:
        return lambda _: np.zeros(type.shape, type.dtype)
    put = jnp.asarray if type.size * type.dtype.itemsize < _COPIED_BYTES else jax.device_put
    if type.weak_type:  # it takes the type of what it meets, as a Python number does
        return lambda x: primitives.convert_element_type_p.bind(
            put(x), new_dtype=type.dtype, weak_type=True, sharding=None
        )
    return put


def _merged(mask: Mask, chosen: Arrays, others: Arrays) -> list[Any]:
    """`chosen` where the mask is set, and `others` in the places between."""
    sources = iter(others), iter(chosen)
    return [next(sources[is_set]) for is_set in mask]


def _others(items: Arrays, mask: Mask) -> list[Any]:
    return [item for item, is_set in zip(items, mask) if not is_set]


def _part(program: Program, free: Mask, fixed: Arrays, wanted: Mask) -> Callable[..., Arrays]:
    """The `wanted` results, as a function of the `free` operands."""
    return lambda *operands: list(compress(program.function(*_merged(free, operands, fixed)), wanted))


def _jvp(operands: Arrays, tangents: Arrays, *, program: Program) -> tuple[Arrays, Arrays]:
    """The tangents get a call of their own, which reverse mode can put off and transpose."""
    moving, count = tuple(not isinstance(tangent, ad.Zero) for tangent in tangents), len(operands)
    zeros = [ad.Zero(type.to_tangent_aval()) for type in program.jaxpr.out_avals]
    smooth = tuple(zero.aval.dtype != jax.dtypes.float0 for zero in zeros)

    def derivative(*both: Any) -> Arrays:
        function = _part(program, moving, _others(both[:count], moving), smooth)
        return jax.jvp(function, tuple(compress(both[:count], moving)), both[count:])[1]

    found = program.derive(("jvp", moving), derivative, [*operands, *compress(tangents, moving)])
    return program(*operands), _merged(smooth, found, _others(zeros, smooth))


def _transpose(cotangents: Arrays, *operands: Any, program: Program) -> Arrays:
    linear = tuple(map(ad.is_undefined_primal, operands))
    used, fixed = tuple(not isinstance(cotangent, ad.Zero) for cotangent in cotangents), _others(operands, linear)

    def transposed(*both: Any) -> Arrays:
        function = _part(program, linear, both[: len(fixed)], used)
        return jax.linear_transpose(function, *compress(program.jaxpr.in_avals, linear))(list(both[len(fixed) :]))

    found = program.derive(("transpose", linear, used), transposed, [*fixed, *compress(cotangents, used)])
    return _merged(linear, found, [None] * len(fixed))


def _batch(operands: Arrays, axes: Sequence[int | None], *, program: Program) -> tuple[Arrays, list[int]]:
    key = "batch", *axes, *map(np.shape, operands)
    results = program.derive(key, jax.vmap(program.function, tuple(axes)), operands)
    return results, [0] * len(results)


def _inline(context: Any, *operands: Any, program: Program) -> Any:
    """Inside another `jit`, it becomes a part of that one's program."""
    return mlir.lower_fun(program.function, multiple_results=True)(context, *operands)


_call = Primitive("pyre_call")
_call.multiple_results = True
_call.def_impl(lambda *operands, program: program.run(operands))
_call.def_abstract_eval(lambda *_, program: program.jaxpr.out_avals)
ad.primitive_jvps[_call] = _jvp
ad.primitive_transposes[_call] = _transpose
batching.primitive_batchers[_call] = _batch
mlir.register_lowering(_call, _inline)
