"""A Fourier transform is linear, so its reverse is its adjoint, and keeps nothing."""

from letrec.autodiff.idioms import add_into
from letrec.autodiff.reverse.rules.array import allocate_shadow, is_zero
from letrec.autodiff.reverse.sweep import Rule, Sweep
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Node
from letrec.primitives.array import EXTENT, SLICE, real_views
from letrec.primitives.fourier import FOURIER
from letrec.primitives.idioms import extents
from letrec.primitives.kernel import Into, emit_kernel
from letrec.primitives.scalar import ADD, FLOOR_DIVIDE, MINIMUM, MULTIPLY, SUBTRACT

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


def _reverse(sweep: Sweep, node: Apply) -> None:
    if is_zero(sweep, node):
        return
    builder, (kind, axis), array = sweep.reverse, node.attr, node.args[0]
    cotangent, target = map(sweep.restore_shadow, (node, array))
    length, factor = map(sweep.restore, node.args[2:])

    def add() -> list[Node]:
        extent = length
        if kind == "rfft":
            _scale_mirrored(builder, cotangent, axis, length, 0.5)
        elif kind == "irfft":
            extent = builder.apply(ADD, builder.apply(FLOOR_DIVIDE, length, 2), 1)
        operands = cotangent, extent, length, factor
        share = builder.emit(FOURIER, *operands, attr=(_ADJOINTS[kind], axis))
        if kind == "irfft":
            _scale_mirrored(builder, share, axis, length, 2)
        used = builder.emit(MINIMUM, extent, builder.emit(EXTENT, target, attr=axis))
        window = constant(0), used, constant(1)
        into, share = (builder.emit(SLICE, x, *window, attr=axis) for x in (target, share))
        add_into(builder, into, share, share)
        return []

    sweep.if_shadowed(
        builder, array, target, lambda: sweep.if_shadowed(builder, node, cotangent, add)
    )


RULES = {FOURIER: Rule(_mirror, _reverse)}
