"""Elements, views and matrix products.

An operation whose reverse reads elements that may have changed by then keeps a copy, which costs
no more than the operation did, unless the writes are cheaper to undo.
"""

from collections.abc import Sequence

from letrec.analysis.buffers import base
from letrec.analysis.moves import whole
from letrec.autodiff.idioms import also_compare
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.autodiff.reverse.undoing import is_only_stored_into
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Apply, Node
from letrec.primitives.array import (
    ANEW,
    EXTENT,
    LOAD,
    MATMUL,
    MATMUL_ADD,
    READ_ONLY,
    SAME_VIEW,
    STORE,
    TRANSPOSE,
    VIEWS,
    ZEROS,
)
from letrec.primitives.idioms import copy_array, unless_null
from letrec.primitives.scalar import ADD


def _set_shadow(sweep: Sweep, array: Node, shadow: Node) -> None:
    sweep.set_shadow(array, shadow)
    if sweep.activity.buffers.is_local(array) or base(array) in sweep.unshared:
        sweep.residuals.deferred[shadow] = None


def allocate_shadow(sweep: Sweep, array: Node, extents: Sequence[Node]) -> None:
    if sweep.activity.has_shadow(array):
        _set_shadow(sweep, array, sweep.forward.emit(ZEROS, *extents, type=array.type))


def is_zero(sweep: Sweep, array: Node) -> bool:
    """Whether the reverse sweep has so far had no use for a shadow that only it allocates."""
    shadow, residuals = sweep.shadow(array), sweep.residuals
    return shadow in residuals.deferred and shadow not in residuals.restored


def is_whole_beside(sweep: Sweep, array: Node, use: Apply) -> bool:
    """Whether an array is all of an allocation in the region of `use`."""
    return sweep.activity.buffers.base.get(array) is array and array.graph is use.graph


def can_replace_shadow(sweep: Sweep, array: Node, use: Apply) -> bool:
    """Whether the reverse of `use` may make its share the shadow, rather than add it to zeros."""
    return is_whole_beside(sweep, array, use) and is_zero(sweep, array)


def needs_copy(sweep: Sweep, value: Node, use: Apply) -> bool:
    is_undone = base(value) in sweep.undone and is_only_stored_into(sweep.activity, value, use)
    return not is_undone and sweep.activity.may_change(value, use)


def restore_contents(sweep: Sweep, value: Node, use: Apply) -> Node:
    """An operand of `use`, with the elements that it had then."""
    if not needs_copy(sweep, value, use):
        return sweep.restore(value)
    builder = Builder.ahead_of(use)
    if sweep.activity.may_be_null(value):
        return sweep.restore(unless_null(builder, value, lambda: [copy_array(builder, value)])[0])
    return sweep.restore(copy_array(builder, value))


def _mirror_view(sweep: Sweep, node: Apply) -> None:
    if sweep.activity.has_shadow(node):
        base, *rest = node.args
        view = sweep.forward.emit(node.op, sweep.shadow(base), *rest, attr=node.attr)
        _set_shadow(sweep, node, view)


def _share_shadow(sweep: Sweep, node: Apply) -> None:
    if sweep.activity.has_shadow(node):
        sweep.set_shadow(node, sweep.shadow(node.args[0]))


def _reverse_load(sweep: Sweep, node: Apply) -> None:
    """`shadow[i] += adjoint`."""
    builder, array, amount = sweep.reverse, node.args[0], sweep.take_float(node)
    element = [sweep.restore_shadow(array), *map(sweep.restore, node.args[1:])]

    def add() -> list[Node]:
        assert amount
        builder.emit(STORE, *element, builder.emit(ADD, builder.emit(LOAD, *element), amount))
        return []

    sweep.if_shadowed(builder, array, element[0], add)


def _mirror_store(sweep: Sweep, node: Apply) -> None:
    if base(node.args[0]) in sweep.undone:
        sweep.displaced[node] = Builder.ahead_of(node).emit(LOAD, *node.args[:-1])


def _reverse_store(sweep: Sweep, node: Apply) -> None:
    """The stored value takes `shadow[i]`, and what it overwrote starts again from zero."""
    builder, (array, *indices, value) = sweep.reverse, node.args
    element = [sweep.restore_shadow(array), *map(sweep.restore, indices)]
    if node in sweep.displaced:
        builder.emit(STORE, *map(sweep.restore, (array, *indices, sweep.displaced[node])))

    def exchange() -> list[Node]:
        amount = builder.emit(LOAD, *element)
        builder.emit(STORE, *element, null(amount.type))
        return [amount]

    sweep.add_at(whole(value), *sweep.if_shadowed(builder, array, element[0], exchange))


def _mirror_matmul(sweep: Sweep, node: Apply) -> None:
    if sweep.activity.has_shadow(node):
        shape = [sweep.forward.emit(EXTENT, node.args[axis], attr=axis) for axis in (0, 1)]
        allocate_shadow(sweep, node, shape)


def _reverse_product(sweep: Sweep, node: Apply) -> None:
    """For `y = a @ b` or `y += a @ b`: `da += dy @ b.T` and `db += a.T @ dy`."""
    product, a, b = node.args if node.op is MATMUL_ADD else (node, *node.args)
    if node.op is MATMUL and is_zero(sweep, node):
        return
    builder, cotangent = sweep.reverse, sweep.restore_shadow(product)

    def add_share(operand: Node, other: Node, cotangent_first: bool) -> None:
        transposed = builder.emit(TRANSPOSE, restore_contents(sweep, other, node), attr=(1, 0))
        factors = (cotangent, transposed) if cotangent_first else (transposed, cotangent)
        target = sweep.restore_shadow(operand)
        # The other factor keeps its place, and so its guard if it has one. It needs one against
        # the infinite cotangent of a root.
        own = 0 if cotangent_first else 1
        guards = (0, 1) if 1 - own in (node.attr or ()) or sweep.derivatives.has_roots else (own,)

        def add() -> list[Node]:
            builder.emit(MATMUL_ADD, target, *factors, attr=guards)
            return []

        sweep.if_shadowed(builder, product, cotangent, add)

    if sweep.activity.has_shadow(a):
        add_share(a, b, cotangent_first=True)
    if sweep.activity.has_shadow(b):
        add_share(b, a, cotangent_first=False)


def _mirror_same_view(sweep: Sweep, node: Apply) -> None:
    also_compare(node, list(map(sweep.shadow, node.args)))


RULES = {
    SAME_VIEW: ReverseRule(_mirror_same_view),
    LOAD: ReverseRule(reverse=_reverse_load),
    STORE: ReverseRule(_mirror_store, _reverse_store),
    MATMUL: ReverseRule(_mirror_matmul, _reverse_product),
    MATMUL_ADD: ReverseRule(reverse=_reverse_product),
    **dict.fromkeys(VIEWS, ReverseRule(_mirror_view)),
    **dict.fromkeys((READ_ONLY, ANEW), ReverseRule(_share_shadow)),
}
