"""Whether a loop can tell the arguments of its coming calls without running its trips."""

from collections.abc import Iterator

from letrec.analysis.buffers import Buffers
from letrec.analysis.effects import Effects, is_read, place_read
from letrec.analysis.repetition import jumps_out
from letrec.batching.lanes.variation import only_looks
from letrec.ir.components import reachable
from letrec.ir.control import LOOP, RAISE, REPEAT
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import producer, subtree
from letrec.ir.types import Array, Scalar
from letrec.primitives.array import INDEX, written_arrays
from letrec.primitives.failure import CHECK
from letrec.primitives.scalar import Elementwise
from letrec.vectorize.items.limits import Unfit

_UNFORESEEN = "the loop cannot tell its next points ahead of time"


class CallSite:
    """A call in the body of a loop. The `course` decides its arguments, and whether it runs."""

    def __init__(self, call: Apply) -> None:
        body = call.graph
        assert body and body.owner and body.body.last
        self.call, self.body, self.loop, self.again = call, body, body.owner, body.body.last
        nodes = list(body.body)
        self.head, tail = nodes[: nodes.index(call)], nodes[nodes.index(call) + 1 : -1]
        self.may_end_unseen = any(any(jumps_out(node)) for node in tail)
        """Whether a trip may leave the loop after its call, where looking ahead cannot tell."""
        if [n for n in body.walk() if n.op is REPEAT and n.attr is self.loop] != [self.again]:
            raise Unfit(_UNFORESEEN, call)
        needed = {*reachable([*call.args, *filter(_may_stop, self.head)], self._inputs)}
        self.variables = [variable for variable in body.parameters if variable in needed]
        self.course = [node for node in nodes if node in needed]
        for node in self.course:
            is_quiet = all(only_looks(step) and step.op is not LOOP for step in subtree(node))
            # After the call, a read might rely on a check that needs the call's result.
            if not (is_quiet if node in self.head else isinstance(node.op, Elementwise)):
                raise Unfit(_UNFORESEEN, node)

        moving = set[Node](body.parameters)
        for node in self.head:
            if not moving.isdisjoint(self._inputs(node)):
                moving.update((node, *node.results))
        self.varying = [arg for arg in dict.fromkeys(call.args) if arg in moving]
        for arg in self.varying:
            is_row = isinstance(arg, Apply) and arg.op is INDEX and arg.attr == 0
            if isinstance(arg, Apply) and is_row and arg.args[0] not in moving:
                fits = isinstance(arg.type, Array) and arg.type.rank == 1 and arg.type.is_float
            else:
                fits = isinstance(arg.type, Scalar) and arg.type.is_float
            if not fits:
                raise Unfit("its arguments differ by more than floats or rows of a matrix", call)
        if not self.varying:
            raise Unfit("no argument is a point that changes", call)

    def _inputs(self, value: Node) -> Iterator[Node]:
        """What a value of the body is worked out from, in this trip or the one before."""
        if value.graph is not self.body:
            return
        if value in self.body.parameters:
            yield self.next_value(value)
        elif isinstance(value, Apply):
            leaving = set(jumps_out(value))
            for step in (step for step in subtree(value) if step not in leaving):
                yield from step.args[:1] if step.op is CHECK else step.args
        elif source := producer(value):
            yield source

    def next_value(self, variable: Node) -> Node:
        return self.again.args[self.body.parameters.index(variable)]  # type: ignore[arg-type]

    def require_no_interference(self, called: list[Graph], effects: Effects) -> None:
        """The trips must not write what looking ahead reads."""
        steps = [step for node in self.course for step in subtree(node)]
        steps += [node for function in called for node in function.walk()]
        read = {place_read(node.op, node.attr, node.args) for node in steps if is_read(node)}
        function = self.body
        while function.owner and function.owner.graph:
            function = function.owner.graph
        buffers = Buffers([function])
        seen = {buffers.base.get(arg) for node in (*steps, self.call) for arg in node.args}
        for node in self.body.walk():
            targets = written_arrays(node)
            is_private = all(
                buffers.is_initialized(t) and buffers.base[t] not in seen for t in targets
            )
            if not ((targets and is_private) or read.isdisjoint(effects.writes(node))):
                raise Unfit("the loop may change what the call reads", node)


def _may_stop(node: Apply) -> bool:
    return any(jumps_out(node)) or any(step.op in (CHECK, RAISE) for step in subtree(node))
