"""Tuples and unions. Their adjoints are only regrouped, so their reverse is no code at all."""

from letrec.autodiff.leaves import leaves
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.ir.nodes import Apply
from letrec.primitives.aggregate import MAKE_TUPLE, RETAG, TUPLE_GET


def _mirror(sweep: Sweep, node: Apply) -> None:
    if sweep.activity.has_shadow(node):
        shadows = map(sweep.shadow, node.args)
        sweep.set_shadow(
            node, sweep.forward.emit(node.op, *shadows, attr=node.attr, type=node.type)
        )


def _reverse_make_tuple(sweep: Sweep, node: Apply) -> None:
    for path, amount in sweep.take(node).items():
        assert isinstance(path[1], int)
        sweep.add_at((node.args[path[1]], path[2:]), amount)


def _reverse_tuple_get(sweep: Sweep, node: Apply) -> None:
    (source,) = node.args
    for path, amount in sweep.take(node).items():
        sweep.add_at((source, (source.type.key, node.attr, *path)), amount)


def _reverse_retag(sweep: Sweep, node: Apply) -> None:
    (source,) = node.args
    kept = leaves(source.type)
    sweep.add(source, {path: amount for path, amount in sweep.take(node).items() if path in kept})


RULES = {
    MAKE_TUPLE: ReverseRule(_mirror, _reverse_make_tuple),
    TUPLE_GET: ReverseRule(_mirror, _reverse_tuple_get),
    RETAG: ReverseRule(_mirror, _reverse_retag),
}
