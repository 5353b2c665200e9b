"""What one gradient depends on, and what its function may write.

A location is active if its value may depend on a differentiated argument. An active float has an
adjoint, and an active reference a shadow. Writing an active value into an array makes every name
for that array active, back to its allocation.

Arguments are taken not to share what is written, which the gradient checks on entry.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass

from letrec.analysis.components import reachable
from letrec.autodiff.buffers import Buffers, written_arrays
from letrec.autodiff.flow import (
    Flow,
    Holder,
    Location,
    Slot,
    accessed_slot,
    influence,
    locations,
    slots,
    type_of,
    whole,
)
from letrec.autodiff.leaves import Path, is_float, leaves
from letrec.autodiff.single_exit import endings, single_exit
from letrec.errors import CompileError
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import functions
from letrec.ir.types import Array, Heap, Scalar, Type
from letrec.primitives.array import MATMUL
from letrec.primitives.derivative import NO_DERIVATIVE, PUSH, TAKE
from letrec.primitives.heap import APPEND, NEW_LIST, NEW_RECORD, POP, SET_FIELD, SET_ITEM
from letrec.primitives.host import CALL_HOST
from letrec.primitives.kernel import KERNEL, UPDATE


class Places:
    """The locations that some arguments reach on entry, with the type of each leaf."""

    def __init__(self, parameters: Iterable[Node]) -> None:
        def inside(holder: Holder) -> Iterator[Slot]:
            for _, leaf in locations(holder):
                yield from slots(leaf) if isinstance(leaf, Heap) else ()

        self.holders: list[Holder] = reachable(parameters, inside)
        self.leaves = dict(found for holder in self.holders for found in locations(holder))
        self._holding: defaultdict[Hashable, list[Location]] = defaultdict(list)
        for location, leaf in self.leaves.items():
            self._holding[leaf].append(location)

    def leading_to(self, wanted: Callable[[Location, Type], bool]) -> set[Location]:
        """The wanted locations, and those of the objects on the way to them."""

        def outward(location: Location) -> list[Location]:
            holder, _ = location
            return self._holding[holder.owner] if isinstance(holder, Slot) else []

        return set(reachable((at for at, leaf in self.leaves.items() if wanted(at, leaf)), outward))


def has_derivative(location: Location, leaf: Type) -> bool:
    return isinstance(leaf, Scalar | Array) and leaf.is_float


@dataclass(frozen=True)
class _Inside:
    """In the search for what is active: an active value is written into what is here."""

    location: Location


class Activity:
    """The analysis of `function`, differentiated by the parameters at `indices`.

    It works on single-exit copies of all the functions reached, and speaks of their nodes.
    """

    def __init__(self, function: Graph, indices: Collection[int]) -> None:
        copies = {original: single_exit(original) for original in functions(function)}
        self.function = copies[function]
        self.flow = flow = Flow(copies)
        self.buffers = Buffers(copies.values())
        parameters = self.function.parameters
        self.varied = Places(parameters[index] for index in indices)
        self.fixed = Places(p for index, p in enumerate(parameters) if index not in indices)
        for holder in self.varied.holders + self.fixed.holders:
            if isinstance(holder, Slot):
                flow.add_slot(holder)

        seeds: list[Hashable] = [
            at for at, leaf in self.varied.leaves.items() if has_derivative(at, leaf)
        ]
        self._active = set(reachable(seeds, self._activated_by))
        self.receivers = self.fixed.leading_to(lambda at, _: _Inside(at) in self._active)
        """The parts of the other arguments that need shadows, since active values go into them."""

        self.written = self._sources(
            whole(target) for target in flow.writes if not self.buffers.is_initialized(target)
        )
        """Every location from which a reference may go on to be written through."""
        self.reshaped = self._sources(flow.reshaped)
        self._changing = self._aliases(self.written)
        self._absent = self._aliases(flow.nulls)
        self._unshadowed = self._absent | self._aliases(self._lacking_shadows())

        self._refuse_opaque()
        self.mutators = self._find_mutators(copies.values())
        """The functions that write active memory which their callers may see."""

    def _activated_by(self, vertex: Hashable) -> Iterator[Hashable]:
        if isinstance(vertex, _Inside):
            yield vertex.location
            yield from map(_Inside, self.flow.origins.get(vertex.location, ()))
        else:
            yield from self.flow.influences.get(vertex, ())
            yield from map(_Inside, self.flow.written_into.get(vertex, ()))

    def _sources(self, start: Iterable[Location]) -> set[Location]:
        return set(reachable(start, lambda location: self.flow.origins.get(location, ())))

    def _aliases(self, start: Iterable[Location]) -> set[Location]:
        return set(reachable(start, lambda location: self.flow.aliases.get(location, ())))

    def _lacking_shadows(self) -> Iterator[Location]:
        yield from (location for location in self.fixed.leaves if location not in self.receivers)
        for location in self.flow.aliases:
            holder, path = location
            if location not in self._active and isinstance(leaves(type_of(holder))[path], Array):
                yield location

    def _refuse_opaque(self) -> None:
        for node in self.flow.opaque:
            if any(map(self.is_active, (node, *node.results, *node.args))):
                what = node.attr if node.op in (CALL_HOST, NO_DERIVATIVE) else node.op
                raise CompileError(f"`{what}` has no derivative", node.position)

    def _find_mutators(self, everything: Iterable[Graph]) -> set[Graph]:
        callers: defaultdict[Graph, list[Graph]] = defaultdict(list)
        direct = []
        for function in filter(endings, everything):
            for node in function.walk():
                shared = (a for a in written_arrays(node) if not self.buffers.is_local(a))
                if node.op is CALL:
                    callers[self.flow.callee(node)].append(function)
                elif self._changes_active_slot(node) or any(map(self.has_shadow, shared)):
                    direct.append(function)
        return set(reachable(direct, callers.__getitem__))

    def _changes_active_slot(self, node: Apply) -> bool:
        if node.op in (PUSH, TAKE):
            return any(map(self.is_active, self.flow.pushed[node.attr]))
        changes = node.op in (SET_FIELD, SET_ITEM, APPEND, POP)
        return changes and self.is_active(accessed_slot(node))

    def _active_leaves(self, holder: Holder) -> Iterator[tuple[Path, Type]]:
        for location, leaf in locations(holder):
            if influence(location, leaf) in self._active:
                yield location[1], leaf

    def is_active(self, holder: Holder) -> bool:
        return any(self._active_leaves(holder))

    def is_active_at(self, location: Location) -> bool:
        """Whether the float or array at `location` is active."""
        return location in self._active

    def floats(self, holder: Holder) -> dict[Path, Type]:
        """The leaves that have adjoints."""
        return {path: leaf for path, leaf in self._active_leaves(holder) if is_float(leaf)}

    def has_shadow(self, holder: Holder) -> bool:
        return not all(is_float(leaf) for _, leaf in self._active_leaves(holder))

    def touches_shadows(self, node: Apply) -> bool:
        """Whether `node` must be reversed even if none of its floats has an adjoint."""
        if node.op is CALL:
            target = self.flow.callee(node)
            return bool(endings(target)) and (target in self.mutators or self.has_shadow(target))
        if node.op in (KERNEL, UPDATE, MATMUL, NEW_RECORD, NEW_LIST):
            return any(map(self.has_shadow, (node, *node.results, *written_arrays(node))))
        return self._changes_active_slot(node) or any(map(self.has_shadow, written_arrays(node)))

    def may_be_null(self, reference: Node) -> bool:
        """Whether the value itself may be `NULL`, as the shadows of an inner gradient may."""
        return whole(reference) in self._absent

    def may_lack_shadow(self, reference: Node) -> bool:
        return whole(reference) in self._unshadowed

    def may_change(self, array: Node, use: Apply) -> bool:
        """Whether the elements of `array` may be written by `use` or after it."""
        return whole(array) in self._changing or self.buffers.is_written_after(array, use)
