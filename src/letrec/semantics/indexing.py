"""Basic indexing of arrays: integers, slices, `None` and `...`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from letrec.infer.interface import Context, rule
from letrec.infer.starred import for_each_length
from letrec.ir.builder import constant
from letrec.ir.nodes import Constant, Node
from letrec.ir.types import ITEM, NONE, Array, List, Scalar, Static, Tuple
from letrec.library import intrinsics
from letrec.library.numpy.assignment import assign, require_writable
from letrec.locks import uninterrupted
from letrec.primitives import scalar as s
from letrec.primitives.array import EXPAND, EXTENT, INDEX, SLICE
from letrec.primitives.scalar import kind_of
from letrec.semantics.elements import stored_element
from letrec.semantics.numbers import as_index, as_scalar, formula
from letrec.semantics.parts import is_number, load, store

_ELLIPSIS = Static(Ellipsis)


@rule(slice)
def _slice(e: Context, *args: Node) -> Node:
    if not 1 <= len(args) <= 3:
        e.invalid(TypeError, "`slice` takes one to three arguments")
    ends = [constant(None), *args] if len(args) == 1 else list(args)
    return e.pack([*ends, constant(None)][:3], slice)


@rule(intrinsics.span)
def span(e: Context, key: Node, length: Node) -> Node:
    return e.split_all(e.unpack(key), lambda *ends: e.pack(_span(e, length, *ends)))


def _span(e: Context, length: Node, start: Node, stop: Node, step: Node) -> list[Node]:
    """The start, count and step of a slice, as `slice.indices` clamps them."""
    step = constant(1) if step.type is NONE else as_index(e, step)
    e.check(formula(e, lambda k: s.NOT_EQUAL(k, 0), step), ValueError, "slice step cannot be zero")

    def when_forward(a: Node, b: Node) -> Node:
        forward = formula(e, lambda k: s.GREATER(k, 0), step)
        if isinstance(forward, Constant):
            return a if forward.value else b
        return e.emit(s.SELECT, forward, a, b)

    low = when_forward(constant(0), constant(-1))
    high = when_forward(length, formula(e, lambda n: n - 1, length))

    def end(given: Node, default: Node) -> Node:
        if given.type is NONE:
            return default
        wrapped = _wrapped(e, as_index(e, given), length)
        return e.emit(s.MINIMUM, e.emit(s.MAXIMUM, wrapped, low), high)

    first, last = end(start, when_forward(low, high)), end(stop, when_forward(high, low))
    if start.type is stop.type is NONE and e.known(step) == 1:
        return [first, length, step]
    count = formula(e, lambda a, b, k: s.MAXIMUM(-s.FLOOR_DIVIDE(a - b, k), 0), first, last, step)
    return [formula(e, lambda a, n: s.SELECT(s.GREATER(n, 0), a, 0), first, count), count, step]


def _wrapped(e: Context, index: Node, length: Node) -> Node:
    if isinstance(index, Constant):
        return e.emit(s.ADD, index, length) if index.value < 0 else index
    return formula(e, lambda i, n: s.SELECT(s.LESS(i, 0), i + n, i), index, length)


def _checked(e: Context, array: Node, axis: int, key: Node) -> Node:
    if kind_of(key := as_scalar(e, key)) not in ("i", "u"):
        e.invalid(IndexError, f"an array cannot be indexed with {key.type}")
    given, length = as_index(e, key), e.emit(EXTENT, array, attr=axis)
    index = _wrapped(e, given, length)
    # Read as unsigned, a negative index is too large, so one comparison covers both ends.
    inside = e.emit(s.LESS, *(e.cast(value, Scalar(np.uint64)) for value in (index, length)))
    e.check(inside, IndexError, "index {} is out of bounds for an axis of size {}", given, length)
    return index


def _is_slice(key: Node) -> bool:
    return isinstance(key.type, Tuple) and key.type.kind is slice


@rule(intrinsics.view_of)
def view_of(e: Context, array: Node, *keys: Node) -> Node:
    assert isinstance(array.type, Array)
    rest = array.type.rank - sum(key.type not in (NONE, _ELLIPSIS) for key in keys)
    if rest < 0 or sum(key.type is _ELLIPSIS for key in keys) > 1:
        e.invalid(IndexError, f"too many indices for an array of type {array.type}")
    axis = 0
    for key in keys:
        if key.type is NONE:
            array = e.emit(EXPAND, array, attr=axis)
        elif key.type is _ELLIPSIS:
            axis += rest - 1
        elif not _is_slice(key):
            array = e.emit(INDEX, array, _checked(e, array, axis, key), attr=axis)
            continue
        elif any(end.type is not NONE for end in e.unpack(key)):
            bounds = e.unpack(span(e, key, e.emit(EXTENT, array, attr=axis)))
            array = e.emit(SLICE, array, *bounds, attr=axis)
        axis += 1
    return array


def _with_keys(e: Context, array: Node, key: Node, then: Callable[..., Node | None]) -> Node:
    if isinstance(key.type, List) and key.type.cls is tuple:
        assert isinstance(array.type, Array)
        if any(isinstance(m, Static) for m in e.field_type(key.type, ITEM).members):
            e.unsupported("`None` or `...` in an index of unknown length is not supported")
        too_many = partial(e.fail, IndexError, "too many indices for the array")
        return for_each_length(e, key, array.type.rank, lambda k: e.split_all(k, then), too_many)
    several = (
        e.fixed_items(key) if not (isinstance(key.type, Tuple) and key.type.kind is list) else None
    )
    return e.split_all([key] if several is None else several, then)


def _is_advanced(key: Node) -> bool:
    if isinstance(key.type, Array):
        return key.type.rank > 0
    return isinstance(key.type, List | Tuple) and not (_is_slice(key) or is_number(key.type))


def _is_picked(key: Node) -> bool:
    """A single bool is a mask too, over no axes."""
    return _is_advanced(key) or (isinstance(key.type, Scalar | Array) and key.type.dtype == bool)


def _names_element(array: Node, keys: tuple[Node, ...]) -> bool:
    assert isinstance(array.type, Array)
    numbers = all(isinstance(key.type, Scalar | Array) for key in keys)
    return numbers and len(keys) == array.type.rank


@rule(np.ndarray.__getitem__)
def _get(e: Context, array: Node, key: Node) -> Node:
    def read(*keys: Node) -> Node:
        if any(map(_is_picked, keys)):
            with uninterrupted():
                from letrec.library.numpy.indexing import gather
            return e.call(gather, array, *keys)
        if _names_element(array, keys):
            return load(e, array, *(_checked(e, array, i, key) for i, key in enumerate(keys)))
        return view_of(e, array, *keys)

    return _with_keys(e, array, key, read)


@rule(np.ndarray.__setitem__)
def _set(e: Context, array: Node, key: Node, value: Node) -> Node:
    def write(*keys: Node) -> None:
        assert isinstance(array.type, Array)
        if any(map(_is_picked, keys)):
            with uninterrupted():
                from letrec.library.numpy.indexing import scatter
            e.call(scatter, array, value, *keys)
        elif _names_element(array, keys) and is_number(value.type):
            e.call(require_writable, array)
            indices = [_checked(e, array, axis, key) for axis, key in enumerate(keys)]
            store(e, array, *indices, stored_element(e, value, array.type.element))
        elif _names_element(array, keys) and _is_advanced(value):
            e.fail(ValueError, "setting an array element with a sequence")
        else:
            e.call(assign, view_of(e, array, *keys), value)

    return _with_keys(e, array, key, write)
