"""Where CPython keeps the attributes of an instance, so that reading one is a load and no call.

The instances of a class share one table of keys, which only grows, and each has an array of values
in that order. All this is private to CPython. It is tried on a class of our own first, and on any
version where that fails, attributes are read by `getattr`.
"""

import array
import ctypes
import sys
from enum import IntEnum
from functools import cache
from types import MemberDescriptorType

from letrec.native.fields import I8, I32, I64, PTR, Field, peek

VALUES_ARE_TAGGED = sys.version_info[:2] == (3, 12)
VALUES_ARE_INLINE = sys.version_info >= (3, 13)

TYPE_VERSION = 384
"""The offset of a number that changes whenever a class or one of its bases does. Zero is none."""
MANAGED_VALUES, MANAGED_DICT = Field(-32, PTR), Field(-24, PTR)
BASIC_SIZE = Field(32, I64)
"""Of a class: where an instance has the header of its inline values."""
INLINE_COUNT, INLINE_VALUES_VALID, INLINE_VALUES = Field(1, I8), Field(3, I8), 8
DICT_KEYS, DICT_VALUES = Field(32, PTR), Field(40, PTR)
KEY_COUNT = Field(24, I64)
_SHARED_KEYS = 872 if sys.version_info < (3, 12) else 880 if sys.version_info < (3, 15) else 888
_LOG_INDEX_BYTES, _KEY_INDICES, _KEY_ENTRY = 9, 32, 16
_MEMBER, _MEMBER_KIND, _MEMBER_OFFSET, _HOLDS_OBJECT = 40, 8, 16, 16
_HAS_MANAGED_DICT = 1 << 4
_HAS_VALUES = 1 << 2 if VALUES_ARE_INLINE else _HAS_MANAGED_DICT
"""Bits of a class's flags."""


class Storage(IntEnum):
    UNKNOWN = 0
    SLOTS = 1
    """Offsets are from the object."""
    VALUES = 2
    """Offsets are from its array of values."""
    DICT = 3
    """It has a dict of its own. In place of an offset: whether the class has the name too."""


def plan(cls: type, names: tuple[str, ...], is_loose: bool) -> bytes:
    """Words: the class's version, a `Storage`, its keys, their number, an offset for each name.

    If `is_loose`, the way must also show that an instance has no other attributes.
    """
    version = _version(cls)
    words = _locate(cls, names, is_loose) if version and _layouts_agree() else None
    return array.array("Q", [version, *(words or [Storage.UNKNOWN])]).tobytes()


def has_managed_dict(cls: type) -> bool:
    """Whether an instance keeps its `__dict__`, once it has one, at `MANAGED_DICT`."""
    return bool(cls.__flags__ & _HAS_MANAGED_DICT) and _layouts_agree()


def _version(cls: type) -> int:
    hasattr(cls, "_")  # a lookup gives a class a version, unless it has run out of them
    return peek(id(cls) + TYPE_VERSION, I32)


def _locate(cls: type, names: tuple[str, ...], is_loose: bool) -> list[int] | None:
    members = {
        name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()
    }
    if members["__getattribute__"] is not vars(object)["__getattribute__"]:
        return None
    found = [members.get(name) for name in names]
    if not is_loose and all(_is_slot(member, cls) for member in found):
        offsets = [peek(peek(id(member) + _MEMBER) + _MEMBER_OFFSET) for member in found]
        return [Storage.SLOTS, 0, 0, *offsets]
    overrides = any(hasattr(type(m), hook) for m in found for hook in ("__set__", "__delete__"))
    if overrides:
        return None
    if cls.__flags__ & _HAS_VALUES and (keys := peek(id(cls) + _SHARED_KEYS)):
        known = _keys(keys)
        may_have_others = len(known) > len(names) and not VALUES_ARE_INLINE  # those are counted
        if set(names) <= set(known) and not (is_loose and may_have_others):
            return [Storage.VALUES, keys, len(known), *(8 * known.index(name) for name in names)]
    return [Storage.DICT, 0, 0, *(name in members for name in names)] if is_loose else None


def _is_slot(member: object, cls: type) -> bool:
    return (
        isinstance(member, MemberDescriptorType)
        and member.__objclass__ in cls.__mro__
        and peek(peek(id(member) + _MEMBER) + _MEMBER_KIND, I32) == _HOLDS_OBJECT
    )


def _key_addresses(keys: int) -> list[int]:
    first = keys + _KEY_INDICES + (1 << peek(keys + _LOG_INDEX_BYTES, I8))
    return [peek(first + _KEY_ENTRY * index) for index in range(peek(keys + KEY_COUNT.offset))]


def _keys(keys: int) -> list[str]:
    return [ctypes.cast(address, ctypes.py_object).value for address in _key_addresses(keys)]


@cache
def _layouts_agree() -> bool:
    class Slotted:
        __slots__ = ("a", "b")

    class Plain:
        def __init__(self) -> None:
            self.a, self.b = Slotted, Plain  # sorted, as keys are from 3.14 on

    before, Plain.changed = _version(Plain), True  # type: ignore[attr-defined]
    if not 0 < before < _version(Plain) or peek(id(Plain) + _SHARED_KEYS - 8) != id(
        Plain.__qualname__
    ):
        return False
    plain, slotted, keys = Plain(), Slotted(), peek(id(Plain) + _SHARED_KEYS)
    slotted.b = plain  # type: ignore[attr-defined]
    if peek(keys + KEY_COUNT.offset) != 2 or _key_addresses(keys) != [id("a"), id("b")]:
        return False
    in_slots = _locate(Slotted, ("b",), False)
    values = _values(plain)
    return (
        _locate(Plain, ("b",), False) == [Storage.VALUES, keys, 2, 8]
        and bool(in_slots and peek(id(slotted) + in_slots[-1]) == id(plain))
        and bool(values and peek(values + 8) == id(Plain))
        and (not VALUES_ARE_INLINE or peek(values - INLINE_VALUES + INLINE_COUNT.offset, I8) == 2)
        and peek(id(vars(plain)) + DICT_KEYS.offset) == keys
        and (VALUES_ARE_INLINE or peek(id(vars(plain)) + DICT_VALUES.offset) == values)
        and peek(id(plain) + MANAGED_DICT.offset) == id(vars(plain))
    )


def _values(instance: object) -> int:
    if VALUES_ARE_INLINE:
        header = id(instance) + peek(id(type(instance)) + BASIC_SIZE.offset)
        return header + INLINE_VALUES if peek(header + INLINE_VALUES_VALID.offset, I8) else 0
    if VALUES_ARE_TAGGED:
        tagged = peek(id(instance) + MANAGED_DICT.offset)
        return tagged + 1 if tagged & 1 else 0
    return peek(id(instance) + MANAGED_VALUES.offset)
