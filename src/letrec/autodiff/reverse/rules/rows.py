"""Gathering and scattering rows, each of which is the other's reverse.

Rows that are gathered or scattered have their like in the table. The reverse sweep reads them from
there again rather than keep them, and so too an array that is joined from them.
"""

from functools import partial

from letrec.analysis.extents import origin_of_extent
from letrec.autodiff.reverse.rules.array import (
    allocate_shadow,
    can_replace_shadow,
    is_whole_beside,
    is_zero,
    restore_contents,
)
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Node
from letrec.primitives.array import EXTENT, GATHER, SCATTER, ZEROS, Rows
from letrec.primitives.idioms import extents
from letrec.primitives.kernel import UPDATE, Into, emit_kernel


def _can_gather_again(sweep: Sweep, value: Node | None) -> bool:
    if not (isinstance(value, Apply) and value.op is GATHER):
        return False
    source, indices, _ = value.args
    needed = [value, indices] if Rows.SETTLED in value.attr else [value, indices, source]
    return not any(sweep.activity.may_change(array, value) for array in needed)


def _again(sweep: Sweep, node: Apply, builder: Builder) -> Node:
    return builder.emit(node.op, *map(sweep.restore, node.args), attr=node.attr, type=node.type)


def _mirror_gather(sweep: Sweep, node: Apply) -> None:
    count = sweep.forward.emit(EXTENT, node.args[1], attr=0)
    allocate_shadow(sweep, node, [count, node.args[2]])
    if _can_gather_again(sweep, node):
        sweep.residuals.recipes[node] = partial(_again, sweep, node)


def _copies_gathered(sweep: Sweep, node: Apply) -> bool:
    if node.op is not UPDATE or node.attr.sinks != (Into(),):
        return False
    (body,), inputs = node.regions, node.attr.split(node.args)[1]
    first = body.body.first
    copies = first and first.op.terminates and first.args == body.parameters
    return bool(copies) and _can_gather_again(sweep, sweep.activity.buffers.base.get(inputs[0]))


def _mirror_zeros(sweep: Sweep, node: Apply) -> None:
    allocate_shadow(sweep, node, node.args)
    buffers = sweep.activity.buffers
    writers = buffers.writers.get(node, [])

    def join_again(builder: Builder) -> Node:
        joined = sweep.residuals.restored[node] = _again(sweep, node, builder)
        for writer in writers:
            shape, source, target = (
                list(map(sweep.restore, values)) for values in writer.attr.split(writer.args)
            )
            emit_kernel(builder, shape, source, [Into()], lambda x: [x], target)
        return joined

    is_joined = all(w.graph is node.graph and _copies_gathered(sweep, w) for w in writers)
    if writers and is_joined and buffers.is_local(node):
        sweep.residuals.recipes[node] = join_again


def _reverse_gather(sweep: Sweep, node: Apply) -> None:
    source, indices, _ = node.args
    if sweep.activity.has_shadow(source) and not is_zero(sweep, node):
        args = sweep.restore_shadow(source), restore_contents(sweep, indices, node)
        sweep.reverse.emit(SCATTER, *args, sweep.restore_shadow(node), attr=Rows(0))


def _mirror_scatter(sweep: Sweep, node: Apply) -> None:
    table, indices, rows = node.args
    changes = any(sweep.activity.may_change(array, node) for array in (indices, rows))
    is_only_write = node.attr == Rows.FIRST | Rows.SETTLED
    width = origin_of_extent(rows, 1)
    if (
        is_only_write
        and is_whole_beside(sweep, rows, node)
        and isinstance(width, Node)
        and not changes
    ):
        args = table, indices, width
        sweep.residuals.recipes[rows] = lambda builder: builder.emit(
            GATHER, *map(sweep.restore, args), attr=Rows.SETTLED
        )


def _reverse_scatter(sweep: Sweep, node: Apply) -> None:
    builder, (target, indices, rows) = sweep.reverse, node.args
    if not sweep.activity.has_shadow(rows):
        return
    width = Builder.ahead_of(node).emit(EXTENT, rows, attr=1)
    args = sweep.restore_shadow(target), restore_contents(sweep, indices, node)
    shares = builder.emit(GATHER, *args, sweep.restore(width), attr=Rows(0))
    if can_replace_shadow(sweep, rows, node):
        sweep.residuals.restored[sweep.shadow(rows)] = shares
    else:
        shadow = sweep.restore_shadow(rows)
        emit_kernel(
            builder, extents(builder, shares), [shares], [Into(add=True)], lambda x: [x], [shadow]
        )


RULES = {
    ZEROS: ReverseRule(_mirror_zeros),
    GATHER: ReverseRule(_mirror_gather, _reverse_gather),
    SCATTER: ReverseRule(_mirror_scatter, _reverse_scatter),
}
