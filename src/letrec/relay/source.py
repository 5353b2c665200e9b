"""Relay text before it is parsed: places in it, its comments, and the limits on its size."""

import re
from dataclasses import field

from letrec.dataclass import dataclass
from letrec.errors import CompileError, Position

MAX_CHARACTERS = 8_000_000
"""Of program text. The metadata section, which holds the weights, does not count."""
MAX_NESTING = 200

_NAME = r"(?:\w|/+(?=\w))+"
"""A name may hold slashes, but not those that start a comment after it."""

_LANDMARK = re.compile(
    rf'[%@]{_NAME}|"[^"\n]*"|//[^\n]*|/\*|#\[metadata\]|[(\[{{]|[)\]}}]', re.ASCII
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_CONTEXT = 60


@dataclass(frozen=True, slots=True)
class QuotedPosition(Position):
    """A position that carries its line, since the text need not be in any file.

    Its columns count characters.
    """

    text: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column + 1}"

    def excerpt(self) -> str:
        before = self.text[max(self.column - _CONTEXT, 0) : self.column].lstrip()
        rest = self.text[self.column : self.column + _CONTEXT].rstrip()
        shown = "".join(c if c.isprintable() else " " for c in before + rest)
        width = min((self.end_column or 0) - self.column, len(rest))
        return f"  {self}\n    {shown}\n    {' ' * len(before)}{'^' * max(width, 1)}"


class SourceFile:
    """A file's `program`, with its comments blanked out, and its `metadata` section if any."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self._text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self._lines = self._text[: MAX_CHARACTERS + 1].split("\n")
        self.metadata: tuple[str, QuotedPosition] | None = None
        end = self._text.find("#[metadata]", 0, MAX_CHARACTERS)
        self._require_length(len(self._text) if end < 0 else end)
        self.program = self._scan()

    def place(self, line: int, column: int, end_column: int | None = None) -> QuotedPosition:
        return QuotedPosition(self.file, line, column, end_column, self._lines[line - 1])

    def place_at(self, offset: int) -> QuotedPosition:
        start = self._text.rfind("\n", 0, offset) + 1
        return self.place(self._text.count("\n", 0, offset) + 1, offset - start)

    def _scan(self) -> str:
        pieces: list[str] = []
        text, kept, at, depth = self._text, 0, 0, 0
        while found := _LANDMARK.search(text, at):
            mark, (start, at) = found[0], found.span()
            self._require_length(start)
            if mark == "#[metadata]":
                self.metadata = text[at:], self.place_at(start)
                return "".join([*pieces, text[kept:start]])
            if mark[0] == "/":
                at = self._comment_end(start) if mark == "/*" else at
                blank = "\n".join(" " * len(line) for line in text[start:at].split("\n"))
                pieces += [text[kept:start], blank]
                kept = at
            depth += (mark in "([{") - (mark in ")]}")
            if depth > MAX_NESTING:
                raise CompileError(
                    f"brackets nest deeper than the limit of {MAX_NESTING}",
                    self.place_at(start),
                    "name the inner parts with `let` or `%0 =`",
                )
        self._require_length(len(text))
        return "".join([*pieces, text[kept:]])

    def _require_length(self, length: int) -> None:
        if length > MAX_CHARACTERS:
            message = f"the program is longer than the limit of {MAX_CHARACTERS:,} characters"
            raise CompileError(message, self.place(1, 0))

    def _comment_end(self, start: int) -> int:
        depth = 0
        for edge in _COMMENT_EDGE.finditer(self._text, start):
            depth += 1 if edge[0] == "/*" else -1
            if depth == 0:
                return edge.end()
        raise CompileError("this comment is never closed", self.place_at(start))
