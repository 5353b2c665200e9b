"""Cuts the text of a module into parts, which are compiled side by side and cached one by one."""

import re
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property

from letrec.dataclass import dataclass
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
    shares_routines: bool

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
            is_routine = self.names[0].startswith("letrec.")
            if "noinline" in head:
                return is_routine and not self.shares_routines
            return is_routine or len(self.text) < _SMALL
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


class Parts:
    """The entries of a module, of which an empty line follows each.

    Both modules of a program may have the same routine. It is copied to each part that calls it,
    except in the one that `shares_routines`, which has it once unless it is inlined.
    """

    def __init__(self, text: str, shares_routines: bool = False) -> None:
        *texts, self._metadata = text.split("\n\n")
        entries = (_Entry(text, shares_routines) for text in texts)
        self._entries = {entry.names[0]: entry for entry in entries}
        self._roots = [entry for entry in self._entries.values() if not entry.is_copied]

    def singly(self) -> list[str]:
        """A module for each function, whose text depends on no other that is not copied."""
        return list(map(self._alone, self._roots))

    def cut(self, is_compiled: Callable[[str], bool] | None = None) -> list[str]:
        """Modules that define what this one does. A function that `is_compiled` singly stays so."""
        alone = {entry: self._alone(entry) for entry in self._roots if is_compiled}
        alone = {entry: text for entry, text in alone.items() if is_compiled and is_compiled(text)}
        runs = list(_runs([entry for entry in self._roots if entry not in alone]))
        parts = [(set(run), self._needed(run)) for run in [*runs, *([entry] for entry in alone)]]
        shared = {e for own, used in parts for e in used if not (e.is_copied or e in own)}
        return [*(self._text(*part, shared) for part in parts[: len(runs)]), *alone.values()]

    def _alone(self, entry: _Entry) -> str:
        used = self._needed([entry])
        return self._text({entry}, used, {each for each in used if not each.is_copied})

    def _needed(self, run: list[_Entry]) -> list[_Entry]:
        own, entries = set(run), self._entries

        def mentioned(entry: _Entry) -> list[_Entry]:
            names = entry.names if entry.is_copied or entry in own else []
            return [entries[name] for name in names if name in entries]

        return reachable(run, mentioned)

    def _text(self, own: set[_Entry], used: list[_Entry], shared: set[_Entry]) -> str:
        def written(entry: _Entry) -> str:
            if entry not in shared:
                return entry.text
            return entry.exported if entry in own else entry.declaration

        return "\n\n".join([*map(written, used), self._metadata])
