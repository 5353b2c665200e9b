"""Assuming that the short axes of a call's arrays will be the same in later calls.

Nothing is assumed unless it helps to write out an operation, or an inner loop, in a loop or a
recursion, or to take a long array of short vectors apart.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from letrec.analysis.extents import Extents, Shape
from letrec.analysis.loops import CountedLoop
from letrec.analysis.moves import Location
from letrec.analysis.repetition import repeated_nodes
from letrec.ir.builder import Builder
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.types import Array
from letrec.primitives.array import EXTENT
from letrec.primitives.scalar import EQUAL
from letrec.transforms import assumptions
from letrec.transforms.scalar_replacement import MOST_ELEMENTS
from letrec.transforms.short_vectors.components import MOST_COMPONENTS, slow_kernels
from letrec.transforms.short_vectors.expansion import EXPANDABLE, short_operations
from letrec.transforms.unrolling import is_unrollable

_FEWEST_ELEMENTS = 128
Assumptions = Mapping[Location, Shape]


def choose(entry: Graph, sample: Sequence[Any] | None) -> tuple[Assumptions, Extents]:
    """What to assume, and what then holds."""
    certain = Extents(entry)
    if sample is None:
        return {}, certain
    short = short_operations(certain)
    slow = [
        node
        for node in repeated_nodes(entry)
        if node.op in EXPANDABLE and node in certain.reached
        if node not in short or _unknowns(node, certain)
    ]
    loops = [loop for loop in _inner_loops(entry) if certain.number(loop.limit) is None]
    has_rows = any(map(_has_short_rows, (x for _, x in assumptions.sampled_arrays(entry, sample))))
    if (slow or loops or has_rows) and (assumed := _short_axes(entry, sample)):
        hoped = Extents(entry, assumed)
        short = short_operations(hoped)
        if any(n in short and _unknowns(n, hoped) < _unknowns(n, certain) for n in slow):
            return assumed, hoped
        if any(0 < (hoped.number(loop.limit) or 0) <= MOST_COMPONENTS for loop in loops):
            return assumed, hoped
        if has_rows and len(slow_kernels(hoped)) > len(slow_kernels(certain)):
            return assumed, hoped
    return {}, certain


def _has_short_rows(array: Any) -> bool:
    return array.size >= _FEWEST_ELEMENTS and any(1 < n <= MOST_COMPONENTS for n in array.shape)


def may_unroll(entry: Graph, sample: Sequence[Any] | None) -> bool:
    return sample is not None and bool(_inner_loops(entry) and _short_axes(entry, sample))


def _inner_loops(entry: Graph) -> list[CountedLoop]:
    """Those that could be unrolled, which would free the loop around them for the lanes."""
    loops = (node for node in repeated_nodes(entry) if node.op is LOOP and is_unrollable(node))
    counted = filter(None, map(CountedLoop.of, loops))
    return [loop for loop in counted if isinstance(loop.start, Constant)]


def _unknowns(node: Apply, extents: Extents) -> int:
    """How many extents of its operands are not constant."""
    return sum(extents.shape(arg).count(None) for arg in node.args if isinstance(arg.type, Array))


def _short_axes(entry: Graph, sample: Sequence[Any]) -> Assumptions:
    shapes: dict[Location, Shape] = {}
    for location, array in assumptions.sampled_arrays(entry, sample):
        known = zip(shapes.get(location, array.shape), array.shape, strict=True)
        shapes[location] = tuple(
            new if old == new and 0 < new <= MOST_ELEMENTS else None for old, new in known
        )
    return {location: shape for location, shape in shapes.items() if any(shape)}


def guard(entry: Graph, assumed: Assumptions) -> None:
    """Make the entry check what was assumed."""

    def tests(builder: Builder, location: Location, array: Node) -> Iterator[Node]:
        for axis, extent in enumerate(assumed[location]):
            if extent:
                yield builder.apply(EQUAL, builder.emit(EXTENT, array, attr=axis), extent)

    assumptions.guard(entry, assumed, tests)
