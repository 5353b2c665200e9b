"""The part of the Python world that a program was compiled from, and how to find it again.

Compiling leaves a list of *steps*: read this global of that function, take the class of that
argument. Every object that a step meets gets a number and a fingerprint. Another process takes the
same steps, and if its digest is the same then so is all that the compiler saw, down to which
objects are one and the same. The numbers then give the objects that the code is linked against.

The classes and functions in arguments may be found by any means, since the code itself checks that
the arguments have them.
"""

import gc
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from letrec.cache import recipes
from letrec.cache.fingerprints import fingerprint
from letrec.cache.folder import digest
from letrec.cache.recipes import Absent, Uncacheable
from letrec.dataclass import dataclass
from letrec.host.bindings import Binding, ClassMember
from letrec.host.reflection import is_foreign
from letrec.host.unbound import MISSING
from letrec.host.wrappers import Transparent

_MOST_SEARCHED = 200_000
_LEAVES = {bool, int, float, str, NoneType, np.ndarray}
_BUILT_IN = (
    *_LEAVES,
    *(complex, bytes, tuple, list, dict, set, frozenset, deque, range, slice, type, FunctionType),
    *(np.dtype(code).type for code in "?bBhHiIlLefdFD"),
)


@dataclass(frozen=True)
class Reading:
    """All that one compilation read of the world."""

    constants: Collection[Binding]
    """Names whose values were compiled in."""
    data: Mapping[Binding | None, Sequence[Any]]
    """For each name that is read by every call, and for the arguments (None), the objects that
    their types mention."""


class World:
    """The objects that some steps have met, starting from the values of a call."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}
        self.steps: list[Any] = []
        self.read: dict[Binding, Any] = {}
        self._data: Any = values
        self._facts: list[Any] = []
        self._parts: list[tuple[Any, ...] | None] = []

    def take(self, step: Any) -> None:
        """Raises `Absent` if this process has no such object."""
        self.steps.append(step)
        match step:
            case ["name", module, path]:
                value = recipes.find(module, path)
            case ["search", label, skipped]:
                value = next(islice(_search(self._data, label), skipped, None), MISSING)
                if value is MISSING:
                    raise Absent(str(label))
            case ["constant", recipe]:
                binding = recipes.follow(recipe, self.objects)
                value = self.read[binding] = binding.get()
            case ["data", recipe]:
                self._data = recipes.follow(recipe, self.objects).get()
                return
        self._facts.append(self._refer(value))
        while len(self._parts) < len(self.objects):
            found = fingerprint(value := self.objects[len(self._parts)])
            self._parts.append(found.parts if found else None)
            self._facts.append(self._refer((found.parts, found.holds) if found else type(value)))

    def _refer(self, value: Any) -> Any:
        if type(value) is tuple:
            return [self._refer(item) for item in value]
        if id(value) not in self.numbers:
            if found := recipes.plain(value):
                return {"is": found}
            self.numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return self.numbers[id(value)]

    def digest(self) -> str:
        """An abstract base's subclasses are known only by asking it."""
        classes = [cls for cls in self.objects if isinstance(cls, type)]
        usual = MISSING, vars(type)["__subclasscheck__"]
        answers = [
            sorted(_answers(base, classes))
            for base in self.objects
            if ClassMember(type(base), "__subclasscheck__").get() not in usual
        ]
        return digest(self._facts, answers)

    # Finding the steps

    def retrace(self, reading: Reading) -> None:
        """Take steps that cover all of a reading, or raise `Uncacheable`."""
        self._locate(reading.data[None])
        waiting = [(binding, "constant") for binding in reading.constants]
        waiting += [(binding, "data") for binding in reading.data if binding]
        while waiting:
            rest = [step for step in waiting if not self._take_if_ready(*step, reading)]
            if len(rest) == len(waiting):
                raise Uncacheable(f"there is no way to find its `{rest[0][0].name}`")
            waiting = rest
        for binding, value in self.read.items():
            if not _is_only_held(binding, value):
                self._require_understood(value)

    def _take_if_ready(self, binding: Binding, kind: str, reading: Reading) -> bool:
        holder = binding.holder
        if id(holder) not in self.numbers and (name := recipes.foreign_name(_owner(holder))):
            self.take(["name", *name])
        if id(holder) not in self.numbers:
            return False
        self.take([kind, recipes.write(binding, self.numbers)])
        if kind == "data":
            self._locate(reading.data[binding])
        return True

    def _locate(self, objects: Iterable[Any]) -> None:
        for value in objects:
            is_universal = isinstance(value, Enum) and is_foreign(type(value).__module__)
            if is_universal or recipes.plain(value):
                continue
            if id(value) not in self.numbers:
                self.take(self._step_to(value))
            if type(value) is not dict:  # the globals of a function
                self._require_understood(value)

    def _step_to(self, value: Any) -> Any:
        if name := recipes.name_of(value):
            return ["name", *name]
        for skipped, found in enumerate(_search(self._data, label := _label(value))):
            if found is value:
                return ["search", label, skipped]
        raise Uncacheable(f"there is no way to find {recipes.describe(value)}")

    def _require_understood(self, value: Any) -> None:
        todo, seen = [value], set()
        while todo:
            value = todo.pop()
            if type(value) is tuple:
                todo += value
            elif (number := self.numbers.get(id(value))) is not None and number not in seen:
                seen.add(number)
                if (parts := self._parts[number]) is None:
                    raise Uncacheable(f"it depends on {recipes.describe(value)}")
                todo += parts


def _owner(holder: Any) -> Any:
    """The module of a dict of globals, and any other holder itself."""
    is_globals = type(holder) is dict and isinstance(holder.get("__name__"), str)
    return sys.modules.get(holder["__name__"]) if is_globals else holder


def _is_only_held(binding: Binding, value: Any) -> bool:
    """Whether a guard is on a holder of data, which is then read through a binding of its own."""
    if type(binding) is ClassMember:
        return not (callable(value) or hasattr(type(value), "__get__"))
    return binding.name in ("__defaults__", "__kwdefaults__")


def _answers(base: Any, classes: Sequence[type]) -> Iterator[str]:
    for name, cls in [*enumerate(classes), *((repr(cls), cls) for cls in _BUILT_IN)]:
        try:
            yield f"{name} {issubclass(cls, base)}"
        except TypeError:  # as a protocol may
            yield f"{name} refused"


def _label(value: Any) -> str:
    if type(value) is CodeType:
        return f"{value.co_qualname}:{value.co_firstlineno}"
    if type(value) is dict:
        return f"globals of {value.get('__name__')}" if "__builtins__" in value else "dict"
    named = isinstance(value, type | FunctionType)
    return f"{value.__module__}.{value.__qualname__}" if named else type(value).__qualname__


def _search(data: Any, label: str) -> Iterator[Any]:
    """The objects and classes within some data that have a label, the shallowest first."""
    queue, seen = deque([data]), set[int]()
    while queue and len(seen) < _MOST_SEARCHED:
        value = queue.popleft()
        if type(value) in _LEAVES or id(value) in seen:
            continue
        seen.add(id(value))
        if (own := _label(value)) == label:
            yield value
        if type(value) is FunctionType:
            queue += value.__code__, value.__globals__, value.__closure__, value.__defaults__
            queue.append(value.__kwdefaults__)
        elif isinstance(value, partial):
            queue += value.func, value.args, value.keywords
        elif not isinstance(value, type | ModuleType | Transparent):
            queue += () if own.startswith("globals of") else gc.get_referents(value)
