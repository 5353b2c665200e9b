"""Reading a rolled or concatenated array from the pieces that it was copied from.

Its readers run once for each box of their extents in which no such input passes from one piece to
the next. For a stencil on `np.roll`, one box holds nearly all the points.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from letrec.analysis.dependence import Forms
from letrec.analysis.effects import Effects
from letrec.analysis.footprints import slice_start
from letrec.analysis.inequalities import Affine
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.types import Array
from letrec.primitives import scalar as op
from letrec.primitives.array import EXTENT, SLICE, UNSET, ZEROS
from letrec.primitives.kernel import Into, Reduce, emit_kernel, inline_body
from letrec.transforms.fusion.definitions import (
    copy_into,
    extents_of,
    has_one,
    inputs_of,
    is_copy,
    is_kernel,
    is_reread,
    only_stores,
    part_of,
    targets_of,
)
from letrec.transforms.fusion.merging import Fusion
from letrec.transforms.rewriter import Simplifier
from letrec.transforms.scalar_rules import number

_MOST_PIECES = 3


@dataclass(frozen=True, eq=False)
class _Joined:
    """A new array that `copies` fill, in their order along one axis, and only kernels read."""

    array: Apply
    axis: int
    copies: list[Apply]
    readers: list[Apply]


def read_pieces(simplifier: Simplifier, function: Graph, effects: Effects) -> None:
    manager = simplifier.manager
    blanks = [node for node in function.walk() if node.op is ZEROS]
    if not (found := [each for blank in blanks if (each := _joined(manager, blank))]):
        return
    fusion = Fusion(simplifier, function, effects)
    found = [each for each in found if _can_wait(fusion, each)]
    copies = {copy for each in found for copy in each.copies}
    found = [each for each in found if copies.isdisjoint(each.readers)]
    inputs: dict[Apply, dict[Node, _Joined]] = {}
    for each in found:
        for reader in each.readers:
            inputs.setdefault(reader, {})[each.array] = each
    risks = {
        reader: any(fusion.at_risk(copy, reader) for each in own.values() for copy in each.copies)
        for reader, own in inputs.items()
    }
    for reader, own in inputs.items():
        _by_boxes(manager, reader, own, risks[reader])
    for each in found:
        for copy in each.copies:
            manager.remove(copy)


def _joined(manager: Manager, blank: Apply) -> _Joined | None:
    copies, readers = [], []
    for user, _ in manager.users(blank):
        stores = [store for store, _ in manager.users(user)]
        if user.op is SLICE and number(user.args[3]) == 1:
            if not (len(stores) == 1 and is_copy(stores[0]) and user in targets_of(stores[0])):
                return None
            copies += stores
        elif is_kernel(user) and _is_divisible(user, blank):
            readers.append(user)
        elif user.op is not EXTENT:
            return None
    if not (readers and 1 < len(copies) <= _MOST_PIECES):
        return None
    sources = [source for copy in copies for source in inputs_of(copy)]
    is_local = all(node.graph is blank.graph for node in (*copies, *readers))
    if not (is_local and all(source.type is blank.type for source in sources)):
        return None
    axis = _target(copies[0]).attr
    in_order = _in_order(copies, axis, blank.args[axis])
    is_filled = max(copy.order for copy in copies) < min(reader.order for reader in readers)
    return _Joined(blank, axis, in_order, readers) if in_order and is_filled else None


def _target(copy: Apply) -> Apply:
    (target,) = targets_of(copy)
    assert isinstance(target, Apply)
    return target


def _is_divisible(kernel: Apply, array: Node) -> bool:
    """Slices of the parts of a complex array would no longer be read together."""
    assert isinstance(array.type, Array)
    reduces = any(isinstance(sink, Reduce) for sink in kernel.attr.sinks)
    is_whole = array.type.rank == kernel.attr.rank and not is_reread(array, kernel)
    return is_whole and not (
        reduces or array in targets_of(kernel) or any(map(part_of, kernel.args))
    )


def _in_order(copies: Sequence[Apply], axis: int, extent: Node) -> list[Apply] | None:
    """Each must start where the one before it ends, and together they must reach the extent."""
    forms, left, found, reached = Forms(), list(copies), [], Affine(0)

    def is_reached(value: Node) -> bool:
        gap = forms.of(value) - reached
        return not (gap.terms or gap.constant)

    while left:
        following = [x for x in left if is_reached(slice_start(_target(x)))]
        if not following or _target(following[0]).attr != axis:
            return None
        left.remove(following[0])
        found.append(following[0])
        reached += forms.of(_target(following[0]).args[2])
    return found if is_reached(extent) else None


def _can_wait(fusion: Fusion, joined: _Joined) -> bool:
    """A plain store that would overwrite the pieces can go through a temporary."""
    return all(
        fusion.is_unchanged_until(copy, reader)
        and (only_stores(reader) or not fusion.at_risk(copy, reader))
        for copy in joined.copies
        for reader in joined.readers
    )


def _by_boxes(manager: Manager, reader: Apply, joined: dict[Node, _Joined], is_risky: bool) -> None:
    b, extents, given = manager.builder(reader), extents_of(reader), targets_of(reader)

    def new(like: Node) -> Node:
        assert isinstance(like.type, Array)
        return b.emit(ZEROS, *extents, attr=UNSET, type=Array(like.type.dtype, len(extents)))

    results = list(map(new, reader.results))
    targets = list(map(new, given)) if is_risky else given
    kinds = iter(results), iter(targets)
    outputs = [next(kinds[isinstance(sink, Into)]) for sink in reader.attr.sinks]
    with ExitStack() as loops:
        box = {}
        for axis in sorted({each.axis for each in joined.values()}):
            seams = [x for each in joined.values() if each.axis == axis for x in _ends(b, each)]
            box[axis] = loops.enter_context(_intervals(b, extents[axis], seams))
        inputs = [
            _piece(b, joined[x], box) if x in joined else _narrowed(b, x, box, len(extents))
            for x in inputs_of(reader)
        ]
        emit_kernel(
            b,
            [box[axis][1] if axis in box else extent for axis, extent in enumerate(extents)],
            inputs,
            [sink if isinstance(sink, Into) else Into() for sink in reader.attr.sinks],
            lambda *elements: inline_body(b, reader, elements),
            [_narrowed(b, output, box, len(extents)) for output in outputs],
        )
    if is_risky:
        copy_into(b, extents, targets, given)
    for old, result in zip(reader.results, results, strict=True):
        manager.redirect(old, result)
    manager.remove(reader)


_Box = dict[int, tuple[Node, Node]]
"""The start and the count on some axes."""


def _ends(b: Builder, joined: _Joined) -> list[Node]:
    """Of each piece but the last."""
    ends: list[Node] = [constant(0)]
    for copy in joined.copies[:-1]:
        ends.append(b.emit(op.ADD, ends[-1], _target(copy).args[2]))
    return ends[1:]


@contextmanager
def _intervals(b: Builder, extent: Node, seams: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    with b.loop([constant(0)]) as loop:
        (start,), stop = b.graph.parameters, extent
        b.exit_if(b.emit(op.GREATER_EQUAL, start, extent), loop)
        for seam in seams:
            is_ahead = b.emit(op.LESS, start, seam)
            stop = b.emit(op.SELECT, is_ahead, b.emit(op.MINIMUM, seam, stop), stop)
        yield start, b.emit(op.SUBTRACT, stop, start)
        b.repeat(loop, [stop])


def _narrowed(b: Builder, value: Node, box: _Box, rank: int) -> Node:
    """An axis that is broadcast stays as it is."""
    for axis, (start, count) in box.items():
        own = axis - rank + value.type.rank if isinstance(value.type, Array) else -1
        if own >= 0 and not has_one(value, own):
            is_one = b.apply(op.EQUAL, b.emit(EXTENT, value, attr=own), 1)
            span = b.apply(op.SELECT, is_one, 0, start), b.apply(op.SELECT, is_one, 1, count)
            value = b.emit(SLICE, value, *span, constant(1), attr=own)
    return value


def _piece(b: Builder, joined: _Joined, box: _Box) -> Node:
    (start, count), ends = box[joined.axis], _ends(b, joined)
    is_one = b.apply(op.EQUAL, joined.array.args[joined.axis], 1)
    place = b.apply(op.SELECT, is_one, 0, start)

    def from_piece(index: int) -> list[Node]:
        def own() -> list[Node]:
            offset = b.emit(op.SUBTRACT, place, ends[index - 1]) if index else place
            (source,) = inputs_of(joined.copies[index])
            return [
                _narrowed(b, source, {**box, joined.axis: (offset, count)}, len(joined.array.args))
            ]

        if index == len(ends):
            return own()
        return b.branch(b.emit(op.LESS, place, ends[index]), own, lambda: from_piece(index + 1))

    return from_piece(0)[0]
