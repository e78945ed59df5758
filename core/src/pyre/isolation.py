"""Keeps Pyre's work apart from its caller's floating-point mode and signal handlers."""

from __future__ import annotations

import signal
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from types import FrameType
from typing import ParamSpec, TypeVar

from pyre import system
from pyre.diagnostics import raise_if_callers

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class _Caller:
    """Its floating-point mode, and what one of its signal handlers has raised."""

    float_mode: object
    raised: BaseException | None = None


class _Unwinding(BaseException):
    """Stands in for a handler's exception. A `TimeoutError` would be caught by each `except OSError` on its way."""


_caller: ContextVar[_Caller | None] = ContextVar("caller", default=None)  # of this thread or greenlet


@dataclass
class _Relay:
    """Runs a signal handler as if the signal had come in the caller's own code."""

    handler: Callable[[int, FrameType | None], object]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if not (caller := _caller.get()):
            self.handler(number, frame)
            return
        try:
            _caller.set(None)
            system.set_float_mode(caller.float_mode)
            self.handler(number, frame)
        except BaseException as error:
            caller.raised = error
            raise _Unwinding from None
        finally:
            caller.float_mode = system.float_mode()
            system.set_float_mode(system.DEFAULT_FLOAT_MODE)
            _caller.set(caller)


def isolated(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a way into Pyre. It runs in the default floating-point mode, and a handler's exception gets through."""

    @wraps(function)
    def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        if _caller.get():
            return function(*arguments, **keywords)
        caller, relays = _Caller(system.float_mode()), _relays()
        try:
            _install(relays)
            try:
                _caller.set(caller)
                system.set_float_mode(system.DEFAULT_FLOAT_MODE)
                result = function(*arguments, **keywords)
            finally:
                try:  # a handler may raise after any call, so each step has a `finally`
                    _caller.set(None)
                finally:
                    system.set_float_mode(caller.float_mode)
        except BaseException:
            if caller.raised is None:
                raise
        finally:
            try:
                _remove(relays)
            except BaseException:
                _remove(relays)
                raise
        if caller.raised is not None:  # even if Python dropped its stand-in, as it does in a finalizer
            raise caller.raised
        return result

    return run


def in_default_float_mode(function: Callable[P, T]) -> Callable[P, T]:
    """The part of `isolated` that is cheap enough for each call of a program."""

    @wraps(function)
    def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        callers = system.float_mode()
        try:
            system.set_float_mode(system.DEFAULT_FLOAT_MODE)
            return function(*arguments, **keywords)
        finally:
            system.set_float_mode(callers)

    return run


def _relays() -> dict[int, _Relay]:
    """Python's own handler of Ctrl-C needs none: it computes nothing, and nothing catches what it raises."""
    return {
        number: _Relay(handler)
        for number, handler in system.signal_handlers().items()
        if handler is not signal.default_int_handler and not isinstance(handler, _Relay)
    }


def _install(relays: dict[int, _Relay]) -> None:
    try:
        for number, relay in relays.items():
            system.replace_signal_handler(number, relay.handler, relay)
    except ValueError as error:  # this is not the main thread, so no handler runs here
        raise_if_callers(error)


def _remove(relays: dict[int, _Relay]) -> None:
    for number, relay in relays.items():
        system.replace_signal_handler(number, relay, relay.handler)
