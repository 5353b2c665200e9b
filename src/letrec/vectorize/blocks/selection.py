"""Whether a plain loop gains from blocks, and more than automatic batching would give it."""

from collections.abc import Callable, Iterable
from functools import cached_property

from letrec.analysis.buffers import Buffers
from letrec.analysis.effects import Effects
from letrec.analysis.loops import inductions, repeats
from letrec.analysis.repetition import loops_around
from letrec.analysis.rounding import Rounding
from letrec.ir.components import reachable
from letrec.ir.control import CALL
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import producer, subtree
from letrec.primitives.array import MATMUL
from letrec.primitives.derivative import PUSH, TAKE
from letrec.primitives.host import is_optional, turn_of
from letrec.vectorize.blocks.ahead import Ahead
from letrec.vectorize.blocks.claims import (
    calls_at_points,
    claim,
    is_work,
    matrix_position,
    may_gain,
    reached_by,
)
from letrec.vectorize.blocks.courses import Course
from letrec.vectorize.blocks.fission import Fission, TripFlow
from letrec.vectorize.blocks.interference import CHANGES, own_rows
from letrec.vectorize.blocks.mapped import verdict_of
from letrec.vectorize.blocks.plain import BlockLoop
from letrec.vectorize.blocks.sizes import BlockWidener
from letrec.vectorize.blocks.turns import BlocksInTurn
from letrec.vectorize.blocks.work import FEWEST_WITH_PRODUCTS, Work, gives_arrays, require_points
from letrec.vectorize.items.limits import Unfit
from letrec.vectorize.items.variation import Variation, free_values


class BlockSelection:
    """It changes nothing until the rewrites are called, so its analyses hold for every loop."""

    def __init__(self, entry: Graph) -> None:
        self._entry, self._rounding = entry, Rounding(entry)
        self._buffers: dict[Graph, Buffers] = {}

    @cached_property
    def _effects(self) -> Effects:
        return Effects(Manager(self._entry))

    def plan(self, loop: Apply, home: Graph, must_be_flat: bool) -> Callable[[], str] | None:
        """What rewrites the loop and gives the verdict, if it gains. It may raise `Unfit`."""
        course, calls = Course(loop), calls_at_points(loop)
        has_tape = any(x.op in (PUSH, TAKE) for x in course.body.walk())  # each has one partner
        if has_tape or (turn_of(loop) and not is_optional(loop)):
            return None
        if course.most_trips < FEWEST_WITH_PRODUCTS:
            return None
        if is_in_turn := not (course.is_counted and _has_own_work(course)):
            course.foresee()
            if calls and not _has_own_work(course):
                raise Unfit("the loop cannot tell its next points ahead of time", None)
            has_products = any(x.op is MATMUL for x in reached_by(loop)) and not must_be_flat
            if not (calls or (has_products and _has_own_work(course))):
                return None
        require_points(loop, calls if not may_gain(reached_by(loop)) else ())
        flow = TripFlow(course, home)
        if home not in self._buffers:
            self._buffers[home] = Buffers([home])
        if not (ahead := self._ahead(course, flow, self._buffers[home], is_in_turn)):
            if calls and not may_gain(reached_by(loop)):
                raise Unfit(CHANGES, None)
            return None
        work, early, late = Work(ahead.variation, loop), ahead.fission.ahead, ahead.fission.rest
        if not work.nodes and calls:
            work.require_common_walk()
        elif not work.repays_a_copy or (is_in_turn and not work.multiplies):
            return None
        late_steps = (x for node in late for x in flow.steps(node))
        if course.most_trips < work.fewest or (
            must_be_flat and not _is_flat(work.variation, late_steps)
        ):
            return None
        steps = [step for node in early for step in flow.steps(node)]
        widener = BlockWidener(work, work.is_exact(self._rounding, steps), is_asked=False)

        def rewrite() -> str:
            claim(reached_by(loop))
            (BlocksInTurn if is_in_turn else BlockLoop)(ahead, widener).write()
            return verdict_of(ahead.variation)

        return rewrite

    def _ahead(
        self, course: Course, flow: TripFlow, buffers: Buffers, is_in_turn: bool
    ) -> Ahead | None:
        """A loop that only fills rows is that of a `vmap`, and leaves no rest."""

        def has_work(fission: Fission) -> bool:
            if not set(fission.ahead).isdisjoint(calls_at_points(course.loop)):
                return True
            return may_gain([step for node in fission.ahead for step in flow.steps(node)])

        if not (course.carried or is_in_turn) and (rows := own_rows(course, buffers)):
            fission = Fission(course, flow, rows)
            late = (x for n in fission.rest if n not in fission.ahead for x in flow.steps(n))
            if has_work(fission) and not any(x.op.effect or x.regions for x in late):
                try:
                    ahead = Ahead(fission, rows, self._effects, buffers)
                except Unfit:
                    pass
                else:
                    if not _stores_singly(ahead.variation):
                        return ahead
        fission = Fission(course, flow)
        return Ahead(fission, {}, self._effects, buffers) if has_work(fission) else None


def _has_own_work(course: Course) -> bool:
    """A quick look, for work that depends on the number of the trip and on no trip before."""
    own = {*course.steps, *course.foreseen}
    late = set(course.carried) - own
    for node in course.nodes:
        operands = free_values(node)
        if not late.isdisjoint(operands):
            late.update([node], node.results)
        elif not own.isdisjoint(operands):
            if any(step.op is CALL or is_work(step) for step in subtree(node)):
                return True
            own.update([node], node.results, node.operands(Role.WRITTEN))
    return False


def _stores_singly(variation: Variation) -> bool:
    """Threads would not know those rows for a block's own."""
    inside = filter(variation.is_inside_singly, variation.nodes)
    return any(map(variation.is_own_row, inside))


def _is_flat(variation: Variation, late: Iterable[Apply]) -> bool:
    """Whether only the trips of this loop have products that could share a batch.

    Arrays that come singly may differ in shape, which batching takes in its stride.
    """
    if any(matrix_position(x) is not None for x in late) or any(
        map(gives_arrays, variation.singly)
    ):
        return False
    for node, function in variation.nodes.items():
        if (position := matrix_position(node)) is None:
            continue
        if function is not variation.root or variation.is_inside_singly(node):
            return False
        matrix, vector = (
            set(reachable([node.args[at]], _inputs)) for at in (position, 1 - position)
        )
        for loop in loops_around(node):
            variables = set(loop.regions[0].parameters)
            carried = variables - inductions(loop, repeats(loop)).keys()
            if matrix.isdisjoint(variables) and vector.isdisjoint(carried):
                return False
    return True


def _inputs(value: Node) -> list[Node]:
    return free_values(source) if (source := producer(value)) else []
