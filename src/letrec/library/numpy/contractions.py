"""`tensordot` and `einsum`. What goes where is worked out while compiling."""

import math
from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from letrec.library.intrinsics import in_order_of_operands, is_constant, promoted, unrolled
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.assignment import into
from letrec.library.numpy.creation import array, as_shape, asarray, unwrapped
from letrec.library.numpy.matrices import diagonal_view
from letrec.library.numpy.products import matmul
from letrec.library.numpy.shapes import (
    drop_axes,
    expand_dims,
    moveaxis,
    ndim,
    other_axes,
    reshaped,
    transpose,
)
from letrec.library.python.sequences import each
from letrec.library.registry import compile_time

Labels = tuple[str, ...]


@compile_time
def _summed_axes(axes: Any, rank_a: int, rank_b: int) -> Any:
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    return normalize_axis_tuple(of_a, rank_a), normalize_axis_tuple(of_b, rank_b)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: ArrayLike, b: ArrayLike, /, axes: Any = 2) -> Any:
    a, b = asarray(a), asarray(b)
    if is_constant(axes) or isinstance(axes, (int, np.integer)):
        of_a, of_b = _summed_axes(axes, a.ndim, b.ndim)
    else:
        of_a, of_b = each(as_shape, axes)
    a = moveaxis(a, of_a, unrolled(a.ndim)[a.ndim - len(of_a) :])
    b = moveaxis(b, of_b, unrolled(len(of_b)))
    rows, inner = a.shape[: a.ndim - len(of_a)], a.shape[a.ndim - len(of_a) :]
    columns, size = b.shape[len(of_b) :], math.prod(inner)
    if inner != b.shape[: len(of_b)]:
        raise ValueError("shape-mismatch for sum")
    product = matmul(reshaped(a, math.prod(rows), size), reshaped(b, size, math.prod(columns)))
    return reshaped(product, *rows, *columns)


@compile_time
def _parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of each operand's axes and of the result's. Those of `...` are numbers."""
    np.einsum(subscripts, *(np.empty((1,) * rank) for rank in ranks))  # NumPy's own checks

    def labels(term: str, rank: int) -> Labels:
        before, dots, after = term.partition("...")
        count = rank - len(before + after) if dots else 0
        return (*before, *map(str, range(-count, 0)), *after)

    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    operands = tuple(map(labels, inputs.split(","), ranks))
    counts = Counter(label for operand in operands for label in operand)
    if not arrow:
        output = "..." + "".join(sorted(c for c in counts if c.isalpha() and counts[c] == 1))
    unnamed = sum(not label.isalpha() for label in counts)
    return operands, labels(output, unnamed + len(output.replace("...", "")))


@compile_time
def _repeated(labels: Labels) -> Any:
    """Two axes with one label and the labels of their diagonal, or None."""
    for second, label in enumerate(labels):
        if (first := labels.index(label)) < second:
            rest = (labels[axis] for axis in other_axes((first, second), len(labels)))
            return first, second, (*rest, label)
    return None


def _without_repeats(a: Any, labels: Labels) -> Any:
    if _repeated(labels) is None:
        return a, labels
    first, second, remaining = _repeated(labels)
    if a.shape[first] != a.shape[second]:
        raise ValueError(f"einsum: axes of different sizes share a label in shape {a.shape}")
    return _without_repeats(diagonal_view(a, 0, first, second), remaining)


@compile_time
def _alignment(labels: Labels, wanted: Labels) -> Any:
    order = tuple(labels.index(label) for label in wanted if label in labels)
    return order, tuple(axis for axis, label in enumerate(wanted) if label not in labels)


def _aligned(a: Any, labels: Labels, wanted: Labels) -> Any:
    """A view with its axes in the order wanted, and an axis of one for each label that it lacks."""
    order, missing = _alignment(labels, wanted)
    return expand_dims(transpose(a, order), missing)


@compile_time
def _roles(a: Labels, b: Labels, later: tuple[Labels, ...]) -> tuple[Labels, ...]:
    """The labels that are kept from both operands, from `a` alone, from `b` alone, and summed."""
    needed = {label for labels in later for label in labels}
    both = tuple(label for label in a if label in b and label in needed)
    rows = tuple(label for label in a if label not in b and label in needed)
    columns = tuple(label for label in b if label not in a and label in needed)
    summed = tuple(label for label in dict.fromkeys(a + b) if label not in needed)
    return both, rows, columns, summed


def _summed(a: Any, count: int) -> Any:
    """The sum over the last axes."""
    return a if count == 0 else asarray(np.sum(a, unrolled(a.ndim)[-count:], a.dtype))


def _simplified(a: Any, labels: Labels, elsewhere: tuple[Labels, ...]) -> Any:
    """An operand and its labels, after the diagonals and sums that concern it alone."""
    a, labels = _without_repeats(a, labels)
    _, kept, _, summed = _roles(labels, (), elsewhere)
    return _summed(_aligned(a, labels, (*kept, *summed)), len(summed)), kept


def _merged(a: Any, stacked: int, down: int) -> Any:
    """A stack of matrices, each with `down` axes of `a` for its rows and the rest for columns."""
    if down == 1 and a.ndim == stacked + 2:
        return a
    rows, columns = a.shape[stacked : stacked + down], a.shape[stacked + down :]
    return reshaped(a, *a.shape[:stacked], math.prod(rows), math.prod(columns))


@compile_time
def _next_pair(inputs: tuple[Labels, ...], output: Labels) -> Any:
    """The two operands whose product has the fewest labels to loop over, and to keep; and the rest.

    Extents are not known yet, so all count alike.
    """

    def others(pair: tuple[int, int]) -> tuple[int, ...]:
        return other_axes(pair, len(inputs))

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        a, b = (set(inputs[index]) for index in pair)
        needed = set(output).union(*(inputs[index] for index in others(pair)))
        return len((a | b) & needed) > max(len(a), len(b)), len(a | b), len((a | b) & needed)

    pair = min(combinations(range(len(inputs)), 2), key=cost)
    return *pair, others(pair), tuple(inputs[index] for index in others(pair))


def _contract_all(arrays: Any, inputs: tuple[Labels, ...], output: Labels) -> Any:
    if len(arrays) == 1:
        result, labels = _simplified(arrays[0], inputs[0], (output,))
        return _aligned(result, labels, output)
    first, second, others, later = _next_pair(inputs, output)
    a, of_a = _simplified(arrays[first], inputs[first], (inputs[second], *later, output))
    b, of_b = _simplified(arrays[second], inputs[second], (of_a, *later, output))
    roles = _roles(of_a, of_b, (*later, output))
    rest: Any = (_contracted(a, of_a, b, of_b, roles),)
    for index in others:
        rest += (arrays[index],)
    return _contract_all(rest, ((*roles[0], *roles[1], *roles[2]), *later), output)


def _contracted(a: Any, of_a: Labels, b: Any, of_b: Labels, roles: Any) -> Any:
    both, rows, columns, summed = roles
    kept = (*both, *rows, *columns)
    if len(summed) > 0 and len(rows) + len(columns) > 0:
        left = _aligned(a, of_a, (*both, *rows, *summed))
        right = _aligned(b, of_b, (*both, *summed, *columns))
        first, inner = len(both), left.shape[-len(summed) :]
        if inner == right.shape[first : first + len(summed)]:  # otherwise one may still broadcast
            if len(kept) == len(summed) == 1:  # batching looks for a product with a vector
                return matmul(left, right)
            product = matmul(_merged(left, first, len(rows)), _merged(right, first, len(summed)))
            if len(rows) == len(columns) == 1:
                return product
            down, across = left.shape[first : -len(summed)], right.shape[first + len(summed) :]
            return reshaped(product, *product.shape[:first], *down, *across)
    product = _aligned(a, of_a, (*kept, *summed)) * _aligned(b, of_b, (*kept, *summed))
    return _summed(asarray(product), len(summed))


@implements(np.einsum)
def einsum(subscripts: str, /, *operands: ArrayLike, out: Any = None, optimize: Any = False) -> Any:
    arrays = each(asarray, operands)
    inputs, output = _parse(subscripts, each(ndim, arrays))
    arrays = each(asarray, arrays, promoted(*arrays))
    result = _contract_all(arrays, inputs, output)
    if out is not None:
        return into(out, array(result))
    return unwrapped(_in_order_of_loops(result, arrays, inputs, output))


@compile_time
def _loop_labels(inputs: tuple[Labels, ...], output: Labels) -> Labels:
    return (*output, *sorted({label for labels in inputs for label in labels} - set(output)))


def _in_order_of_loops(result: Any, arrays: Any, inputs: Any, output: Labels) -> Any:
    """NumPy runs one nest of loops over all labels, and orders the result like a reduction's."""
    labels = _loop_labels(inputs, output)
    if result.ndim < 2 or (len(arrays) == 1 and len(labels) == len(output)):
        return result
    operands: Any = ()
    for index in unrolled(len(arrays)):
        operand, its_labels = _without_repeats(arrays[index], inputs[index])
        operands += (_aligned(operand, its_labels, labels),)
    summed = unrolled(len(labels))[len(output) :]
    return drop_axes(in_order_of_operands(expand_dims(result, summed), operands), summed)
