"""Modules, and the routines that are written into them when first called."""

from __future__ import annotations

import hashlib
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from letrec.dataclass import dataclass
from letrec.native.assembly.code import Code
from letrec.native.assembly.values import Operand, Value
from letrec.native.fields import PTR, Region
from letrec.native.target import Target

SELF = "@.self"
"""In a function for `define_once`, its own address."""
UNOPTIMISED = "noinline optnone"
"""For a routine that is rare or spends its time in another library: it compiles twice as fast."""


@dataclass(frozen=True)
class Routine:
    """A function that code calls as `routine(code, *args)`; the context is passed along.

    One with a body is written into each module that calls it, and is inlined there if it has no
    attributes, unless it is `shared`: those are compiled once, in the runtime. One without a body
    is defined elsewhere.
    """

    name: str
    result: str
    parameters: tuple[str, ...]
    attributes: str = ""
    body: Callable[..., None] | None = None
    shared: bool = False
    context: bool = True
    address: Callable[[], int] | None = None
    convention: str = "ccc"

    def pointer(self, code: Code) -> Value:
        code.module.require(self)
        return Value(code, PTR, f"@{self.name}")

    def __call__(self, code: Code, *operands: Operand) -> Value:
        args = [code.value(*pair) for pair in zip(self.parameters, operands, strict=True)]
        args = [code.context, *args] if self.context else args
        how, tail = f"call {self.convention}", " noinline" if code.is_compact else ""
        result = code.call(self.result, self.pointer(code).text, args, how, tail)
        if "noreturn" in self.attributes:
            code.end("unreachable")
        return result


def foreign(
    name: str,
    result: str,
    *parameters: str,
    attributes: str = "",
    address: Callable[[], int] | None = None,
) -> Routine:
    """A C function: the one at `address()`, or else the one that the process has by this name."""
    return Routine(name, result, parameters, attributes, context=False, address=address)


def local(
    result: str, *parameters: str, attributes: str = "", name: str | None = None
) -> Callable[[Callable[..., None]], Routine]:
    """Makes a routine of a Python function `(code, *parameters)` that writes its body."""
    return lambda body: Routine(
        f"letrec.{name or body.__name__}", result, parameters, attributes, body
    )


class Module:
    """A unit of compilation. It is linked against `objects`, and what `symbols` find."""

    def __init__(self, shared: Iterable[str] = (), tag: str = "") -> None:
        """A part of the runtime is given the names of the `shared` routines that it defines.

        The `tag` keeps its names apart from those of a module that it is linked with.
        """
        self._tag = tag
        self._shared = frozenset(shared)
        # The runtime frees and reuses memory within one function, which moves it between regions.
        self.uses_regions = not self._shared
        self.target = Target()
        self.has_one_thread = False
        """Whether none of its code can run in a piece of a parallel loop."""
        self.symbols: dict[str, Callable[[], int]] = {}
        self.objects: dict[str, Any] = {}
        self._entries: list[str] = []
        self._names: dict[Hashable, str] = {}
        self._serials = defaultdict[str, Iterator[int]](itertools.count)
        self._required: set[str] = set()
        self._unwritten: list[Routine] = []

    def add(self, text: str) -> None:
        self._entries.append(text)

    def unique(self, hint: str) -> str:
        """A fresh global name. After its first letter, `hint` may hold anything.

        Each hint counts for itself, so that an edit to one function renames no other.
        """
        stem = re.sub("[^A-Za-z0-9_]", "_", hint)[:60]
        return f"{stem}.{self._tag}{next(self._serials[stem])}"

    def _once(self, hint: str, content: bytes, entry: Callable[[str], str]) -> str:
        """It is named by its content, so that its text is the same in every program."""
        name = f"{hint}.{hashlib.sha256(content).hexdigest()[:20]}"
        if name not in self._required:
            self._required.add(name)
            self.add(entry(name))
        return f"@{name}"

    def _import(self, code: Code, key: Hashable, table: dict[str, Any], value: Any) -> Value:
        """Addresses are bound by the linker. They are no part of the text, which is cached."""
        if key not in self._names:
            self._names[key] = name = f"symbol.{self._tag}{len(self._names)}"
            table[name] = value
            self.add(f"@{name} = external global i8")
        return Value(code, PTR, f"@{self._names[key]}")

    def symbol(self, code: Code, find: Callable[[], int]) -> Value:
        """The address that `find()` gives in the process that loads the code."""
        return self._import(code, find, self.symbols, find)

    def object(self, code: Code, value: Any) -> Value:
        """The address of a Python object."""
        return self._import(code, id(value), self.objects, value)

    def name(self, code: Code, text: str) -> Value:
        """The address of an interned Python string, the only one with this text."""
        return self.object(code, sys.intern(str.__str__(text)))

    def data(self, code: Code, content: bytes) -> Value:
        """The address of constant bytes."""

        def define(name: str) -> str:
            escaped = "\\" + content.hex("\\") if content else ""
            return f'@{name} = private constant [{len(content)} x i8] c"{escaped}", align 8'

        return Value(code, PTR, self._once(f"data{self._tag}", content, define))

    def string(self, code: Code, text: str) -> Value:
        return self.data(code, text.encode(errors="backslashreplace") + b"\0")

    def define(self, name: str, prefix: str, code: Code, attributes: str = "") -> None:
        """Add a function. `prefix` is its linkage, convention and result type."""
        parameters = ", ".join(map(str, code.signature))
        body = f"{code.attributes} {code.text()}"
        self.add(f"define {prefix} @{name}({parameters}) nounwind {attributes} {body}")

    def define_once(self, hint: str, result: str, code: Code) -> str:
        """Add a function for another module to call, unless one with its text is here. Name it."""
        rest = f"({', '.join(map(str, code.signature))}) nounwind {code.attributes} {code.text()}"

        def define(name: str) -> str:
            return f"define dso_local {result} @{name}{rest.replace(SELF, f'@{name}')}"

        return self._once(hint, (result + rest).encode(), define)[1:]

    def require(self, routine: Routine) -> None:
        if routine.name in self._required:
            return
        self._required.add(routine.name)
        if routine.body and (routine.name in self._shared or not routine.shared):
            self._unwritten.append(routine)
            return
        if routine.address:
            self.symbols[routine.name] = routine.address
        parameters = ", ".join([PTR] * routine.context + list(routine.parameters))
        prefix = f"{routine.convention} {routine.result}"
        self.add(f"declare {prefix} @{routine.name}({parameters}) nounwind {routine.attributes}")

    def text(self) -> str:
        while self._unwritten:
            routine = self._unwritten.pop()
            assert routine.body
            code = Code(self, routine.parameters, routine.context)
            routine.body(code, *code.parameters)
            linkage = "" if routine.shared else "internal "
            inline = "" if routine.shared or routine.attributes else "alwaysinline"
            prefix = f"{linkage}{routine.convention} {routine.result}"
            self.define(routine.name, prefix, code, routine.attributes or inline)
        return "\n\n".join([*self._entries, _METADATA])


_METADATA = "\n".join(
    [
        # Without this LLVM splits 512-bit vectors in two on Intel processors.
        'attributes #0 = { "prefer-vector-width"="512" }',
        '!0 = !{!"letrec"}',
        *(f'!10{r.value} = !{{!"{r.name.lower()}", !0, i64 0}}' for r in Region),
        *(f"!{r.value} = !{{!10{r.value}, !10{r.value}, i64 0}}" for r in Region),
    ]
)
