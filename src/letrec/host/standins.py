"""Library classes that take the place of Python's containers in compiled code."""

import gc
import threading
from typing import Any, ClassVar, Self

from letrec.host.reflection import is_hashed_by_value, parts_first

STAND_INS: dict[type, type["StandIn"]] = {}
"""By the class that each stands for."""

_pending = threading.local()


class StandIn:
    """A record whose methods, in the compiled subset, are those of the class `stands_for`.

    `read` and `write` run in CPython, where a call begins and ends. Any change to the contents
    must assign a field, since that is what gets it written back.
    """

    stands_for: ClassVar[type]

    def __init_subclass__(cls) -> None:
        STAND_INS[cls.stands_for] = cls

    @classmethod
    def read(cls, source: Any) -> Self:
        raise NotImplementedError

    def write(self, target: Any) -> None:
        raise NotImplementedError


def stand_in_for(cls: Any) -> type[StandIn] | None:
    """The class itself if it is a stand-in, for use on the `cls` of a record type."""
    return cls if isinstance(cls, type) and issubclass(cls, StandIn) else None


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
