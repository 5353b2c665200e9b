"""Which values differ between items, and which code has to run for one item at a time.

The items may write only to what they have made themselves, and to their own rows of the results.
An array that any of them writes something of its own to varies from its allocation on.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from letrec.analysis.effects import is_read
from letrec.analysis.flow_graph import FlowGraph
from letrec.analysis.loops import CountedLoop
from letrec.analysis.moves import (
    Holder,
    Location,
    Move,
    all_leaves,
    type_of,
    whole,
    with_slots,
)
from letrec.analysis.repetition import doomed, is_in_loop, jumps_out
from letrec.ir.components import reachable
from letrec.ir.control import CALL, IF, LOOP, RETURN, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Role
from letrec.ir.traversal import functions, producer, subtree
from letrec.ir.types import Array, Scalar, Static, Tuple, Type
from letrec.primitives import array as a
from letrec.primitives import heap
from letrec.primitives.aggregate import HAS_TAG, RETAG, TUPLE_GET
from letrec.primitives.derivative import PUSH, TAKE, Channel
from letrec.primitives.failure import CHECK
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.host import is_optional, turn_of
from letrec.primitives.kernel import KERNEL, UPDATE, outputs_of
from letrec.primitives.mapping import OWN_ROW
from letrec.primitives.scalar import ADD
from letrec.vectorize.axis import QUESTIONS
from letrec.vectorize.axis.kernels import computed_from
from letrec.vectorize.axis.solves import right_hand_side

OVERLAP_TESTS = frozenset({a.OVERLAPS, a.CLASHES})
ALIKE = QUESTIONS | OVERLAP_TESTS | {CHECK, HAS_TAG, heap.LENGTH, heap.SAME_OBJECT}
"""Their values do not vary, whatever their operands hold."""
LOOKUPS = frozenset({heap.GET_ITEM, heap.GET_FIELD, TUPLE_GET, RETAG})


def leaves_of(holders: Iterable[Holder]) -> list[Location]:
    return [(holder, path) for holder in holders for path in all_leaves(type_of(holder))]


def free_values(node: Apply) -> list[Node]:
    """What a node and its regions read from the code around them."""
    steps = list(subtree(node))
    own = {*steps, *(x for step in steps for x in step.results)}
    own.update(x for step in steps for region in step.regions for x in region.parameters)
    return list(dict.fromkeys(x for step in steps for x in step.args if x not in own))


def _only_looks(node: Apply) -> bool:
    """Whether the node itself leaves no trace, if it does not raise."""
    if turn_of(node):
        return is_optional(node)
    return not node.op.effect or is_read(node) or node.op in (CHECK, CALL)


def number_in(type_: Type) -> Type | None:
    """A scalar itself. Of a union, its one member that is a float, or numbers with a float."""

    def has_float(member: Type) -> bool:
        items = member.items if isinstance(member, Tuple) else (member,)
        scalars = [item for item in items if isinstance(item, Scalar)]
        return len(scalars) == len(items) and any(scalar.is_float for scalar in scalars)

    found = [type_] if isinstance(type_, Scalar) else list(filter(has_float, type_.members))
    return found[0] if len(found) == 1 else None


def _numbers_of(function: Graph) -> list[Location]:
    number = number_in(function.result_type)
    return [(function, path) for path in all_leaves(number)] if number else []


class Variation(FlowGraph):
    """What `root` runs, when what is at the `varying` places differs. A `counter` rises by one."""

    def __init__(
        self, root: Graph, varying: Iterable[Location], counter: Node | None = None
    ) -> None:
        super().__init__(lambda leaf: True)
        self.root, self._counter, self.nodes = root, counter, dict[Apply, Graph]()
        self.doomed: set[Apply] = set()
        """The items give up before these, which may therefore do anything."""
        self.singly: set[Apply] = set()
        """These run for one item at a time, with all that is in their regions."""
        self.deferred: set[Node] = set()
        """Views and objects at a place that varies. A user runs singly, and finds its own."""
        self.own_tapes: set[Node] = set()
        """Beside these each item has a tape of its own, for the code that runs singly."""
        self._ends: defaultdict[Channel, list[Apply]] = defaultdict(list)
        self.users: defaultdict[Holder, list[Apply]] = defaultdict(list)
        self._passing: set[Apply] = set()
        self._outer = set(leaves_of(with_slots(root.parameters)))
        self.functions = reachable([root], self._add)
        self._varying: set[Location] = set()
        self._mark(varying)
        size = -1
        while size < (size := len(self._varying) + len(self.singly) + len(self.deferred)):
            for node in self.nodes:
                if not self.is_inside_singly(node):
                    self._visit(node)

    def varies(self, holder: Holder) -> bool:
        return not self._varying.isdisjoint(leaves_of([holder]))

    def varies_at(self, location: Location) -> bool:
        return location in self._varying

    def changes_type(self, holder: Holder) -> bool:
        return any(map(self.varies, with_slots([holder])))

    def is_linear(self, value: Node) -> bool:
        """Whether it is an integer that rises by one from each item to the next."""
        if not (isinstance(value, Apply) and value.op in (ADD, OWN_ROW)):
            return value is self._counter
        moving = list(filter(self.varies, value.args))
        return len(moving) == 1 and self.is_linear(moving[0])

    def is_inside_singly(self, node: Apply) -> bool:
        owner = node.graph.owner if node.graph else None
        return owner is not None and (owner in self.singly or self.is_inside_singly(owner))

    def runs_singly(self, node: Apply) -> bool:
        return node in self.singly or self.is_inside_singly(node)

    def is_own_at(self, origins: Iterable[Location]) -> bool:
        """Whether none of these is older than the item."""
        return self._outer.isdisjoint(origins)

    def divides(self, node: Apply) -> bool:
        """Whether it is a branch that items may leave by different ways."""
        is_varied = node.op is IF and self.varies(node.args[0])
        return is_varied and self.doomed.isdisjoint(arm.body.first for arm in node.regions)

    @cached_property
    def walks(self) -> set[Graph]:
        """The functions that only read, and compute with numbers. Not the root."""
        others = {self.root, *(f for node, f in self.nodes.items() if not _only_looks(node))}
        return {f for f in self.functions if others.isdisjoint(functions(f))}

    def splits(self, node: Apply) -> bool:
        """Whether the items divide at it, and each side goes on alone to the end of its walk."""
        if not (self.divides(node) and (function := self.nodes.get(node)) in self.walks):
            return False
        return bool(function and _numbers_of(function)) and not is_in_loop(node)

    def is_given(self, value: Node) -> bool:
        """Whether it is a parameter of the root, or a field of one."""
        while isinstance(value, Apply) and value.op in LOOKUPS:
            value = value.args[0]
        return value in self.root.parameters

    def may_spin(self, loop: Apply) -> bool:
        """Whether a loop that runs singly may take any time, in an item that should never begin."""

        def is_modest(bound: Node) -> bool:
            source = producer(bound)
            if source and source.op in (a.EXTENT, heap.LENGTH):
                return True
            inside = bound.graph and bound.graph.body.first
            return not (self.varies(bound) or (inside and self.is_inside_singly(inside)))

        counted = CountedLoop.of(loop)
        return not (counted and is_modest(counted.start) and is_modest(counted.limit))

    def is_own_row(self, node: Apply) -> bool:
        """Whether a view or a store reaches the item's own row of a result."""
        view: Node = node
        while isinstance(view, Apply) and (view.op in a.VIEWS or (view is node and node.args)):
            for index in view.operands(Role.INDEX):
                if index.is_call(OWN_ROW) and self.is_linear(index):
                    return True
            view = view.args[0]
        return False

    def popped(self, push: Apply) -> list[Node]:
        """The values that come of those which are pushed."""
        pop = next((end for end in self._ends[push.attr] if end.op is TAKE), None)
        return [*pop.results] if pop else push.args[1:]

    def is_asked_for_layout(self, array: Node) -> bool:
        """Whether the program could tell the array from a copy, other than by writing."""
        for holder, _ in self.destinations([whole(array)]):
            for user in self.users[holder]:
                asks = user.op.has(Role.LAYOUT) and user.op not in (a.CAN_RESHAPE, a.CLASHES)
                if user.op is FOREIGN or (asks and not isinstance(user.attr, str)):
                    return True
        return False

    def _add(self, function: Graph) -> Iterator[Graph]:
        """Notes the nodes of a function, and gives those that it calls."""
        self.doomed |= doomed(function, lambda jump: False)
        for node in function.walk():
            owner = node.graph.owner if node.graph else None
            if node in self.doomed or (owner and owner.op in (KERNEL, UPDATE)):
                continue
            self.nodes[node] = function
            for arg in node.args:
                self.users[arg].append(node)
            if node.op is CALL and (target := callee(node)):
                yield target
            if self.follow(node, function):
                self._passing.add(node)
            elif node.op is PUSH or node.op is TAKE:
                self._passing.add(node)
                self._ends[node.attr].append(node)
                for other in self._ends[node.attr]:
                    if other.op is not node.op:
                        push, pop = (other, node) if node.op is TAKE else (node, other)
                        self.move(map(Move, push.args[1:], pop.results))
            elif not node.op.extent and not isinstance(node.type, Scalar | Static):
                is_new = node.op.effect is Effect.ALLOCATE and not node.args
                self._outer.update(() if is_new else leaves_of(with_slots([node])))

    def _mark(self, locations: Iterable[Location]) -> None:
        def onward(location: Location) -> list[Location]:
            return [at for at in self.onward.get(location, ()) if at not in self._varying]

        self._varying.update(reachable((x for x in locations if x not in self._varying), onward))

    def _targets(self, node: Apply) -> list[Node]:
        """What a node may write to, but for its own rows of the results."""
        if node.op is FOREIGN:  # it writes only to arrays that were just made
            arrays = [arg for arg in node.args if isinstance(arg.type, Array)]
            return [array for array in arrays if self._is_own(array)]
        written = node.operands(Role.WRITTEN)
        if node.op is a.STORE and self.is_own_row(node):
            return []
        return [x for x in written if not (isinstance(x, Apply) and self._is_row(x))]

    def _is_row(self, view: Apply) -> bool:
        return view.op in a.VIEWS and self.is_own_row(view)

    def _is_own(self, value: Node) -> bool:
        return self._outer.isdisjoint(self.sources([whole(value)]))

    def _write(self, targets: Iterable[Node]) -> None:
        self._mark(self.sources(whole(x) for x in targets if isinstance(x.type, Array)))

    def _visit(self, node: Apply) -> None:
        op = node.op
        if node in self.singly:
            steps = (step for step in subtree(node) if step in self.nodes)
            self._write(target for step in steps for target in self._targets(step))
            self._mark(leaves_of([node, *node.results]))
        elif self._needs_own(node):
            is_object = op in LOOKUPS and not isinstance(node.type, Array | Scalar)
            is_deferred = op in a.VIEWS or (is_object and self.is_given(node))
            (self.deferred if is_deferred else self.singly).add(node)
        elif op is IF or op is LOOP:
            self._visit_label(node)
        elif op in a.VIEWS:
            self._visit_view(node)
        elif op is KERNEL or op is UPDATE:
            self._visit_kernel(node)
        elif node not in self._passing and op not in ALIKE and any(map(self.varies, node.args)):
            if op is FOREIGN and (side := right_hand_side(node, self.varies)):
                self._write([side])
            else:
                self._write(self._targets(node))
                self._mark(leaves_of([node]))

    def _needs_own(self, node: Apply) -> bool:
        """Whether it uses a view or an object that each item finds for itself."""
        if node.op is heap.GET_ITEM and self.varies(node.args[1]):
            return True
        found = self.deferred.intersection(node.args)
        return any(node.op not in ALIKE or not isinstance(x.type, Array) for x in found)

    def _visit_label(self, node: Apply) -> None:
        if self.splits(node):
            self._mark(_numbers_of(self.nodes[node]))
        elif self.divides(node):
            while (jump := next(jumps_out(node), None)) and jump.op is not RETURN:
                node = jump.attr
            self.singly.add(node)
        elif node in self._scalar_loops and any(map(self.varies, free_values(node))):
            self.singly.add(node)

    @cached_property
    def _scalar_loops(self) -> set[Apply]:
        """Registers serve these better than a kernel for each step would."""

        def is_scalar(step: Apply) -> bool:
            is_light = step.op in (a.LOAD, a.STORE, CHECK) or step.op.effect is Effect.NONE
            return is_light or step in self.doomed

        loops = (node for node in self.nodes if node.op is LOOP and not any(jumps_out(node)))
        return {loop for loop in loops if all(map(is_scalar, subtree(loop)))}

    def _visit_view(self, view: Apply) -> None:
        if not (moving := list(filter(self.varies, view.operands(Role.INDEX)))):
            return
        self._mark([whole(view)])
        if view.op is a.INDEX and self.is_linear(moving[0]) and not self.varies(view.args[0]):
            return
        assert isinstance(view.type, Array)
        is_large = view.type.rank > 1 and not any(map(self._passes_on, self.users[view]))
        is_written = not self._written.isdisjoint(self.sources([whole(view)]))
        if is_large or is_written or self.is_asked_for_layout(view):
            self.deferred.add(view)

    def _passes_on(self, user: Apply) -> bool:
        if user.op in a.VIEWS:
            return any(map(self._passes_on, self.users[user]))
        return user in self._passing

    @cached_property
    def _written(self) -> set[Location]:
        return self.sources(whole(x) for node in self.nodes for x in self._targets(node))

    def _visit_kernel(self, node: Apply) -> None:
        (body,), inputs = node.regions, node.attr.split(node.args)[1]
        assert body.terminator
        pairs = zip(body.parameters, inputs, strict=True)
        varying = computed_from(node, (x for x, given in pairs if self.varies(given)))
        targets = self._targets(node)
        for value, output in zip(body.terminator.args, outputs_of(node), strict=True):
            if output in node.results:
                self._mark([whole(output)] if value in varying else ())
            elif output in targets and (value in varying or self.varies(output)):
                self._write([output])
