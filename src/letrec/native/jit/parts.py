"""Cuts the text of a module into parts, which are compiled side by side and cached one by one."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from letrec.ir.components import reachable

_NAME = re.compile(r"@([\w.]+)")
_LINKAGE = re.compile(r"\b(internal|private|dso_local) ")
_SMALL = 4_000
"""Characters: about a hundred instructions, which LLVM may well want to inline."""
_LEAST, _MOST = 80_000, 240_000
"""The characters in a part."""


@dataclass(frozen=True, eq=False)
class _Entry:
    """A function or a global."""

    text: str

    @cached_property
    def head(self) -> str:
        return self.text.partition("\n")[0]

    @cached_property
    def names(self) -> list[str]:
        """Its own, and then those that it mentions."""
        return list(dict.fromkeys(_NAME.findall(self.text)))

    @cached_property
    def is_copied(self) -> bool:
        """Whether each part that needs it has its own."""
        head = self.head
        if head.startswith("declare") or " = external " in head:
            return True
        if head.startswith("define internal"):
            is_inlined = len(self.text) < _SMALL and "noinline" not in head
            return is_inlined or self.names[0].startswith("letrec.")
        return " = private constant " in head and len(head) < _SMALL

    @property
    def exported(self) -> str:
        return _LINKAGE.sub("dso_local ", self.head, 1) + self.text[len(self.head) :]

    @property
    def declaration(self) -> str:
        if self.head.startswith("define"):
            return "declare" + _LINKAGE.sub("", self.head, 1).removeprefix("define").rstrip("{")
        return f"@{self.names[0]} = external global i8"


def _runs(entries: list[_Entry]) -> Iterator[list[_Entry]]:
    """A run ends where the name says so. After an edit, most ends therefore stay where they are."""
    run, size = [], 0
    for entry in entries:
        run.append(entry)
        size += len(entry.text)
        if size > _MOST or (size > _LEAST and zlib.crc32(entry.names[0].encode()) % 4 == 0):
            yield run
            run, size = [], 0
    if run:
        yield run


def repeats(text: str) -> bool:
    """Whether it has a loop or a recursion, as each of those polls."""
    return "@letrec.poll" in text


def cut(text: str) -> list[str]:
    """Modules that define what this one does. An empty line follows each of its entries."""
    *texts, metadata = text.split("\n\n")
    entries = {entry.names[0]: entry for entry in map(_Entry, texts)}
    runs = list(_runs([entry for entry in entries.values() if not entry.is_copied]))

    def mentioned(entry: _Entry) -> list[_Entry]:
        return [entries[name] for name in entry.names if name in entries]

    def needed(run: list[_Entry]) -> list[_Entry]:
        own = set(run)
        return reachable(run, lambda e: mentioned(e) if e.is_copied or e in own else [])

    parts = [(set(run), needed(run)) for run in runs]
    shared = {e for own, used in parts for e in used if not (e.is_copied or e in own)}

    def written(entry: _Entry, own: set[_Entry]) -> str:
        if entry not in shared:
            return entry.text
        return entry.exported if entry in own else entry.declaration

    return ["\n\n".join([*(written(e, own) for e in used), metadata]) for own, used in parts]
