"""A checkpoint runs without a tape, and its reverse runs it again with one.

The forward sweep saves what the function can read and anyone may change. The reverse sweep puts
that back, runs the function, and restores the present, so each write is left as it was made once.

The second run makes new shadows for the arrays and objects that it makes. The adjoints are in those
of the first run, and are moved over from all that it returned or stored in older objects.
"""

from letrec.analysis.moves import Holder, Location, Slot, slots
from letrec.autodiff.idioms import become_item
from letrec.autodiff.journal import Answers, may_draw
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.autodiff.walks.places import Places
from letrec.ir.builder import Builder, null
from letrec.ir.control import callee
from letrec.ir.nodes import Apply, Node
from letrec.ir.traversal import functions
from letrec.ir.types import Handle, Heap, List, Type
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import READ_ONLY
from letrec.primitives.derivative import NEW_TAPE, TAPE
from letrec.primitives.heap import GET_ITEM, LENGTH
from letrec.primitives.host import CALL_HOST, turn_of
from letrec.primitives.idioms import count_up
from letrec.primitives.memory import HEAP_BYTES
from letrec.primitives.replay import CHECKPOINT
from letrec.primitives.sharing import PAUSE_TURNS


class _Checkpoint:
    """Making this mirrors the node."""

    def __init__(self, sweep: Sweep, node: Apply) -> None:
        from letrec.autodiff.replay.rewinding import Rewinder

        activity, original, self.args = sweep.activity, callee(node), node.args[1:]
        assert original and node.graph
        self.sweep, self.node = sweep, node
        steps = (step for function in functions(original) for step in function.walk())
        self.has_turns = any(turn_of(step) and step.op is not CALL_HOST for step in steps)
        self.derivative = sweep.derivatives.of(activity.flow.callee(node))
        self.shadows = list(map(sweep.shadow, self.args))

        flow, function = activity.flow, self.derivative.forward
        seen = {s for s in flow.slots_used([function]) if not isinstance(s.owner, Answers)}
        changed, draws = seen & flow.assigned, may_draw(original)
        self.mirrored = set(filter(activity.is_active, flow.slots_written([function])))
        """The slots of shadows that the function changes."""

        def may_change(location: Location, leaf: Type) -> bool:
            if isinstance(leaf, Heap):
                return not changed.isdisjoint(slots(leaf))
            return draws if isinstance(leaf, Handle) else activity.is_changeable(location, leaf)

        holders = function.parameters[: len(self.args)]
        places = Places(holders, seen.__contains__)
        values = {at: leaf for at, leaf in places.leaves.items() if may_change(at, leaf)}
        shadows = {
            at: h for at, h in places.objects.items() if self.mirrored.intersection(slots(h))
        }
        self.values = Rewinder(places, values, changed)
        self.objects = Rewinder(places, shadows, self.mirrored)

        builder = Builder.ahead_of(node)
        parts = self.values.collect(builder, holders, self.args)
        objects = self.objects.collect(builder, holders, self.shadows)
        self.saved = [
            [parts, self.values.capture(builder, parts)],
            [objects, self.objects.capture(builder, objects)],
        ]
        args = self.derivative.forward_args(self.args, self.shadows, null(TAPE))
        untaped = sweep.derivatives.untaped(function)
        result, self.shadow = self.derivative.call_forward(builder, args, untaped)
        become_item(node, builder.emit(MAKE_TUPLE, result), 0)
        if self.derivative.gives_shadow:
            sweep.set_shadow(node, self.shadow)

    def reverse(self) -> None:
        sweep, builder, derivative = self.sweep, self.sweep.reverse, self.derivative
        (parts, then), (objects, before) = (
            [list(map(sweep.restore, lists)) for lists in pair] for pair in self.saved
        )
        tape = builder.emit(NEW_TAPE)
        args = derivative.forward_args(self.args, self.shadows, tape)
        args = [*map(sweep.restore, args[:-1]), tape]

        self._pause_turns(1)
        now, after = self.values.capture(builder, parts), self.objects.capture(builder, objects)
        self.values.assign(builder, parts, then)
        if READ_ONLY in sweep.activity.flow.views:
            self.values.require_assigned(builder, parts, then)
        self.objects.assign(builder, objects, before)
        _, shadow = derivative.call_forward(builder, args)
        self.values.assign(builder, parts, now)
        self._pause_turns(-1)
        self._transfer(shadow, objects, after)

        adjoints = derivative.call_reverse(builder, tape, args.__getitem__, sweep.take(self.node))
        for index, adjoint in adjoints.items():
            sweep.add(self.args[index], adjoint)

    def _pause_turns(self, change: int) -> None:
        if self.has_turns:
            self.sweep.reverse.emit(PAUSE_TURNS, attr=change)

    def _transfer(self, shadow: Node, objects: list[Node], after: list[Node]) -> None:
        builder, activity = self.sweep.reverse, self.sweep.activity
        changed: list[list[Slot]] = [
            [slot for slot in slots(found.type.item) if slot in self.mirrored]
            for found in objects
            if isinstance(found.type, List) and isinstance(found.type.item, Heap)
        ]
        results: list[Holder] = [self.node] if self.derivative.gives_shadow else []
        places = Places([*results, *(slot for group in changed for slot in group)])
        from letrec.autodiff.replay.rewinding import AdjointTransfer

        walk = AdjointTransfer(builder, places.leading_to(lambda at, _: activity.is_active_at(at)))
        for result in results:
            walk.run(result, shadow, self.sweep.restore(self.shadow))
        for chosen, *lists in zip(changed, objects, after, strict=True):

            def step(index: Node, chosen: list[Slot] = chosen, lists: list[Node] = lists) -> None:
                walk.between(chosen, *(builder.emit(GET_ITEM, items, index) for items in lists))

            count_up(builder, builder.emit(LENGTH, lists[0]), step)
        walk.finish()


def _mirror(sweep: Sweep, node: Apply) -> None:
    if sweep.touches_shadows(node) or sweep.activity.is_active(node):
        sweep.pullbacks[node] = _Checkpoint(sweep, node).reverse


def _measure(sweep: Sweep, node: Apply) -> None:
    node.args = [sweep.forward_tape]


RULES = {
    CHECKPOINT: ReverseRule(_mirror, lambda sweep, node: sweep.pullbacks[node]()),
    HEAP_BYTES: ReverseRule(_measure),
}
