"""What derivatives do to whole structures: ravel them, check tangents, cut Jacobians into blocks.

A complex number counts as two floats, and a complex array has all its real parts first.
"""

from functools import partial
from typing import Any

import numpy as np

from letrec.frontend.ops import Intrinsic
from letrec.host.trees import map_tree
from letrec.library.intrinsics import in_order
from letrec.library.registry import takes_unions

stopped = Intrinsic("stop_gradient")
"""`(leaf)`: a copy that has no derivative."""
pull_back = Intrinsic("pullback")
"""`(saved, cotangent)`."""
primals_of = Intrinsic("primals_of")
"""`(pullback)`: the differentiated arguments."""
replay_at = Intrinsic("replay_at")
"""`(pullback, primals, cotangent)`."""


def only_computed_with(items: Any, counting: Any, computing: Any) -> Any:
    """The entries of a list at the `computing` indices, or else at all, but for the `counting`."""

    def is_among(index: int, indices: Any) -> bool:
        return index in indices or index - len(items) in indices

    return [
        (index, item)
        for index, item in enumerate(items)
        if (not computing or is_among(index, computing)) and not is_among(index, counting)
    ]


def _count(leaf: Any) -> int:
    return np.size(leaf) * (2 if np.iscomplexobj(leaf) else 1)


@takes_unions
def count_floats(tree: Any) -> int:
    count = 0

    def add(leaf: Any) -> int:
        nonlocal count
        count += _count(leaf)
        return 0

    map_tree(add, tree)
    return count


def _put(flat: Any, start: int, leaf: Any) -> None:
    if np.iscomplexobj(leaf):
        _put(flat, start, leaf.real)
        _put(flat, start + np.size(leaf), leaf.imag)
    elif isinstance(leaf, np.ndarray) and leaf.ndim == 1:
        flat[start : start + leaf.size] = leaf
    elif isinstance(leaf, np.ndarray):
        flat[start : start + leaf.size].reshape(leaf.shape)[...] = leaf
    else:
        flat[start] = leaf


@takes_unions
def ravel_into(flat: Any, tree: Any) -> None:
    start = 0

    def put(leaf: Any) -> int:
        nonlocal start
        _put(flat, start, leaf)
        start += _count(leaf)
        return 0

    if isinstance(tree, np.ndarray) and tree.dtype.kind == "f":
        _put(flat, 0, tree)
    else:
        map_tree(put, tree)


@takes_unions
def ravel(tree: Any) -> Any:
    flat = np.zeros(count_floats(tree))
    ravel_into(flat, tree)
    return flat


def _taken(flat: Any, start: int, like: Any) -> Any:
    if not isinstance(like, np.ndarray):
        if np.iscomplexobj(like):
            return type(like)(complex(flat[start], flat[start + 1]))
        return type(like)(flat[start])
    if like.dtype.kind == "f":
        part = flat[start : start + like.size]
        return (part if like.ndim == 1 else part.reshape(like.shape)).astype(like.dtype)
    leaf = np.zeros(like.shape, like.dtype)
    leaf.real[...] = _taken(flat, start, like.real)
    leaf.imag[...] = _taken(flat, start + like.size, like.imag)
    return leaf


@takes_unions
def unravel(like: Any, flat: Any) -> Any:
    start = 0

    def take(leaf: Any) -> Any:
        nonlocal start
        start += _count(leaf)
        return _taken(flat, start - _count(leaf), leaf)

    return map_tree(take, like)


def _ordered_as(like: Any, leaf: Any) -> Any:
    return in_order(leaf.copy(), like) if isinstance(like, np.ndarray) else leaf


@takes_unions
def remade(like: Any, flat: Any) -> Any:
    """`unravel`, and each array has the order in memory of its model."""
    return map_tree(_ordered_as, like, unravel(like, flat))


@takes_unions
def are_close(a: Any, b: Any) -> bool:
    """Whether two values have the same floats, to the rounding of the coarser."""
    tolerance = 1e-9

    def note(leaf: Any) -> int:
        nonlocal tolerance
        tolerance = max(tolerance, float(np.finfo(np.result_type(leaf)).eps) * 1000)
        return 0

    map_tree(note, a)
    x, y = ravel(a), ravel(b)
    scale = np.max(np.where(np.isfinite(x), np.abs(x), 0), initial=0)
    return len(x) == len(y) and bool(np.allclose(x, y, 0, tolerance * scale, equal_nan=True))


def _zero(like: Any) -> Any:
    return np.zeros(like.shape, like.dtype) if isinstance(like, np.ndarray) else type(like)(0)


def _conform_leaf(what: str, to_array: Any, like: Any, given: Any) -> Any:
    if given is None:
        return _zero(like)
    if np.ndim(given) != np.ndim(like) or np.shape(given) != np.shape(like):
        raise ValueError(f"{what} has shape {np.shape(given)}, but its value has {np.shape(like)}")
    return to_array(given, like.dtype) if isinstance(like, np.ndarray) else type(like)(given)


@takes_unions
def conform(like: Any, given: Any, what: str, to_array: Any) -> Any:
    """A tangent or cotangent with the classes and dtypes of its value. None stands for zero."""
    if given is None:
        return map_tree(_zero, like)
    return map_tree(partial(_conform_leaf, what, to_array), like, given)


def align_table(table: Any, tangent: Any) -> None:
    """A tangent is read by position, so it needs an entry for each that its dict has deleted."""
    for index, is_alive in enumerate(table._alive):
        if not is_alive:
            tangent._values.insert(index, map_tree(_zero, table._values[index]))


def align_deque(deque: Any, tangent: Any) -> None:
    """A new deque has all its items in the back half, and its value may not."""
    front, back = tangent._halves
    front += back[: len(deque._halves[0])][::-1]
    del back[: len(front)]


def assign_items(container: Any, other: Any) -> None:
    """For a list, a deque or a dict of numbers. One that is equal already keeps its ints."""
    if container != other:
        container.clear()
        if isinstance(container, dict):
            container.update(other)
        else:
            container.extend(other)


def as_leaf(number: Any) -> Any:
    """`tree_map` takes Python's complex numbers apart, but not NumPy's."""
    return np.complex128(number) if isinstance(number, complex) else number


def conjugate(number: Any) -> Any:
    return number.conjugate() if np.iscomplexobj(number) else number


def inner_product(a: Any, b: Any) -> Any:
    if np.iscomplexobj(a):
        return np.sum(a.real * b.real) + np.sum(a.imag * b.imag)
    return np.sum(a * b)


@takes_unions
def weighted(tree: Any, weights: Any) -> Any:
    return np.sum(ravel(tree) * weights)


def set_lines(lines: Any, start: int, block: Any) -> None:
    lines[start : start + len(block)] = block


@takes_unions
def basis(like: Any, index: int) -> Any:
    flat = np.zeros(count_floats(like))
    flat[index] = 1
    return unravel(like, flat)


@takes_unions
def set_line(lines: Any, index: int, tree: Any) -> None:
    ravel_into(lines[index], tree)


def _block(rows: Any, output: Any, given: Any, is_reverse: bool, is_whole: bool) -> Any:
    dtype = np.result_type(given if is_reverse else output)
    shape = np.shape(output) + np.shape(given)
    if np.iscomplexobj(output):
        count = np.size(output)
        block = np.array(rows[:count] + 1j * rows[count:], np.result_type(output))
    else:
        block = np.asarray(rows, dtype) if is_whole else np.array(rows, dtype)
    return block.reshape(shape) if len(shape) else block[0, 0]


@takes_unions
def blocks(lines: Any, outputs: Any, inputs: Any, is_reverse: bool) -> Any:
    """A Jacobian with the structure of the outputs, and inside that the structure of the inputs."""
    matrix, top = lines if is_reverse else lines.T, 0

    def by_inputs(reverse: Any, output: Any) -> Any:
        nonlocal top
        rows, left = matrix[top : top + _count(output)], 0
        top += len(rows)

        def by_input(given: Any) -> Any:
            nonlocal left
            # A complex derivative is the one by the real part.
            columns = rows[:, left : left + np.size(given)]
            left += _count(given)
            return _block(columns, output, given, reverse is not None, columns.size == matrix.size)

        return map_tree(by_input, inputs)

    # As a type, the mode is still known inside the closures.
    return map_tree(partial(by_inputs, ... if is_reverse else None), outputs)


def make_pullback(saved: Any) -> Any:
    def pullback(cotangent: Any) -> Any:
        return pull_back(saved, cotangent)

    return pullback


def saved_primals(pullback: Any) -> Any:
    return primals_of(pullback)


def pull_back_at(pullback: Any, primals: Any, cotangent: Any) -> Any:
    """A pullback as a function of its primals too, with the draws and the data that it had."""
    return replay_at(pullback, primals, cotangent)
