"""Writing out a kernel or a matrix product of constant, small extents, element by element."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial, reduce

import numpy as np

from letrec.analysis.buffers import base
from letrec.analysis.extents import Extents
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import NULL, Apply, Constant, Node
from letrec.ir.primitive import Primitive
from letrec.ir.traversal import substitute
from letrec.ir.types import Array
from letrec.primitives.array import EXTENT, LOAD, MATMUL, STORE, ZEROS
from letrec.primitives.kernel import KERNEL, UPDATE, Fresh, Into, Reduce, element_type, inline_body
from letrec.primitives.scalar import ADD, CAST, MINIMUM, MULTIPLY, SUBTRACT
from letrec.transforms.scalar_replacement import MOST_ELEMENTS

EXPANDABLE = frozenset({KERNEL, UPDATE, MATMUL})

_MOST_PRODUCTS = 36
_MOST_CALLS = 4
"""Past this many elements, a vector `exp` is quicker than calls of the C library."""

Point = tuple[int, ...]


def _short_extents(node: Apply, extents: Extents) -> list[int] | None:
    """The extents of an operation's loops, if it is better written out."""
    if node.op not in EXPANDABLE:
        return None
    if node.op is MATMUL:
        (rows, inner), (also_inner, columns) = map(extents.shape, node.args)
        if not (rows and columns and (inner := inner or also_inner)):
            return None
        fits = rows * columns <= MOST_ELEMENTS and rows * columns * inner <= _MOST_PRODUCTS
        return [rows, inner, columns] if fits and min(rows, inner, columns) > 0 else None
    known = [extents.number(extent) or 0 for extent in node.args[: node.attr.rank]]
    calls_libm = any(getattr(step.op, "libm", None) for step in node.regions[0].body)
    if min(known) <= 0 or math.prod(known) > (_MOST_CALLS if calls_libm else MOST_ELEMENTS):
        return None
    if any(isinstance(arg, Constant) and arg.value is NULL for arg in node.args):
        return None
    # A chain of maxima would not split the gradient evenly among three that tie.
    *_, produce = node.regions[0].body
    chooses = any(
        isinstance(sink, Reduce) and sink.op is not ADD and element_type(value.type).is_float
        for sink, value in zip(node.attr.sinks, produce.args, strict=True)
    )
    return None if chooses and math.prod(known) > 2 else known


def short_operations(extents: Extents) -> dict[Apply, list[int]]:
    """The operations to write out, with the extents of their loops."""
    short: dict[Apply, list[int]] = {}
    in_memory: set[Node] = set()
    for node in reversed(extents.reached):
        known = _short_extents(node, extents)
        # A longer result that a kernel reads is needed in memory, where a kernel puts it sooner.
        feeds_kernel = not in_memory.isdisjoint((node, *node.results))
        if known and not (feeds_kernel and math.prod(known) > _MOST_CALLS):
            short[node] = known
        elif node.op in EXPANDABLE:
            in_memory.update(map(base, node.args))
    return dict(reversed(short.items()))


def expand_short_operations(extents: Extents) -> bool:
    """Gives whether there were any."""
    replaced: dict[Node, Node] = {}
    short = short_operations(extents)
    for node, known in short.items():
        writer = _Expander(Builder.ahead_of(node), extents)
        if node.op is MATMUL:
            replaced[node] = writer.product(node, *known)
        else:
            replaced.update(zip(node.results, writer.kernel(node, known), strict=True))
        writer.builder.graph.body.remove(node)
    substitute(dict.fromkeys(extents.reached[node] for node in short), replaced)
    return bool(short)


def array_of(builder: Builder, type_: Array, shape: Point, elements: Sequence[Node]) -> Node:
    """A new array with these elements, in C order."""
    made = builder.emit(ZEROS, *map(constant, shape), type=type_)
    for point, element in zip(np.ndindex(shape), elements, strict=True):
        builder.emit(STORE, made, *map(constant, point), element)
    return made


def chained(builder: Builder, op: Primitive, terms: Sequence[Node]) -> Node:
    """A sum has a zero among its terms, and so is never -0.0. The last term has time to take it."""
    *others, last = terms
    if op is ADD and not (last.is_call(MULTIPLY) and len(set(last.args)) == 1):  # type: ignore[attr-defined]
        last = builder.emit(ADD, last, constant(0, last.type))
    return reduce(partial(builder.emit, op), [*others, last])


class _Expander:
    def __init__(self, builder: Builder, extents: Extents) -> None:
        self.builder, self.emit, self.extents = builder, builder.emit, extents

    def product(self, node: Apply, rows: int, inner: int, columns: int) -> Node:
        a, b = (
            {point: self.emit(LOAD, matrix, *map(constant, point)) for point in np.ndindex(shape)}
            for matrix, shape in zip(node.args, [(rows, inner), (inner, columns)], strict=True)
        )
        sums = [
            chained(
                self.builder, ADD, [self.emit(MULTIPLY, a[i, k], b[k, j]) for k in range(inner)]
            )
            for i, j in np.ndindex(rows, columns)
        ]
        assert isinstance(node.type, Array)
        return array_of(self.builder, node.type, (rows, columns), sums)

    def kernel(self, node: Apply, shape: list[int]) -> list[Node]:
        """Gives its results. Everything is read before anything is written."""
        _, inputs, targets = node.attr.split(node.args)
        points = list(np.ndindex(*shape))
        produced = [
            inline_body(self.builder, node, [self._read(x, point) for x in inputs])
            for point in points
        ]
        results: list[Node] = []
        for sink, values in zip(node.attr.sinks, zip(*produced, strict=True), strict=True):
            at = dict(zip(points, values, strict=True))
            if isinstance(sink, Into):
                self._write(sink, targets.pop(0), at)
            else:
                results.append(self._result(sink, node.results[len(results)], shape, at))
        return results

    def _indices(self, array: Node, point: Point) -> list[Node]:
        """Where a point of the kernel falls in an array that broadcasts against it."""
        shape = self.extents.shape(array)
        indices: list[Node] = []
        for axis, (extent, index) in enumerate(zip(shape, point[-len(shape) :], strict=False)):
            if extent is None and index:
                last = self.emit(SUBTRACT, self.emit(EXTENT, array, attr=axis), constant(1))
                indices.append(self.emit(MINIMUM, constant(index), last))
            else:
                indices.append(constant(0 if extent == 1 else index))
        return indices

    def _read(self, value: Node, point: Point) -> Node:
        if not isinstance(value.type, Array):
            return value
        return self.emit(LOAD, value, *self._indices(value, point))

    def _write(self, sink: Into, target: Node, values: Mapping[Point, Node]) -> None:
        for point, value in values.items():
            element = [target, *self._indices(target, point)]
            if sink.add:
                value = self.emit(ADD, self.emit(LOAD, *element), value)
            self.emit(STORE, *element, value)

    def _result(
        self, sink: Fresh | Reduce, old: Node, shape: list[int], values: Mapping[Point, Node]
    ) -> Node:
        elements = list(values.values())
        if isinstance(sink, Reduce):
            axes = range(len(shape)) if sink.axes is None else sink.axes
            groups = defaultdict(list)
            for point, value in values.items():
                groups[tuple(i for axis, i in enumerate(point) if axis not in axes)].append(value)
            elements = [chained(self.builder, sink.op, group) for group in groups.values()]
            shape = [1 if axis in axes else extent for axis, extent in enumerate(shape)]
        if isinstance(old.type, Array):
            return array_of(self.builder, old.type, tuple(shape), elements)
        # Whose scalar it is decides its tag in a union, and what Python gets.
        return self.emit(CAST, elements[0], type=old.type)
