"""Reads tokens straight from the text, with no token list, so that weights are never copied."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from pyre.diagnostics import Error, Location, Source

T = TypeVar("T")

MAX_NESTING = 64
_MAX_CARRIED_NESTING = 10_000  # in text that is only carried, where locations nest as deep as a stack of calls
_SPACE = r"(?u:\s*+(?://[^\n\r]*+\s*+)*+)"  # no-break spaces too, which text from a web page has
_skip = re.compile(_SPACE).match


def token(pattern: str) -> re.Pattern[str]:
    """A pattern for `Scanner.match`."""
    return re.compile(f"({pattern}){_SPACE}", re.ASCII)


_WORD = token(r"[A-Za-z_][\w$.]*+")
_INTEGER = token(r"-?(?:0x[0-9A-Fa-f]{1,256}|\d{1,256})(?![\d.])")
_STRING = token(r'"(?:[^"\\\n]++|\\.)*+"')
_SYMBOL = token(r"@[\w$.-]++")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_BRACKET = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|->|[<>]=|[][<>(){}]')
_WORD_CHARACTER = re.compile(r"[\w$.]").match
_Matcher = Callable[[str, int], re.Match[str] | None]
_LITERALS: dict[str, _Matcher] = {}
_NEXT = re.compile(r"[\w$.%@#!^-]{1,30}|.", re.DOTALL)


def _literal(literal: str) -> _Matcher:
    whole_word = r"(?![\w$.])" if literal[-1].isalnum() else ""
    return _LITERALS.setdefault(literal, re.compile(re.escape(literal) + whole_word + _SPACE).match)


class Scanner:
    """`position` is always at the start of a token."""

    def __init__(self, source: Source) -> None:
        self.source, self.text = source, source.text
        self.position = 0
        self._depth = self._deepest = 0
        self.seek(0)

    def seek(self, position: int) -> None:
        self.position = _skip(self.text, position).end()  # type: ignore[union-attr]

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.text)

    def error(self, message: str, position: int | None = None) -> Error:
        if position is None and self.at_end:
            position = len(self.text) - len(tail := self.text[-200:]) + len(tail.rstrip())
        return Error(message, self.place(position))

    def place(self, position: int | None = None) -> Location:
        return Location(self.source, self.position if position is None else position)

    def expected(self, what: str) -> Error:
        if self.text.startswith("\x1b[", self.position):
            return self.error(f"expected {what}, but found a terminal's colour code; save the text without colours")
        found = _NEXT.match(self.text, self.position)
        return self.error(f"expected {what}, but {f'found {found.group()!r}' if found else 'the text ends'}")

    def at(self, literal: str) -> bool:
        """Whether `literal` comes next. A keyword must be the whole word."""
        if not self.text.startswith(literal, self.position):
            return False
        return not (literal[-1].isalnum() and _WORD_CHARACTER(self.text, self.position + len(literal)))

    def accept(self, literal: str) -> bool:
        """Pass over `literal` if it comes next."""
        found = (_LITERALS.get(literal) or _literal(literal))(self.text, self.position)
        if found is None:
            return False
        self.position = found.end()
        return True

    def expect(self, *literals: str) -> None:
        for literal in literals:
            if not self.accept(literal):
                raise self.expected(f"'{literal}'")

    def match(self, pattern: re.Pattern[str]) -> str | None:
        """Pass over and return a `token`, if it comes next."""
        found = pattern.match(self.text, self.position)
        if found is None:
            return None
        self.position = found.end()
        return found.group(1)

    def require(self, pattern: re.Pattern[str], what: str) -> str:
        found = self.match(pattern)
        if found is None:
            raise self.expected(what)
        return found

    def word(self) -> str:
        return self.require(_WORD, "a name")

    def optional_word(self) -> str | None:
        return self.match(_WORD)

    def integer(self) -> int:
        text = self.require(_INTEGER, "an integer")
        return int(text, 16 if "x" in text else 10)

    def string(self) -> str:
        text = self.require(_STRING, "a string in quotes")[1:-1]
        if "\\" not in text:
            return text

        def unescape(escape: re.Match[bytes]) -> bytes:
            code = escape.group(1)
            return bytes([int(code, 16)]) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)

        return _ESCAPE.sub(unescape, text.encode(errors="surrogateescape")).decode(errors="surrogateescape")

    def symbol(self) -> str:
        if self.text.startswith('@"', self.position):
            self.position += 1
            return self.string()
        return self.require(_SYMBOL, "a symbol, such as @name")[1:]

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One or more items, with commas between."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def delimited(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        """Any number of items in brackets."""
        self.expect(opening)
        if self.accept(closing):
            return []
        items = self.nested(lambda: self.separated(item))
        if not self.accept(closing):
            raise self.expected(f"',' or '{closing}'")
        return items

    def nested(self, read: Callable[[], T]) -> T:
        """Call `read` one level deeper."""
        if self._depth >= self._deepest:
            self._reach(self._depth + 1, self.position)
        self._depth += 1
        try:
            return read()
        finally:
            self._depth -= 1

    def _reach(self, depth: int, position: int) -> None:
        if depth > MAX_NESTING:
            raise self.error(f"this is nested more than {MAX_NESTING} deep", position)
        self._deepest = max(self._deepest, depth)

    def balanced(self) -> str:
        """The text between the bracket that comes next and its partner."""
        start, depth = self.position, 0
        if self.text[start : start + 1] not in ("<", "(", "[", "{"):
            raise self.expected("an opening bracket")
        for found in _BRACKET.finditer(self.text, start):
            depth += (found.group() in "<([{") - (found.group() in ">)]}")
            if depth == 0:
                self.seek(found.end())
                return self.text[start + 1 : found.start()]
            if depth > _MAX_CARRIED_NESTING:
                raise self.error(f"this is nested more than {_MAX_CARRIED_NESTING:,} deep", found.start())
        raise self.error(f"this '{self.text[start]}' is never closed", start)
