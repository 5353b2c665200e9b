"""What code for many items cannot do, and the reasons that `explain` gives."""

from collections.abc import Iterable
from functools import cached_property

from letrec.analysis.buffers import Buffers
from letrec.analysis.moves import (
    Location,
    leaves_in,
    slots_within,
    whole,
)
from letrec.analysis.repetition import jumps_out
from letrec.ir.components import reachable
from letrec.ir.control import CALL, IF, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Role
from letrec.ir.traversal import producer, subtree
from letrec.ir.types import Array, Scalar, Static, Vector
from letrec.primitives import array as a
from letrec.primitives.derivative import NEW_TAPE, PUSH, TAKE
from letrec.primitives.failure import CHECK
from letrec.primitives.foreign import FOREIGN, draws
from letrec.primitives.host import is_optional, turn_of
from letrec.primitives.kernel import UPDATE, Into
from letrec.primitives.mapping import OWN_ROW
from letrec.primitives.scalar import Elementwise
from letrec.vectorize.axis.rule_calls import takes_columns
from letrec.vectorize.items.variation import ALIKE, LOOKUPS, Variation, free_values, leaves_of

_WRITES = "it writes to what the items share"


class Unfit(Exception):
    """Why code stays as it is, and the position of the node at fault."""

    def __init__(self, reason: str, node: Apply | None) -> None:
        super().__init__(reason, node and node.position)

    def __str__(self) -> str:
        reason, position = self.args
        return f"{reason} (line {position.line})" if position else str(reason)


class FitVariation(Variation):
    """It raises `Unfit` unless the copies can be written."""

    def __init__(
        self, root: Graph, varying: Iterable[Location], counter: Node | None = None
    ) -> None:
        super().__init__(root, varying, counter)
        for node in self.nodes:
            self._require_fit(node)

    def _require_fit(self, node: Apply) -> None:
        op, is_single = node.op, self.runs_singly(node)
        if (turn := turn_of(node)) and not is_optional(node):
            raise Unfit("it waits for other code, or goes back to CPython", node)
        if draws(node):
            raise Unfit("it draws random numbers", node)
        if op is CALL and (is_single or not callee(node)):
            raise Unfit("each item would take its own way through a recursion", node)
        writes = Effect.WRITE in op.effect and op not in (CALL, FOREIGN) and not turn
        if writes and not (op.roles and all(map(self._is_own, self._targets(node)))):
            raise Unfit(_WRITES if op.roles else "it has an effect", node)
        if op.has(Role.LAYOUT) and self.nodes[node] in self.walks and self.varies(node.args[0]):
            raise Unfit("a recursion asks how the item's array lies in memory", node)
        values = (node, *node.results, *(() if is_single else node.args))
        if not self.is_inside_singly(node) and any(map(self._has_own_lanes, values)):
            raise Unfit("its numbers are in vector registers already", node)
        self._require_only_stores(node)
        if is_single:
            self._require_fit_singly(node)
        elif any(map(self.varies, node.operands(Role.EXTENT))):
            raise Unfit("the shape of an array depends on the item", node)
        elif node in self.deferred:
            return
        elif node in self._passing and op not in a.VIEWS:
            if any(map(self.varies, node.operands(Role.INDEX))):
                raise Unfit("each item changes its own place in a list", node)
            if Effect.ALLOCATE in op.effect or Effect.WRITE in op.effect:
                slots = leaves_of(slots_within(x.type for x in (node, *node.args)))
                if any(at in self._outer and at in self._varying for at in slots):
                    raise Unfit("an object of the item's meets one that the items share", node)
        elif not (op in ALIKE or op is IF or op in a.VIEWS or op is OWN_ROW):
            has_rule = isinstance(op, Elementwise) or op is FOREIGN or a.works_on_elements(node)
            has_rule |= takes_columns(node, self.changes_type)
            if not has_rule and any(map(self.changes_type, (node, *node.args))):
                raise Unfit("an operation has no form for many items", node)

    def _has_own_lanes(self, value: Node) -> bool:
        found = leaves_in([value])
        return any(isinstance(leaf, Vector) and self.varies_at(at) for at, leaf in found)

    def _require_only_stores(self, node: Apply) -> None:
        """The reverse of a loop that fills rows goes on to read them."""
        rows = [x for x in node.args if isinstance(x, Apply) and self._is_row(x)]
        if node.op is a.LOAD and self.is_own_row(node):
            raise Unfit(_WRITES, node)
        if rows and node.op not in a.VIEWS and node.op not in (a.EXTENT, a.STORE):
            is_store = node.op is UPDATE and Into(add=True) not in node.attr.sinks
            if not is_store or any(row in node.attr.split(node.args)[1] for row in rows):
                raise Unfit(_WRITES, node)

    def _require_fit_singly(self, node: Apply) -> None:
        if Effect.RAISE in node.op.effect and node.op is not CHECK:
            raise Unfit("an operation has no form for many items", node)
        if node not in self.singly or self.is_inside_singly(node):
            return
        if any(jumps_out(node)):
            raise Unfit("the items part ways for good", node)
        inside = set(subtree(node))
        for step in inside & self.nodes.keys():
            objects = [x for x in self._targets(step) if not isinstance(x.type, Array)]
            is_taped = step.op in (PUSH, TAKE) and step.args[0].is_call(NEW_TAPE)
            if is_taped and all(map(self.is_inside_singly, self._ends[step.attr])):
                self.own_tapes.update({step.args[0]} - inside)
            elif not self._is_made_in(inside, self.sources(map(whole, objects))):
                raise Unfit("the items part ways, and then write to a list or a tape", step)
        for value in free_values(node):
            if not isinstance(value.type, Array | Scalar) and self.changes_type(value):
                raise Unfit("the items part ways with objects of their own", node)
        if node in self._passing and not node.regions and node.op not in LOOKUPS:
            raise Unfit("a view at a place that depends on the item is kept", node)
        results = [x for x in (node, *node.results) if not isinstance(x.type, Static)]
        if not all(isinstance(result.type, Array | Scalar) for result in results):
            raise Unfit("the items part ways, and come back with objects", node)
        arrays = [result for result in results if isinstance(result.type, Array)]
        for array in arrays:
            if not self._may_copy(array, [x for x in arrays if x is not array], inside):
                raise Unfit("the items part ways, and come back with arrays that change", node)

    def _is_made_in(self, inside: set[Apply], sources: set[Location]) -> bool:
        made = (producer(x) for x, _ in sources if isinstance(x, Node))
        allocations = (x for x in made if x and Effect.ALLOCATE in x.op.effect)
        return self._outer.isdisjoint(sources) and all(x in inside for x in allocations)

    def _may_copy(self, array: Node, others: list[Node], inside: set[Apply]) -> bool:
        """Whether a copy can stand for an array that leaves the code which runs singly."""
        sources = self.sources([whole(array)])
        ends = map(whole, others)
        named = reachable(sources, lambda at: () if at[0] is array else self.onward.get(at, ()))
        popped = (producer(x) for x, _ in named if isinstance(x, Node) and x is not array)
        is_kept = any(x and x.op is TAKE and x not in inside for x in popped)
        if self._is_made_in(inside, sources) and not is_kept and set(named).isdisjoint(ends):
            return True
        targets = (x for node in self.nodes for x in self._targets(node))
        late = (x for x in targets if not self._is_filled_early(x))
        return sources.isdisjoint(self.sources(map(whole, late)))

    def _is_filled_early(self, target: Node) -> bool:
        buffers = self._buffers
        is_known = target in buffers.base and buffers.base[target] in buffers.writers
        return is_known and buffers.is_initialized(target)

    @cached_property
    def _buffers(self) -> Buffers:
        return Buffers(self.functions)
