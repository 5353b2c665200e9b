"""Calls of functions that have rules of their own."""

from collections.abc import Sequence

from letrec.autodiff.flow import item_paths
from letrec.autodiff.forward.duals import Pass, Rule
from letrec.autodiff.idioms import add_into, become_item, become_true, dense_copy, zero_like
from letrec.autodiff.reverse import rules as reverse
from letrec.autodiff.reverse.transposition import transpose
from letrec.ir.builder import Builder, null
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Array, Tuple
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.derivative import CUSTOM_JVP, CUSTOM_VJP, NEW_TAPE, VARIES
from letrec.primitives.idioms import items


def _set_tangents(p: Pass, node: Apply, tangents: Sequence[Node]) -> None:
    assert isinstance(node.type, Tuple)
    p.set_tangent(
        node, p.builder.emit(MAKE_TUPLE, null(node.type.items[0]), *tangents, attr=node.type.kind)
    )


def _jvp(p: Pass, node: Apply) -> None:
    if not p.activity.is_active(node):
        return
    (*_, rule), operands, leaves = node.attr.split(node)
    builder = Builder.ahead_of(node)
    # Copies, because the rule may write to them.
    tangents = [
        dense_copy(builder, p.tangent(leaf), leaf)
        if isinstance(leaf.type, Array)
        else p.tangent(leaf)
        for leaf in leaves
    ]
    pair = builder.emit(CALL, rule.constant(), *operands, *tangents, type=rule.result_type)
    become_item(node, pair, 0)
    _set_tangents(p, node, items(builder, items(builder, pair)[1]))


def _vjp(p: Pass, node: Apply) -> None:
    """For want of a forward rule, the transpose of the backward rule takes tangents to tangents."""
    (_, forward, backward, *own), operands, leaves = node.attr.split(node)
    if own or not p.activity.is_active(node):
        _jvp(p, node)
        return
    assert node.graph
    first = node.attr.fixed + 1
    indices = range(first, len(backward.parameters))
    derivative = transpose(node, backward, indices, reverse.RULES)
    pair = Builder.ahead_of(node).emit(
        CALL, forward.constant(), *operands, type=forward.result_type
    )
    become_item(node, pair, 0)

    builder = p.builder
    given, outputs = [*operands[: first - 1], items(builder, pair)[1]], items(builder, node)[1:]
    primals = [*given, *(zero_like(builder, leaf) for leaf in outputs)]
    shadows = [*(null(value.type) for value in given), *(zero_like(builder, v) for v in outputs)]
    tape = builder.emit(NEW_TAPE)
    args = derivative.forward_args(primals, shadows, tape)
    _, shadow = derivative.call_forward(builder, args)
    seeds = {}
    for path, target, leaf in zip(
        item_paths(shadow.type), items(builder, shadow), leaves, strict=True
    ):
        if isinstance(leaf.type, Array):
            add_into(builder, target, p.tangent(leaf), leaf)
        else:
            seeds[path] = p.tangent(leaf)
    for index, adjoint in derivative.call_reverse(builder, tape, args.__getitem__, seeds).items():
        if index in indices:
            (shadows[index],) = adjoint.values()
    _set_tangents(p, node, shadows[first:])


def _varies(p: Pass, node: Apply) -> None:
    if p.activity.is_active(node.args[0]):
        become_true(node)


RULES: dict[Primitive, Rule] = {CUSTOM_JVP: _jvp, CUSTOM_VJP: _vjp, VARIES: _varies}
