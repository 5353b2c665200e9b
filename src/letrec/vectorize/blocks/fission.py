"""Dividing a trip into the work that can be done *ahead* for a block of trips, and the *rest*.

The rest has all that depends on an earlier trip or leaves a trace, and runs in order. It is
*handed* the values that it needs of the work ahead.
"""

from collections.abc import Collection, Iterable
from functools import cached_property

from letrec.analysis.flow_graph import FlowGraph
from letrec.analysis.moves import Location, leaves_in, with_slots
from letrec.analysis.repetition import doomed, jumps_out
from letrec.ir.control import CALL, LOOP
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Role
from letrec.ir.traversal import nodes_in, producer, subtree
from letrec.ir.types import Array, Heap, Static, Tuple, Type
from letrec.primitives.array import VIEWS
from letrec.primitives.derivative import NEW_TAPE, PUSH, TAKE
from letrec.primitives.failure import CHECK
from letrec.primitives.foreign import FOREIGN, draws
from letrec.primitives.host import is_optional, turn_of
from letrec.transforms.scalar_rules import is_overflow_check
from letrec.vectorize.axis.rule_calls import called_from, can_seal
from letrec.vectorize.blocks.claims import calls_at_points, is_work
from letrec.vectorize.blocks.courses import Course
from letrec.vectorize.items.variation import OVERLAP_TESTS, free_values
from letrec.vectorize.leaves import are_numbers


def _is_memory(type_: Type) -> bool:
    return isinstance(type_, Array | Heap)


def _can_be_handed(type_: Type) -> bool:
    if isinstance(type_, Tuple):
        return all(map(_can_be_handed, type_.items))
    return isinstance(type_, Array | Static) or are_numbers(type_)


def _can_run_early(step: Apply) -> bool:
    op = step.op
    if turn_of(step):
        return is_optional(step)
    if op is FOREIGN:
        return not draws(step)
    is_known = op.has(Role.WRITTEN) or (op.roles is not None and not op.effect.observable)
    return op in (CALL, CHECK, NEW_TAPE, PUSH, TAKE) or is_known or not op.effect or can_seal(step)


def _is_heavy(step: Apply) -> bool:
    return step.op is LOOP or bool(step.op.effect & (Effect.ALLOCATE | Effect.WRITE))


class TripFlow(FlowGraph):
    """Where the arrays and objects of a loop go. Those at `outer` are older than the trip."""

    def __init__(self, course: Course, home: Graph) -> None:
        super().__init__(_is_memory)
        given = [*free_values(course.loop)]
        self._steps: dict[Apply, list[Apply]] = {}
        self._called: dict[Graph, None] = {}
        self.follow(course.loop, home)
        self._doomed = doomed(course.body, lambda jump: False)
        for node in course.nodes:
            called = called_from(list(subtree(node)))
            self._steps[node] = [*subtree(node), *nodes_in(called)]
            self._called.update(dict.fromkeys(called))
        for graph in (course.body, *self._called):
            self._doomed |= doomed(graph, lambda jump: False)
            for step in graph.walk():
                is_passed = self.follow(step, home if graph is course.body else graph)
                if not (is_passed or step.op.extent or step in self._doomed):
                    given.append(step)
        self.outer = {at for at, leaf in leaves_in(with_slots(given)) if _is_memory(leaf)}

    def steps(self, node: Apply) -> list[Apply]:
        """All that a node at the top of the body runs, unless it raises."""
        return [step for step in self._steps[node] if step not in self._doomed]

    def may_stop(self, node: Apply) -> bool:
        """What follows may rely on its not doing so, and then has no check of its own."""
        raises = (x for x in self._steps[node] if Effect.RAISE in x.op.effect and x.op is not CALL)
        return any(jumps_out(node)) or not all(is_overflow_check(x) or can_seal(x) for x in raises)

    def reached(self, steps: Iterable[Apply], role: Role) -> set[Location]:
        """The origins of the memory that these use in a role."""
        found: list[Location] = []
        for step in steps:
            is_unknown = step.op.roles is None and step.op.effect and step.op is not CALL
            is_all = step.op is FOREIGN or (is_unknown and Role.READ in role)
            operands = step.args if is_all else step.operands(role)
            places = [at for at, leaf in leaves_in(operands) if _is_memory(leaf)]
            if step.op is FOREIGN and role is Role.WRITTEN:  # only what was made for the call
                places = [at for at in places if self.outer.isdisjoint(self.sources([at]))]
            found += places
        return self.sources(found)


class Fission:
    """The `own_rows` are stores that may go ahead, since nothing else can see their arrays."""

    def __init__(self, course: Course, flow: TripFlow, own_rows: Collection[Apply] = ()) -> None:
        self.course, self.flow, self.own_rows = course, flow, own_rows
        barred = {node for node in course.nodes if node.op in OVERLAP_TESTS}
        while True:
            self.ahead = self._find_ahead(barred)
            self._find_rest()
            if not (unfit := [x for x in self.handed if not _can_be_handed(x.type)]):
                break
            barred.update(filter(None, map(producer, unfit)))

    @cached_property
    def _writes(self) -> dict[Apply, set[Location]]:
        flow = self.flow
        return {
            node: flow.reached(set(flow.steps(node)).difference(self.own_rows), Role.WRITTEN)
            for node in self.course.nodes
        }

    @cached_property
    def written(self) -> set[Location]:
        """The outer memory that the rest writes."""
        return self.flow.outer & set().union(*self._writes.values())

    def _find_ahead(self, barred: set[Apply]) -> list[Apply]:
        course, flow = self.course, self.flow
        late = set(course.carried).difference(course.foreseen)
        written, used = set(self.written), set[Location]()
        ahead: list[Apply] = []
        length, wanted = 0, {*self.own_rows, *calls_at_points(course.loop)}
        for node in course.nodes[:-1]:
            steps, writes = flow.steps(node), self._writes[node]
            uses = flow.reached(steps, Role.READ | Role.WRITTEN)
            is_free = node not in barred and not any(map(course.is_repeat, jumps_out(node)))
            is_free &= all(map(_can_run_early, steps)) and late.isdisjoint(free_values(node))
            if is_free and uses.isdisjoint(written) and writes.isdisjoint(used):
                ahead.append(node)
                if any(is_work(x) or x in wanted or _is_elementary(x) for x in steps):
                    length = len(ahead)
            elif flow.may_stop(node):
                break
            else:
                late.update([node], node.results)
                written |= writes
                used |= uses
        return ahead[:length]

    def _find_rest(self) -> None:
        """Light work on what is given is done twice, and a view is taken anew from its base."""
        done = set[Node]()
        for node in self.ahead:
            is_needless = node.op is CHECK or any(map(_is_heavy, subtree(node)))
            if is_needless or not done.isdisjoint(free_values(node)):
                done.update([node], node.results)
        self.rest: list[Apply] = []
        needed: dict[Node, None] = {}
        for node in reversed(self.course.nodes):
            if node not in done or (node in needed and node.op in VIEWS):
                self.rest.insert(0, node)
                done.discard(node)
                needed.update(dict.fromkeys(free_values(node)))
        self.handed = [value for value in needed if value in done]


def _is_elementary(step: Apply) -> bool:
    return getattr(step.op, "libm", None) is not None
