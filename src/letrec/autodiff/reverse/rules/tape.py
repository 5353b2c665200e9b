"""The tape of an inner gradient, which is what lets a gradient be differentiated again.

Its shadow is a second tape. In the forward sweep that carries shadows from each push to its pop.
It is then empty, and in the reverse sweep carries adjoints from each pop back to its push.
"""

from collections.abc import Sequence

from letrec.analysis.moves import Location
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.ir.builder import null
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import NONE, Type
from letrec.primitives.cells import NEW_CELLS
from letrec.primitives.derivative import NEW_TAPE, PUSH, TAKE


def _shadowed(sweep: Sweep, node: Apply, values: Sequence[Node]) -> list[Node]:
    slots = sweep.activity.flow.pushed[node.attr]
    return [v for slot, v in zip(slots, values, strict=True) if sweep.activity.has_shadow(slot)]


def _floats(sweep: Sweep, node: Apply, values: Sequence[Node]) -> list[tuple[Location, Type]]:
    return [
        ((value, path), leaf)
        for slot, value in zip(sweep.activity.flow.pushed[node.attr], values, strict=True)
        for path, leaf in sweep.activity.floats(slot).items()
    ]


def _mirror_new(sweep: Sweep, node: Apply) -> None:
    if sweep.activity.has_shadow(node):
        sweep.set_shadow(node, sweep.forward.emit(NEW_TAPE))


def _mirror_push(sweep: Sweep, node: Apply) -> None:
    if values := _shadowed(sweep, node, node.args[1:]):
        channel = sweep.derivatives.channels[node.attr, "shadows"]
        sweep.forward.emit(PUSH, *map(sweep.shadow, [node.args[0], *values]), attr=channel)


def _mirror_take(sweep: Sweep, node: Apply) -> None:
    if values := _shadowed(sweep, node, node.results):
        channel = sweep.derivatives.channels[node.attr, "shadows"]
        take = sweep.forward.emit(TAKE, sweep.shadow(node.args[0]), attr=channel, type=NONE)
        for value in values:
            sweep.set_shadow(value, take.add_result(value.type))


def _reverse_take(sweep: Sweep, node: Apply) -> None:
    if floats := _floats(sweep, node, node.results):
        channel = sweep.derivatives.channels[node.attr, "adjoints"]
        adjoints = [sweep.adjoints.pop(location, null(leaf)) for location, leaf in floats]
        sweep.reverse.emit(PUSH, sweep.restore_shadow(node.args[0]), *adjoints, attr=channel)


def _reverse_push(sweep: Sweep, node: Apply) -> None:
    if floats := _floats(sweep, node, node.args[1:]):
        channel = sweep.derivatives.channels[node.attr, "adjoints"]
        take = sweep.reverse.emit(TAKE, sweep.restore_shadow(node.args[0]), attr=channel, type=NONE)
        for location, leaf in floats:
            sweep.add_at(location, take.add_result(leaf))


RULES = {
    NEW_CELLS: ReverseRule(),  # of an inner sparse derivative, which never reads them
    NEW_TAPE: ReverseRule(_mirror_new),
    PUSH: ReverseRule(_mirror_push, _reverse_push),
    TAKE: ReverseRule(_mirror_take, _reverse_take),
}
