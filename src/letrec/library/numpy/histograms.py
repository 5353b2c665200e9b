"""Counting values into bins."""

import builtins
import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    as_index,
    convert,
    expand,
    is_fixed,
    known,
    load,
    promoted,
    refuse,
    select,
    store,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import as_floats, asarray, zeros
from letrec.library.numpy.dtypes import FLOAT, INT
from letrec.library.numpy.indexing import integer_indices
from letrec.library.numpy.shapes import as_vector


@implements(np.bincount)
def bincount(x: Any, /, weights: ArrayLike = None, minlength: Any = 0) -> Any:
    bins = integer_indices(x)
    if bins.ndim != 1 or minlength < 0 or (len(bins) > 0 and np.min(bins) < 0):
        raise ValueError("`bincount` needs a vector and a `minlength` that are not negative")
    count = max(as_index(np.max(bins)) + 1 if len(bins) else 0, as_index(minlength))
    if weights is not None:
        weights = asarray(weights, FLOAT)
        if weights.shape != bins.shape:
            raise ValueError("The weights and list don't have the same length.")
    result = zeros(count, INT if weights is None else FLOAT)
    for index in range(len(bins)):
        chosen = load(bins, index)
        store(
            result, chosen, load(result, chosen) + (1 if weights is None else load(weights, index))
        )
    return result


@implements(np.histogram)
def histogram(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: Any = None,
    density: Any = None,
    weights: ArrayLike = None,
) -> Any:
    if weights is not None and weights.shape != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    values, edges = as_vector(a), histogram_bin_edges(a, bins, range)
    count, places = len(edges) - 1, _places(values, edges, np.ndim(bins) == 0)
    counts = zeros(count, INT if weights is None else weights.dtype)
    amounts = None if weights is None else as_vector(weights)
    for index in builtins.range(len(places)):
        if (place := load(places, index)) >= 0:
            amount = 1 if amounts is None else load(amounts, index)
            store(counts, place, load(counts, place) + amount)
    if known(density):
        return counts / asarray(np.diff(edges), FLOAT) / np.sum(counts), edges
    return counts, edges


def _even_places(values: Any, edges: Any) -> Any:
    """Arithmetic gives the bin, or in rounding one near it."""
    places, last = zeros(len(values), INT), len(edges) - 2
    low, high = load(edges, 0), load(edges, last + 1)
    scale = np.divide(last + 1, float(high) - float(low))
    for index in range(len(values)):
        value, place = load(values, index), -1
        if low <= value <= high:
            guess = (float(value) - float(low)) * float(scale)
            place = int(guess) if guess < last else last
            while value < load(edges, place):
                place -= 1
            while place < last and value >= load(edges, place + 1):
                place += 1
        store(places, index, place)
    return places


def _places(values: Any, edges: Any, are_even: bool) -> Any:
    """The bin of each value, or -1. The last bin includes its upper edge."""
    if are_even:
        return _even_places(values, edges)
    places = np.minimum(np.searchsorted(edges, values, "right"), len(edges) - 1) - 1
    return select(values <= edges[-1], places, -1)


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: ArrayLike, bins: ArrayLike = 10, range: Any = None) -> Any:
    if isinstance(bins, str):
        refuse("choosing the bins of a histogram by name")
    edges = bins if np.ndim(bins) > 0 else _even_edges(as_vector(a), as_index(bins), range)
    if edges.ndim != 1 or np.any(edges[:-1] > edges[1:]):
        raise ValueError("`bins` must be a vector that increases monotonically")
    return edges


@implements(np.histogram2d)
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: ArrayLike = None,
) -> Any:
    if x.ndim != 1 or x.shape != y.shape:
        raise ValueError("x and y must be vectors of the same length")
    if is_fixed(bins):
        bins = (*bins,)
    across, down = (
        (bins[0], bins[1]) if bool(np.iterable(bins)) and len(bins) == 2 else (bins, bins)
    )
    x, y = asarray(x, promoted(x, y)), asarray(y, promoted(x, y))
    x_edges = np.histogram_bin_edges(x, across, None if range is None else range[0])
    y_edges = np.histogram_bin_edges(y, down, None if range is None else range[1])
    rows = _places(x, x_edges, np.ndim(across) == 0)
    columns = _places(y, y_edges, np.ndim(down) == 0)
    inside, counts = (rows >= 0) & (columns >= 0), zeros((len(x_edges) - 1, len(y_edges) - 1))
    np.add.at(counts, (rows[inside], columns[inside]), 1.0 if weights is None else weights[inside])
    if density:
        counts = counts / expand(np.diff(x_edges), 1) / np.diff(y_edges) / np.sum(counts)
    return counts, x_edges, y_edges


def _even_edges(values: Any, count: int, ends: Any) -> Any:
    values = as_floats(values)
    if ends is not None:
        low, high = ends
    elif len(values) == 0:
        low, high = convert(0, values.dtype), convert(1, values.dtype)
    else:
        low, high = np.min(values), np.max(values)
    if count < 1 or not -math.inf < low <= high < math.inf:
        raise ValueError("a histogram needs at least one bin, and a finite range that is in order")
    margin = 0.5 if low == high else 0.0
    edges = np.linspace(low - margin, high + margin, count + 1, dtype=promoted(values, low, high))
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"the range of the data is too small for {count} bins")
    return edges
