"""The values of the forward sweep that the reverse sweep reads.

Nothing is saved until the reverse sweep asks for it. A value is pushed once, at the end of the
region that defines it or ahead of a call there, and popped at the same place in the reverse. So
what a loop does not change is saved outside it. What is cheaper to work out again is not saved.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import field

from letrec.analysis.moves import Slot, accessed_slot
from letrec.analysis.repetition import is_in_loop
from letrec.autodiff.leaves import is_float, leaves
from letrec.autodiff.reverse.recomputation import fewest_to_save, is_quick
from letrec.autodiff.single_exit import endings
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.types import NONE, Scalar
from letrec.primitives.aggregate import HAS_TAG, IS_NULL, RETAG, TUPLE_GET
from letrec.primitives.array import EXTENT, STRIDE, VIEWS
from letrec.primitives.derivative import PUSH, TAKE, Channel
from letrec.primitives.heap import GET_FIELD, GET_ITEM, LENGTH, is_volatile
from letrec.primitives.lanes import ANY_LANE, LOAD_LANES, RAMP, SPLAT
from letrec.primitives.scalar import ADD, MULTIPLY, NEGATIVE, SUBTRACT, Elementwise

_LOOKAHEAD = 4
"""How many steps deep a value is worked out again, rather than saved."""
_WORTH_A_PUSH = 3
_QUICK = frozenset(
    (*VIEWS, EXTENT, STRIDE, IS_NULL, SPLAT, RAMP, ANY_LANE, TUPLE_GET, RETAG, HAS_TAG)
) | {ADD, SUBTRACT, MULTIPLY, NEGATIVE}


def _is_invariant(value: Node, region: Graph | None) -> bool:
    """Whether `value` is a constant, or is defined outside a loop that holds `region`."""
    while region and region.owner and region is not value.graph:
        if region.owner.op is LOOP:
            return True
        region = region.owner.graph
    return value.graph is None


@dataclass
class _Frame:
    """A region whose reverse is being built."""

    reverse: Graph
    take: Apply
    saved: list[Node] = field(default_factory=list)
    calls: list[tuple[Apply, Apply, int]] = field(default_factory=list)
    """Each node that calls, the last node of its reverse, and how much was saved by then."""


class Residuals:
    """Restores values of one function's forward sweep in the graph that `builder` is writing.

    The `stable` loads give the same number there.
    """

    def __init__(
        self, builder: Builder, tapes: tuple[Node, Node], assigned: set[Slot], stable: set[Apply]
    ) -> None:
        self._builder = builder
        self._forward_tape, self._reverse_tape = tapes
        self._assigned, self._stable = assigned, stable
        self._frames: dict[Graph, _Frame] = {}
        self.restored: dict[Node, Node] = {}
        self.recipes: dict[Node, Callable[[Builder], Node]] = {}
        """How to work out certain values, such as a loop's index, in the reverse sweep."""
        self.deferred: dict[Node, None] = {}
        """Nodes that only the reverse sweep runs: the shadows of local arrays."""

    @contextmanager
    def region(self, forward: Graph) -> Iterator[None]:
        """Within this block the builder's graph is the reverse of `forward`."""
        reverse, channel = self._builder.graph, Channel()
        take = Apply(TAKE, [self._reverse_tape], channel, NONE, forward.position)
        frame = self._frames[forward] = _Frame(reverse, take)
        yield
        if frame.saved and forward.body.first and is_in_loop(forward.body.first):
            self._save_less(forward, frame)
        elif frame.calls:
            self._save_ahead_of_calls(forward, frame)
        del self._frames[forward]
        if frame.saved:
            reverse.body.insert(take, reverse.body.first)
            for jump in endings(forward):
                builder = Builder.ahead_of(jump)
                builder.emit(PUSH, self._forward_tape, *frame.saved, attr=channel)

    def note_call(self, node: Apply) -> None:
        """Follows the reverse of a call, or of a branch that holds one."""
        assert node.graph
        frame = self._frames[node.graph]
        assert frame.reverse.body.last
        frame.calls.append((node, frame.reverse.body.last, len(frame.saved)))

    def _save_ahead_of_calls(self, forward: Graph, frame: _Frame) -> None:
        """What waited for the end of its region would be spilled across a call, in both sweeps."""
        defined, nodes = set[Node](forward.parameters), iter(list(forward.body))
        for call, last, count in reversed(frame.calls):
            while (node := next(nodes)) is not call:
                defined.update([node], node.results)
            pairs = list(zip(frame.saved[count:], frame.take.results[count:], strict=True))
            early = {value: result for value, result in pairs if value in defined}
            defined.update([call], call.results)
            if len(early) < _WORTH_A_PUSH:
                continue
            take = Apply(TAKE, [self._reverse_tape], Channel(), NONE, call.position)
            frame.reverse.body.insert(take, last.next)
            builder = Builder(forward, call, call.position)
            builder.emit(PUSH, self._forward_tape, *early, attr=take.attr)
            take.results = list(early.values())
            for result in take.results:
                result.source = take
            frame.saved[count:] = [value for value, _ in pairs if value not in early]
            late = [result for value, result in pairs if value not in early]
            frame.take.results = [*frame.take.results[:count], *late]

    def _save_less(self, forward: Graph, frame: _Frame) -> None:
        """Only now is it known which values are needed, and so whether fewer would give them."""

        def is_free(value: Node) -> bool:
            source = value.args[0] if isinstance(value, Apply) and value.op is SPLAT else value
            is_outer = source.graph is not forward and source in self.restored
            return is_outer or _is_invariant(source, forward)

        def operands(value: Node) -> list[Node] | None:
            is_own = isinstance(value, Apply) and value.graph is forward and is_float(value.type)
            if isinstance(value, Apply) and is_own and is_quick(value):
                return [arg for arg in value.args if not is_free(arg)]
            return None

        if (cut := fewest_to_save(frame.saved, operands)) is None:
            return
        old = dict(zip(frame.saved, frame.take.results, strict=True))
        frame.saved, frame.take.results = [x for x in cut if x.graph is forward], []
        new: dict[Node, Node] = {x: frame.take.add_result(x.type, x.name) for x in frame.saved}
        builder = Builder(frame.reverse, frame.reverse.body.first)

        def again(value: Node) -> Node:
            if value.graph is not forward:
                return self.restore(value)
            if value not in new:
                assert isinstance(value, Apply)
                args, builder.position = list(map(again, value.args)), value.position
                new[value] = builder.emit(value.op, *args, attr=value.attr, type=value.type)
            return new[value]

        replaced: dict[Node, Node] = {result: again(value) for value, result in old.items()}
        for node in frame.reverse.walk():
            node.args = [replaced.get(arg, arg) for arg in node.args]

    def is_in_scope(self, value: Node) -> bool:
        return value.graph is None or value.graph in self._frames

    def restore(self, value: Node) -> Node:
        if value.graph is None:
            return value
        if value not in self.restored:
            self.restored[value] = self._obtain(value, self._frames[value.graph])
        return self.restored[value]

    def _obtain(self, value: Node, frame: _Frame) -> Node:
        # From inside a nested construct, the value goes ahead of that construct.
        nested = self._builder.graph is not frame.reverse
        before = frame.reverse.body.last if nested else None
        builder = Builder(frame.reverse, before, self._builder.position)
        if value in self.recipes:
            return self.recipes[value](builder)
        if isinstance(value, Apply) and self._is_recomputed(value):
            args = map(self.restore, value.args)
            return builder.emit(value.op, *args, attr=value.attr, type=value.type)
        frame.saved.append(value)
        return frame.take.add_result(value.type, value.name)

    def _is_recomputed(self, node: Apply) -> bool:
        if node in self.deferred or node.op in (*VIEWS, SPLAT, RAMP):
            return True
        if not self._is_cheap(node):
            return False
        # A vector is far larger than its indices, which its shadow most often needs anyway.
        if node.op is LOAD_LANES:
            return True
        # One object stands for all the references in it, and one index for its neighbours.
        if node.op is GET_FIELD and not isinstance(node.type, Scalar) and leaves(node.type):
            return True
        is_offset = node.op in (ADD, SUBTRACT) and Constant in map(type, node.args)
        if is_offset and not is_float(node.type):
            return True
        return all(self._is_at_hand(arg, node.graph, _LOOKAHEAD) for arg in node.args)

    def _is_cheap(self, node: Apply) -> bool:
        """Whether the node is quick, and gives the same value whenever it runs."""
        if node.op in _QUICK or node in self._stable:
            return True
        if isinstance(node.op, Elementwise):
            return not any(is_float(value.type) for value in (node, *node.args))
        if node.op in (GET_FIELD, GET_ITEM, LENGTH):
            return accessed_slot(node) not in self._assigned and not is_volatile(node)
        return False

    def _is_at_hand(self, value: Node, region: Graph | None, depth: int) -> bool:
        """Whether restoring `value` saves nothing more each time that `region` runs."""
        if value in self.restored or value in self.recipes or _is_invariant(value, region):
            return True
        if not (depth and isinstance(value, Apply) and self._is_cheap(value)):
            return False
        return all(self._is_at_hand(arg, region, depth - 1) for arg in value.args)
