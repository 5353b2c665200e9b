"""What values of a type can hold, for recursive and mutually recursive types too.

A type points at the types of its parts. Every property is found a whole strongly connected
component at a time, so an answer is never cut short by a cycle and "no" is as final as "yes".
"""

from collections.abc import Callable, Iterable, Iterator

from letrec.host.standins import layers_of, stand_in_for
from letrec.ir.components import reachable, strongly_connected
from letrec.ir.types import (
    CODE,
    Array,
    Handle,
    Heap,
    List,
    Opaque,
    Scalar,
    Tuple,
    Type,
    Union,
    kept_on_type,
    parts,
)


def contents(type_: Type) -> Iterable[Type]:
    """The types of the items, members or fields of a type."""
    if isinstance(type_, Heap):
        return type_.fields.values()
    if isinstance(type_, Tuple):
        return type_.items
    return type_.members if isinstance(type_, Union) else ()


def heaps_within(types: Iterable[Type], but_columns: bool = False) -> list[Heap]:
    """The heap types that values of these types can reach.

    The *columns* are the lists that tables, sets and deques are made of, which no user ever sees.
    """

    def held(types: Iterable[Type], layers: int = 0) -> Iterator[Heap]:
        for part in (part for type_ in types for part in parts(type_)):
            if layers and isinstance(part, List):
                yield from held([part.item], layers - 1)
            elif isinstance(part, Heap):
                yield part

    def inner(heap: Heap) -> Iterator[Heap]:
        return held(heap.fields.values(), layers_of(heap) if but_columns else 0)

    return reachable(held(types), inner)


def assignable(heap: Heap, field: str) -> bool:
    """Whether Python lets a program assign the field once the object exists."""
    if isinstance(heap, List):
        return heap.cls is not tuple
    frozen = getattr(getattr(heap.cls, "__dataclass_params__", None), "frozen", False)
    return not (frozen or (isinstance(heap.cls, type) and issubclass(heap.cls, tuple)))


def is_visible(heap: Heap, name: str) -> bool:
    """Whether Python can see the field, and may assign it."""
    if stand_in := stand_in_for(heap.cls):
        return not stand_in.is_immutable and name not in stand_in.caches
    return isinstance(heap.cls, type) and assignable(heap, name)


class _Property:
    """A property that `decide` gives to a whole component, from the answers for what it holds."""

    def __init__(
        self,
        decide: Callable[[list[Type], dict[Type, bool]], bool],
        edges: Callable[[Type], Iterable[Type]] = contents,
    ) -> None:
        self._decide = decide
        self._edges = edges
        self._known: dict[Type, bool] = {}

    def __call__(self, type_: Type) -> bool:
        known = self._known
        if type_ not in known:
            for component in strongly_connected([type_], self._unknown):
                known.update(dict.fromkeys(component, self._decide(component, known)))
        return known[type_]

    def _unknown(self, type_: Type) -> list[Type]:
        return [part for part in self._edges(type_) if part not in self._known]


def holding(
    test: Callable[[Type], bool], edges: Callable[[Type], Iterable[Type]] = contents
) -> Callable[[Type], bool]:
    """A cached test of whether a type, or anything in it at any depth, passes `test`."""

    def decide(component: list[Type], known: dict[Type, bool]) -> bool:
        return any(test(type_) or any(map(known.get, edges(type_))) for type_ in component)

    return _Property(decide, edges)


@kept_on_type
def is_counted(type_: Type) -> bool:
    """Whether a value of this type can hold a counted reference."""
    return any(
        isinstance(part, Array | Handle | Heap | Opaque) and part is not CODE
        for part in parts(type_)
    )


class TypeProperties:
    """Cached questions about types, whose fields must not change while this object is in use.

    `mutable(heap, field)` says which fields can be assigned after construction. A compiler that
    sees the whole program can pass a sharper test than the default, `assignable`. `contents` says
    what a type holds.
    """

    def __init__(
        self,
        mutable: Callable[[Heap, str], bool] = assignable,
        contents: Callable[[Type], Iterable[Type]] = contents,
    ) -> None:
        self._mutable = mutable
        self._array = holding(lambda type_: isinstance(type_, Array), contents)
        self._float = holding(
            lambda type_: isinstance(type_, Array | Scalar) and type_.is_float, contents
        )
        self._cyclic = _Property(self._closes_cycle, contents)
        self._recursive = _Property(lambda c, _: len(c) > 1 or c[0] in contents(c[0]), contents)
        self._unbounded = holding(self._recursive, contents)

    def holds_array(self, type_: Type) -> bool:
        return self._array(type_)

    def differentiable(self, type_: Type) -> bool:
        """Whether a value can hold a float, as a scalar or in an array."""
        return self._float(type_)

    def needs_counting(self, type_: Type) -> bool:
        """Whether a value can hold a reference: to an array, an object, a string or a tape."""
        return is_counted(type_)

    def recursive(self, type_: Type) -> bool:
        """Whether a value can hold another of its own type, at any depth."""
        return self._recursive(type_)

    def unbounded(self, type_: Type) -> bool:
        """Whether a value can be of any depth, since it is or holds a recursive one."""
        return self._unbounded(type_)

    def cyclic(self, type_: Type) -> bool:
        """Whether a value can lie on a cycle in the heap.

        A type that recurs only through fields fixed at construction, such as a frozen tree, cannot.
        """
        return self._cyclic(type_)

    def _closes_cycle(self, component: list[Type], known: dict[Type, bool]) -> bool:
        inside = set(component)
        return any(
            part in inside and self._mutable(heap, field)
            for heap in component
            if isinstance(heap, Heap)
            for field, part in heap.fields.items()
        )
