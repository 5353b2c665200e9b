"""A kernel gets one more loop, and a scalar operation becomes a kernel."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Scalar
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.array import EXPAND, INDEX, MATMUL, TRANSPOSE
from letrec.primitives.kernel import (
    KERNEL,
    Fresh,
    Into,
    Reduce,
    Sink,
    element_type,
    emit_kernel,
    outputs_of,
)
from letrec.transforms.scalar_rules import OVERFLOW_TESTS
from letrec.vectorize.axis.stacks import Axis, is_stack, rank_of

_MOST_REPEATED_STEPS = 3
_BLAS = Scalar(np.float32), Scalar(np.float64)


def elementwise(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    if node.op in OVERFLOW_TESTS:
        return axis.by_items(node, args)
    b, type_ = axis.b, element_type(node.type) if node.op is op.CAST else None
    attr = op.as_scalar(node) if axis.is_exact else node.attr
    return emit_kernel(
        b, [axis.count], args, [Fresh()], lambda *x: [b.emit(node.op, *x, attr=attr, type=type_)]
    )


def computed_from(node: Apply, parameters: Iterable[Node]) -> set[Node]:
    """The values of a kernel's body that depend on these."""
    found = set(parameters)
    for step in node.regions[0].body:
        if not found.isdisjoint(step.args):
            found.add(step)
    return found


def _needed(values: Iterable[Node], known: Collection[Node] = ()) -> list[Node]:
    return reachable(values, lambda x: x.args if isinstance(x, Apply) and x not in known else ())


def _emit(
    b: Builder,
    node: Apply,
    extents: Sequence[Node],
    given: dict[Node, Node],
    outputs: Sequence[tuple[Sink, Node, Node | None]],
) -> list[Node]:
    """Part of a kernel, from inputs for some values of its body. Each sink has a target or none."""
    needed = set(_needed((value for _, value, _ in outputs), given))
    inputs = {value: array for value, array in given.items() if value in needed}

    def body(*elements: Node) -> list[Node]:
        known = dict(zip(inputs, elements, strict=True))
        for step in node.regions[0].body:
            if step in needed and step not in known:
                args = [known.get(arg, arg) for arg in step.args]
                known[step] = b.emit(step.op, *args, attr=step.attr, type=step.type)
        return [known.get(value, value) for _, value, _ in outputs]

    sinks, targets = [sink for sink, _, _ in outputs], [t for _, _, t in outputs if t]
    return emit_kernel(b, extents, list(inputs.values()), sinks, body, targets)


def kernel(axis: Axis, node: Apply, args: Sequence[Node]) -> list[Node]:
    """What is the same for all items goes into a kernel of its own, ahead of the rest."""
    b, (body,), rank = axis.b, node.regions, node.attr.rank
    assert body.terminator
    extents, inputs, targets = node.attr.split(args)
    given = dict[Node, Node](zip(body.parameters, inputs, strict=True))
    originals = zip(body.parameters, node.attr.split(node.args)[1], strict=True)
    stacked = [x for x, original in originals if is_stack(given[x], original)]
    varying = computed_from(node, stacked)

    def aligned(stack: Node) -> Node:
        while rank_of(stack) <= rank:
            stack = b.emit(EXPAND, stack, attr=1)
        return stack

    shared: list[tuple[Sink, Node, Node | None]] = []
    own: list[tuple[Sink, Node, Node | None]] = []
    for sink, value, output in zip(
        node.attr.sinks, body.terminator.args, outputs_of(node), strict=True
    ):
        target = targets.pop(0) if isinstance(sink, Into) else None
        if not (is_stack(target, output) if target else axis.varies(output)):
            shared.append((sink, value, target))
        elif isinstance(sink, Reduce):
            axes = range(rank) if sink.axes is None else sink.axes
            own.append((Reduce(sink.op, tuple(i + 1 for i in axes)), value, None))
        else:
            own.append((sink, value, target and aligned(target)))

    products = {
        value: _product(axis, node, extents, given, stacked, *factors)
        for value, factors in (inner_products(node, stacked) if rank == 2 else {}).items()
    }
    rest = [output for output in own if output[1] not in products]
    common = computed_from(node, (x for x in given if rank_of(given[x]))) - varying
    saved = [x for x in _needed((value for _, value, _ in rest), common) if x in common]
    # The inputs themselves are saved only if the first kernel may overwrite them.
    if not any(target for _, _, target in shared):
        saved = [x for x in saved if x not in given and _is_costly(x)]
    results = []
    if first := [*shared, *((Fresh(), value, None) for value in saved)]:
        results = _emit(b, node, extents, given, first)
    given.update(zip(reversed(saved), reversed(results), strict=False))
    given.update((x, aligned(given[x])) for x in stacked)
    made = _emit(b, node, [axis.count, *extents], given, rest) if rest else []
    stacks = [products.get(value) or made.pop(0) for _, value, target in own if not target]

    found = []
    for result in node.results:
        found.append((stacks if axis.varies(result) else results).pop(0))
        while rank_of(found[-1]) > rank_of(result) + 1:
            found[-1] = b.emit(INDEX, found[-1], constant(0), attr=1)
    return found


def inner_products(node: Apply, stacked: Iterable[Node]) -> dict[Node, tuple[Node, Node]]:
    """The terms of sums along the last axis, which are an item's vector times something shared."""
    (body,), last, found = node.regions, node.attr.rank - 1, dict[Node, tuple[Node, Node]]()
    assert body.terminator
    values, varying = body.terminator.args, computed_from(node, stacked)
    inputs = zip(body.parameters, node.attr.split(node.args)[1], strict=True)
    ranks = {x: rank_of(given) for x, given in inputs}
    wide = computed_from(node, (x for x in ranks if ranks[x] > 1))
    along = computed_from(node, (x for x in ranks if ranks[x] > last))
    sums = Reduce(op.ADD, (last,)), Reduce(op.ADD, None if last == 0 else (last,))
    for sink, value in zip(node.attr.sinks, values, strict=True):
        is_term = isinstance(value, Apply) and value.op is op.MULTIPLY and value.type in _BLAS
        if isinstance(value, Apply) and is_term and sink in sums and values.count(value) == 1:
            for own, shared in (value.args, value.args[::-1]):
                if own in varying - wide and shared in along - varying and node.op is KERNEL:
                    found[value] = own, shared
    return found


def _product(
    axis: Axis,
    node: Apply,
    extents: Sequence[Node],
    given: dict[Node, Node],
    stacked: Collection[Node],
    own: Node,
    shared: Node,
) -> Node:
    """Those sums for all items, as one product of matrices."""
    b = axis.b
    given = {
        x: b.emit(EXPAND, array, attr=1) if x in stacked and rank_of(array) == 1 else array
        for x, array in given.items()
    }

    def matrix(value: Node, shape: Sequence[Node]) -> Node:
        def computed() -> list[Node]:
            return _emit(b, node, shape, given, [(Fresh(), value, None)])

        if value not in given or rank_of(given[value]) != 2:
            return computed()[0]
        pairs = zip(idioms.extents(b, given[value]), shape, strict=True)
        is_whole = b.emit(op.AND, *(b.emit(op.EQUAL, *pair) for pair in pairs))
        return b.branch(is_whole, lambda: [given[value]], computed)[0]

    left, right = matrix(own, [axis.count, extents[1]]), matrix(shared, extents)
    return b.emit(EXPAND, b.emit(MATMUL, left, b.emit(TRANSPOSE, right, attr=(1, 0))), attr=2)


def _is_costly(value: Node) -> bool:
    steps = [step for step in _needed([value]) if isinstance(step, Apply)]
    is_slow = (step.op in (op.DIVIDE, op.SQRT) or getattr(step.op, "libm", None) for step in steps)
    return len(steps) > _MOST_REPEATED_STEPS or any(is_slow)
