"""Source locations, and the errors that point at them."""

from __future__ import annotations

import errno
import os
import re
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from types import FrameType
from typing import Any

__all__ = ["Source", "plural", "reporting", "suggest"]

_TOKEN = re.compile(r'"[^"\n]{0,60}"|[%@^#!]?[\w.$-]{1,60}')
_OP_NAME = re.compile(r'"?(?:\w+\.)+(\w+)')
_CONTEXT = 80  # characters shown on each side of the caret: a line of weights can be gigabytes long
_LONGEST_MESSAGE, _LONGEST_NOTE = 600, 240  # bytes
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN)


class Source:
    """A program's text. `first_line` is above 1 for a later part of a split file."""

    __slots__ = ("_known", "blobs", "first_line", "location_aliases", "name", "text")

    def __init__(self, text: str, name: str = "<string>", first_line: int = 1) -> None:
        self.text, self.name, self.first_line = text, name, first_line
        self.location_aliases: dict[str, str] = {}
        self.blobs: dict[str, Any] = {}  # the bytes of each `dense_resource` that is kept beside the text
        self._known = 0, first_line

    def line_of(self, offset: int) -> int:
        """Counts from the last place asked for, since places are mostly asked for in order."""
        known, line = self._known
        line += self.text.count("\n", known, offset) - self.text.count("\n", offset, known)
        self._known = offset, line
        return line


class Location:
    """A place in a source. `debug` is the `loc(...)` that the program's exporter wrote there."""

    __slots__ = ("debug", "offset", "source")

    def __init__(self, source: Source, offset: int, debug: str | None = None) -> None:
        self.source, self.offset, self.debug = source, offset, debug

    @property
    def line(self) -> int:
        return self.source.line_of(self.offset)

    @property
    def column(self) -> int:
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    @property
    def brief(self) -> str:
        """The place without its file's folders, which a compiled program should not tell."""
        return f"{PurePath(self.source.name).name}{str(self).removeprefix(self.source.name)}"

    @property
    def label(self) -> str:
        """The place within its file."""
        return f"line {self.line}"

    @property
    def op_name(self) -> str | None:
        """What its source calls the op here, without a dialect."""
        found = _OP_NAME.match(self.source.text, self.offset)
        return found[1] if found else None

    def excerpt(self) -> str:
        """The line, cut to what is near this place, with a caret under it."""
        text, at = self.source.text, self.offset
        _, newline, start = text[max(at - _CONTEXT, 0) : at].rpartition("\n")
        if not newline and at > _CONTEXT:
            start = "..." + start
        rest, newline, _ = text[at : at + 2 * _CONTEXT].partition("\n")
        if not newline and at + 2 * _CONTEXT < len(text):
            rest += "..."
        shown = "".join(c if c.isprintable() else " " for c in start + rest).rstrip()
        width = len(token.group()) if (token := _TOKEN.match(rest)) else 1
        number = str(self.line)
        return f"  {number} | {shown}\n  {' ' * len(number)} | {' ' * len(start)}^{'~' * (width - 1)}"


class NamedLocation(Location):
    """A node or a weight of a model that was never text. `kind` is the node's operator."""

    __slots__ = ("kind", "name")

    def __init__(self, file: str, name: str, kind: str = "") -> None:
        quoted = re.sub(rb"[^ !#-\[\]-~]", lambda odd: b"\\%02X" % odd[0][0], name.encode(errors="replace"))
        super().__init__(Source("", file), 0, f'loc("{quoted.decode()}")')
        self.name, self.kind = (_shortened(text.replace("\n", " "), _LONGEST_NOTE) for text in (name, kind))

    def __str__(self) -> str:
        return f"{self.source.name}: {self.label}{f' ({self.kind})' if self.kind else ''}"

    @property
    def label(self) -> str:
        return self.name

    @property
    def op_name(self) -> str | None:
        return self.kind or None

    def excerpt(self) -> str:
        return ""


Note = tuple[str, Location | None]


class Error(Exception):
    """Bad input: a program, an option or an argument."""

    def __init__(self, message: str, loc: Location | None = None, notes: Sequence[Note] = ()) -> None:
        self.message, self.loc = _shortened(message, _LONGEST_MESSAGE), loc
        self.notes = [(_shortened(note, _LONGEST_NOTE), place) for note, place in notes]
        super().__init__(self.message)

    def __str__(self) -> str:
        lines = [f"{self.loc}: error: {self.message}", self.loc.excerpt()] if self.loc else [f"error: {self.message}"]
        lines += [f"{loc}: note: {note}" if loc else f"note: {note}" for note, loc in self.notes]
        return "\n".join(filter(None, lines))

    def __reduce__(self) -> tuple[type[Error], tuple[str]]:
        # The source may be huge, so only the place's name crosses to another process.
        return type(self), (f"{self.loc}: {self.message}" if self.loc else self.message,)


class Undecided(Error):
    """Code that needs a number met a size that is known only at run time."""


class InternalError(Error):
    """A bug in Pyre or in a plugin. `reproducer` is the command that shows it again, once one is saved."""

    reproducer: str | None = None


def _shortened(text: str, limit: int) -> str:
    """`text` in about `limit` bytes, and without control characters: it may quote anything that a program holds."""
    text = text if len(text) <= 2 * limit else text[:limit] + text[-limit:]
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    if len(data := text.encode()) <= limit:
        return text
    return (data[: limit * 2 // 3] + b" ... " + data[-limit // 4 :]).decode(errors="ignore")


@contextmanager
def blame(step: str) -> Iterator[None]:
    """Turn an exception into an `InternalError` that names `step`.

    Diagnostics, the machine's shortages and what the caller's signal handlers raise are no faults of the step's.
    """
    try:
        yield
    except Exception as cause:
        raise_if_callers(cause)
        if isinstance(cause, Error | BrokenPipeError):
            raise
        if isinstance(cause, MemoryError):
            raise Error(f"{step} ran out of memory") from cause
        if isinstance(cause, OSError) and cause.errno in _SHORTAGES:
            raise Error(f"{step} cannot go on: {cause.strerror}") from cause
        raise InternalError(f"internal error in {step}: {type(cause).__name__}: {cause}") from cause


def raise_if_callers(error: BaseException) -> None:
    """If a signal handler raised `error`, or the exception that Pyre turned into it, raise that.

    This serves calls, which are too short to be `isolated`.
    """
    frames = _frames(error)
    if any(map(_is_handler, frames[1:])):
        raise error
    if (earlier := error.__context__) and earlier.__traceback__ and earlier.__traceback__.tb_frame in frames:
        raise_if_callers(earlier)


def _frames(error: BaseException) -> list[FrameType]:
    frames, entry = [], error.__traceback__
    while entry:
        frames.append(entry.tb_frame)
        entry = entry.tb_next
    return frames


def _is_handler(frame: FrameType) -> bool:
    """A handler is given the frame that it interrupts. One that has deleted that argument is known by its code."""
    given = [each for value in frame.f_locals.values() for each in (value[:4] if type(value) is tuple else [value])]
    if frame.f_back and any(each is frame.f_back for each in given):
        return True
    if set(frame.f_code.co_varnames[: frame.f_code.co_argcount]) <= set(frame.f_locals):
        return False
    handlers = [getattr(each, "func", each) for each in map(signal.getsignal, signal.valid_signals())]  # a partial's
    functions = [*handlers, *(type(handler).__call__ for handler in handlers)]
    return any(getattr(function, "__code__", None) is frame.f_code for function in functions)


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name, or nothing where no known name is near."""
    import difflib  # only errors need it

    def closeness(name: str) -> tuple[float, list[bool]]:
        """Among equals, trust the first letters."""
        return difflib.SequenceMatcher(None, name, word).ratio(), [a == b for a, b in zip(name, word)]

    word, names = word[:100], list(known)
    # In a word as short as x86, two swapped letters leave too little in common.
    swaps = [word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in range(len(word) - 1)]
    near = difflib.get_close_matches(word, names, n=5, cutoff=0.7) or [swap for swap in swaps if swap in names]
    return f"; did you mean '{max(near, key=closeness)}'?" if near else ""


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


@contextmanager
def reporting(action: str, path: object) -> Iterator[None]:
    """Turn an `OSError` into the diagnostic "cannot ACTION PATH: REASON"."""
    if "\0" in str(path):
        raise Error(f"cannot {action} {path}: a path cannot hold a null character")
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        is_folder = isinstance(error, PermissionError) and action == "read" and os.path.isdir(str(path))  # on Windows
        raise Error(f"cannot {action} {path}: {'Is a directory' if is_folder else error.strerror or error}") from None
