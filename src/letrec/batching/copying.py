"""What the plan and the replay have in common: both are copies that follow the same course."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence

from letrec.analysis.extents import origin_of_extent
from letrec.analysis.moves import Holder, type_of
from letrec.batching.ledger import Ledger
from letrec.batching.segments import Segment, Segmentation
from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.types import Type
from letrec.primitives.array import EXTENT


class Copier(ABC):
    """Copies each function when it is first asked for, with `extra` parameters after its own."""

    def __init__(
        self, segmentation: Segmentation, ledger: Ledger, name: str, extra: Sequence[Type]
    ) -> None:
        self.staging, self.ledger = segmentation.staging, ledger
        self.values: dict[Node, Node] = {}
        self.w = Builder(Graph())
        self.extra: Sequence[Node] = ()
        self._name, self._extra_types = name, extra
        self._copies: dict[Graph, Graph] = {}
        self._unwritten: list[Graph] = []
        self._due: defaultdict[Apply, list[Segment]] = defaultdict(list)
        for segment in segmentation.segments:
            self._due[segment.before].append(segment)

    @abstractmethod
    def task(self, segment: Segment) -> None:
        """Write what stands for a run of a segment."""

    @abstractmethod
    def step(self, node: Apply) -> None:
        """Write what stands for a node that is in no task."""

    @abstractmethod
    def operand(self, value: Node) -> Node: ...

    def type_of(self, holder: Holder) -> Type:
        return type_of(holder)

    def own_extent(self, value: Node, axis: int) -> Node:
        return self.w.emit(EXTENT, self.operand(value), attr=axis)

    def extent(self, value: Node, axis: int) -> Node:
        """An extent is known without running the task that makes its array."""
        origin = origin_of_extent(value, axis) if self.staging.is_deferred(value) else None
        if origin is None:
            return self.own_extent(value, axis)
        return self.extent(*origin) if isinstance(origin, tuple) else self.operand(origin)

    def function(self, original: Graph) -> Graph:
        if original not in self._copies:
            copy = self._copies[original] = Graph(
                f"{original.name}.{self._name}", original.position
            )
            copy.result_type = self.type_of(original)
            self._bind(original, copy)
            for type_ in self._extra_types:
                copy.add_parameter(type_)
            self._unwritten.append(original)
        return self._copies[original]

    def write_functions(self) -> None:
        while self._unwritten:
            self.original = self._unwritten.pop()
            self.w = Builder(copy := self._copies[self.original])
            self.extra = copy.parameters[len(self.original.parameters) :]
            self._body(self.original)

    def _bind(self, original: Graph, copy: Graph) -> None:
        for parameter in original.parameters:
            self.values[parameter] = copy.add_parameter(self.type_of(parameter), parameter.name)

    def _body(self, graph: Graph) -> None:
        for node in graph.body:
            self.w.position = node.position
            for segment in self._due.get(node, ()):
                self.task(segment)
            if node.op is EXTENT and node not in self.staging.late:
                self.values[node] = self.extent(node.args[0], node.attr)
            elif not self.staging.in_task(node):
                self.step(node)
            if self.w.graph.terminator:
                return

    def copy(self, node: Apply, args: Sequence[Node]) -> Apply:
        """The same node on other operands, with its regions."""
        attr = self.values[node.attr] if isinstance(node.attr, Apply) else node.attr
        self.values[node] = copy = self.w.emit(node.op, *args, attr=attr, type=self.type_of(node))
        copy.name = node.name
        for result in node.results:
            self.values[result] = copy.add_result(self.type_of(result), result.name)
        for region in node.regions:
            with self.w.inside(copy.add_region(region.name)):
                self._bind(region, self.w.graph)
                self._body(region)
        return copy
