"""`--verify-diagnostics`: comments such as `// expected-error @+1 {{text}}` say which errors a file must give."""

from __future__ import annotations

import re

from pyre.diagnostics import Error, Location, Source

_COMMENT = re.compile(
    r"expected-error(?P<regex>-re)?\s*(?:@(?P<where>[+-]\d+|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}"
)


class Expectations:
    """Pyre stops at the first error, so that one must be expected, and meets all expectations of its line."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._comments = list(_COMMENT.finditer(source.text))
        self._lines = [Location(source, comment.start()).line for comment in self._comments]

    def unmet(self, error: Error | None) -> list[Error]:
        line = error.loc.line if error and error.loc else None
        here = [c for c, own in zip(self._comments, self._lines) if self._line_meant(c, own) in (line, None)]
        if error and not any(_matches(comment, error.message) for comment in here):
            return [Error(f"unexpected error: {error.message}", error.loc, error.notes)]
        missed = [comment for comment in self._comments if not error or comment not in here]
        return [
            Error(f"the expected error '{c['text']}' did not occur", Location(self._source, c.start())) for c in missed
        ]

    def _line_meant(self, comment: re.Match[str], line: int) -> int | None:
        where = comment["where"] or "0"
        if where in ("above", "below"):
            while line in self._lines:
                line += 1 if where == "below" else -1
            return line
        return None if where == "unknown" else line + int(where)


def _matches(comment: re.Match[str], message: str) -> bool:
    if not comment["regex"]:
        return comment["text"] in message
    pieces = re.split(r"\{\{(.*?)\}\}", comment["text"])
    try:
        return bool(re.search("".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(pieces)), message))
    except re.error:
        return False
