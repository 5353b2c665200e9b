"""Functions with rules of their own, and others whose insides no derivative sees."""

from collections.abc import Callable, Mapping, Sequence

from letrec.autodiff.forward.duals import Duals, Pass, Rule
from letrec.autodiff.idioms import alone, become_item, zero_like
from letrec.autodiff.reverse.transposition import analyse_linear, is_plainly_linear
from letrec.autodiff.sparse.arrays import copy_cells, counts, points
from letrec.autodiff.sparse.recorder import Recorder
from letrec.autodiff.sparse.terms import cast
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import INT, Array, Tuple
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import LOAD, STORE, ZEROS, real_views
from letrec.primitives.cells import CELL, NEW_CELLS
from letrec.primitives.derivative import CUSTOM_JVP, CUSTOM_VJP, JVP, Probe
from letrec.primitives.idioms import extents, items
from letrec.primitives.kernel import element_type
from letrec.primitives.scalar import NOT_EQUAL


def _boxed(b: Builder, leaf: Node) -> Node:
    """A float as an array without axes, and an array as it is."""
    if isinstance(leaf.type, Array):
        return leaf
    box = b.emit(ZEROS, type=Array(element_type(leaf.type).dtype, 0))
    b.emit(STORE, box, leaf)
    return box


def _unboxed(b: Builder, box: Node, like: Node) -> Node:
    return box if isinstance(like.type, Array) else b.emit(LOAD, box)


def _own_tangent(recorder: Recorder, b: Builder, tangent: Node, leaf: Node) -> Node:
    return copy_cells(b, recorder, tangent, leaf) if isinstance(leaf.type, Array) else tangent


def _as_cells(b: Builder, tangent: Node) -> Node:
    """The tangent of a float as an array without axes, and that of an array as it is."""
    if isinstance(tangent.type, Array):
        return tangent
    type_ = Array(element_type(tangent.type).dtype, 0)
    return b.emit(NEW_CELLS, cast(b, tangent, INT), type=type_)


def by_columns(
    recorder: Recorder,
    p: Pass,
    node: Apply,
    inputs: Sequence[int],
    outputs: Callable[[Builder, Node], list[Node]],
) -> list[Node]:
    """The tangents of the outputs, by a `jvp` for each float of the operands at `inputs`."""
    b, (function, taken) = p.builder, alone(node, outputs)
    results = outputs(b, node)
    totals = [recorder.like(b, _boxed(b, result)) for result in results]
    for index in (index for index in inputs if node.args[index] in p.tangents):
        leaf = node.args[index]
        cells, unit = _as_cells(b, p.tangent(leaf)), _boxed(b, zero_like(b, leaf))
        for numbers, part in zip(real_views(b, cells), real_views(b, unit), strict=True):
            shape = extents(b, part)
            varying = recorder.varying(b, numbers, shape) if shape else None
            with points(b, shape) as at:
                cell = b.emit(CELL, numbers, *at)
                with b.when(b.emit(LOAD, varying, *at) if varying else b.apply(NOT_EQUAL, cell, 0)):
                    b.emit(STORE, part, *at, constant(1, element_type(part.type)))
                    operands = [*(node.args[i] for i in taken), _unboxed(b, unit, leaf)]
                    both = b.emit(
                        JVP, function.constant(), *operands, attr=Probe([taken.index(index)])
                    )
                    b.emit(STORE, part, *at, null(element_type(part.type)))
                    for column, total in zip(items(b, items(b, both)[1]), totals, strict=True):
                        _add_column(b, recorder, total, _boxed(b, column), cell)
    return [
        total if isinstance(x.type, Array) else recorder.as_tangent(b, b.emit(CELL, total), x.type)
        for total, x in zip(totals, results, strict=True)
    ]


def _add_column(b: Builder, recorder: Recorder, total: Node, column: Node, cell: Node) -> None:
    for target, weights in zip(real_views(b, total), real_views(b, column), strict=True):
        with (
            points(b, extents(b, target)) as at,
            b.when(counts(b, weight := b.emit(LOAD, weights, *at))),
        ):
            recorder.add_to(b, b.emit(CELL, target, *at), cell, weight)


def _through_rule(
    recorder: Recorder, rules: Mapping[Primitive, Rule], p: Pass, node: Apply
) -> list[Node] | None:
    """A forward rule is linear in its tangents. If it is plain code, its graph will do."""
    (_, *given), operands, leaves = node.attr.split(node)
    if node.op is CUSTOM_VJP and len(given) < 3:
        return None
    rule = given[-1]
    indices = range(len(operands), len(rule.parameters))
    activity = analyse_linear(rule, indices, (CUSTOM_JVP, CUSTOM_VJP))
    if not is_plainly_linear(activity):
        return None
    b = Builder.ahead_of(node)
    args = [*operands, *(zero_like(b, leaf) for leaf in leaves)]
    own = [_own_tangent(recorder, b, p.tangent(leaf), leaf) for leaf in leaves]
    tangents = [*(null(x.type) for x in operands), *own]
    pair, tangent = Duals(activity, rules).call(b, args, tangents)
    become_item(node, pair, 0)
    found = zip(items(b, items(b, tangent)[1]), items(b, items(b, pair)[1]), strict=True)
    return [_own_tangent(recorder, b, *each) for each in found]


def custom(recorder: Recorder, rules: Mapping[Primitive, Rule], p: Pass, node: Apply) -> None:
    if not p.activity.is_active(node):
        return
    assert isinstance(node.type, Tuple)
    if (tangents := _through_rule(recorder, rules, p, node)) is None:
        leaves = range(len(node.args) - node.attr.leaves, len(node.args))
        tangents = by_columns(recorder, p, node, leaves, lambda b, made: items(b, made)[1:])
    tangents = [null(node.type.items[0]), *tangents]
    p.set_tangent(node, p.builder.emit(MAKE_TUPLE, *tangents, attr=node.type.kind))


def transform(recorder: Recorder, p: Pass, node: Apply) -> None:
    if p.activity.is_active(node):
        p.set_tangent(node, *by_columns(recorder, p, node, [0], lambda b, made: [made]))
