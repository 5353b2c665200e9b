"""`vmap`: a counted loop that carries nothing, and stores into arrays that were made ahead of it.

That is the form which the passes run across vector lanes, or in blocks of items.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import eq, getitem, lt, or_

import numpy as np

from letrec.dataclass import dataclass
from letrec.frontend.ops import Intrinsic
from letrec.host.standins import stand_in_for
from letrec.host.wrappers import Axes, Request
from letrec.infer.classes import class_of
from letrec.infer.interface import Caller, Wrapper, rule
from letrec.infer.kinds import RAISED
from letrec.infer.lattice import is_plain_tuple
from letrec.infer.starred import apply_named
from letrec.ir.builder import constant
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array, Heap, Record, Tuple, Type
from letrec.library import stacking
from letrec.library.registry import takes_unions
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import UNSET, ZEROS
from letrec.primitives.heap import NEW_RECORD
from letrec.primitives.mapping import OWN_ROW
from letrec.semantics.derivatives.arguments.parts import label, parameters_of
from letrec.semantics.derivatives.leaves import require_tree
from letrec.semantics.trees import is_numeric, map_numbers

_TO_FRONT = Intrinsic("vmap_axis_to_front")
"""`(axis, length, leaf)`: a view with the mapped axis first."""
_STACK_FOR = Intrinsic("vmap_stack_for")
"""`(count, leaf)`: an array with room for that many such leaves."""
_FROM_FRONT = Intrinsic("vmap_axis_from_front")
"""`(axis, stack)`."""


@cache
@dataclass(frozen=True)
class _Axis:
    """It travels as a static value, which is known by its identity."""

    name: str
    index: int | None


def literal_axes(e: Caller, value: Node) -> Axes:
    if (items := e.fixed_items(value)) is not None:
        return tuple(enumerate(literal_axes(e, item) for item in items))
    if isinstance(value, Apply) and value.op is NEW_RECORD and _is_untouched(e, value):
        assert isinstance(value.type, Record)
        fields = zip(value.type.fields, value.args, strict=False)
        return tuple((name, literal_axes(e, field)) for name, field in fields)
    axis = e.literal(value, "each axis of `vmap`")
    if axis is not None and (isinstance(axis, bool) or not isinstance(axis, int | np.integer)):
        e.invalid(TypeError, f"the axes of `vmap` must be ints or None, not {axis!r}", certain=True)
    return None if axis is None else int(axis)


def _is_untouched(e: Caller, record: Apply) -> bool:
    """Whether it has only been put into other displays since it was made, just above."""
    later = record.next
    while later and later.op in (MAKE_TUPLE, NEW_RECORD):
        later = later.next
    return later is None and record.graph is e.builder.graph


def _over(e: Caller, axes: Axes, value: Node, name: str, visit: Callable[..., Node]) -> Node:
    """The value with `visit(axis, part)` for each part that has one axis throughout."""
    if not isinstance(axes, tuple):
        return visit(constant(_Axis(name, axes)), value)
    given = dict(axes)

    def in_member(value: Node) -> Node:
        type_ = value.type
        message = f"the axes of `vmap` do not have the structure of `{name}`"

        def part(key: object, held: Node, text: str | None = None) -> Node:
            outer, e.path = e.path, e.path / (name, key)
            made = _over(e, given[key], held, name + (text or f"[{key!r}]"), visit)
            e.path = outer
            return made

        if (items := e.fixed_items(value)) is not None and list(given) == list(range(len(items))):
            made = [part(*pair) for pair in enumerate(items)]
            if isinstance(type_, Record):
                return e.call(class_of(type_), *made)
            return e.pack(made)
        if isinstance(type_, Record) and not stand_in_for(type_.cls):
            if given.keys() == set(names := e.field_names(type_)):
                fields = {n: part(n, e.get_field(value, n), label(type_, n)) for n in names}
                return e.new_record(type_.cls, fields)
        elif isinstance(type_, Heap) and class_of(type_) in (list, tuple, dict):
            e.check(e.call(eq, e.call(len, value), len(given)), ValueError, message)
            made = [part(key, e.call(getitem, value, key)) for key in given]
            if class_of(type_) is dict:
                return e.call(dict, e.call(zip, e.lift(tuple(given)), e.pack(made)))
            return e.new_list(made) if class_of(type_) is list else e.pack(made)
        e.invalid(ValueError, f"{message}, which is {type_}", certain=True)

    return e.split(value, in_member)


@dataclass(frozen=True)
class _Item(Wrapper):
    """Calls a function on the rows of its arguments at an index."""

    axes: tuple[Axes, ...]
    keywords: tuple[str, ...]
    name = "item"

    def write(self, e: Caller, args: list[Node]) -> Node:
        index, function, *args = args

        def row(axis: Node, part: Node) -> Node:
            if e.known(axis).index is None:
                return part
            return e.call(map_numbers, e.call(partial, stacking.row, index), part)

        pairs = enumerate(zip(self.axes, args, strict=True))
        rows = [_over(e, axes, arg, str(position), row) for position, (axes, arg) in pairs]
        return e.allocated(apply_named(e, function, rows, self.keywords))


def call_mapped(
    e: Caller, request: Request, function: Node, args: Sequence[Node], keywords: dict[str, Node]
) -> Node:
    each = request.in_axes
    if isinstance(each, tuple) and [key for key, _ in each] != list(range(len(args))):
        message = f"`in_axes` needs one entry for each of the {len(args)} positional arguments"
        e.invalid(ValueError, message, certain=True)
    axes = [axis for _, axis in each] if isinstance(each, tuple) else [each] * len(args)
    axes += [0] * len(keywords)
    names = [name for name, _ in parameters_of(e, function)][: len(args)]
    names += [f"args[{position}]" for position in range(len(names), len(args))]
    length = e.new_record("length", {"count": constant(-1), "name": constant("")})

    def to_front(axis: Node, part: Node) -> Node:
        if e.known(axis).index is None:
            return part
        require_tree(e, part)
        return e.call(map_numbers, e.call(partial, _TO_FRONT, axis, length), part)

    named = zip(axes, [*args, *keywords.values()], [*names, *keywords], strict=True)
    operands = [function, *(_over(e, *triple, to_front) for triple in named)]
    count = e.get_field(length, "count")
    e.check(e.call(lt, -1, count), ValueError, "`vmap` needs an array to map over")
    item = _Item(tuple(axes), tuple(keywords))
    stacks = _stacked(e, item, operands, count)

    def from_front(axis: Node, part: Node) -> Node:
        return e.call(map_numbers, e.call(partial, _FROM_FRONT, axis), part)

    if request.out_axes == 0:
        return stacks
    return _over(e, request.out_axes, stacks, "result", from_front)


def _stacked(e: Caller, item: _Item, operands: list[Node], count: Node) -> Node:
    def at(index: Node) -> Node:
        return e.call_specialization(item, [index, *operands])

    def store(index: Node, result: Node) -> None:
        e.call(map_numbers, e.call(partial, stacking.store, index), stacks, result)

    def trip(index: Node) -> None:
        row = e.emit(OWN_ROW, index)
        store(row, at(index))

    outcomes = e.specialize(item, [constant(0), *operands])[0].graph.result_type.members
    types = [type_ for type_ in outcomes if getattr(type_, "kind", None) is not RAISED]
    if blank := _blank(e, types):
        stacks = e.call(map_numbers, e.call(partial, _STACK_FOR, count), blank)
    else:
        message = "`vmap` over no items cannot tell the shape of a result that is not scalar"
        e.check(e.call(lt, 0, count), ValueError, message)
        require_tree(e, first := at(constant(0)))
        stacks = e.call(map_numbers, e.call(partial, _STACK_FOR, count), first)
        store(constant(0), first)
    e.iterate(e.call(range, int(not blank), count), trip)
    return stacks


def _dtype(types: Sequence[Type]) -> np.dtype:
    return np.result_type(*(getattr(type_, "dtype", None) or class_of(type_) for type_ in types))


def _blank(e: Caller, types: Sequence[Type]) -> Node | None:
    """A value that stacks as one of these types does, if the types alone say how."""
    if types and all(is_numeric(type_) and not isinstance(type_, Array) for type_ in types):
        return e.call(_dtype(types).type, 0)
    if len(types) != 1:
        return None
    if isinstance(type_ := types[0], Tuple) and is_plain_tuple(type_):
        items = [_blank(e, item.members) for item in type_.items]
        return e.pack(filter(None, items)) if all(items) else None
    return constant(None) if class_of(type_) is type(None) else None


@rule(_TO_FRONT)
def _to_front(e: Caller, axis: Node, length: Node, leaf: Node) -> Node:
    name, index, rank = e.known(axis).name, e.known(axis).index, getattr(leaf.type, "rank", 0)
    if not -rank <= index < rank:
        message = f"`vmap` cannot map over axis {index} of `{name}`, which holds {leaf.type}"
        e.unsupported(message, "give None in `in_axes` to pass it whole")
    moved = e.call(np.moveaxis, leaf, index, 0) if index else leaf
    count, own = e.get_field(length, "count"), e.call(len, moved)
    is_alike = e.call(or_, e.call(lt, count, 0), e.call(eq, count, own))
    message = "`vmap` needs axes of one length, but that of `{}` is {} and that of `{}` is {}"
    e.check(is_alike, ValueError, message, e.get_field(length, "name"), count, constant(name), own)
    e.set_field(length, "count", own)
    e.set_field(length, "name", constant(name))
    return moved


@rule(_STACK_FOR)
@takes_unions
def _stack_for(e: Caller, count: Node, leaf: Node) -> Node:
    """Scalars of several types, as `max(0, x)` gives, stack as the widest."""
    scalars = [member for member in leaf.type.members if not isinstance(member, Array)]

    def room_for(item: Node) -> Node:
        dtype = _dtype([item.type] if isinstance(item.type, Array) else scalars)
        shape = [count, *e.unpack(e.call(np.shape, item))]
        return e.emit(ZEROS, *shape, attr=UNSET, type=Array(dtype, len(shape)))

    return e.split(leaf, room_for)


@rule(_FROM_FRONT)
def _from_front(e: Caller, axis: Node, stack: Node) -> Node:
    name, index, rank = e.known(axis).name, e.known(axis).index, getattr(stack.type, "rank", 0)
    if index is None:
        return e.call(stacking.only_item, stack, name)
    if not -rank <= index < rank:
        message = f"`out_axes` is {index} for `{name}`, which has {rank} axes with the new one"
        e.unsupported(message)
    return e.call(np.moveaxis, stack, 0, index)
