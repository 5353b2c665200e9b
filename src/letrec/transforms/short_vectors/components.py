"""Taking long arrays of short vectors apart into their components.

A kernel that sums along an axis of three, or broadcasts along it, has rows too short for the lanes.
So it becomes one over the other axes, with its body once for each component. The arrays that pass
between such kernels become one for each component, which fusion then mostly removes.
"""

from collections.abc import Iterator, Sequence

from letrec.analysis.buffers import Buffers, base
from letrec.analysis.extents import Extents, origin_of_extent
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node, Result
from letrec.ir.types import Array
from letrec.primitives.array import (
    EXPAND,
    EXTENT,
    INDEX,
    LOAD,
    SLICE,
    TRANSPOSE,
    UNSET,
    VIEWS,
    ZEROS,
)
from letrec.primitives.kernel import Fresh, Into, Reduce, Sink, emit_kernel, inline_body
from letrec.primitives.scalar import ADD, CAST
from letrec.transforms.fusion.definitions import (
    arrays_read,
    copy_into,
    extents_of,
    inputs_of,
    is_kernel,
    part_of,
    targets_of,
)
from letrec.transforms.fusion.merging import MOST_INPUTS
from letrec.transforms.scalar_replacement import MOST_ELEMENTS
from letrec.transforms.short_vectors.expansion import chained

MOST_COMPONENTS = 4
_MOST_STEPS = 160
_BY_AXES = EXPAND, INDEX, SLICE, TRANSPOSE


def _own_axis(array: Node, kernel: Apply, axis: int) -> int:
    """It is negative for an operand without that axis."""
    return axis - kernel.attr.rank + array.type.rank if isinstance(array.type, Array) else -1


def _viewed(view: Node, axis: int) -> tuple[Node, int] | None:
    """The array that a view shows, if it shows all of one axis of that along this one."""
    is_view = isinstance(view, Apply) and view.op in _BY_AXES
    origin = origin_of_extent(view, axis) if is_view else None
    return origin if isinstance(origin, tuple) else None


def _root(array: Node, axis: int) -> tuple[Node, int]:
    while origin := _viewed(array, axis):
        array, axis = origin
    return array, axis


def _short_axes(kernel: Apply, extents: Extents) -> Iterator[int]:
    """Those along which it could be taken apart, the last first."""
    counts = list(map(extents.number, extents_of(kernel)))
    # A chain of maxima would not split the gradient evenly among three that tie.
    chooses = any(isinstance(sink, Reduce) and sink.op is not ADD for sink in kernel.attr.sinks)
    is_odd = any(part_of(x) or (isinstance(x, Constant) and x.value is NULL) for x in kernel.args)
    if chooses or is_odd or all(n is not None and n <= MOST_ELEMENTS for n in counts):
        return
    for axis, count in reversed(list(enumerate(counts))):
        own = [(x, at) for x in kernel.args if (at := _own_axis(x, kernel, axis)) >= 0]
        known = [extents.shape(x)[at] for x, at in own]
        if count and count <= MOST_COMPONENTS and all(n in (1, count) for n in known):
            streams = len(kernel.args) + (count - 1) * known.count(count)
            steps = count * len(list(kernel.regions[0].body))
            if streams <= MOST_INPUTS and steps <= _MOST_STEPS:
                yield axis


def _is_slow(kernel: Apply, axis: int, extents: Extents) -> bool:
    if extents.number(kernel.args[axis]) == 1:
        return False
    if any(isinstance(sink, Reduce) and sink.axes == (axis,) for sink in kernel.attr.sinks):
        return True
    shapes = map(extents.shape, arrays_read(kernel))
    return axis == kernel.attr.rank - 1 and any(x[-1:] == (1,) and set(x) != {1} for x in shapes)


def slow_kernels(extents: Extents) -> dict[Apply, int]:
    """Each with the short axis that makes it slow."""
    return {
        node: axis
        for node in filter(is_kernel, extents.reached)
        for axis in reversed(list(_short_axes(node, extents)))
        if _is_slow(node, axis, extents)
    }


def take_apart(extents: Extents) -> bool:
    """Gives whether there was anything to."""
    if not (chosen := slow_kernels(extents)):
        return False
    splitter = _Splitter(extents, chosen)
    kernels = list(filter(is_kernel, extents.reached))
    for kernel in (*reversed(kernels), *kernels):
        splitter.spread(kernel)
    for function in dict.fromkeys(extents.reached[kernel] for kernel in chosen):
        for node in list(function.walk()):
            splitter.rewrite(node)
        splitter.drop_unread(function)
    return True


class _Splitter:
    def __init__(self, extents: Extents, chosen: dict[Apply, int]) -> None:
        self._extents, self._chosen = extents, chosen
        self._buffers = Buffers(dict.fromkeys(extents.reached[kernel] for kernel in chosen))
        self._replaced: dict[Node, Node] = {}
        self._components: dict[tuple[Node, int], list[Node]] = {}
        self._assemblies: dict[Node, Apply] = {}

    def _is_private(self, array: Node) -> bool:
        return self._buffers.is_local(array) and array not in self._buffers.writers

    def spread(self, kernel: Apply) -> None:
        """A kernel is taken apart along with those whose results it reads, or that read its own."""
        chosen = self._chosen
        for axis in [chosen[kernel]] if kernel in chosen else _short_axes(kernel, self._extents):
            for array in arrays_read(kernel):
                own = _own_axis(array, kernel, axis)
                root, at = _root(array, own) if own >= 0 else (None, 0)
                if isinstance(root, Result) and is_kernel(root.source) and self._is_private(root):
                    if chosen.get(root.source) == at:
                        chosen.setdefault(kernel, axis)
                    elif kernel in chosen and at in _short_axes(root.source, self._extents):
                        chosen.setdefault(root.source, at)

    def rewrite(self, node: Apply) -> None:
        assert node.graph
        b, axis = Builder(node.graph, node, node.position), self._chosen.get(node)
        own = [(x, _own_axis(x, node, axis)) for x in node.args] if axis is not None else []
        sizes = [self._extents.shape(x)[at] if at >= 0 else 1 for x, at in own]
        count = self._extents.number(node.args[axis]) if axis is not None else None
        node.args = [self._replaced.get(arg, arg) for arg in node.args]
        if axis is not None and count:
            self._split(b, node, axis, count, dict(zip(node.args, sizes, strict=True)))
            node.graph.body.remove(node)
        elif node.op is INDEX and isinstance(place := node.args[1], Constant):
            parts = self._components.get(_root(node.args[0], node.attr), ())
            if 0 <= place.value < len(parts):
                self._replaced[node] = self._component(b, node.args[0], node.attr, int(place.value))

    def drop_unread(self, function: Graph) -> None:
        """Of the arrays that were put together again."""
        own = set(self._assemblies.values())
        users = (x for x in function.walk() if x not in own and x.op not in (*VIEWS, EXTENT))
        used = {base(arg) for user in users for arg in user.args}
        for whole, store in self._assemblies.items():
            if whole not in used and store.graph:
                store.graph.body.remove(store)
        self._assemblies.clear()

    def _component(self, b: Builder, array: Node, axis: int, index: int) -> Node:
        if parts := self._components.get((array, axis)):
            return parts[index]
        if not (isinstance(array, Apply) and _root(array, axis) in self._components):
            is_new = isinstance(array, Apply) and array.op is EXPAND and array.attr == axis
            return array.args[0] if is_new else b.emit(INDEX, array, constant(index), attr=axis)  # type: ignore[attr-defined]
        source, inner = _viewed(array, axis) or (array, axis)
        part = self._component(b, source, inner, index)
        if array.op is TRANSPOSE:
            order = tuple(x - (x > inner) for x in array.attr if x != inner)
            return part if order == tuple(sorted(order)) else b.emit(TRANSPOSE, part, attr=order)
        place = array.attr - (array.attr > (axis if array.op is EXPAND else inner))
        return b.emit(array.op, part, *array.args[1:], attr=place)

    def _split(
        self, b: Builder, kernel: Apply, axis: int, count: int, sizes: dict[Node, int | None]
    ) -> None:
        def components(value: Node) -> list[Node]:
            if (own := _own_axis(value, kernel, axis)) < 0:
                return [value] * count
            parts = [self._component(b, value, own, k) for k in range(sizes[value] or 1)]
            return parts * (count // len(parts))

        parts = {x: components(x) for x in (*inputs_of(kernel), *targets_of(kernel))}
        read = list(dict.fromkeys(part for x in inputs_of(kernel) for part in parts[x]))
        lone = [b.emit(LOAD, x) if x.type == Array(x.type.dtype, 0) else x for x in read]  # type: ignore[attr-defined]
        others = [n for at, n in enumerate(extents_of(kernel)) if at != axis]
        sinks = [_without(sink, axis, count) for sink in kernel.attr.sinks]

        def body(*elements: Node) -> list[Node]:
            known, produced = dict(zip(read, elements, strict=True)), list[Node]()
            each = [
                inline_body(b, kernel, [known[parts[x][k]] for x in inputs_of(kernel)])
                for k in range(count)
            ]
            for new, values in zip(sinks, zip(*each, strict=True), strict=True):
                produced += values if len(new) == count else [chained(b, ADD, values)]
            return produced

        targets = [part for x in targets_of(kernel) for part in parts[x]]
        made = emit_kernel(b, others, lone, [x for new in sinks for x in new], body, targets)
        kept = (new for new in sinks if not isinstance(new[0], Into))
        for old, new in zip(kernel.results, kept, strict=True):
            self._replace(b, old, axis, others, new[0], [made.pop(0) for _ in new])

    def _replace(
        self,
        b: Builder,
        old: Node,
        axis: int,
        others: list[Node],
        sink: Sink,
        parts: Sequence[Node],
    ) -> None:
        """The array is put together again, for any use that its components cannot serve."""
        whole: Node
        if not isinstance(old.type, Array):
            whole = b.emit(CAST, parts[0], type=old.type)
        elif len(parts) == 1:
            whole = b.emit(EXPAND, parts[0], attr=axis)
        else:
            reduced = sink.axes or () if isinstance(sink, Reduce) else ()
            shape = [constant(1) if at in reduced else n for at, n in enumerate(others)]
            every = [*shape[:axis], constant(len(parts)), *shape[axis:]]
            whole = b.emit(ZEROS, *every, attr=UNSET, type=old.type)
            views = [b.emit(INDEX, whole, constant(k), attr=axis) for k in range(len(parts))]
            copy_into(b, shape, parts, views)
            assert b.before and b.before.prev
            self._assemblies[whole] = b.before.prev
        if isinstance(old.type, Array) and (len(parts) == 1 or self._is_private(old)):
            self._components[whole, axis] = list(parts)
        self._replaced[old], whole.name = whole, old.name


def _without(sink: Sink, axis: int, count: int) -> list[Sink]:
    """A sink for each component, or one for their sum."""
    if not isinstance(sink, Reduce):
        return [sink] * count
    if sink.axes is None:
        return [sink]
    axes = tuple(x - (x > axis) for x in sink.axes if x != axis)
    return [Reduce(ADD, axes) if axes else Fresh()] * (1 if axis in sink.axes else count)
