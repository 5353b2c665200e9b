"""Choosing the loops to vectorise. An outer one must beat the best use of those inside it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from letrec.analysis.effects import Effects
from letrec.analysis.loops import CountedLoop
from letrec.analysis.repetition import doomed
from letrec.analysis.rounding import Rounding
from letrec.ir.builder import Builder
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph
from letrec.ir.primitive import Effect
from letrec.ir.traversal import subtree
from letrec.ir.types import NONE, Handle
from letrec.primitives.derivative import PUSH, TAKE
from letrec.primitives.host import CALL_HOST, turn_of
from letrec.primitives.lanes import ON_LANES
from letrec.primitives.parallel import loops_of_pieces
from letrec.transforms.simplify import simplify
from letrec.vectorize import costs
from letrec.vectorize.phases import LoopBody, Obstacle, with_callees
from letrec.vectorize.plans import StripPlan, plan
from letrec.vectorize.recurrences import RunningBest, Sum
from letrec.vectorize.recursions import only_self_call
from letrec.vectorize.strips import make_strips
from letrec.vectorize.versioning import version

_LEAST_GAIN, _GREAT_GAIN = 1.4, 2.5
_WAITS = "each trip waits for the one before"


def vectorize_loops(
    entry: Graph, find: Callable[[], Sequence[CountedLoop]], is_final: bool
) -> dict[Apply, str]:
    """`find` gives the loops in source order. Unless `is_final`, they are yet to be reversed."""
    selection, tiled = _Selection(entry, loops := find(), is_final), {}
    if any(node.op is LOOP for x in loops for node in x.node.regions[0].walk()):
        from letrec.vectorize.reordering import reorder

        if tiled := reorder(loops, {x.trip.body.loop: x for x in selection.plans}, is_final):
            simplify(entry)
            selection = _Selection(entry, find(), is_final)
    shared = loops_of_pieces(entry) if selection.plans else ()
    for chosen in reversed(selection.plans):
        make_strips(chosen, chosen.trip.body.loop in shared, is_final)
    versioned = [loop for loop in find() if version(loop)] if is_final else []
    if selection.plans or versioned:
        simplify(entry)
    return selection.verdicts | tiled


class _Selection:
    def __init__(self, entry: Graph, loops: Sequence[CountedLoop], is_final: bool) -> None:
        self._is_final = is_final
        self._effects = Effects(Manager(entry))
        self._rounding = Rounding(entry)
        self._is_plain: dict[Graph, bool] = {}
        self._costs: dict[Apply, float] = {}
        self._gains: dict[Apply, float] = {}
        self.verdicts: dict[Apply, str] = {}
        self.plans: list[StripPlan] = []
        for counted in reversed(loops):
            self.verdicts[counted.node] = self._consider(counted)

    def _consider(self, counted: CountedLoop) -> str:
        nodes = set(subtree(counted.node))

        def leaves(jump: Apply) -> bool:
            return jump.op is EXIT if jump.attr is counted.node else jump.attr not in nodes

        live = nodes - doomed(counted.node.regions[0], leaves)
        for node in subtree(counted.node):
            if node in live and not self._is_scalar_code(node):
                return _refusal(Obstacle(_why_not_scalar(node), node))
        body = self._prepared(counted)
        chain = costs.latency(body.graph.walk(), body.graph.parameters)
        before = max(
            costs.ScalarCosts(body.doomed, self._costs).of(body.nodes_of(body.graph)), chain
        )
        try:
            found = self._best_plan(body, before)
        except Obstacle as obstacle:
            return _refusal(obstacle)
        if counted.most_trips is not None and counted.most_trips < found.fewest_trips:
            return "not vectorised: it is short"
        if not found.has_records:  # which only a very long loop gains from
            self._costs[counted.node] = found.cost
        if self._is_final and found.trip.phases.kept and costs.hides_its_work(counted):
            return _refusal(found.reason or Obstacle(_WAITS))
        self._gains[counted.node] = before / found.cost
        self.plans = [each for each in self.plans if self._is_worth_keeping(each, body)]
        self.plans.append(found)
        return f"vectorised across {found.lanes} lanes"

    def _is_worth_keeping(self, inner: StripPlan, outer: LoopBody) -> bool:
        """A loop inside a vectorised one only runs by itself where that has few trips."""
        loop = inner.trip.body.loop
        if loop in outer.own and (inner.has_records or self._gains[loop] < _GREAT_GAIN):
            self.verdicts[loop] = "vectorised as part of the loop around it"
            return False
        return True

    def _prepared(self, counted: CountedLoop) -> LoopBody:
        counted = _with_trip_outside_branch(counted)
        body = LoopBody(counted, self._effects, self._rounding)
        for variable in body.carried:
            if (total := Sum(body, variable)).exists:
                total.separate()
                body = LoopBody(counted, self._effects, self._rounding)
        return body

    def _best_plan(self, body: LoopBody, before: float) -> StripPlan:
        found = plan(body)
        phases = found.trip.phases
        only_checks = phases.nodes and not (phases.handed or found.memory.written)
        if before >= _LEAST_GAIN * found.cost and not only_checks:
            return found
        records = [RunningBest(body, variable) for variable in body.carried]
        if records and all(record.exists for record in records):
            hopeful = plan(body, records)
            if not hopeful.trip.phases.kept and before >= _LEAST_GAIN * hopeful.cost:
                return hopeful
        raise found.reason or Obstacle(_WAITS if records else "it would not pay")

    def _is_scalar_code(self, node: Apply) -> bool:
        if node.op is CALL and (function := callee(node)):
            if function not in self._is_plain:
                self._is_plain[function] = bool(only_self_call(function))  # for a recursion
                live = set(function.walk()) - doomed(function, lambda jump: False)
                self._is_plain[function] = all(map(self._is_scalar_code, live))
            return self._is_plain[function]
        if turn := turn_of(node):
            return node.op is LOOP and not (turn.waits or turn.catches)
        if node.op in (IF, BLOCK, LOOP) or node.op.terminates:
            return True
        is_known = node.op.roles is not None or node.op.effect is Effect.NONE
        is_wide = node.regions or node.op in (PUSH, TAKE, *ON_LANES)
        return is_known and not is_wide and Effect.ALLOCATE not in node.op.effect


def _why_not_scalar(node: Apply) -> str:
    steps = list(with_callees(node))
    if any(isinstance(arg.type, Handle) for step in steps for arg in step.args):
        return "a trip draws random numbers"
    if any(step.op is CALL_HOST for step in steps):
        return "a trip goes back to CPython"
    return "a trip works on whole arrays, makes objects or recurses"


def _refusal(obstacle: Obstacle) -> str:
    lines = sorted({node.position.line for node in obstacle.nodes if node.position})
    where = f" (line {', '.join(map(str, lines))})" if lines else ""
    return f"not vectorised: {obstacle.reason}{where}"


def _with_trip_outside_branch(counted: CountedLoop) -> CountedLoop:
    """Where the trip is in an arm of the loop's test, that arm becomes a block after the test."""
    old = counted.branch
    stay, leave = old.regions
    assert old.graph and stay.body.first
    if stay.body.first.op is EXIT and stay.body.first.attr is old and not old.results:
        return counted
    builder = Builder.ahead_of(old)
    new = builder.emit(IF, counted.test, type=NONE)
    Builder(new.add_region()).exit(new)
    new.regions += [leave]
    leave.owner, old.op, old.args, old.regions = new, BLOCK, [], [stay]
    return replace(counted, branch=new)
