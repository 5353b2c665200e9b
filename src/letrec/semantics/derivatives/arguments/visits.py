"""Code that goes to some sites of a differentiated argument, for a few purposes."""

from abc import abstractmethod
from collections.abc import Hashable
from functools import partial

import numpy as np

from letrec.analysis.influence import kind_of
from letrec.analysis.moves import Slot
from letrec.dataclass import dataclass
from letrec.host.standins import stand_in_for
from letrec.infer.classes import class_of
from letrec.infer.flow import Label
from letrec.infer.interface import Caller, Wrapper
from letrec.infer.lattice import is_plain_tuple
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import FLOAT, INT, ITEM, NONE, STR, UNBOUND, Array, Heap, List, Scalar, Type
from letrec.library import derivatives as library
from letrec.library.intrinsics import push
from letrec.primitives.heap import NEW_LIST
from letrec.semantics.copies import counterpart, rebuilt
from letrec.semantics.derivatives.arguments.parts import (
    ArgumentSite,
    ListIndices,
    children,
    is_number,
    items_of,
    label,
)


@dataclass(frozen=True)
class _Visit(Wrapper):
    """Its `write` is what it does to one object, so that a type may recur."""

    targets: frozenset[ArgumentSite]
    ways: frozenset[ArgumentSite]

    def leads_on(
        self, e: Caller, site: ArgumentSite, member: Type
    ) -> list[tuple[ArgumentSite, Hashable]]:
        found = children(e, site, e.lattice.canonical(member))
        return [(child, key) for child, _, key, _ in found if child in self.ways]


def _entries(e: Caller, container: Node) -> Node:
    if issubclass(class_of(container.type), dict):
        return e.call(e.call(getattr, container, "items"))
    return e.call(enumerate, container)


@dataclass(frozen=True)
class FindInt(_Visit):
    """Gives the rest of the path to the first int at a target, or else None."""

    places: frozenset[tuple[ArgumentSite, ListIndices]]
    name = "find_int"

    def run(self, e: Caller, site: ArgumentSite, value: Node) -> Node:
        def in_member(member: Node) -> Node:
            if site in self.targets and kind_of(member.type) == "i":
                return constant("")
            if not self.leads_on(e, site, member.type):
                return constant(None)
            if isinstance(member.type, Heap):
                return e.call_specialization(self, [member])
            return self._search(e, site, member)

        return e.split(value, in_member)

    def write(self, e: Caller, args: list[Node]) -> Node:
        return self._search(e, ArgumentSite(), args[0])

    def _search(self, e: Caller, site: ArgumentSite, value: Node) -> Node:
        type_ = value.type

        def look(done: Label, site: ArgumentSite, template: str, key: object, part: Node) -> None:
            rest = self.run(e, site, part)
            e.branch(
                e.has_type(rest, lambda member: member is STR),
                lambda: e.jump(done, e.call(str.format, template, key, e.without(rest, NONE))),
            )

        def search(done: Label) -> None:
            for child, key in self.leads_on(e, site, type_):
                at = partial(look, done, child)
                if not isinstance(type_, Heap):
                    at("[{}]{}", key, e.unpack(value)[key])  # type: ignore[call-overload]
                elif isinstance(key, str):
                    at("{}{}", label(type_, key), e.get_field(value, key))
                else:
                    places = dict(self.places).get(child)
                    indices = (e.pack(map(constant, each)) for each in places or ())
                    entries = (
                        e.call(library.only_computed_with, value, *indices)
                        if places
                        else _entries(e, value)
                    )
                    e.iterate(entries, lambda pair: at("[{!r}]{}", *e.unpack(pair)))  # noqa: B023

        return e.labelled(search)


class Promote(_Visit):
    """Gives the value with floats for the ints at the targets. What holds them is a new object."""

    name = "promote"

    def run(self, e: Caller, site: ArgumentSite, value: Node) -> Node:
        def in_member(member: Node) -> Node:
            type_ = member.type
            if site in self.targets and kind_of(type_) == "i":
                if isinstance(type_, Array):
                    return e.call(np.array, member, np.float64)
                return e.cast(member, FLOAT if type_ is INT else Scalar(np.float64))
            if not self.leads_on(e, site, type_):
                return member
            if not is_plain_tuple(type_):
                return e.call_specialization(self, [member])
            items = enumerate(e.unpack(member))
            return e.pack(self.run(e, site.item(type_, index), item) for index, item in items)

        return e.split(value, in_member) if site in self.ways else value

    def write(self, e: Caller, args: list[Node]) -> Node:
        (value,) = args
        type_ = e.lattice.canonical(value.type)
        assert isinstance(type_, Heap)
        result = counterpart(e, type_)

        def part(name: str, held: Node) -> Node:
            # The lists of a dict or deque belong together, so none is shared with the original.
            site = ArgumentSite(Slot(type_, name))
            is_half = isinstance(type_, List) and site not in self.ways
            if isinstance(held.type, List) and (stand_in_for(type_.cls) or is_half):
                return e.call_specialization(self, [held])
            return self.run(e, site, held)

        if not isinstance(type_, List):
            return rebuilt(e, type_, result, lambda name: part(name, e.get_field(value, name)))
        made = e.emit(NEW_LIST, type=result)
        e.iterate(value, lambda item: e.call(push, made, part(ITEM, item)))
        return made


class _Beside(_Visit):
    """Goes through some values of one structure at once."""

    def run(self, e: Caller, site: ArgumentSite, *values: Node) -> None:
        def in_members(*members: Node) -> None:
            type_, are_alike = members[0].type, len({m.type.key for m in members}) == 1
            inner = self.leads_on(e, site, type_) if are_alike else []
            if inner and isinstance(type_, Heap):
                e.call_specialization(self, members)
            else:
                for child, index in inner:
                    self.run(e, child, *(e.unpack(m)[index] for m in members))  # type: ignore[call-overload]

        e.split_all(values, in_members)

    def write(self, e: Caller, args: list[Node]) -> Node:
        type_ = e.lattice.canonical(args[0].type)
        assert isinstance(type_, Heap)
        if slot := items_of(e, type_):
            is_dict = issubclass(class_of(type_), dict)
            columns = [e.call(e.call(getattr, v, "values")) if is_dict else v for v in args]
            e.iterate(
                e.call(zip, *columns), lambda row: self.run(e, ArgumentSite(slot), *e.unpack(row))
            )
        else:
            for child, name in self.leads_on(e, ArgumentSite(), type_):
                self.run(e, child, *(e.get_field(value, str(name)) for value in args))
        self.visit(e, type_, *args)
        return constant(None)

    @abstractmethod
    def visit(self, e: Caller, type_: Heap, *values: Node) -> None: ...


@dataclass(frozen=True)
class Carry(_Beside):
    """Assigns to the originals what the function has left in the objects that `Promote` made."""

    assigned: frozenset[tuple[type, str]]
    name = "carry"

    def visit(self, e: Caller, type_: Heap, *values: Node) -> None:
        value, peer = values
        assert isinstance(peer.type, Heap)
        slot = items_of(e, type_)
        if slot and (slot.owner.cls, ITEM) in self.assigned and is_number(e.field_type(*slot)):
            e.call(library.assign_items, value, peer)
        for name in () if slot else e.field_names(peer.type):
            site = ArgumentSite(Slot(type_, name))
            if (type_.cls, name) in self.assigned and site not in self.ways - self.targets:
                e.set_field(value, name, e.get_field(peer, name))


class Align(_Beside):
    """Lays out the dicts and deques of a tangent as those of its value are."""

    name = "align"

    def visit(self, e: Caller, type_: Heap, *values: Node) -> None:
        if stand_in_for(type_.cls):
            is_dict = issubclass(class_of(type_), dict)
            e.call(library.align_table if is_dict else library.align_deque, *values)


class Refresh(_Beside):
    """Computes again each `cached_property` at a target that has been read, so it has a slope."""

    name = "refresh"

    def run(self, e: Caller, site: ArgumentSite, *values: Node) -> None:
        if site not in self.targets:
            super().run(e, site, *values)

    def visit(self, e: Caller, type_: Heap, *values: Node) -> None:
        (value,), found = values, self.leads_on(e, ArgumentSite(), type_)
        cached = {str(k): e.get_field(value, str(k)) for site, k in found if site in self.targets}
        for name in cached:
            e.set_field(value, name, null(UNBOUND))
        for name, held in cached.items():
            e.split(held, partial(_require_fresh, e, value, name))


def _require_fresh(e: Caller, owner: Node, name: str, old: Node) -> None:
    """CPython would go on with the old value, which is no function of the present weights."""
    if old.type is not UNBOUND:
        is_fresh = e.call(library.are_close, old, e.call(getattr, owner, name))
        message = (
            f"cannot differentiate: `{class_of(owner.type).__name__}.{name}` was cached before "
            f"what it is computed from changed; `del` it after a change, or make it a `property`"
        )
        e.require(is_fresh, ValueError, message)
