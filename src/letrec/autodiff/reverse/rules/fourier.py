"""A Fourier transform is linear, so its reverse is its adjoint, and keeps nothing."""

from functools import partial

from letrec.autodiff.idioms import add_into
from letrec.autodiff.reverse.rules.array import allocate_shadow, can_replace_shadow, is_zero
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Node
from letrec.primitives.array import EXTENT, SLICE, ZEROS, real_views
from letrec.primitives.fourier import FOURIER
from letrec.primitives.idioms import extents
from letrec.primitives.kernel import Into, emit_kernel
from letrec.primitives.scalar import ADD, EQUAL, FLOOR_DIVIDE, MINIMUM, MULTIPLY, SUBTRACT

_ADJOINTS = {"fft": "ifft", "ifft": "fft", "rfft": "irfft", "irfft": "rfft"}


def _mirror(sweep: Sweep, node: Apply) -> None:
    if sweep.activity.has_shadow(node):
        allocate_shadow(sweep, node, extents(sweep.forward, node))


def _scale_mirrored(builder: Builder, half: Node, axis: int, length: Node, factor: float) -> None:
    """In half a spectrum, these frequencies stand for their mirror images too."""
    count = builder.apply(FLOOR_DIVIDE, builder.apply(SUBTRACT, length, 1), 2)
    start = builder.apply(MINIMUM, count, 1)
    inner = builder.emit(SLICE, half, start, count, constant(1), attr=axis)
    parts = real_views(builder, inner)

    def scaled(*elements: Node) -> list[Node]:
        return [builder.emit(MULTIPLY, x, constant(factor, x.type)) for x in elements]

    emit_kernel(builder, extents(builder, inner), parts, [Into(), Into()], scaled, parts)


def _adjoint(sweep: Sweep, node: Apply, cotangent: Node, length: Node, factor: Node) -> Node:
    builder, (kind, axis), extent = sweep.reverse, node.attr, length
    if kind == "rfft":
        _scale_mirrored(builder, cotangent, axis, length, 0.5)
    elif kind == "irfft":
        extent = builder.apply(ADD, builder.apply(FLOOR_DIVIDE, length, 2), 1)
    share = builder.emit(FOURIER, cotangent, extent, length, factor, attr=(_ADJOINTS[kind], axis))
    if kind == "irfft":
        _scale_mirrored(builder, share, axis, length, 2)
    return share


def _add_window(builder: Builder, target: Node, share: Node, axis: int) -> list[Node]:
    """The two differ on the axis if the transform has cut or padded its array."""
    used = builder.emit(MINIMUM, *(builder.emit(EXTENT, x, attr=axis) for x in (target, share)))
    window = constant(0), used, constant(1)
    into, share = (builder.emit(SLICE, x, *window, attr=axis) for x in (target, share))
    add_into(builder, into, share, share)
    return []


def _fitted(builder: Builder, share: Node, extent: Node, axis: int) -> Node:
    shape = extents(builder, share)

    def copy() -> list[Node]:
        target = builder.emit(ZEROS, *shape[:axis], extent, *shape[axis + 1 :], type=share.type)
        _add_window(builder, target, share, axis)
        return [target]

    return builder.branch(builder.emit(EQUAL, shape[axis], extent), lambda: [share], copy)[0]


def _reverse(sweep: Sweep, node: Apply) -> None:
    if is_zero(sweep, node):
        return
    builder, axis, array = sweep.reverse, node.attr[1], node.args[0]
    cotangent, scalars = sweep.restore_shadow(node), list(map(sweep.restore, node.args[2:]))
    adjoint = partial(_adjoint, sweep, node, cotangent, *scalars)
    if can_replace_shadow(sweep, array, node) and not sweep.activity.may_lack_shadow(node):
        extent = Builder.ahead_of(node).emit(EXTENT, array, attr=axis)
        share = _fitted(builder, adjoint(), sweep.restore(extent), axis)
        sweep.residuals.restored[sweep.shadow(array)] = share
        return
    target = sweep.restore_shadow(array)

    def add() -> list[Node]:
        return _add_window(builder, target, adjoint(), axis)

    sweep.if_shadowed(
        builder, array, target, lambda: sweep.if_shadowed(builder, node, cotangent, add)
    )


RULES = {FOURIER: ReverseRule(_mirror, _reverse)}
