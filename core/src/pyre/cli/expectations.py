"""`--verify-diagnostics`: comments such as `// expected-error @+1 {{text}}` say which errors a file must give."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pyre.diagnostics import Error, InternalError, Location, Source

if TYPE_CHECKING:
    from pyre.ir import Module

_COMMENT = re.compile(
    r"expected-error(?P<regex>-re)?\s*(?:@(?P<where>[+-]\d+|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}"
)


class Expectations:
    """Each error must be expected, and meets all expectations of its line, since Pyre stops at an op's first."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._comments = list(_COMMENT.finditer(source.text))
        self._lines = [Location(source, comment.start()).line for comment in self._comments]

    def unmet(self, errors: Sequence[Error]) -> list[Error]:
        for error in errors:
            if not self._expects(error):
                return [Error(f"unexpected error: {error.message}", error.loc, error.notes)]
        met = [comment for error in errors for comment in self._comments_on(error)]
        return [
            Error(f"the expected error '{comment['text']}' did not occur", Location(self._source, comment.start()))
            for comment in self._comments
            if comment not in met
        ]

    def wait_beyond(self, errors: Sequence[Error]) -> bool:
        """Whether there are errors, all expected, and still more are expected."""
        return bool(errors and all(map(self._expects, errors)) and self.unmet(errors))

    def _expects(self, error: Error) -> bool:
        return any(_matches(comment, error.message) for comment in self._comments_on(error))

    def _comments_on(self, error: Error) -> list[re.Match[str]]:
        line = error.loc.line if error.loc else None
        return [c for c, own in zip(self._comments, self._lines) if self._line_meant(c, own) in (line, None)]

    def _line_meant(self, comment: re.Match[str], line: int) -> int | None:
        where = comment["where"] or "0"
        if where in ("above", "below"):
            while line in self._lines:
                line += 1 if where == "below" else -1
            return line
        return None if where == "unknown" else line + int(where)


def next_error(
    source: Source, allow_unregistered: bool, errors: Sequence[Error], transform: Callable[[Module], object]
) -> Error | None:
    """The error that the program gives without the functions in which `errors` lie. Reading stops at its first."""
    from pyre.ir import verify
    from pyre.text import parse_module

    places = {error.loc.offset for error in errors if error.loc}
    try:
        module = parse_module(source, allow_unregistered)
        faulty = [f for f in module.functions if any(op.loc and op.loc.offset in places for op in f.walk())]
        if len(faulty) < len(errors):
            return None
        for function in faulty:
            function.erase()
        verify(module)
        transform(module)
    except InternalError:
        raise
    except Error as error:
        return error if error.loc and error.loc.offset not in places else None
    return None


def _matches(comment: re.Match[str], message: str) -> bool:
    if not comment["regex"]:
        return comment["text"] in message
    pieces = re.split(r"\{\{(.*?)\}\}", comment["text"])
    try:
        return bool(re.search("".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(pieces)), message))
    except re.error:
        return False
