"""Parts of a differentiated argument that its own functions reach, as a model's lambda does `self`.

Such a *link* is no further occurrence of the part. It has the shadow of the part that it leads to,
which is found by identity when the derivative starts.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import MethodType

from letrec.analysis.moves import Holder, Location, Path, Slot, slots
from letrec.autodiff.arguments.plan import Plan
from letrec.autodiff.flow import locations, paths_among
from letrec.autodiff.idioms import each_item, when_present
from letrec.autodiff.leaves import map_leaves
from letrec.autodiff.walks.memo import MemoTables, numbered
from letrec.autodiff.walks.places import Places
from letrec.autodiff.walks.traversals import OnceWalk, Walk
from letrec.host.closures import Partial
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import INT, Array, Heap, List, Record, Scalar, Type
from letrec.primitives.array import OVERLAPS, SAME_VIEW
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.heap import APPEND, GET_ITEM, NEW_LIST, SET_ITEM
from letrec.primitives.idioms import assign, get, unless_null
from letrec.primitives.scalar import ADD, EQUAL, GREATER, INVERT, SUBTRACT

NewShadow = Callable[[Builder, Node], Node]
"""Makes the shadow of an array, as `zeros_like` does."""

_REPAIR = "; let it take the object as an argument, as a method of the class does"
_PART_OF_ARRAY = Failure(
    ValueError,
    "cannot differentiate: a function in the argument holds a view of one of its arrays" + _REPAIR,
)
_ELSEWHERE = Failure(
    ValueError,
    "cannot differentiate: a function in the argument holds an object that is like others in it, "
    "but is in none of its fields or containers; keep that object in a field too",
)
_COPIED = Failure(
    ValueError,
    "cannot differentiate: a function in the argument holds one of its parts, and the derivative "
    "works on a copy of that part" + _REPAIR,
)


def _is_in_function(path: Path) -> bool:
    kinds = (key[1] for key in path[:-1:2])  # type: ignore[index]
    return any(kind is MethodType or isinstance(kind, Graph | Partial) for kind in kinds)


class Links:
    """Where links may be, as far as types tell."""

    def __init__(self, roots: Sequence[Node], varied: Places, fixed: Places, plan: Plan) -> None:
        def inside(holder: Holder) -> Iterator[Slot]:
            for (_, path), leaf in locations(holder):
                if isinstance(leaf, Heap) and not _is_in_function(path):
                    yield from slots(leaf)

        self.inner: dict[Location, Type] = {}
        """Those in the bound methods and closures of the differentiated arguments."""
        self.outer: dict[Location, Type] = {}
        """Those in the outside variables that Python's functions among them read."""
        self.parts: dict[Location, Type] = {}
        """What links may lead to, and the way there."""
        if not plan.links and not any(_is_in_function(path) for _, path in varied.leaves):
            return
        floats = varied.leading_to(lambda _, leaf: getattr(leaf, "is_float", False))
        in_the_open = set(reachable(list[Holder](roots), inside))
        self.parts = {
            at: leaf
            for at, leaf in floats.items()
            if at[0] in in_the_open and not _is_in_function(at[1]) and not isinstance(leaf, Scalar)
        }
        kinds = set(map(_kind, self.parts.values()))

        def first_parts(start: Sequence[Holder]) -> Iterator[tuple[Location, Type]]:
            def below(holder: Holder) -> Iterator[Slot]:
                others = (leaf for _, leaf in locations(holder) if _kind(leaf) not in kinds)
                return (s for leaf in others if isinstance(leaf, Heap) for s in slots(leaf))

            found = (pair for holder in reachable(start, below) for pair in locations(holder))
            return ((at, leaf) for at, leaf in found if _kind(leaf) in kinds)

        captured = {at: leaf for at, leaf in floats.items() if at not in self.parts}
        self.inner = {at: leaf for at, leaf in captured.items() if _kind(leaf) in kinds}
        named = [h for h in fixed.holders if isinstance(h, Slot) and h[:2] in plan.links]
        self.outer = dict(first_parts(named))

    def __bool__(self) -> bool:
        return bool(self.inner or self.outer)


def _kind(leaf: object) -> object:
    """A view has the dtype of its base, but any number of axes."""
    return leaf.dtype if isinstance(leaf, Array) else leaf


class _Collect(Walk):
    """Lists each occurrence of the parts, by type. A shadow gives its own in the same order."""

    name = "parts"
    rebuilds = False

    def __init__(self, builder: Builder, wanted: Mapping[Location, Type]) -> None:
        super().__init__(builder, wanted)
        for type_ in dict.fromkeys(wanted.values()):
            self.context[type_] = builder.emit(NEW_LIST, type=List(type_))

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        self.builder.emit(APPEND, self.context[value.type], value)
        return value

    def visit_object(self, heap: Heap, value: Node, *peers: Node) -> Node:
        self.builder.emit(APPEND, self.context[heap], value)
        return super().visit_object(heap, value)


class Linker:
    """Finds the parts that links lead to. Its `context` goes wherever it is used."""

    def __init__(
        self, builder: Builder, links: Links, varied: Places, values: Mapping[Node, Node]
    ) -> None:
        self._builder, self._links, self._memo = builder, links, MemoTables()
        ends = links.inner | links.parts
        self._wanted = varied.leading_to(lambda at, _: at in ends, links.inner)
        self._holders = list(values)
        self.context: dict[object, Node] = {}
        linked = set(map(_kind, (links.inner | links.outer).values()))
        for type_, parts in self._collect(list(values.values())).items():
            if _kind(type_) in linked:
                self.context["parts", type_] = parts
                self.context["places", type_] = self._index(parts)

    def _collect(self, values: Sequence[Node]) -> dict[object, Node]:
        walk = _Collect(self._builder, self._wanted)
        walk.run_all(dict(zip(self._holders, values, strict=True)))
        return walk.context

    def _index(self, parts: Node) -> Node:
        b, table = self._builder, self._memo.new(self._builder)
        with each_item(b, parts) as (index, part), when_present(b, part):
            is_new = b.apply(EQUAL, self._memo.get(b, table, part), 0)
            with b.when(is_new):
                self._memo.put(b, table, part, b.apply(ADD, index, 1))
        return table

    def number(self, context: Mapping[object, Node], link: Node) -> Node:
        """One more than the index of the part that a link leads to, or else zero."""
        b, type_ = self._builder, link.type
        table = context.get(("places", type_))
        number = self._memo.get(b, table, link) if table else constant(0, INT)
        if not isinstance(type_, Array):
            return number

        def if_same() -> list[Node]:
            part = b.emit(GET_ITEM, context["parts", type_], b.apply(SUBTRACT, number, 1))
            return b.branch(b.emit(SAME_VIEW, part, link), lambda: [number], lambda: [constant(0)])

        if table:
            (number,) = b.branch(b.apply(GREATER, number, 0), if_same, lambda: [number])
        with b.when(b.apply(EQUAL, number, 0)):
            for key, parts in context.items():
                if isinstance(key, tuple) and key[0] == "parts" and _kind(key[1]) == type_.dtype:
                    with each_item(b, parts) as (_, part), when_present(b, part):
                        is_apart = b.emit(INVERT, b.emit(OVERLAPS, part, link))
                        b.emit(CHECK, is_apart, attr=_PART_OF_ARRAY)
        return number

    def follow(
        self, context: Mapping[object, Node], link: Node, otherwise: Callable[[], Node]
    ) -> Node:
        """The shadow of the part that a link leads to, if it leads to one."""
        b = self._builder

        def find() -> list[Node]:
            number, shadows = self.number(context, link), context.get(("shadows", link.type))
            return [numbered(b, shadows, number, otherwise) if shadows else otherwise()]

        return unless_null(b, link, find)[0]

    def join(self, shadows: Sequence[Node], new: NewShadow) -> list[Node]:
        """The shadows of the differentiated arguments, whose links still lead to values."""
        b, inner = self._builder, self._links.inner
        found = self._collect(shadows)
        self.context |= {
            ("shadows", t): v for t, v in found.items() if ("parts", t) in self.context
        }

        def elsewhere(link: Node) -> Node:
            if isinstance(link.type, Array):
                return new(b, link)
            b.emit(CHECK, constant(False), attr=_ELSEWHERE)
            return link

        def joined(holder: Holder, value: Node) -> Node:
            paths = paths_among(holder, inner)
            return map_leaves(
                b, value, paths, lambda _, v: self.follow(self.context, v, partial(elsewhere, v))
            )

        for slot in dict.fromkeys(holder for holder, _ in inner if isinstance(holder, Slot)):
            with each_item(b, found[slot.owner]) as (_, owner):
                if isinstance(slot.owner, Record):
                    assign(b, owner, joined(slot, get(b, owner, slot.name)), slot.name)
                else:
                    with each_item(b, owner) as (index, item):
                        b.emit(SET_ITEM, owner, index, joined(slot, item))
        return list(map(joined, self._holders, shadows))

    def refuse(
        self, places: Places, links: Mapping[Location, Type], values: Mapping[Node, Node]
    ) -> None:
        """Raises if one of these links leads to a part, which is about to be copied."""
        _Refuse(self._builder, places, self, links).run_all(values)


class _Refuse(OnceWalk):
    name = "unlinked"
    rebuilds = False

    def __init__(
        self, builder: Builder, places: Places, linker: Linker, links: Mapping[Location, Type]
    ) -> None:
        super().__init__(builder, places.leading_to(lambda at, _: at in links))
        self._linker, self._links = linker, links
        self.context |= linker.context

    def visit_leaf(self, location: Location, value: Node, *peers: Node) -> Node:
        if location not in self._links:
            return super().visit_leaf(location, value)
        with when_present(b := self.builder, value):
            b.emit(CHECK, b.apply(EQUAL, self._linker.number(self.context, value), 0), attr=_COPIED)
        return value
