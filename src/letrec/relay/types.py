"""Relay's types. Unlike the IR's, they have extents, parameters and function signatures."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

MAX_PARTS = 10_000
MAX_DEPTH = 100
MAX_RANK = 32

Extent = int | None
"""None is `?`, an extent that only the run knows."""
Shape = tuple[Extent, ...]

_DTYPE = re.compile(r"(bool|u?int(8|16|32|64)|float(16|32|64))(x[0-9]+)?")


class Breach(Exception):
    """A breach of Relay's rules. Whoever knows the place turns it into a `CompileError`."""


def is_dtype(name: str) -> bool:
    return _DTYPE.fullmatch(name) is not None


def in_full(dtype: str) -> str:
    """A dtype without a width has 32 bits."""
    return f"{dtype}32" if dtype in ("int", "uint", "float") else dtype


def show_shape(shape: Shape) -> str:
    return f"({', '.join('?' if extent is None else str(extent) for extent in shape)})"


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    dtype: str

    def __post_init__(self) -> None:
        if len(self.shape) > MAX_RANK:
            raise Breach(f"a tensor has at most {MAX_RANK} axes")
        if any(extent is not None and not 0 <= extent < 2**63 for extent in self.shape):
            raise Breach(f"the shape {show_shape(self.shape)} has an extent out of range")

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __str__(self) -> str:
        return f"Tensor[{show_shape(self.shape)}, {self.dtype}]" if self.shape else self.dtype


@dataclass(frozen=True)
class Compound:
    """`head` is a data type, or "tuple", "ref", or "fn" with the result as the last part."""

    head: str | DataType
    parts: tuple[Type, ...]

    def __str__(self) -> str:
        parts = list(map(str, self.parts))
        if isinstance(self.head, DataType):
            return self.head.name + (f"[{', '.join(parts)}]" if parts else "")
        if self.head == "fn":
            return f"fn({', '.join(parts[:-1])}) -> {parts[-1]}"
        return f"{'ref' * (self.head == 'ref')}({', '.join(parts)})"


@dataclass(frozen=True, eq=False)
class TypeParameter:
    """The `A` of `fn [A]`. Inside its function it equals no other type."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False)
class Hole:
    """A type that is still to be inferred, and the checks that wait for it."""

    filling: Type | None = None
    waiting: list[Callable[[], None]] = field(default_factory=list)

    def __str__(self) -> str:
        return "_" if isinstance(found := head(self), Hole) else str(found)


Type = Tensor | Compound | TypeParameter | Hole

BOOL = Tensor((), "bool")
UNIT = Compound("tuple", ())


@dataclass(frozen=True)
class Scheme:
    """A type, and the parameters in it that each use chooses anew."""

    parameters: tuple[TypeParameter, ...]
    type: Type

    def instance(self) -> Type:
        if not self.parameters:
            return self.type
        return resolved(self.type, {parameter: Hole() for parameter in self.parameters})

    def __str__(self) -> str:
        names = ", ".join(parameter.name for parameter in self.parameters)
        return str(self.type).replace("fn", f"fn[{names}]", 1) if names else str(self.type)


@dataclass(eq=False)
class DataType:
    name: str
    parameters: tuple[TypeParameter, ...]
    constructors: list[Constructor] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Constructor:
    name: str
    owner: DataType
    fields: tuple[Type, ...]

    def field_types(self, args: tuple[Type, ...]) -> list[Type]:
        """The types of the fields, where the data type has these arguments."""
        chosen = dict(zip(self.owner.parameters, args, strict=True))
        return [resolved(type_, chosen) for type_ in self.fields]


def head(type_: Type) -> Type:
    """A type past any holes that have been filled."""
    holes = []
    while isinstance(type_, Hole) and type_.filling:
        holes.append(type_)
        type_ = type_.filling
    for hole in holes:
        hole.filling = type_
    return type_


def walk(type_: Type) -> Iterator[Type]:
    """A type and all its parts. The limits keep every other walk over a type short."""
    todo, count = [(type_, 0)], 0
    while todo:
        type_, depth = todo.pop()
        count += 1
        if count > MAX_PARTS or depth > MAX_DEPTH:
            raise Breach(f"a type may have at most {MAX_PARTS:,} parts, nested {MAX_DEPTH} deep")
        yield (type_ := head(type_))
        if isinstance(type_, Compound):
            todo += [(part, depth + 1) for part in type_.parts]


def holes_in(type_: Type) -> list[Hole]:
    return [part for part in walk(type_) if isinstance(part, Hole)]


def require_small(type_: Type) -> None:
    """Raise `Breach` if a type has too many parts, or nests too deep."""
    for _ in walk(type_):
        pass


def resolved(type_: Type, chosen: Mapping[TypeParameter, Type] | None = None) -> Type:
    """A type without filled holes, and with some parameters replaced."""

    def rebuild(part: Type) -> Type:
        part = head(part)
        if isinstance(part, Compound):
            return replace(part, parts=tuple([rebuild(inner) for inner in part.parts]))
        return chosen.get(part, part) if chosen and isinstance(part, TypeParameter) else part

    require_small(type_)
    return rebuild(type_)


def agree(a: Shape, b: Shape) -> bool:
    """Whether two shapes may turn out to be equal."""
    return len(a) == len(b) and all(x == y or None in (x, y) for x, y in zip(a, b, strict=True))


def unify(a: Type, b: Type, woken: list[Callable[[], None]]) -> bool:
    """Fill holes so that two types agree, if they can. What waited for those joins `woken`."""
    todo, count = [(a, b)], 0
    while todo:
        a, b = map(head, todo.pop())
        if (count := count + 1) > MAX_PARTS:
            raise Breach(f"a type may have at most {MAX_PARTS:,} parts")
        if a is b:
            continue
        if isinstance(b, Hole):
            a, b = b, a
        if isinstance(a, Hole):
            if a in holes_in(b):
                raise Breach("a type would have to contain itself")
            a.filling = b
            woken += a.waiting
        elif isinstance(a, Compound) and isinstance(b, Compound):
            if a.head != b.head or len(a.parts) != len(b.parts):
                return False
            todo += zip(a.parts, b.parts, strict=True)
        elif (
            not (isinstance(a, Tensor) and isinstance(b, Tensor))
            or a.dtype != b.dtype
            or not agree(a.shape, b.shape)
        ):
            return False
    return True


def widest(a: Type, b: Type) -> Type:
    """Of two types that unify, the one with `?` wherever either has it."""
    a, b = head(a), head(b)
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        pairs = zip(a.shape, b.shape, strict=True)
        return Tensor(tuple(x if x == y else None for x, y in pairs), a.dtype)
    if isinstance(a, Compound) and isinstance(b, Compound) and a is not b:
        return replace(a, parts=tuple(map(widest, a.parts, b.parts)))
    return a
