"""Library classes that take the place of Python's containers in compiled code."""

import gc
import operator
import threading
from functools import cache, partial
from numbers import Number
from typing import Any, ClassVar, Self

import numpy as np

from letrec.host.atomic import AtomicSteps, do, trace
from letrec.host.reflection import declared_fields, is_hashed_by_value, parts_first
from letrec.host.wrappers import Data

STAND_INS: dict[type, type["StandIn"]] = {}
"""By the class that each stands for."""

_pending = threading.local()


class StandIn:
    """A record whose methods, in the compiled subset, are those of the class `stands_for`.

    `read`, `write`, `shows` and `merge` run in CPython, and all but the last can be traced into
    `atomic.Steps`. Any change to the contents must assign a field, since that is what gets it
    written back.
    """

    stands_for: ClassVar[type]
    caches: ClassVar[tuple[str, ...]] = ()
    """The fields that a mere search may assign."""
    layers: ClassVar[int] = 1
    """How many levels of lists in its fields are its own."""
    is_immutable: ClassVar[bool] = False
    hashed: ClassVar[str | None] = None
    """The field with the keys that `write` hashes."""
    blank_args: ClassVar[tuple[Any, ...]] = ()
    """Those with which Python's class makes an object to `write` to, if it needs any."""
    is_plain: ClassVar[bool] = False
    """Whether its fields are its parts, as those of any object are. Its methods are not traced."""

    def __init_subclass__(cls) -> None:
        if "stands_for" in vars(cls):
            STAND_INS[cls.stands_for] = cls

    @classmethod
    def read(cls, source: Any) -> Self:
        raise NotImplementedError

    def write(self, target: Any) -> None:
        raise NotImplementedError

    def shows(self, source: Any) -> Any:
        """Whether `source` is surely as it was when this was read from it, or written to it."""
        return do(bool)

    def merge(self, base: Self, target: Any) -> None:
        """Do to `target` what has made this of `base`, and keep what others have done to it."""
        self.write(target)


class Attributes(Data):
    """Those of an instance of a subclass of `list` or `dict`."""


class Extension(StandIn):
    """Stands for a subclass of the builtin that it `extends`. It has `_attributes`."""

    extends: ClassVar[type]


def extension_for(cls: Any) -> type[Extension] | None:
    return cls if isinstance(cls, type) and issubclass(cls, Extension) else None


@cache
def steps_of(cls: Any, method: str) -> AtomicSteps:
    """Those of `read`, `write` or `shows`, which take the arguments that it takes."""

    def read(source: Any) -> None:
        fields = vars(cls.read(source))
        made = do(object.__new__, cls)
        for name, value in fields.items():
            do(object.__setattr__, made, name, value)
        do(operator.getitem, [made], 0)

    def other(made: Any, python: Any) -> None:
        itself = object.__new__(cls)
        vars(itself).update((name, getattr(made, name)) for name in declared_fields(cls))
        getattr(itself, method)(python)

    if cls.is_plain:
        return trace(partial(do, getattr(cls, method)), 1 if method == "read" else 2)
    return trace(read, 1) if method == "read" else trace(other, 2)


def read(cls: Any, source: Any) -> Any:
    return steps_of(cls, "read")(source)


def are_same(ours: Any, theirs: Any) -> Any:
    """Whether two lists hold the same objects."""
    is_as_long = do(operator.eq, do(len, ours), do(len, theirs))
    return is_as_long & do(all, do(map, operator.is_, ours, theirs))


def write_changes(made: StandIn, base: StandIn | None, target: Any) -> None:
    made.write(target) if base is None else made.merge(base, target)


def is_unchanged(new: Any, old: Any) -> bool:
    """Whether a value has been into compiled code and back, where numbers lose their identity."""
    if new is old or type(new) is not type(old):
        return new is old
    if isinstance(new, tuple):
        return len(new) == len(old) and all(map(is_unchanged, new, old))
    is_atom = isinstance(new, Number | str | np.generic)
    return is_atom and (new == old != 0 or repr(new) == repr(old))


def stand_in_for(cls: Any) -> type[StandIn] | None:
    """The class itself if it is a stand-in, for use on the `cls` of a record type."""
    is_one = isinstance(cls, type) and issubclass(cls, StandIn) and hasattr(cls, "stands_for")
    return cls if is_one else None


def layers_of(heap: Any) -> int:
    """How many levels of lists in the fields of a heap type are private to it."""
    return stand_in.layers if (stand_in := stand_in_for(heap.cls)) else 0


def class_in_python(cls: type) -> type:
    return stand_in.stands_for if (stand_in := stand_in_for(cls)) else cls


def write_later(cls: type[StandIn], target: Any) -> StandIn:
    """A blank stand-in to fill. It is written to `target` by `finish_writes`.

    That waits until all objects are complete, since only then can they be hashed.
    """
    blank = object.__new__(cls)
    queue_write(blank, target)
    return blank


def queue_write(stand_in: StandIn, target: Any) -> None:
    vars(_pending).setdefault("writes", []).append((stand_in, target))


def finish_writes() -> None:
    if writes := vars(_pending).pop("writes", None):
        _fill_frozen({id(write[1]): write for write in writes if type(write[1]) is frozenset})
        for stand_in, target in writes:
            if type(target) is not frozenset:
                stand_in.write(target)


def _fill_frozen(frozen: dict[int, tuple[Any, Any]]) -> None:
    """A frozenset keeps its first hash, so it is filled before anything that holds it."""

    def hashed_with(value: Any) -> list[Any]:
        if id(value) in frozen:
            return frozen[id(value)][0].contents()  # type: ignore[no-any-return]
        return gc.get_referents(value) if is_hashed_by_value(value) else []

    for value in parts_first((target for _, target in frozen.values()), hashed_with):
        if id(value) in frozen:
            frozen[id(value)][0].write(value)
