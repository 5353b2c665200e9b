"""Arithmetic on arrays. The operation stays as it is, and loops beside it record its edges."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from letrec.autodiff.flow import destinations
from letrec.autodiff.forward.duals import Pass
from letrec.autodiff.idioms import shares_of_extreme
from letrec.autodiff.sparse.recorder import Recorder, Term
from letrec.autodiff.sparse.terms import Terms, chain
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import BOOL, INT, Array
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.array import LOAD, MATMUL_ADD, STORE, ZEROS, Rows
from letrec.primitives.derivative import VARIES
from letrec.primitives.idioms import each, extents, unless_null, zeros_like
from letrec.primitives.kernel import Fresh, Into, Reduce, element_type
from letrec.primitives.scalar import ADD, CAST, INVERT, MULTIPLY, NOT_EQUAL, OR

Point = Sequence[Node]


@contextmanager
def points(b: Builder, shape: Sequence[Node]) -> Iterator[Point]:
    with ExitStack() as loops:
        yield [loops.enter_context(each(b, extent)) for extent in shape]


def _address(b: Builder, array: Node, point: Point) -> list[Node]:
    """Of an array that is broadcast."""
    moves = [b.emit(CAST, b.apply(NOT_EQUAL, n, 1), type=INT) for n in extents(b, array)]
    pairs = zip(point[len(point) - len(moves) :], moves, strict=True)
    return [array, *(b.emit(MULTIPLY, *pair) for pair in pairs)]


def element(b: Builder, source: Node, point: Point) -> Node:
    """As a kernel reads its input."""
    if not isinstance(source.type, Array):
        return source
    return unless_null(b, source, lambda: [b.emit(LOAD, *_address(b, source, point))])[0]


def counts(b: Builder, weight: Node) -> Node:
    """Whether a weight is worth an edge: a zero is, if an outer derivative gives it a slope."""
    return b.emit(
        OR, b.emit(NOT_EQUAL, weight, null(weight.type)), b.emit(VARIES, weight, type=BOOL)
    )


def put(b: Builder, recorder: Recorder, target: Node, at: Point, terms: Terms, add: bool) -> None:
    """Stores or adds a sum of terms, unless the tangent is `NULL`."""
    with b.when(b.emit(INVERT, b.emit(IS_NULL, target))):
        address = _address(b, target, at)
        terms = [Term(b.emit(LOAD, *address)), *terms] if add else terms
        b.emit(STORE, *address, recorder.vertex(b, element_type(target.type), terms))


def _body(p: Pass, b: Builder, node: Apply, point: Point) -> dict[Node, Terms]:
    """Computes a kernel's body at one point again, and gives the terms of its values."""
    (body,), known, terms = node.regions, dict[Node, Node](), dict[Node, Terms]()
    for value, parameter in zip(node.attr.split(node.args)[1], body.parameters, strict=True):
        known[parameter] = element(b, value, point)
        if value in p.tangents:
            terms[parameter] = [Term(element(b, p.tangents[value], point))]
    for step in list(body.body)[:-1]:
        args = [known.get(arg, arg) for arg in step.args]
        known[step] = b.emit(step.op, *args, attr=step.attr, type=step.type)
        if p.activity.is_active(step):
            operands = [terms.get(arg, []) for arg in step.args]
            terms[step] = chain(b, step, operands, lambda value: known.get(value, value))
    return terms


def kernel(recorder: Recorder, p: Pass, node: Apply) -> None:
    """The loop comes first, since the kernel may overwrite what it reads."""
    assert node.graph and node.regions[0].terminator
    b, shape = Builder(node.graph, node, node.position), node.args[: node.attr.rank]
    outputs = zip(node.attr.sinks, node.regions[0].terminator.args, destinations(node), strict=True)
    plans, totals = list[tuple[Node, Node, bool, Node | None]](), dict[Node, Node]()
    for index, (sink, value, output) in enumerate(outputs):
        if not p.activity.is_active(output):
            continue
        if isinstance(sink, Into):
            plans.append((value, p.tangent(output), sink.add, None))
            continue
        summed = () if isinstance(sink, Fresh) else sink.axes
        kept = [constant(1) if axis in (summed or ()) else n for axis, n in enumerate(shape)]
        kept = [] if summed is None else kept
        type_ = Array(element_type(value.type).dtype, len(kept))
        totals[output] = b.emit(ZEROS, *kept, type=type_)
        shares = (
            shares_of_extreme(b, node, index)
            if isinstance(sink, Reduce) and sink.op is not ADD
            else None
        )
        plans.append((value, totals[output], isinstance(sink, Reduce), shares))
    if not plans:
        return
    with points(b, shape) as point:
        terms = _body(p, b, node, point)
        for value, target, adds, shares in plans:
            write = partial(put, b, recorder, target, point, add=adds)
            if shares:
                share = b.emit(LOAD, shares, *point)
                with b.when(b.emit(NOT_EQUAL, share, null(share.type))):
                    write([Term(recorder.vertex(b, share.type, terms.get(value, [])), share)])
            elif terms.get(value) or not adds:
                write(terms.get(value, []))
    for output, total in totals.items():
        p.set_tangent(output, total if isinstance(output.type, Array) else b.emit(LOAD, total))


def product(recorder: Recorder, p: Pass, node: Apply) -> None:
    """A zero in one factor gives no edge from the other, so a banded matrix keeps its pattern."""
    target, *factors = node.args if node.op is MATMUL_ADD else (node, *node.args)
    if not p.activity.is_active(target):
        return
    b = p.builder
    if node.op is not MATMUL_ADD:
        p.set_tangent(node, zeros_like(b, node))
    (rows, inner), (_, columns) = (extents(b, factor) for factor in factors)
    with points(b, [rows, columns, inner]) as (i, j, k):
        sides = list(zip(factors, [(i, k), (k, j)], strict=True))
        for (varied, at), (other, there) in (sides, sides[::-1]):
            if varied in p.tangents:
                with b.when(counts(b, weight := b.emit(LOAD, other, *there))):
                    term = Term(element(b, p.tangents[varied], at), weight)
                    put(b, recorder, p.tangent(target), (i, j), [term], add=True)


def scatter(recorder: Recorder, p: Pass, node: Apply) -> None:
    table, indices, rows = node.args
    if rows in p.tangents:
        b = p.builder
        with points(b, extents(b, rows)) as (i, j):
            at, term = (b.emit(LOAD, indices, i), j), Term(element(b, p.tangents[rows], (i, j)))
            put(b, recorder, p.tangent(table), at, [term], add=Rows.FIRST not in node.attr)
