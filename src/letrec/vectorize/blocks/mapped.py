"""The loop over blocks. The loop as it was written follows, and makes the trips that are left.

All items make arrays of the same sizes, so a small first block tells how many fit in the caches.
"""

from collections.abc import Sequence

from letrec.analysis.loops import CountedLoop
from letrec.analysis.moves import whole
from letrec.analysis.repetition import loops_around
from letrec.analysis.rounding import Rounding
from letrec.ir.builder import Builder, constant
from letrec.ir.cloning import Cloner
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.types import Array
from letrec.primitives import array as a
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.derivative import PUSH
from letrec.primitives.failure import CHECK
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.fourier import FOURIER
from letrec.primitives.heap import APPEND
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.primitives.mapping import OWN_ROW
from letrec.transforms.simplify import simplify
from letrec.vectorize.axis.kernels import inner_products
from letrec.vectorize.blocks.claims import claim, reached_by
from letrec.vectorize.blocks.trips import AS_ASSUMED, outline
from letrec.vectorize.items.forms import WideForms
from letrec.vectorize.items.functions import GIVEN_UP, Side, Widener
from letrec.vectorize.items.limits import FitVariation, Unfit
from letrec.vectorize.items.variation import Variation

_LARGEST, _ALL, _SHARED = "largest", "all", "shared"
"""Bytes: of a block's largest stack, of all its stacks, and of the largest shared matrix."""
_FIRST_CACHE, _SECOND_CACHE, _MOST_KEPT = 12 << 10, 256 << 10, 64 << 20
_FIRST, _ENOUGH, _MOST = 2, 64, 4096
"""Items in a block. With enough, a product of matrices is at its full speed."""
_STEPS_PER_ARRAY = 24
"""Each scalar step becomes a loop, so they may outnumber the work on arrays only so far."""
_WORK = frozenset({KERNEL, UPDATE, a.MATMUL, a.MATMUL_ADD, FOREIGN, FOURIER})


def run_in_blocks(entry: Graph, loop: Apply) -> str | None:
    """Gives the verdict, unless there was nothing to gain."""
    counted = CountedLoop.of(loop)
    if (
        not counted
        or len(loop.args) > 1
        or any(x.op.effect is not Effect.NONE for x in counted.head)
    ):
        return None
    try:
        trip, free = outline(counted)
        variation = FitVariation(trip, [whole(trip.parameters[0])], trip.parameters[0])
    except Unfit as unfit:
        reason, position = unfit.args
        return f"run item by item: {reason}" + (f" (line {position.line})" if position else "")
    if not _gains(variation, is_exact := _is_exact(entry, loop)):
        return None
    widener = _BlockWidener(variation, is_exact)
    simplify(widener.copies[trip])
    _write_loop(counted, widener, free)
    claim(reached_by(loop))
    lines = sorted({x.position.line for x in variation.singly if x.position and x.regions})
    where = f", but item by item at line {', '.join(map(str, lines))}" if lines else ""
    return f"run in blocks of items{where}"


def _gains(variation: Variation, is_exact: bool) -> bool:
    together = [
        node
        for node in variation.nodes
        if node not in variation.singly and not variation.is_inside_singly(node)
    ]
    work = [node for node in together if node.op in _WORK and not _only_copies(node)]
    steps = [x for x in together if x.op in (a.LOAD, a.STORE) and variation.varies(x.args[0])]
    steps += [x for x in together if isinstance(x.op, op.Elementwise) and variation.varies(x)]
    # Copies of arrays keep the items off the lanes, so only blocks give them a vector `sin`.
    work += [x for x in steps if getattr(x.op, "libm", None) and not is_exact]
    return bool(work) and len(steps) <= _STEPS_PER_ARRAY * len(work)


def _only_copies(node: Apply) -> bool:
    return node.op is UPDATE and not node.results and not node.regions[0].body.first.next  # type: ignore[union-attr]


def _has_inner_products(variation: Variation, node: Apply) -> bool:
    if node.op is not KERNEL:
        return False
    inputs = zip(node.regions[0].parameters, node.attr.split(node.args)[1], strict=True)
    return bool(inner_products(node, [x for x, given in inputs if variation.varies(given)]))


def _is_exact(entry: Graph, loop: Apply) -> bool:
    rounding, calls = Rounding(entry), (x for x in reached_by(loop) if getattr(x.op, "libm", None))
    scalar = (x for x in calls if not (x.graph and x.graph.owner and x.graph.owner.op in _WORK))
    return any(map(rounding.is_exact, scalar))


class _BlockWidener(Widener):
    def __init__(self, variation: Variation, is_exact: bool) -> None:
        marks = [node for node in variation.nodes if node.op is OWN_ROW]
        self._inner = {loop for mark in marks for loop in loops_around(mark)}
        """Those of a `vmap` inside must carry nothing, so they are not measured."""
        loops = (x for x in variation.nodes if x.op is LOOP)
        singly = (x for x in loops if x in variation.singly or variation.is_inside_singly(x))
        self.may_spin = any(map(variation.may_spin, singly))
        self.keeps = len(variation.functions) > 1
        self.keeps |= any(node.op in (PUSH, APPEND) for node in variation.nodes)
        inner = (x for x in variation.nodes if not self._inner.isdisjoint(loops_around(x)))
        self.will_multiply = any(_has_inner_products(variation, node) for node in inner)
        """Whether the blocks of a `vmap` inside will make products with the stacks of these."""
        super().__init__(variation, WideForms(variation), is_exact, (_LARGEST, _ALL, _SHARED))

    def _step(self, node: Apply, side: Side) -> Apply | None:
        """A check that all items fail alike is the first item's, and may raise from here."""
        variation = self.variation
        is_alike = node.op is CHECK and not any(map(variation.varies, node.args))
        if is_alike and node.attr is not AS_ASSUMED and node not in variation.doomed:
            self.w.emit(CHECK, *(self._value(side, x) for x in node.args), attr=node.attr)
            return node.next
        following = super()._step(node, side)
        allocates = node.op in _WORK or node.op is a.ZEROS or node in variation.singly
        if allocates and not self.w.graph.terminator and self._inner.isdisjoint(loops_around(node)):
            self._measure(node, side)
        return following

    def _measure(self, node: Apply, side: Side) -> None:
        variation = self.variation
        for value in (node, *node.results):
            if isinstance(value.type, Array) and variation.varies(value):
                self._note(_LARGEST, size := self._bytes(side.values[value]))
                idioms.advance(self.w, self._state, size, _ALL)
        is_product = _has_inner_products(variation, node) and node.attr.rank == 2
        if is_product or node.op in (a.MATMUL, a.MATMUL_ADD, FOREIGN):
            for arg in node.args:
                if isinstance(arg.type, Array) and not variation.varies(arg):
                    size = self._bytes(self._value(side, arg))
                    # A block factors its matrix anew, which takes longer than to read it.
                    self._note(
                        _SHARED, self.w.apply(op.MULTIPLY, size, 16 if node.op is FOREIGN else 1)
                    )

    def _bytes(self, array: Node) -> Node:
        assert isinstance(array.type, Array)
        return idioms.combine(
            self.w, op.MULTIPLY, array.type.dtype.itemsize, idioms.extents(self.w, array)
        )

    def _note(self, name: str, size: Node) -> None:
        w = self.w
        idioms.assign(
            w, self._state, w.emit(op.MAXIMUM, idioms.get(w, self._state, name), size), name
        )


def _write_loop(counted: CountedLoop, widener: _BlockWidener, free: Sequence[Node]) -> None:
    loop = counted.node
    assert loop.graph
    cloner, head = Cloner(), Graph()
    cloner.values[counted.counter] = counted.start
    cloner.copy_nodes(counted.head, head)
    w, limit = (
        Builder(loop.graph, loop, loop.position),
        cloner.values.get(counted.limit, counted.limit),
    )
    for node in head.body:
        head.body.remove(node)
        w.insert(node)

    def run(start: Node, count: Node) -> Node:
        state = widener.new_state(w, {_SHARED: int(widener.will_multiply)})
        w.call(widener.copies[widener.variation.root], start, *free, count, constant(0), state)
        return state

    with w.block() as done:
        first = w.apply(op.ADD, counted.start, _FIRST)
        w.exit_if(w.emit(op.LESS_EQUAL, limit, first), done, [counted.start])
        state = run(counted.start, constant(_FIRST))
        w.exit_if(idioms.get(w, state, GIVEN_UP), done, [counted.start])
        size, reached = _best_size(w, state, widener.keeps), idioms.variable(w, limit)
        w.exit_if(w.apply(op.LESS, size, _FIRST), done, [first])
        # The last block takes what is left, unless that is more than half of one.
        left = w.emit(op.ADD, w.emit(op.SUBTRACT, limit, first), w.apply(op.FLOOR_DIVIDE, size, 2))
        blocks = w.apply(op.MAXIMUM, w.emit(op.FLOOR_DIVIDE, left, size), 1)
        with idioms.each(w, blocks, loop.attr) as index:
            start = w.emit(op.ADD, first, w.emit(op.MULTIPLY, index, size))
            is_last = w.emit(op.EQUAL, w.apply(op.ADD, index, 1), blocks)
            count = w.emit(op.SELECT, is_last, w.emit(op.SUBTRACT, limit, start), size)
            has_given_up = idioms.get(w, run(start, count), GIVEN_UP)
            # Threads can share only a loop that runs to its end.
            if widener.may_spin:
                w.exit_if(has_given_up, done, [start])
            end = w.emit(op.SELECT, has_given_up, start, limit)
            idioms.assign(w, reached, w.emit(op.MINIMUM, idioms.get(w, reached), end))
        w.exit(done, [idioms.get(w, reached)])
    loop.args = list(done.results)


def _best_size(w: Builder, state: Node, keeps: bool) -> Node:
    def fitting(room: Node | int, name: str = _LARGEST) -> Node:
        used = w.apply(op.MAXIMUM, idioms.get(w, state, name), 1)
        return w.emit(op.FLOOR_DIVIDE, w.apply(op.MULTIPLY, _FIRST, room), used)

    # Only products with a shared matrix repay leaving the first cache.
    shared = idioms.get(w, state, _SHARED)
    enough = w.apply(op.SELECT, w.apply(op.GREATER, shared, 0), _ENOUGH, 1)
    sizes = (
        fitting(_FIRST_CACHE),
        w.emit(op.MINIMUM, fitting(_SECOND_CACHE), enough),
        fitting(shared),
    )
    size = w.apply(op.MINIMUM, idioms.combine(w, op.MAXIMUM, 1, sizes), _MOST)
    if keeps:
        size = w.emit(op.MINIMUM, size, fitting(_MOST_KEPT, _ALL))
    return w.emit(op.SELECT, w.apply(op.LESS, size, 16), size, w.apply(op.AND, size, -16))
