"""The tangent of a number in a block of directions is a vector, which no stack can hold.

Where a trip has a few of those amid its products, they become short arrays.
"""

from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import definitions, visible
from letrec.ir.types import Scalar, Vector
from letrec.primitives import array as a
from letrec.primitives.idioms import copy_array
from letrec.primitives.kernel import Fresh, Into, emit_kernel
from letrec.primitives.lanes import LOAD_LANES, RAMP, SPLAT, STORE_LANES
from letrec.primitives.scalar import LESS, Elementwise
from letrec.transforms.simplify import simplify

_STEPS_PER_PRODUCT = 12
"""With more, the registers serve the directions better than blocks serve the products."""


def _is_tangent(value: Node) -> bool:
    return isinstance(value.type, Vector) and value.type.is_float


def _is_zero(value: Node) -> bool:
    return isinstance(value, Constant) and value.value == 0


def _count(access: Apply) -> Node | None:
    """That of the elements, if the access is to the first ones along the last axis."""
    mask, steps = access.args[1], access.attr
    if steps.direction != 1 or not _is_zero(access.args[1 + len(steps.axes)]):
        return None
    if not (isinstance(mask, Apply) and mask.op is LESS):
        return None
    ramp, limit = mask.args
    if not (
        isinstance(ramp, Apply) and ramp.op is RAMP and ramp.attr == 1 and _is_zero(*ramp.args)
    ):
        return None
    if isinstance(limit, Constant):
        return constant(int(limit.value))
    return limit.args[0] if isinstance(limit, Apply) and limit.op is SPLAT else None


def _has_array_form(node: Apply) -> bool:
    is_arithmetic = isinstance(node.op, Elementwise) and all(map(_is_tangent, (node, *node.args)))
    return is_arithmetic or node.op in (SPLAT, LOAD_LANES, STORE_LANES)


def keep_directions_in_arrays(trip: Graph) -> None:
    nodes = [node for node in trip.walk() if any(map(_is_tangent, (node, *node.args)))]
    products = sum(node.op in (a.MATMUL, a.MATMUL_ADD) for node in trip.walk())
    if len(nodes) > _STEPS_PER_PRODUCT * products or not all(map(_has_array_form, nodes)):
        return
    counts = [_count(node) for node in nodes if node.op in (LOAD_LANES, STORE_LANES)]
    kinds = {x.value if isinstance(x, Constant) else x for x in counts}
    if len(kinds) != 1 or not (count := counts[0]) or not all(visible(count, x) for x in nodes):
        return
    if {x for x in definitions(trip) if _is_tangent(x)}.difference(nodes):
        return
    arrays: dict[Node, Node] = {}
    for node in nodes:
        arrays[node] = _on_arrays(Builder.ahead_of(node), node, count, arrays)
        assert node.graph
        node.graph.body.remove(node)
    simplify(trip)


def _on_arrays(b: Builder, node: Apply, count: Node, arrays: dict[Node, Node]) -> Node:
    """A vector with one number in all lanes stays that number."""

    def operand(value: Node) -> Node:
        assert isinstance(value.type, Vector)
        is_constant = isinstance(value, Constant)
        return constant(value.value, Scalar(value.type.dtype)) if is_constant else arrays[value]  # type: ignore[attr-defined]

    def formula(*elements: Node) -> list[Node]:
        assert isinstance(node.type, Vector)
        return [b.emit(node.op, *elements, attr=node.attr, type=Scalar(node.type.dtype))]

    if node.op is SPLAT:
        return node.args[0]
    if isinstance(node.op, Elementwise):
        return emit_kernel(b, [count], list(map(operand, node.args)), [Fresh()], formula)[0]
    view = node.args[0]
    for index in node.args[2 : 1 + len(node.attr.axes)]:
        view = b.emit(a.INDEX, view, index, attr=0)
    view = b.emit(a.SLICE, view, constant(0), count, constant(1), attr=0)
    if node.op is LOAD_LANES:
        return copy_array(b, view)
    emit_kernel(b, [count], [operand(node.args[-1])], [Into()], lambda x: [x], [view])
    return view
