"""Vectors. Each of these operations is linear, and its reverse is another of them."""

from letrec.analysis.moves import whole
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.ir.builder import null
from letrec.ir.nodes import Apply, Node
from letrec.primitives.lanes import ADD_LANES, LOAD_LANES, SPLAT, STORE_LANES, SUM_LANES


def _reverse_splat_or_sum(sweep: Sweep, node: Apply) -> None:
    amount, (operand,) = sweep.take_float(node), node.args
    assert amount
    op, type_ = (SUM_LANES, None) if node.op is SPLAT else (SPLAT, operand.type)
    sweep.add_at(whole(operand), sweep.reverse.emit(op, amount, type=type_))


def _reverse_load(sweep: Sweep, node: Apply) -> None:
    builder, array, amount = sweep.reverse, node.args[0], sweep.take_float(node)
    elements = [sweep.restore_shadow(array), *map(sweep.restore, node.args[1:])]

    def add() -> list[Node]:
        assert amount
        builder.emit(ADD_LANES, *elements, amount, attr=node.attr.anywhere)
        return []

    sweep.if_shadowed(builder, array, elements[0], add)


def _reverse_write(sweep: Sweep, node: Apply) -> None:
    builder, (array, *places, value) = sweep.reverse, node.args
    elements = [sweep.restore_shadow(array), *map(sweep.restore, places)]

    def take() -> list[Node]:
        amount = builder.emit(LOAD_LANES, *elements, attr=node.attr.anywhere)
        if node.op is STORE_LANES:
            builder.emit(STORE_LANES, *elements, null(amount.type), attr=node.attr.anywhere)
        return [amount]

    sweep.add_at(whole(value), *sweep.if_shadowed(builder, array, elements[0], take))


RULES = {
    **dict.fromkeys((SPLAT, SUM_LANES), ReverseRule(reverse=_reverse_splat_or_sum)),
    LOAD_LANES: ReverseRule(reverse=_reverse_load),
    **dict.fromkeys((STORE_LANES, ADD_LANES), ReverseRule(reverse=_reverse_write)),
}
