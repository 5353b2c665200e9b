"""Writing the serial phase of a strip."""

from collections.abc import Callable, Sequence

from letrec.ir.builder import Builder
from letrec.ir.cloning import Cloner
from letrec.ir.control import BRIEF, EXIT, IF, REPEAT, UNREACHABLE
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import subtree
from letrec.ir.types import NONE
from letrec.primitives import scalar as op
from letrec.primitives.failure import CHECK
from letrec.primitives.host import turn_of
from letrec.vectorize.buffers import LaneBuffers
from letrec.vectorize.leaves import leaf_types, put_together
from letrec.vectorize.phases import Phases


class SerialPhase:
    """A loop over the lanes. Given `give_up`, it does that where it would raise or leave."""

    def __init__(
        self,
        phases: Phases,
        builder: Builder,
        buffers: LaneBuffers,
        give_up: Callable[[], None] | None,
    ) -> None:
        self._phases, self._body = phases, phases.body
        self._b, self._buffers, self._give_up = builder, buffers, give_up
        self._cloner = Cloner()

    def write(self, first: Sequence[Node], place: int, skipped: Node, count: Node) -> list[Node]:
        """Gives the loop's variables after the strip."""
        b, body = self._b, self._body
        end = b.emit(op.ADD, first[place], count)
        origin = b.emit(op.SUBTRACT, first[place], skipped)
        with b.loop(first) as self._loop:
            self._loop.attr = BRIEF
            variables = list(b.graph.parameters)
            more = b.emit(op.LESS, variables[place], end)
            b.branch(more, tuple, lambda: b.exit(self._loop, variables))
            self._lane = b.emit(op.SUBTRACT, variables[place], origin)
            self._cloner.values.update(zip(body.graph.parameters, variables, strict=True))
            self._copy(body.graph)
        return list(self._loop.results)

    def _copy(self, graph: Graph) -> None:
        b, phases, values = self._b, self._phases, self._cloner.values
        for node in self._body.nodes_of(graph):
            b.position = node.position
            if node in phases.serial:
                self._copy_whole(node)
            elif node in self._body.doomed or node.op is UNREACHABLE:
                b.emit(UNREACHABLE)
            elif node not in phases.kept:
                pass
            elif node.op is EXIT:
                pairs = zip(node.args, node.attr.results, strict=True)
                args = [values.get(x, x) for x, to in pairs if to in phases.kept]
                b.emit(EXIT, *args, attr=values[node.attr])
            elif node.regions:
                self._share(node)
            else:
                self._copy_whole(node)
            if b.graph.terminator:
                return
            for value in filter(phases.handed.__contains__, (node, *node.results)):
                places = range(len(leaf_types(value.type)))
                numbers = [self._buffers.get((value, place), self._lane) for place in places]
                values[value] = put_together(b, value.type, numbers)

    def _share(self, node: Apply) -> None:
        b, values = self._b, self._cloner.values
        args = [values.get(arg, arg) for arg in node.args]
        values[node] = copy = b.emit(node.op, *(args if node.op is IF else ()), type=NONE)
        for result in filter(self._phases.kept.__contains__, node.results):
            values[result] = copy.add_result(result.type, result.name)
        for region in node.regions:
            values.update(zip(region.parameters, args, strict=False))
            with b.inside(copy.add_region()):
                self._copy(region)

    def _copy_whole(self, node: Apply) -> None:
        b, values = self._b, self._cloner.values
        self._cloner.copy_nodes([node], b.graph)
        for step in subtree(node):
            copy = values[step]
            assert isinstance(copy, Apply)
            if step.op is REPEAT and step.attr is self._body.loop:
                copy.attr = self._loop
            elif turn_of(step):
                copy.attr = None  # other code must not see half a strip
            elif self._give_up and copy.graph and (step.op is CHECK or step in self._body.doomed):
                self._give_up_at(copy, step not in self._body.doomed)

    def _give_up_at(self, node: Apply, is_check: bool) -> None:
        b, graph = self._b, node.graph
        assert graph and self._give_up
        if is_check:
            with b.inside(graph, node), b.when(b.emit(op.INVERT, node.args[0])):
                self._give_up()
            graph.body.remove(node)
        else:
            while node.graph and graph.body.last:
                graph.body.remove(graph.body.last)
            with b.inside(graph):
                self._give_up()
