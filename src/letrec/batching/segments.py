"""Cutting the deferred nodes into segments. A task is one run of one segment.

A stretch of straight code with products in it gives up to three segments: the products that wait
for no other task, the work that other tasks wait for, and the work that none does. Their tasks run
in batches. Tasks of a segment without a product run one by one, between the batches.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import field

from letrec.analysis.moves import Holder, Location, moves, whole
from letrec.analysis.repetition import jumps_out
from letrec.batching.products import varying_values
from letrec.batching.staging import Reason, Staging, results_of, split_operands
from letrec.dataclass import dataclass
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import producer, subtree
from letrec.ir.types import Array, Scalar
from letrec.primitives.array import (
    EXPAND,
    EXTENT,
    INDEX,
    LOAD,
    MATMUL,
    VIEWS,
    ZEROS,
    written_arrays,
)

_NO_GAIN = Reason("it uses work that had to be left until after the batches")


@dataclass(eq=False)
class Segment:
    """The plan notes a task just ahead of the node `before`.

    Views are not members, but are made again from their bases wherever they are used. The
    exception is a view that is passed on, which is an output of its own.
    """

    members: list[Apply]
    before: Apply
    weights: list[Node]
    is_last: bool = False
    inputs: list[Node] = field(default_factory=list)
    """What a task reads from the arena: results of other tasks, and known data of its own."""
    shared: list[Node] = field(default_factory=list)
    """Known values that must be the same for all the tasks of a batch."""
    numbers: list[Node] = field(default_factory=list)
    """Known integers that each task has for itself."""
    outputs: list[Node] = field(default_factory=list)
    settled: set[Node] = field(default_factory=set)
    """Those of the inputs and outputs that no later task writes to."""

    @property
    def is_batched(self) -> bool:
        return bool(self.weights)


@dataclass
class _Stretch:
    members: list[Apply] = field(default_factory=list)
    made: set[Node] = field(default_factory=set)
    written: set[Node] = field(default_factory=set)
    has_product: bool = False
    is_serial: bool = False
    before: Apply | None = None


class Segmentation:
    """Settles the staging, by leaving to the replay what gains nothing from being deferred."""

    def __init__(self, staging: Staging) -> None:
        self.staging = staging
        while True:
            staging.solve()
            self._index()
            graphs = dict.fromkeys(node.graph for node in staging.nodes)
            stretches = [each for graph in graphs if graph for each in self._stretches(graph)]
            unfit = [*self._unfit_views(), *self._needless(stretches)]
            if not unfit:
                break
            for node, reason in unfit:
                staging.postpone(node, reason)
        read = (whole(value) for each in stretches for value in self._external(each.members))
        self._awaited = set(reachable(read, self._passed_from.__getitem__))
        self.segments = [segment for each in stretches for segment in self._split(each)]
        varying = varying_values(staging)
        for segment in self.segments:
            self._find_operands(segment, varying)
            segment.outputs = list(self._outputs(segment))
            segment.settled = {
                value
                for value in segment.inputs + segment.outputs
                if not staging.buffers.is_written_after(value, segment.before)
            }

    def views_of(self, value: Node) -> Iterator[Apply]:
        """The views, outermost first, that a task makes for itself to get at `value`."""
        while isinstance(value, Apply) and value.op in VIEWS:
            # The ledger would take an array with no axes for a number.
            gains_axis = value.op is EXPAND and not _has_rank(value.args[0], 0)
            if self.is_row(value) or not (self.staging.is_deferred(value) or gains_axis):
                break
            yield value
            value = value.args[0]

    def is_row(self, value: Node) -> bool:
        """Whether it is a row of a table that tasks fill, and so has a place of its own."""
        if not (isinstance(value, Apply) and value.op is INDEX and value.attr == 0):
            return False
        table = value.args[0]
        is_table = table.is_call(ZEROS) and self.staging.is_deferred(table)
        return is_table and table.graph is not value.graph and value not in self._passed_views

    def written_by(self, node: Apply) -> list[Node]:
        return [self.source(target) for target in written_arrays(node)]

    def _base(self, value: Node) -> Node:
        return self.staging.buffers.base.get(value) or self.source(value)

    def source(self, value: Node) -> Node:
        views = list(self.views_of(value))
        return views[-1].args[0] if views else value

    def _sources(self, node: Apply) -> list[Node]:
        return [self.source(value) for value in split_operands(node)[0]]

    def _external(self, members: Collection[Apply]) -> list[Node]:
        """The results of other tasks that these nodes use."""
        sources = (value for node in members for value in self._sources(node))
        return [v for v in sources if self.staging.is_deferred(v) and producer(v) not in members]

    def _index(self) -> None:
        staging = self.staging
        self._passed_from: defaultdict[Location, list[Location]] = defaultdict(list)
        self.feeds: defaultdict[Location, list[Location]] = defaultdict(list)
        """The deferred values that each is computed from."""
        self._passed_views: dict[Apply, None] = {}
        for node, function in staging.nodes.items():
            edges = [
                ((move.source, taken), (move.receiver, put))
                for move in moves(node, function) or ()
                for taken, put, _ in move.paths()
                if staging.is_deferred_at((move.source, taken))
            ]
            for (holder, _), _ in edges:
                if isinstance(holder, Apply) and holder.op in VIEWS:
                    self._passed_views[holder] = None
            if staging.in_task(node):
                data = [whole(v) for v in split_operands(node)[0] if staging.is_deferred(v)]
                if node.op in VIEWS:
                    edges.append((data[0], whole(node)))
                else:
                    for value in self._changed_by(node):
                        self.feeds[whole(value)] += data
            for source, receiver in edges:
                self._passed_from[receiver].append(source)
                self.feeds[receiver].append(source)
        operands = (a for node in staging.nodes if staging.weights(node) for a in node.args)
        self.needed = set(reachable(map(whole, operands), self.feeds.__getitem__))
        """The locations that some product waits for."""

    def _changed_by(self, node: Apply) -> list[Node]:
        return [*results_of(node), *map(self._base, written_arrays(node))]

    def _is_member(self, node: Apply) -> bool:
        return self.staging.in_task(node) and (node.op not in VIEWS or node in self._passed_views)

    def _unfit_views(self) -> Iterator[tuple[Apply, Reason]]:
        """A view is passed on as a copy, which must not be told from it."""
        staging = self.staging
        exposed = staging.aliases.sources(staging.aliases.exposed)
        for view in self._passed_views:
            base = staging.buffers.base.get(view)
            is_alone = (
                self.source(view) is base
                and base.graph is view.graph
                and all(staging.manager.use_count(v.args[0]) == 1 for v in self.views_of(view))
            )
            if staging.buffers.is_written_after(view, view) or (
                whole(view) in exposed and not is_alone
            ):
                yield view, Reason("a view of its result is kept", view.position)

    def _stretches(self, graph: Graph) -> Iterator[_Stretch]:
        stretch = _Stretch()
        for node in graph.body:
            is_member = self._is_member(node)
            if stretch.members and self._ends(stretch, node, is_member):
                stretch.before = node
                yield stretch
                stretch = _Stretch()
            if is_member:
                stretch.has_product |= bool(self.staging.weights(node))
                stretch.is_serial |= self._is_serial(node, stretch)
                stretch.members.append(node)
                stretch.made.update(results_of(node))
                stretch.written.update(map(self._base, written_arrays(node)))

    def _is_serial(self, node: Apply, stretch: _Stretch) -> bool:
        """Whether it has no batched form: it writes another task's result, or has no weights."""
        if node.op is MATMUL:
            return not self.staging.weights(node)
        return not stretch.made.issuperset(self.written_by(node))

    def _ends(self, stretch: _Stretch, node: Apply, is_member: bool) -> bool:
        if is_member:
            if self.staging.weights(node):
                return stretch.is_serial
            return stretch.has_product and self._is_serial(node, stretch)
        if node.op.terminates or any(jumps_out(node)):
            return True
        pending = stretch.made | stretch.written
        return any(
            self._is_member(step)
            or not pending.isdisjoint((*step.args, *map(self._base, step.args)))
            for step in subtree(node)
            if not self._only_looks(step)
        )

    def _only_looks(self, node: Apply) -> bool:
        """Whether it needs no contents of its operand, and is no member."""
        is_view = node.op in VIEWS and node not in self._passed_views
        return (is_view or node.op is EXTENT) and node not in self.staging.late

    def _needless(self, stretches: list[_Stretch]) -> Iterator[tuple[Apply, Reason]]:
        """What no product waits for is deferred only to ride along with a product."""
        for stretch in stretches:
            riding: set[Node] = set()
            for node in stretch.members:
                changed = self._changed_by(node)
                sources = [
                    value for value in self._sources(node) if self.staging.is_deferred(value)
                ]
                waits = any(v not in stretch.made and whole(v) not in self.needed for v in sources)
                if self.staging.weights(node) or not (riding.isdisjoint(sources) or waits):
                    riding.update(changed)
                elif self.needed.isdisjoint(map(whole, changed)):
                    yield node, _NO_GAIN

    def _split(self, stretch: _Stretch) -> Iterator[Segment]:
        members, buffers = stretch.members, self.staging.buffers
        inputs: dict[Apply, list[Apply]] = {node: [] for node in members}
        for node in members:
            for value in self._sources(node):
                if (maker := producer(value)) in inputs:
                    assert maker
                    inputs[node].append(maker)
                    # All that touch an array which is written stay together, and so in order.
                    if buffers.is_written_after(value, maker):
                        inputs[maker].append(node)

        def closure(nodes: Iterable[Apply]) -> set[Apply]:
            return set(reachable(nodes, inputs.__getitem__))

        def reads_changing(node: Apply) -> bool:
            return any(buffers.is_written_after(value, node) for value in self._sources(node))

        products = [node for node in members if self.staging.weights(node)]
        awaited = [n for n in members if not self._awaited.isdisjoint(map(whole, results_of(n)))]
        main = closure([*awaited, *filter(reads_changing, members)])
        if main.issuperset(products):
            main = set(members)
        ready = [p for p in products if p in main and not self._external(closure([p]))]
        early = closure(ready) if self._external(main) else set()
        for part in (early, main - early, set(members) - main):
            if nodes := [node for node in members if node in part]:
                assert stretch.before
                weights = list(filter(None, map(self.staging.weights, nodes)))
                yield Segment(nodes, stretch.before, weights, is_last=nodes[0] not in main)

    def _find_operands(self, segment: Segment, varying: set[Holder]) -> None:
        data: dict[Node, None] = {}
        shared: dict[Node, None] = dict.fromkeys(map(self.source, segment.weights))
        numbers: dict[Node, None] = {}
        for member in segment.members:
            data.update(dict.fromkeys(self._sources(member)))
            views = [view for value in split_operands(member)[0] for view in self.views_of(value)]
            for node in (member, *views):
                may_differ = node.op is LOAD or not segment.is_batched
                (numbers if may_differ else shared).update(dict.fromkeys(split_operands(node)[1]))
        for value in data:
            if isinstance(value, Constant) or value in shared or producer(value) in segment.members:
                continue
            # Two equal floats may have different derivatives, so floats are never shared.
            if not (_is_float(value) or self.staging.is_deferred(value) or value in varying):
                shared[value] = None
            elif lookup := self._lookup(value, varying):
                shared[lookup.args[0]] = numbers[lookup.args[1]] = None
            else:
                segment.inputs.append(value)
        segment.shared = [value for value in shared if not isinstance(value, Constant)]
        taken = {*shared, *segment.inputs}
        segment.numbers = [n for n in numbers if not isinstance(n, Constant) and n not in taken]

    def _lookup(self, value: Node, varying: set[Holder]) -> Apply | None:
        """A row of a matrix that tasks share, such as an embedding, is read from there."""
        if isinstance(value, Apply) and value.op is INDEX and value.attr == 0:
            table = value.args[0]
            is_shared = self.staging.is_known(table) and table not in varying
            return value if is_shared and _has_rank(table, 2) else None
        return None

    def _outputs(self, segment: Segment) -> Iterator[Node]:
        users, members = self.staging.manager.users, set(segment.members)

        def views(value: Node) -> list[Apply]:
            return [
                user for user, _ in users(value) if user.op in VIEWS and self.staging.in_task(user)
            ]

        def leaves_segment(value: Node) -> bool:
            for user, _ in users(value):
                is_passed_on = user in self.staging.nodes and not self.staging.in_task(user)
                if user in members or self._only_looks(user):
                    continue
                if not (is_passed_on and value in self._passed_views):
                    return True
            return False

        for node in segment.members:
            for value in results_of(node):
                if node.op in VIEWS or any(map(leaves_segment, reachable([value], views))):
                    yield value


def _has_rank(value: Node, rank: int) -> bool:
    return isinstance(value.type, Array) and value.type.rank == rank


def _is_float(value: Node) -> bool:
    return isinstance(value.type, Scalar) and value.type.is_float
