"""What the function for a kernel takes.

Views whose elements alternate in memory go in as one operand, so that they can be loaded and stored
together: the parts of a complex array, and the first few columns of a real one.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from letrec.analysis.extents import origin_of_extent
from letrec.dataclass import dataclass
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import Array
from letrec.native.layout import Words
from letrec.native.lowering.arrays import View
from letrec.primitives.array import EXPAND, INDEX, PART, SLICE, TRANSPOSE
from letrec.primitives.kernel import Into
from letrec.transforms.fusion.definitions import part_of, unparted
from letrec.transforms.scalar_rules import number

MOST_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class Operand:
    """`views` are operands of the node, each with its place in an element of this one."""

    views: dict[Node, int]

    @property
    def first(self) -> Node:
        return next(iter(self.views))

    @property
    def is_columns(self) -> bool:
        return len(self.views) > 1 and not part_of(self.first)

    def dtype(self, is_input: bool) -> np.dtype[Any]:
        """An input takes both parts of a complex array, even if it needs one."""
        whole = unparted(self.first) if is_input or len(self.views) > 1 else self.first
        assert isinstance(whole.type, Array)
        width = max(self.views.values()) + 1
        return np.dtype((whole.type.dtype, (width,))) if self.is_columns else whole.type.dtype

    def words(self, given: Mapping[Node, Words]) -> Words:
        """Those of an array are its address, its strides, and how far apart its columns lie."""
        first, place = self.first, self.views[self.first]
        if not isinstance(first.type, Array):
            return [] if isinstance(first, Constant) else given[first]
        view = View.of(first, given[first])
        if not self.is_columns:
            start = view.data + -place * view.dtype.itemsize
            return [view.data.eq(0).select(view.data, start) if place else start, *view.strides]
        other = next(x for x, at in self.views.items() if at != place)
        gap = View.of(other, given[other]).data - view.data
        spacing = gap.binary("sdiv", self.views[other] - place)
        return [view.data + spacing * -place, *view.strides, spacing]


def last_step(array: Node) -> int:
    """The step that slices have given the last axis, as in `x[:k][::-1]`, or 0 if it is unknown."""
    assert isinstance(array.type, Array)
    axis, step = array.type.rank - 1, 1
    while axis >= 0 and isinstance(array, Apply) and array.op in (EXPAND, INDEX, SLICE):
        if array.op is SLICE and array.attr == axis:
            step *= int(number(array.args[3]) or 0)
        elif isinstance(origin := origin_of_extent(array, axis), tuple):
            axis = origin[1]
        else:
            return 0
        array = array.args[0]
    is_last = isinstance(array.type, Array) and axis == array.type.rank - 1
    return step if is_last and not array.is_call(TRANSPOSE) else 0


def _place(view: Node) -> tuple[Node, int] | None:
    """The array of which this is a part or an early column, and which one."""
    if not (isinstance(view, Apply) and isinstance(view.type, Array)):
        return None
    if view.op is PART:
        return view.args[0], view.attr == "imag"
    if view.op is INDEX and view.attr == view.type.rank > 0 and view.type.dtype.kind in "fiu":
        array, index = view.args
        is_plain = not (array.is_call(TRANSPOSE) or array.is_call(PART))
        if is_plain and isinstance(index, Constant) and 0 <= index.value < MOST_COLUMNS:
            return array, int(index.value)
    return None


def _grouped(views: Iterable[Node]) -> list[Operand]:
    groups: defaultdict[object, dict[Node, int]] = defaultdict(dict)
    for view in views:
        array, place = _place(view) or ((view,), 0)
        groups[array][view] = place
    found = []
    for group in groups.values():
        is_whole = len(set(group.values())) > 1 or all(map(part_of, group))
        found += [Operand(group)] if is_whole else [Operand({view: 0}) for view in group]
    return found


class Interface:
    def __init__(self, node: Apply) -> None:
        extents, inputs, targets = node.attr.split(node.args)
        self.inputs = _grouped(inputs)
        where = {x: (at, k) for at, each in enumerate(self.inputs) for x, k in each.views.items()}
        self.sources = [where[x] for x in inputs]
        """For each parameter of the body, which input it is, and which part of that."""
        self.groups: list[list[int]] = []
        """The sinks that go to each output."""
        self.targets: list[Operand] = []
        at, sinks = 0, node.attr.sinks
        while at < len(sinks):
            places = [0]
            if isinstance(sinks[at], Into):
                self.targets.append(target := _next_target(sinks[at:], targets))
                places = list(target.views.values())
                del targets[: len(places)]
            self.groups.append([at + places.index(k) for k in sorted(places)])
            at += len(places)
        self.operands = [*(Operand({n: 0}) for n in extents), *self.inputs, *self.targets]


def _next_target(sinks: tuple[Any, ...], targets: list[Node]) -> Operand:
    """Sinks go together if they follow each other, and leave out no part of an element."""
    for count in range(min(MOST_COLUMNS, len(targets)), 1, -1):
        group, *others = _grouped(targets[:count])
        is_full = not others and sorted(group.views.values()) == list(range(count))
        is_alike = sinks[:count] == sinks[:1] * count
        if is_full and is_alike and not (group.is_columns and sinks[0].add):
            return group
    return Operand({targets[0]: 0})
