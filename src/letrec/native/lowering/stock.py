"""The kernels that an install compiles: those that fill, copy, accumulate or sum an array.

Nearly every gradient of array code has some, and each costs LLVM about as much as a formula does.
They go by their text, so a program finds one here exactly if it would have written the same.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from letrec.host.sharing import Sharing
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import Array, Scalar
from letrec.native.assembly import Code
from letrec.native.layout import Layouts
from letrec.native.lowering.kernels import kernel
from letrec.native.lowering.unit import Unit
from letrec.native.target import Target
from letrec.primitives.array import EXTENT
from letrec.primitives.kernel import KERNEL, UPDATE, Fresh, Into, Reduce, Sink, emit_kernel
from letrec.primitives.scalar import ADD, EXP

_STORE, _ADD = Into(), Into(add=True)


def stock_kernels(target: Target) -> str:
    """The text of a module that has them all."""
    layouts = Layouts(set(), set(), frozenset())
    unit = Unit(target, layouts, Sharing(), set(), {}, False, None, set(), set(), frozenset())
    for dtype, rank in product(("float64", "float32"), (1, 2, 3, 4)):
        for node in _kernels(np.dtype(dtype), rank).body:
            if node.op in (KERNEL, UPDATE):
                types = [arg.type for arg in node.args]
                f = Code(unit.module, layouts.types(*types))
                kernel(f, unit, node, *layouts.split(types, f.parameters))
    return unit.kernels.text()


def _kernels(dtype: np.dtype[np.floating], rank: int) -> Graph:
    graph = Graph()
    b, number = Builder(graph), graph.add_parameter(Scalar(dtype))
    source, whole, other = (graph.add_parameter(Array(dtype, rank)) for _ in range(3))
    # A target is known to span the kernel, or may be broadcast, or is one row of it.
    targets = [whole, other, *[graph.add_parameter(Array(dtype, 1))] * (rank > 1)]
    extents = [b.emit(EXTENT, whole, attr=axis) for axis in range(rank)]
    zero = constant(0, number.type)

    def emit(
        input_: Node,
        sinks: Sequence[Sink],
        *into: Node,
        body: Callable[[Node], Sequence[Node]] | None = None,
    ) -> None:
        emit_kernel(b, extents, [input_], sinks, body or (lambda x: [x] * len(sinks)), into)

    def fill(value: Node) -> None:
        emit_kernel(b, extents, [], [Fresh()], lambda: [value])
        emit_kernel(b, extents, [], [_STORE], lambda: [value], [whole])

    fill(zero)
    fill(constant(1, number.type))
    for input_ in (source, number):
        emit(input_, [Fresh()])
        emit(input_, [_STORE], whole)
    if rank > 2:
        emit(source, [_ADD], whole)
        return graph
    for input_, target in product((source, number), targets):
        emit(input_, [_ADD], target)
    for first, second in product(targets[:2], targets):
        emit(source, [_ADD, _ADD], first, second)
    for target in targets[:2]:
        emit(source, [_STORE, _ADD], whole, target, body=lambda x: [zero, x])
    for target in targets:
        emit(source, [_ADD, Fresh()], target)
    for axes in [None, *[(axis,) for axis in range(rank)]]:
        emit(source, [Reduce(ADD, axes)])
    # These bring the routines that gather and scatter vectors for any long formula.
    for sink in (_STORE, _ADD):
        emit(source, [sink], whole, body=lambda x: [b.emit(EXP, x)])
    return graph
