"""The replay: the program as it was written, but with the results of tasks read from the arenas.

It makes the results and has the effects, in their order. What only tasks needed is dead code here,
so little is left of it: often just the sums of a loss.
"""

from letrec.batching.copying import Copier
from letrec.batching.ledger import Ledger, Task, dtype_of
from letrec.batching.rows import broadcast, read_row, window
from letrec.batching.segments import Segment, Segmentation
from letrec.ir.control import CALL, callee
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array
from letrec.primitives import idioms
from letrec.primitives.array import LOAD, VIEWS
from letrec.primitives.failure import CHECK
from letrec.primitives.scalar import CAST


class Replayer(Copier):
    def __init__(self, segmentation: Segmentation, ledger: Ledger) -> None:
        arenas = [Array(dtype, 1) for dtype in ledger.arenas]
        super().__init__(segmentation, ledger, "replay", [ledger.numbers, *arenas])
        self._passed_views: dict[Node, Node] = {}

    def operand(self, value: Node) -> Node:
        if isinstance(value, Apply) and value.op in VIEWS and self.staging.in_task(value):
            return self.w.emit(value.op, *map(self.operand, value.args), attr=value.attr)
        return self.values[value] if value.graph else value

    def step(self, node: Apply) -> None:
        if node in self.staging.late:
            self.copy(node, list(map(self.operand, node.args)))
        elif node.op is not CHECK:  # which the plan has passed
            args = [self._passed_views.get(arg) or self.operand(arg) for arg in node.args]
            if node.op is CALL and (target := callee(node)):
                args = [self.function(target).constant(), *args[1:], *self.extra]
            self.copy(node, args)

    def task(self, segment: Segment) -> None:
        if not segment.outputs:
            return
        w, (ledger, *arenas) = self.w, self.extra
        index = idioms.advance(w, ledger, 1, self.ledger.replayed(segment))
        task = Task.of(
            segment, read_row(w, idioms.get(w, ledger, self.ledger.tasks(segment)), index)
        )
        for value, place in zip(segment.outputs, task.outputs, strict=True):
            arena = arenas[list(self.ledger.arenas).index(dtype_of(value))]
            if place.shape:
                found = broadcast(w, place.shape, window(w, arena, place.offset, place.shape))
            else:
                found = w.emit(CAST, w.emit(LOAD, arena, place.offset), type=value.type)
            is_view = isinstance(value, Apply) and value.op in VIEWS
            (self._passed_views if is_view else self.values)[value] = found
