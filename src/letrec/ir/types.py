"""The types of the IR.

Value types are interned, so `is` compares them. Heap types (`Record`, `List`) are nominal: each
object is a type of its own, whose contents may mention itself. That is the only way a type
recurs, so a walk that stops at heap types always ends.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum
from functools import cache, cached_property, wraps
from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from letrec.host.unbound import MISSING

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

T = TypeVar("T")


class Type:
    """Base of all types.

    `key` is the tag that tells a type from the other members of a union: two types with one key
    never share a union, because inference joins them into one.
    """

    key: Hashable

    @property
    def members(self) -> tuple[Type, ...]:
        """The alternatives of a union; for any other type, itself."""
        return (self,)

    @property
    def breadth(self) -> int:
        """How many values one of this type holds by value, counting through tuples."""
        return 1

    @cached_property
    def may_be_mixed(self) -> bool:
        """Whether one of its members is a scalar whose class only the run knows."""
        return any(map(is_mixed, self.members))

    def member(self, key: Hashable) -> Type | None:
        """The alternative with this tag, if there is one."""
        return next((member for member in self.members if member.key == key), None)


def kept_on_type(compute: Callable[[Type], T]) -> Callable[[Type], T]:
    """A cache that dies with each type. Any other would keep the functions that types name."""
    name = f"{compute.__module__}.{compute.__name__}"

    @wraps(compute)
    def cached(type_: Type) -> T:
        known: dict[str, T] = type_.__dict__
        if name not in known:
            known[name] = compute(type_)
        return known[name]

    return cached


class _Interned(Type):
    """The table knows the types inside one by `id`, so that it keeps no function alive."""

    _table: ClassVar[weakref.WeakValueDictionary[Any, _Interned]] = weakref.WeakValueDictionary()

    @classmethod
    def _intern(cls, identity: Hashable, /, **attributes: Any) -> Self:
        found: Any = cls._table.get((cls, identity))
        if found is None:
            found = object.__new__(cls)
            vars(found).update(attributes)
            cls._table[cls, identity] = found
        return found  # type: ignore[no-any-return]


class Origin(Enum):
    """Whose scalar a number is. It decides promotion and errors, never representation."""

    PYTHON = "python"
    NUMPY = "numpy"
    EITHER = "either"  # a *mixed* float or bool, whose class only the run knows


class Scalar(_Interned):
    """A bool, integer or float held by value."""

    dtype: np.dtype[Any]
    origin: Origin
    lanes = 1

    def __new__(cls, dtype: DTypeLike, origin: Origin = Origin.NUMPY) -> Self:
        return cls._of(np.dtype(dtype), origin)  # type: ignore[return-value]

    @staticmethod
    @cache
    def _of(dtype: np.dtype[Any], origin: Origin) -> Scalar:
        dtype = np.dtype(dtype.str)  # `longlong` equals `int64`, and is another class
        key = ("scalar", dtype.str, origin is Origin.PYTHON and dtype.kind == "i")
        return Scalar._intern((dtype, origin), dtype=dtype, origin=origin, key=key)

    @cached_property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def __repr__(self) -> str:
        if self.origin is Origin.EITHER:
            return f"{Scalar(self.dtype, Origin.PYTHON)} | {Scalar(self.dtype)}"
        if self.origin is Origin.PYTHON:
            return {"b": "bool", "i": "int", "f": "float"}[self.dtype.kind]
        return "np.bool" if self.dtype.kind == "b" else self.dtype.name


class Vector(Scalar):
    """A number for each of several *lanes*. Scalar operations work on all of them at once."""

    def __new__(cls, dtype: DTypeLike, lanes: int) -> Self:
        dtype = np.dtype(dtype)
        key = ("vector", dtype.str, lanes)
        return cls._intern(key, dtype=dtype, origin=Origin.NUMPY, lanes=lanes, key=key)

    def __repr__(self) -> str:
        return f"{self.dtype.name} x {self.lanes}"


class Array(_Interned):
    """A strided view of a buffer. Extents are not part of the type.

    There are no complex scalars, so a complex array is read and written through views of its parts.
    """

    dtype: np.dtype[Any]
    rank: int

    def __new__(cls, dtype: DTypeLike, rank: int) -> Self:
        dtype = np.dtype(dtype)
        return cls._intern((dtype, rank), dtype=dtype, rank=rank, key=("array", dtype.str, rank))

    @cached_property
    def element(self) -> Scalar:
        return Scalar(self.dtype)

    @cached_property
    def is_float(self) -> bool:
        """Whether it holds floats, singly or in pairs."""
        return self.dtype.kind in "fc"

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{', '.join(':' * self.rank) or '()'}]"


class Static(_Interned):
    """The type of one Python object (None, a function, a class): it needs no storage."""

    value: Any

    def __new__(cls, value: object) -> Self:
        return cls._intern(id(value), value=value, key=("static", id(value)))

    def __repr__(self) -> str:
        if isinstance(self.value, Enum | np.dtype | np.generic | NoneType | EllipsisType):
            return repr(self.value)
        # The text of any other object may be endless, or hold an address.
        return str(getattr(self.value, "__name__", None) or type(self.value).__name__)


class Opaque(_Interned):
    """A type that only its own primitives look into."""

    name: str

    def __new__(cls, name: str) -> Self:
        return cls._intern(name, name=name, key=("opaque", name))

    def __repr__(self) -> str:
        return self.name


class Handle(_Interned):
    """An object that stays Python's, such as a random generator. The call keeps it alive."""

    cls: type

    def __new__(cls, of: type) -> Self:
        return cls._intern(of, cls=of, key=("handle", of))

    def __repr__(self) -> str:
        return self.cls.__name__


class Tuple(_Interned):
    """A fixed number of items held by value.

    `kind` is what the items stand for: `tuple` itself, `range`, `slice`, a bound method, or the
    graph of a closure whose one item is its environment.
    """

    items: tuple[Type, ...]
    kind: Hashable

    def __new__(cls, items: Iterable[Type], kind: Hashable = tuple) -> Self:
        items = tuple(items)
        return cls._intern(
            (*map(id, items), kind), items=items, kind=kind, key=("tuple", kind, len(items))
        )

    @cached_property
    def breadth(self) -> int:
        return sum(item.breadth for item in self.items) or 1

    def __repr__(self) -> str:
        if isinstance(self.kind, Scalar):
            return f"flagged[{self.items[0]}]"
        name = getattr(self.kind, "__name__", None) or getattr(self.kind, "name", self.kind)
        return f"{name}[{', '.join(map(repr, self.items)) or '()'}]"


class Union(_Interned):
    """A tagged choice of types with distinct keys. Build one with `union`."""

    _members: tuple[Type, ...]

    @property
    def members(self) -> tuple[Type, ...]:
        return self._members

    @cached_property
    def breadth(self) -> int:
        return sum(member.breadth for member in self._members)

    def __repr__(self) -> str:
        return " | ".join(map(repr, self._members)) or "never"


def union(types: Iterable[Type]) -> Type:
    """The flattened union of `types`: `NEVER` for none, and the type itself for one."""
    members = list(dict.fromkeys(member for type_ in types for member in type_.members))
    if len(members) == 1:
        return members[0]
    if len({member.key for member in members}) != len(members):
        raise ValueError(f"members of a union must have distinct keys: {members}")
    identity, key = frozenset(map(id, members)), frozenset(members)
    return Union._intern(identity, _members=tuple(sorted(members, key=repr)), key=key)


class Heap(Type):
    """A counted object with identity. `fields` is filled in after creation, so it can recur."""

    cls: Any
    fields: dict[str, Type]
    volatile: frozenset[str] = frozenset()
    """The fields that Python code may assign while the program runs."""
    flags: frozenset[str] = frozenset()
    """Those of them whose new values reach a derivative in progress."""
    is_lazy = False
    """Whether that is only to give them their first values, ahead of the first read."""

    def twin(self) -> Heap:
        """Another type of the same class, whose fields are then to be replaced."""
        made = object.__new__(type(self))
        made.cls, made.key, made.fields = self.cls, self.key, self.fields
        return made


class Record(Heap):
    """An object with named fields.

    `cls` is the Python class of an object or named tuple, `dict` for a dict with fixed string
    keys, or a string that names something Python never sees, such as a closure's environment.
    """

    def __init__(self, cls: type | str, fields: dict[str, Type] | None = None) -> None:
        self.cls = cls
        self.fields = dict(fields or {})
        self.key = ("record", cls, tuple(self.fields) if cls is dict else ())

    def __repr__(self) -> str:
        if self.cls is dict:
            return f"dict[{', '.join(map(repr, self.fields))}]"
        return str(getattr(getattr(self.cls, "stands_for", self.cls), "__name__", self.cls))


ITEM = "item"
"""The name under which a `List` keeps its element type, so that heap types can be walked alike."""


class List(Heap):
    """A growable sequence. With `cls=tuple`, a tuple whose length only the run knows."""

    def __init__(self, item: Type | None = None, cls: type = list) -> None:
        self.cls = cls
        self.fields = {ITEM: NEVER if item is None else item}
        self.key = ("list", cls)

    @property
    def item(self) -> Type:
        return self.fields[ITEM]

    def __repr__(self) -> str:
        # A list may hold itself, so what nests further is not spelled out.
        nests = any(isinstance(part, List) for part in parts(self.item))
        item = "..." if nests else repr(self.item)
        return f"list[{item}]" if self.cls is list else f"tuple[{item}, ...]"


def parts(type_: Type) -> Iterator[Type]:
    """What a value of this type holds by value: everything inside its tuples and unions."""
    todo = [type_]
    while todo:
        part = todo.pop()
        if isinstance(part, Tuple):
            todo += reversed(part.items)
        elif isinstance(part, Union):
            todo += reversed(part.members)
        else:
            yield part


def is_mixed(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.origin is Origin.EITHER


def flagged(dtype: DTypeLike) -> Tuple:
    """What inference leaves of a mixed scalar whose class matters: it, and if it is NumPy's."""
    return Tuple([Scalar(dtype), BOOL], Scalar(dtype, Origin.EITHER))


def same_representation(a: Type, b: Type) -> bool:
    """Whether a value of one type may stand for the other: equal but for the origin of scalars."""
    if a is b:
        return True
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return a.dtype == b.dtype and a.lanes == b.lanes
    if isinstance(a, Tuple) and isinstance(b, Tuple):
        return a.key == b.key and all(map(same_representation, a.items, b.items))
    if isinstance(a, Union) and isinstance(b, Union) and len(a.members) == len(b.members):
        pairs = [(member, b.member(member.key)) for member in a.members]
        return all(other and same_representation(member, other) for member, other in pairs)
    return False


NEVER = union([])
"""The type of what never arrives, such as the result of a function that always raises."""
NONE = Static(None)
UNBOUND = Static(MISSING)
"""A variable or attribute that has not been assigned."""
BOOL = Scalar(np.bool_, Origin.PYTHON)
INT = Scalar(np.int64, Origin.PYTHON)
FLOAT = Scalar(np.float64, Origin.PYTHON)
STR = Opaque("str")
EXCEPTION = Opaque("exception")
OBJECT = Opaque("object")
"""An object of Python's that compiled code can only pass on."""
CODE = Opaque("code")
"""The type of a constant that names a graph."""
ANY = Opaque("any")
"""The type of every node before inference."""
