"""Which writes to a differentiated argument reach the caller.

*Scratch* is what the function overwrites on the way to its value. It is copied, so that the caller
keeps the point at which the derivative was taken. All else that it writes is *state*.

A field that the value is computed from may still be state: a running mean that only another mode
reads, or one that is read before it is replaced. So it is *watched* while the function runs.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from letrec.analysis.influence import Influence, kind_of, numbers_in
from letrec.analysis.moves import (
    Location,
    Path,
    Slot,
    all_leaves,
    leaf_at,
    slots_within,
    type_of,
    whole,
)
from letrec.analysis.repetition import jumps_out
from letrec.autodiff.arguments.memos import Skipping
from letrec.autodiff.arguments.plan import Field, Plan, is_generator, varied_indices
from letrec.autodiff.flow import callees
from letrec.autodiff.journal import with_parameter
from letrec.autodiff.walks.memo import MemoTables, place_in
from letrec.errors import ROUTINE
from letrec.host.standins import stand_in_for
from letrec.ir.builder import Builder, constant, null
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import ancestor_in, named_graph
from letrec.ir.types import BOOL, ITEM, NONE, UNBOUND, Heap, List, Tuple, Type
from letrec.primitives.aggregate import TUPLE_GET
from letrec.primitives.array import RESHAPE, written_arrays
from letrec.primitives.heap import APPEND, GET_ITEM, LENGTH, NEW_RECORD, POP, SET_ITEM, field_of
from letrec.primitives.idioms import assign, get
from letrec.primitives.replay import RECORD
from letrec.primitives.scalar import GREATER, INVERT, OR

_CHANGED = ", changed"
"""Added to the name of a flag, it names the table of the places that have been changed."""


def add_plan(request: Apply, links: Collection[Field], may_write: bool) -> bool:
    """Gives a `gradient`, `jvp` or `record` a plan, if it needs one.

    Says whether state may be left in a copy, to be carried back when the function has returned.
    """
    function, indices = named_graph(request.args[0]), varied_indices(request)
    assert function and request.graph
    plan, builder = Plan(), Builder.ahead_of(request)
    writes = _Writes(function, indices) if may_write else None
    if not (links or (writes and (writes.fates or writes.arrays))):
        return False
    watchers = reachable([function], callees) if writes and writes.watched else [function]
    copy = with_parameter(function, watchers, plan, lambda node: False, lambda node, plan: None)
    values: list[Node] = []
    plan.links, plan.scratch = set(links), set()
    if writes:
        writes = _Writes(copy, indices) if writes.watched else writes
        plan.fates = {slot: list(map(writes.flag, by)) for slot, by in writes.fates.items()}
        plan.scratch = {slot for slot in writes.assignments if plan.fates.get(slot) != []}
        plan.arrays, values = writes.arrays, _watch(builder, writes, plan)
    request.args[0] = copy.constant()
    request.args.insert(len(copy.parameters), builder.emit(NEW_RECORD, *values, type=plan))
    if request.op is RECORD and isinstance(request.type, Tuple):
        result, kept = request.type.items
        assert isinstance(kept, Tuple)
        request.type = Tuple([result, Tuple([*kept.items, plan])])
        for user in request.graph.body:
            if user.op is TUPLE_GET and user.args[0] is request:
                user.type = request.type.items[user.attr]
    return bool(writes and writes.carries(plan.scratch))


class _Writes:
    """The verdict on each part of the differentiated arguments that a function may write."""

    def __init__(self, function: Graph, indices: Sequence[int]) -> None:
        self.influence = influence = Influence(function)
        self._parameters = [function.parameters[index] for index in indices]
        self._slots = slots_within(p.type for p in self._parameters)
        self.direct = set(reachable([function], callees))
        """The functions that are not inside another derivative or a rule."""
        self.reads: defaultdict[Slot, list[tuple[Graph, Apply]]] = defaultdict(list)
        self.assignments: defaultdict[Slot, list[tuple[Graph, Apply]]] = defaultdict(list)
        targets: list[Location] = []
        own_targets: list[Location] = []
        for graph, nodes in influence.nodes.items():
            for node in nodes:
                targets += (found := list(map(whole, written_arrays(node))))
                own_targets += found if graph in self.direct else ()
                if (field := field_of(node)) and node.op.has(Role.WRITTEN):
                    self.assignments[Slot(*field)].append((graph, node))
                if field and node.op.has(Role.READ) and node.op is not LENGTH:
                    self.reads[Slot(*field)].append((graph, node))
        self._targeted = overwritten = influence.sources(targets)
        self.overwritten = [
            at for at in numbers_in([*self._parameters, *self._slots]) if at in overwritten
        ]
        self._in_place = {holder for holder, _ in self.overwritten}
        written = [s for s in self._slots if s in self.assignments or s in self._in_place]
        # What only an inner derivative or a rule writes cannot be watched, and is left to it.
        own = {holder for holder, _ in influence.sources(own_targets)}
        own |= {
            s for s, found in self.assignments.items() if any(g in self.direct for g, _ in found)
        }
        self._skipping = Skipping(influence, self.changes)
        self._bare = _bare_lists(p.type for p in self._parameters)
        variables = [
            s for s in written if (s in own or s.owner in self._bare) and self._is_variable(s)
        ]
        self._flags = {
            slot: [f for f in self._skipping.flags(slot) if f in written and f not in variables]
            for slot in variables
        }
        candidates = list(filter(self._can_watch, variables))
        useful = influence.slope_sources(influence.value(), set(candidates))
        self.watched = [
            s for s in candidates if self._flags[s] or not self._is_read_back(s, useful)
        ]
        scratch, follows = set(variables).difference(self.watched), self._followers(variables)
        self.fates: dict[Slot, list[Slot]] = {}
        """For all that may be state, the watched slots that can prove it scratch."""
        for slot in written:
            if scratch.isdisjoint(leaders := reachable([slot], follows.__getitem__)):
                self.fates[slot] = [leader for leader in leaders if leader in self.watched]
        self.arrays: set[tuple[Hashable, Path]] = {
            (function.parameters.index(holder) if isinstance(holder, Node) else holder, path)  # type: ignore[arg-type]
            for holder, path in self.overwritten
            if self.fates.get(holder) == [] or self._is_state_in_tuple((holder, path))  # type: ignore[arg-type]
        }

    def carries(self, scratch: set[Field]) -> bool:
        """An object is copied if it leads to scratch, or to an array whose strides matter."""
        nodes = self.influence.all_nodes
        reshaped = self.influence.sources(whole(n.args[0]) for n in nodes if n.op is RESHAPE)
        copied = {at[0] for at in self.overwritten if at not in self.arrays}
        copied |= {at[0] for at in numbers_in(self._slots, "f") if at in reshaped}
        below = slots_within(slot.owner for slot in self.fates)
        return any(slot in copied or slot in scratch for slot in below)

    def flag(self, slot: Slot) -> str:
        return f"scratch {self.watched.index(slot)}"

    @cached_property
    def _useful(self) -> set[Location]:
        return self.influence.slope_sources(self.influence.value())

    def _is_state_in_tuple(self, location: Location) -> bool:
        holder, path = location
        is_variable = kind_of(leaf_at(location)) == "f" and location in self._useful
        return isinstance(holder, Node) and len(path) > 1 and not is_variable

    def _floats_below(self, holder: Node | Slot) -> Iterator[Location]:
        below = slots_within([type_of(holder)])
        return numbers_in((slot for slot in below if not is_generator(slot.owner)), "f")

    def useful_reads(self, slot: Slot, useful: set[Location]) -> list[tuple[Graph, Apply]]:
        """Those that give a float which is `useful`, or an object whose type holds one."""
        return [
            (graph, node)
            for graph, node in self.reads[slot]
            if not useful.isdisjoint(numbers_in([node], "f"))
            or not self._useful.isdisjoint(self._floats_below(node))
        ]

    def _is_returned(self, slot: Slot) -> bool:
        return not set(self.influence.value()).isdisjoint(numbers_in([slot], "f"))

    def _is_variable(self, slot: Slot) -> bool:
        if is_generator(slot.owner) or self._is_cache(slot):
            return False
        return self._is_returned(slot) or bool(self.useful_reads(slot, self._useful))

    def _table_of(self, slot: Slot) -> Heap | None:
        """The dict whose values these are."""
        lists = (s for s in self._slots if s.name == "_values" and type_of(s) is slot.owner)
        return next((s.owner for s in lists if stand_in_for(s.owner.cls)), None)

    def _is_cache(self, slot: Slot) -> bool:
        """Whether it is a dict that grows, or a field that is filled once, with constants."""
        assignments = [node for _, node in self.assignments.get(slot, ())]
        if isinstance(slot.owner, List):
            fills = bool(self._table_of(slot)) and any(node.op is APPEND for node in assignments)
        else:
            fills = not {NONE, UNBOUND}.isdisjoint(type_of(slot).members)
            fills = fills or any(map(self.changes, self._skipping.flags(slot)))
        if not fills or slot in self._in_place or any(self._floats_below(slot)):
            return False
        influence, own = self.influence, list(numbers_in([slot], "f"))
        moved = influence.sources(own)
        computed = [
            source
            for at in influence.destinations(moved)
            for source in influence.stored.get(at, ())
        ]
        computed += [source for at in moved for source in influence.operands.get(at, ())]
        sources = influence.slope_sources(computed) | moved.difference(own)
        return sources.isdisjoint(numbers_in([*self._parameters, *self._slots], "f"))

    def _can_watch(self, slot: Slot) -> bool:
        if slot.owner in self._bare or self._is_returned(slot):
            return False
        # Kept, it would cut the next derivative off from the weights that it was computed from.
        if isinstance(getattr(slot.owner.cls, slot.name, None), cached_property):
            return False
        if self._skipping.is_memo(slot, self._table_of(slot)):
            return False
        accesses = *self.changes(slot), *self.useful_reads(slot, self._useful)
        return all(graph in self.direct for graph, _ in accesses)

    def _is_read_back(self, slot: Slot, useful: set[Location]) -> bool:
        """Whether every change proves it scratch, so that loops are spared the watching."""
        reads = [read for _, read in self.useful_reads(slot, useful)]
        changes = [change for _, change in self.changes(slot)]
        return bool(changes) and all(any(_leads_to(c, read) for read in reads) for c in changes)

    def changes(self, slot: Slot) -> list[tuple[Graph, Apply]]:
        """The assignments, and the reads of an array that is then written in place."""
        in_place = (
            (graph, node)
            for graph, node in self.reads[slot]
            if not self._targeted.isdisjoint(numbers_in([node]))
        )
        assignments = self.assignments.get(slot, [])
        if self._table_of(slot):  # it closes its gaps whenever it builds its index
            tidying = {graph for graph, node in assignments if _moves_within(node)}
            assignments = [(graph, node) for graph, node in assignments if graph not in tidying]
        return [*assignments, *in_place]

    def _followers(self, variables: Sequence[Slot]) -> defaultdict[Slot, list[Slot]]:
        """Each slot is scratch if one of these is, since apart they would make no sense."""
        follows: defaultdict[Slot, list[Slot]] = defaultdict(list)
        for slot in self._slots:
            below = slots_within([type_of(slot)])
            if slot in self.assignments:
                follows[slot] += below
            for internal in _internals(slot.owner) if stand_in_for(slot.owner.cls) else ():
                follows[internal] += below
        for variable in variables:
            for flag in self._flags[variable]:
                follows[flag].append(variable)
            # Such as the index into a stack, or the velocity that goes into a position.
            sources = self._indices_into(variable)
            if variable in self.watched:
                sources |= self.influence.slope_sources(numbers_in([variable], "f"))
            for slot in self._slots:
                kinds = "if" if slot in self.watched else "i"
                if not sources.isdisjoint(numbers_in([slot], kinds)):
                    follows[slot].append(variable)
        return follows

    def _indices_into(self, slot: Slot) -> set[Location]:
        arrays = self.influence.destinations(at for at in self.overwritten if at[0] == slot)
        indices = [
            index
            for node in self.influence.all_nodes
            if node.op.has(Role.INDEX) and (field_of(node) == slot or whole(node.args[0]) in arrays)
            for index in node.operands(Role.INDEX)
        ]
        return self.influence.sources_of_kind(map(whole, indices), "i")


def _moves_within(change: Apply) -> bool:
    """Whether a routine of the library copies an item to another place in its list."""
    item, position = change.args[-1], change.position
    is_item = isinstance(item, Apply) and field_of(item) == field_of(change) and item.op is GET_ITEM
    return is_item and bool(position and position.function == ROUTINE)


def _leads_to(change: Apply, read: Apply) -> bool:
    """Whether the same object is always read next, and in a list the same item."""
    assert read.graph
    if change is read and read.op is POP:
        return False
    if (
        read.op is GET_ITEM
        and change.op in (GET_ITEM, SET_ITEM)
        and change.args[1] is not read.args[1]
    ):
        return False
    node = ancestor_in(read.graph, change) if change.args[0] is read.args[0] else None
    while node and node is not read and not any(jumps_out(node)):
        node = node.next
    return node is read


def _bare_lists(types: Iterable[Type]) -> list[List]:
    """The lists that values of these types lead to through no object."""

    def held(type_: Type) -> list[List]:
        return [leaf for leaf in all_leaves(type_).values() if isinstance(leaf, List)]

    return reachable(held(Tuple(types)), lambda items: held(items.fields[ITEM]))


def _internals(container: Heap) -> Iterator[Slot]:
    yield from (Slot(container, name) for name in container.fields)
    yield from (Slot(items, ITEM) for items in _bare_lists(container.fields.values()))


def _watch(builder: Builder, writes: _Writes, plan: Plan) -> list[Node]:
    """Makes the function raise a slot's flag when it proves scratch. Gives the plan's fields.

    It does when that of one object, or one item of a list, is changed, and then read on the way to
    the value.
    """
    influence, memo, values = writes.influence, MemoTables(), dict[str, Node]()
    useful = influence.slope_sources(influence.value(), set(writes.watched))
    for slot in writes.watched:
        flag = writes.flag(slot)
        values[flag], values[flag + _CHANGED] = null(BOOL), memo.new(builder)
        plan.fields.update({name: value.type for name, value in values.items()})
        reads = writes.useful_reads(slot, useful)
        by_item = all(read.op is GET_ITEM for _, read in reads)
        changes = writes.changes(slot) if reads else []
        # What `pop` gives was there before it.
        early, late = (
            [c for c in changes if (c[1].op is POP) == is_pop] for is_pop in (False, True)
        )
        for accesses, is_read in ((early, False), (reads, True), (late, False)):
            for function, access in accesses:
                is_item = by_item and access.op in (GET_ITEM, SET_ITEM)
                _observe(memo, access, function.parameters[-1], flag, is_read, is_item)
    return list(values.values())


def _observe(
    memo: MemoTables, access: Apply, plan: Node, flag: str, is_read: bool, is_item: bool
) -> None:
    """Until the flag is raised, a change notes its place, and a read of such a place raises it."""
    b, owner = Builder.ahead_of(access), access.args[0]

    def is_noted(key: Node) -> Node:
        return b.apply(GREATER, memo.get(b, table, key), 0)

    with b.when(b.emit(INVERT, get(b, plan, flag))):
        table = get(b, plan, flag + _CHANGED)
        found = is_noted(place := place_in(b, *access.args[:2]) if is_item else owner)
        if is_read:
            assign(b, plan, b.emit(OR, found, is_noted(owner)) if is_item else found, flag)
        else:
            with b.when(b.emit(INVERT, found)):
                memo.put(b, table, place, constant(1))
