"""Calls of functions that have rules of their own."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from letrec.analysis.moves import Location, slots, whole
from letrec.autodiff.activity import Activity
from letrec.autodiff.flow import item_paths
from letrec.autodiff.idioms import add_into, become_item, become_true, zero_like
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.autodiff.walks.places import Places
from letrec.autodiff.walks.traversals import StateCopier
from letrec.ir.builder import Builder, null
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import functions
from letrec.ir.types import Array, Heap, Tuple, Type
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.derivative import ANCHOR, CUSTOM_JVP, CUSTOM_VJP, VARIES
from letrec.primitives.idioms import items

if TYPE_CHECKING:
    from letrec.autodiff.replay.rewinding import Rewinder


def _set_shadows(sweep: Sweep, node: Apply, shadows: Sequence[Node]) -> None:
    assert isinstance(node.type, Tuple)
    sweep.set_shadow(
        node,
        sweep.forward.emit(MAKE_TUPLE, null(node.type.items[0]), *shadows, attr=node.type.kind),
    )


def _give(sweep: Sweep, leaf: Node, share: Node) -> None:
    if not isinstance(leaf.type, Array):
        sweep.add_at(whole(leaf), share)
    elif sweep.activity.has_shadow(leaf):
        add_into(sweep.reverse, sweep.restore_shadow(leaf), share, share)


def _rewinder(activity: Activity, backward: Graph, live: int) -> "Rewinder":
    """For what a backward rule captures, which it must see as the forward rule left it.

    What the backward rules write themselves is theirs, and is never put back.
    """
    from letrec.autodiff.replay.rewinding import Rewinder

    flow, rules = activity.flow, activity.backward_rules
    own_arrays = activity.written_by(functions(*rules))
    seen = flow.slots_used([backward])
    changed = (seen & flow.assigned) - flow.slots_written(rules)

    def is_rewound(location: Location, leaf: Type) -> bool:
        if isinstance(leaf, Heap):
            return not changed.isdisjoint(slots(leaf))
        return activity.is_changeable(location, leaf) and location not in own_arrays

    places = Places(backward.parameters[:live], seen.__contains__)
    return Rewinder(places, {a: t for a, t in places.leaves.items() if is_rewound(a, t)}, changed)


def _mirror_vjp(sweep: Sweep, node: Apply) -> None:
    if not sweep.touches_shadows(node):
        return
    (_, forward, backward, *_), operands, leaves = node.attr.split(node)
    builder, count = Builder.ahead_of(node), node.attr.fixed
    live = node.attr.live
    pair = builder.emit(CALL, forward.constant(), *operands, type=forward.result_type)
    become_item(node, pair, 0)

    # The globals and the rules themselves are not copied, so that a rule can report to the outside.
    rewinder = _rewinder(sweep.activity, backward, live)
    parts = rewinder.collect(builder, backward.parameters[:live], operands[:live])
    then = rewinder.capture(builder, parts)
    holders = backward.parameters[live : count + 1]
    snapshot = StateCopier(builder, Places(holders).sharing(sweep.activity.is_changeable))
    kept = [
        *operands[:live],
        *map(snapshot.run, holders, [*operands[live:count], items(builder, pair)[1]]),
    ]
    shadows = [zero_like(sweep.forward, leaf) for leaf in items(sweep.forward, node)[1:]]
    _set_shadows(sweep, node, shadows)

    def pull_back() -> None:
        adjoint = sweep.take(node)
        if not adjoint and not any(isinstance(shadow.type, Array) for shadow in shadows):
            return
        pairs = zip(item_paths(node.type)[1:], shadows, strict=True)
        cotangents = [adjoint.get(path) or sweep.restore(shadow) for path, shadow in pairs]
        args = [backward.constant(), *map(sweep.restore, kept), *cotangents]
        changed = list(map(sweep.restore, parts))
        now = rewinder.capture(sweep.reverse, changed)
        rewinder.assign(sweep.reverse, changed, list(map(sweep.restore, then)))
        shares = sweep.reverse.emit(CALL, *args, type=backward.result_type)
        for leaf, share in zip(leaves, items(sweep.reverse, shares), strict=True):
            _give(sweep, leaf, share)
        rewinder.assign(sweep.reverse, changed, now)

    sweep.pullbacks[node] = pull_back


def _mirror_jvp(sweep: Sweep, node: Apply) -> None:
    """The rule runs on tangents of zero, in the forward sweep, and is reversed like any call."""
    if not sweep.touches_shadows(node):
        return
    (_, rule), operands, leaves = node.attr.split(node)
    assert node.graph and isinstance(rule.result_type, Tuple)
    builder, derivatives = Builder.ahead_of(node), sweep.derivatives
    active = {i: v for i, v in enumerate(leaves, len(operands)) if sweep.activity.is_active(v)}
    if (key := (rule, tuple(active))) not in derivatives.transposes:
        from letrec.autodiff.reverse.transposition import transpose

        derivatives.transposes[key] = transpose(node, *key, derivatives.rules, sweep.activity)
    derivative = derivatives.transposes[key]

    primals = [*operands, *(zero_like(builder, leaf) for leaf in leaves)]
    shadows = [
        zero_like(builder, v) if i in active else null(v.type) for i, v in enumerate(primals)
    ]
    args = derivative.forward_args(primals, shadows, sweep.forward_tape)
    pair, shadow = derivative.call_forward(builder, args)
    become_item(node, pair, 0)
    _set_shadows(sweep, node, items(builder, items(builder, shadow)[1]))
    outputs = [(rule.result_type.key, 1, *path) for path in item_paths(rule.result_type.items[1])]

    def pull_back() -> None:
        adjoint, paths = sweep.take(node), item_paths(node.type)[1:]
        seeds = {to: adjoint[at] for at, to in zip(paths, outputs, strict=True) if at in adjoint}
        adjoints = derivative.call_reverse(
            sweep.reverse, sweep.reverse_tape, lambda index: sweep.restore(args[index]), seeds
        )
        for index, leaf in active.items():
            (share,) = adjoints[index].values() if index in adjoints else [shadows[index]]
            _give(sweep, leaf, share if index in adjoints else sweep.restore(share))

    sweep.pullbacks[node] = pull_back


def _reverse(sweep: Sweep, node: Apply) -> None:
    sweep.pullbacks[node]()


def _drop_adjoint(sweep: Sweep, node: Apply) -> None:
    sweep.take(node)


def _mirror_varies(sweep: Sweep, node: Apply) -> None:
    if sweep.activity.is_active(node.args[0]):
        become_true(node)


RULES = {
    CUSTOM_JVP: ReverseRule(_mirror_jvp, _reverse),
    CUSTOM_VJP: ReverseRule(_mirror_vjp, _reverse),
    VARIES: ReverseRule(_mirror_varies),
    ANCHOR: ReverseRule(reverse=_drop_adjoint),
}
