"""When each value is worked out: while planning, in a task, or in the replay.

A value is *known* while planning unless it depends on a product with shared weights. Then it is
*deferred* to a task. It is *late*, and left to the replay, if a task cannot compute it or if it
depends on something that must happen only once. Values only ever move later, so this settles.
"""

from collections.abc import Hashable, Iterable

from letrec.analysis.aliases import Aliases
from letrec.analysis.effects import SIZE, Effects
from letrec.analysis.moves import (
    Holder,
    Location,
    Move,
    Slot,
    all_leaves,
    moves,
    slots_within,
    type_of,
    whole,
)
from letrec.analysis.repetition import jumps_out
from letrec.analysis.type_properties import contents
from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.ir.components import reachable
from letrec.ir.control import BLOCK, CALL, IF, LOOP, RETURN, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Role
from letrec.ir.traversal import ancestor_in, named_graph, subtree
from letrec.ir.types import Array, Heap, List, Scalar, Type
from letrec.primitives import array, heap, scalar
from letrec.primitives.aggregate import HAS_TAG, RETAG
from letrec.primitives.array import written_arrays
from letrec.primitives.failure import CHECK
from letrec.primitives.sharing import VISIT

LABELS = (IF, LOOP, BLOCK)

_NOT_IN_TASKS = frozenset(
    {array.MATMUL_ADD, array.GATHER, array.SCATTER, array.RESTRIDE, array.PART, array.READ_ONLY}
    | {array.ARRANGE, array.ANEW}
    | {scalar.ADD_OVERFLOWS, scalar.SUBTRACT_OVERFLOWS, scalar.MULTIPLY_OVERFLOWS}
)
_TAGS = "tags"
_WHERE = Role.INDEX | Role.EXTENT


@dataclass(frozen=True)
class Reason:
    text: str
    position: Position | None = None


def computes(node: Apply) -> bool:
    """Whether it is arithmetic on numbers or arrays, which is all that a task can do."""
    return (
        isinstance(node.op, scalar.Elementwise)
        or array.works_on_elements(node)
        or node.op in array.VIEWS
    )


def split_operands(node: Apply) -> tuple[list[Node], list[Node]]:
    """The data that a node computes with, and the integers that say where: extents and indices."""
    return node.operands(~_WHERE), [n for n in node.operands(_WHERE) if isinstance(n.type, Scalar)]


def results_of(node: Apply) -> list[Node]:
    return [value for value in (node, *node.results) if all_leaves(value.type)]


class Staging:
    """`products` gives the matrix products to defer, each with the position of its weights."""

    def __init__(self, root: Graph, aliases: Aliases, products: dict[Apply, int]) -> None:
        self.root, self.aliases, self.buffers = root, aliases, aliases.buffers
        self.manager = Manager(root)
        self.late: dict[Hashable, Reason] = dict.fromkeys(
            aliases.unstable, Reason("it uses an array that the program writes to")
        )
        """Nodes and locations, the tags of holders and the sizes of lists, and why they are."""
        self.nodes: dict[Apply, Graph] = {}
        """The nodes that are not late, with their functions."""
        self._products = products
        self._effects = Effects(self.manager)
        self._deferred: set[Location] = set()
        self._outside = {slot.owner for slot in slots_within(p.type for p in root.parameters)}
        nodes = (node for function in aliases.functions for node in function.walk())
        self._made = {node.type for node in nodes if node.op in (heap.NEW_RECORD, heap.NEW_LIST)}

    def solve(self) -> None:
        count = -1
        while count < (count := len(self.late) + len(self._deferred)):
            self.nodes, self._functions = {}, [self.root]
            for function in self._functions:
                self._sweep(function, function)

    def is_deferred_at(self, location: Location) -> bool:
        return location in self._deferred and location not in self.late

    def is_deferred(self, value: Node) -> bool:
        """Whether a value that is itself a number or an array is."""
        return self.is_deferred_at(whole(value))

    def is_known(self, value: Node) -> bool:
        return whole(value) not in self._deferred and whole(value) not in self.late

    def in_task(self, node: Apply) -> bool:
        values = (node, *node.results, *written_arrays(node))
        return node not in self.late and computes(node) and any(map(self.is_deferred, values))

    def weights(self, node: Apply) -> Node | None:
        """The weights of a product that can be batched."""
        if node not in self._products or node in self.late:
            return None
        matrix = node.args[self._products[node]]
        return None if self.is_deferred(matrix) else matrix

    def why_left_out(self, node: Apply) -> Reason | None:
        """Why a node is late, or is only reached through calls that are."""
        if node in self.nodes or node in self.late:
            return self.late.get(node)
        home = self.manager.function_of(node)
        assert home
        calls = (
            call
            for f in reachable([home], self.manager.graphs_using)
            for call, _ in self.manager.graph_users(f)
        )
        return next(
            (self.late[call] for call in calls if call.op is CALL and call in self.late), None
        )

    def postpone(self, node: Apply, reason: Reason) -> None:
        """Leave a node to the replay, and with it all whose running depends on its course."""
        function = self.manager.function_of(node)
        assert function
        while jump := next(jumps_out(node), None):
            if jump.op is RETURN:
                self._mark([function], reason)
                rest = ancestor_in(function, node)
                while rest:
                    self._postpone_whole(rest, reason)
                    rest = rest.next
                return
            node = jump.attr
        self._postpone_whole(node, reason)

    def _postpone_whole(self, node: Apply, reason: Reason) -> None:
        for step in subtree(node):
            self.late.setdefault(step, reason)
            self._mark(
                [step, *step.results, *filter(None, self._bases(written_arrays(step)))], reason
            )
            for place in self._effects.writes(step):
                if isinstance(place, tuple) and isinstance(owner := place[0], Heap):
                    if place[1] == SIZE and isinstance(owner, List):
                        self.late.setdefault((owner, SIZE), reason)
                    elif place[1] in owner.fields:
                        self._mark([Slot(owner, place[1])], reason)

    def _bases(self, arrays: Iterable[Node]) -> list[Node | None]:
        return [self.buffers.base.get(value) for value in arrays]

    def _mark(self, holders: Iterable[Holder], reason: Reason) -> None:
        for holder in holders:
            for path in (*all_leaves(type_of(holder)), _TAGS):
                self.late.setdefault((holder, path), reason)

    def _sweep(self, graph: Graph, function: Graph) -> None:
        for node in graph.body:
            if node not in self.late and (reason := self._objection(node, function)):
                self.postpone(node, reason)
            if node in self.late:
                self._watch_reads(node)
                continue
            self.nodes[node] = function
            for move in moves(node, function) or ():
                self._move(move, node)
            if computes(node):
                self._defer(node)
            elif node.op is CALL and (target := callee(node)) not in self._functions:
                assert target
                self._functions.append(target)
            elif node.op in LABELS:
                for region in node.regions:
                    self._sweep(region, function)

    def _watch_reads(self, node: Apply) -> None:
        """The replay sees only the last contents of an array that tasks write."""
        for step in subtree(node):
            for arg in step.args:
                if self.is_deferred(arg) and self.buffers.is_written_after(arg, step):
                    self._mark([self.buffers.base[arg]], self.late[node])

    def _why_late(self, values: Iterable[Node]) -> Reason | None:
        locations = ((value, path) for value in values for path in all_leaves(value.type))
        return next(filter(None, map(self.late.get, locations)), None)

    def _why_unknown(self, values: list[Node], node: Apply, what: str) -> Reason | None:
        if any(
            (value, path) in self._deferred for value in values for path in all_leaves(value.type)
        ):
            return self._why_late(values) or Reason(
                f"{what} needs a product's value", node.position
            )
        return self._why_late(values)

    def _objection(self, node: Apply, function: Graph) -> Reason | None:
        op, args = node.op, node.args
        if computes(node):
            return self._objection_to_arithmetic(node)
        if op is IF:
            return self._why_unknown(args, node, "a branch")
        if op is array.EXTENT:
            return self._why_late(args)
        if op is RETAG or op is HAS_TAG:
            return self.late.get((args[0], _TAGS))
        if op is heap.ADDRESS and args[0].type in self._made:
            # The plan's objects are not the replay's, and a set is in the order of their addresses.
            return Reason("it needs the identity of a new object", node.position)
        if op is VISIT:
            return self._why_unknown(args, node, "an index")
        if heap.field_of(node):
            owner = args[0].type
            if op.effect & Effect.WRITE and owner in self._outside:
                return Reason("a write can be seen from outside", node.position)
            address = node.operands(~Role.KEPT)
            return self._why_unknown(address, node, "an index") or self.late.get((owner, SIZE))
        if op.terminates or moves(node, function) is not None:
            return None
        acts = op.effect & (Effect.WRITE | Effect.RAISE) and op is not CHECK
        if acts or any(map(named_graph, args)):
            return Reason(f"`{op}` must happen in its turn", node.position)
        what = (
            "a check"
            if op is CHECK
            else "a choice of view or copy"
            if op.has(Role.LAYOUT) and op is not heap.ADDRESS
            else f"`{op}`"
        )
        return self._why_unknown(args, node, what)

    def _objection_to_arithmetic(self, node: Apply) -> Reason | None:
        data, places = split_operands(node)
        values = [*data, *results_of(node)]
        if reason := self._why_unknown(places, node, "an index") or self._why_late(values):
            return reason
        if not any(map(self.is_deferred, values)):
            return None
        if any(map(_is_integer_power, subtree(node))):
            return Reason("it must wait for the check of its exponent", node.position)
        arrays = [value.type for value in values if isinstance(value.type, Array)]
        if node.op in _NOT_IN_TASKS or any(a.is_complex or not a.rank for a in arrays):
            return Reason("an operation on its result has no batched form", node.position)
        return None

    def _defer(self, node: Apply) -> None:
        data, results = split_operands(node)[0], results_of(node)
        if node in self._products or any(map(self.is_deferred, (*data, *results))):
            self._deferred.update(map(whole, results))
            # A task runs after the plan, so it would see what the plan goes on to write.
            changing = (value for value in data if self.buffers.is_written_after(value, node))
            self._deferred.update(whole(base) for base in self._bases(changing) if base)

    def _move(self, move: Move, node: Apply) -> None:
        source, receiver = move.source, move.receiver
        reason = self.late.get((source, _TAGS))
        if reason and any(len(part.members) > 1 for part in _nested(type_of(source))):
            self.late.setdefault((receiver, _TAGS), reason)
        for taken, put, leaf in move.paths():
            if reason := self.late.get((source, taken)):
                self.late.setdefault((receiver, put), reason)
            elif (source, taken) in self._deferred:
                self._deferred.add((receiver, put))
                if isinstance(receiver, Slot) and receiver.owner in self._outside:
                    text = f"its result is kept in a {receiver.owner}, as arguments are"
                    self.late.setdefault((receiver, put), Reason(text, node.position))
                elif isinstance(leaf, Scalar) and not leaf.is_float:
                    text = "a flag or an integer that depends on a product is passed on"
                    self.late.setdefault((receiver, put), Reason(text, node.position))


def _is_integer_power(node: Apply) -> bool:
    return node.op is scalar.POWER and isinstance(node.type, Scalar) and not node.type.is_float


def _nested(type_: Type) -> list[Type]:
    """A type, and all that it holds by value."""
    return reachable([type_], lambda part: () if isinstance(part, Heap) else contents(part))
