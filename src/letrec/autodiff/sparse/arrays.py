"""Arrays of cells, and the operations on arrays that are recorded an element at a time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from letrec.analysis.moves import Location
from letrec.autodiff.activity import Activity, has_derivative
from letrec.autodiff.forward.duals import Pass
from letrec.autodiff.sparse.recorder import ONE, ZERO, Recorder, Strand, require_exact
from letrec.autodiff.sparse.terms import Contribution, cast
from letrec.autodiff.walks.traversals import Walk
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import BOOL, INT, Array, Type
from letrec.primitives.array import LOAD, MATMUL_ADD, Rows, real_views
from letrec.primitives.cells import CELL, NEW_CELLS
from letrec.primitives.derivative import VARIES
from letrec.primitives.idioms import each, extents, product
from letrec.primitives.scalar import ADD, GREATER, NOT_EQUAL, OR


@contextmanager
def points(b: Builder, shape: Sequence[Node]) -> Iterator[Sequence[Node]]:
    with ExitStack() as loops:
        yield [loops.enter_context(each(b, extent)) for extent in shape]


def counts(b: Builder, weight: Node) -> Node:
    """Whether a weight is worth a term: a zero is, if an outer derivative gives it a slope."""
    return b.emit(
        OR, b.emit(NOT_EQUAL, weight, null(weight.type)), b.emit(VARIES, weight, type=BOOL)
    )


def _gathered(b: Builder, recorder: Recorder, parts: Sequence[Node], like: Node) -> Node:
    copy = recorder.like(b, like)
    for target, source in zip(real_views(b, copy), parts, strict=True):
        recorder.assign_each(b, extents(b, like) or [ONE], target, [Strand(source)])
    return copy


def copy_cells(b: Builder, recorder: Recorder, cells: Node, like: Node) -> Node:
    """New cells in C order, which stand for what these do now."""
    return _gathered(b, recorder, real_views(b, cells), like)


class InputTangent(Walk):
    """The tangent of a differentiated argument, from one that holds the number of each float."""

    name = "inputs"

    def __init__(self, builder: Builder, recorder: Recorder, activity: Activity) -> None:
        def is_own(at: Location, leaf: Type) -> bool:
            return has_derivative(at, leaf) and activity.is_active_at(at)

        super().__init__(builder, activity.varied.leading_to(is_own, activity.links.inner))
        self._recorder = recorder

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        b = self.builder
        if not isinstance(value.type, Array):
            return self._recorder.as_tangent(b, cast(b, value, INT), value.type)

        def cells() -> Node:
            # A complex array has all its real parts first.
            parts = [self._numbered(part) for part in real_views(b, value)]
            return parts[0] if len(parts) == 1 else _gathered(b, self._recorder, parts, value)

        return self.if_present(location, value, cells)

    def _numbered(self, array: Node) -> Node:
        b, shape = self.builder, extents(self.builder, array)
        size = product(b, shape)
        (first,) = b.branch(
            b.emit(GREATER, size, ZERO),
            lambda: [cast(b, b.emit(LOAD, array, *[ZERO] * len(shape)), INT)],
            lambda: [ONE],
        )
        if getattr(array.type, "dtype", None) != "float64":
            require_exact(b, b.emit(ADD, first, size))
        return b.emit(NEW_CELLS, first, *shape, type=array.type)


def zeros(recorder: Recorder, p: Pass, node: Apply) -> None:
    if p.activity.is_active(node):
        p.set_tangent(node, recorder.new_array(p.builder, node.type, node.args))


def matmul(recorder: Recorder, p: Pass, node: Apply) -> None:
    """A zero in one factor gives no term from the other, so a banded matrix keeps its pattern."""
    target, *factors = node.args if node.op is MATMUL_ADD else (node, *node.args)
    if not p.activity.is_active(target):
        return
    b = p.builder
    if node.op is not MATMUL_ADD:
        p.set_tangent(node, recorder.like(b, node))
    (rows, inner), (_, columns) = (extents(b, factor) for factor in factors)
    with points(b, [rows, columns, inner]) as (i, j, k):
        sides = list(zip(factors, [(i, k), (k, j)], strict=True))
        for (varied, at), (other, there) in (sides, sides[::-1]):
            if varied in p.tangents:
                with b.when(counts(b, weight := b.emit(LOAD, other, *there))):
                    total = b.emit(CELL, p.tangent(target), i, j)
                    recorder.add_to(b, total, b.emit(CELL, p.tangents[varied], *at), weight)


def gather(recorder: Recorder, p: Pass, node: Apply) -> None:
    if p.activity.is_active(node):
        b, (table, indices, _) = p.builder, node.args
        p.set_tangent(node, rows := recorder.like(b, node))
        with points(b, extents(b, node)) as (i, j):
            source = b.emit(CELL, p.tangent(table), b.emit(LOAD, indices, i), j)
            recorder.assign(b, b.emit(CELL, rows, i, j), [Contribution(source)])


def scatter(recorder: Recorder, p: Pass, node: Apply) -> None:
    table, indices, rows = node.args
    if rows in p.tangents:
        b = p.builder
        with points(b, extents(b, rows)) as (i, j):
            total = b.emit(CELL, p.tangent(table), b.emit(LOAD, indices, i), j)
            terms = [Contribution(total)] * (Rows.FIRST not in node.attr)
            recorder.assign(b, total, [*terms, Contribution(b.emit(CELL, p.tangents[rows], i, j))])
