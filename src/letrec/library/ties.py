"""Derivatives at tied eigenvalues and singular values.

The tangent of a vector divides by the gaps between its value and the others. In a result that is
smooth at a tie those terms cancel, and what they leave depends on all the code that follows, so no
rule for the decomposition can give it. But it is the limit of the derivative as the tie closes.

So the rules note the least gap that they divide by. If that was lost in rounding, the derivative is
replayed with the ties split by ever smaller steps, and extrapolated to a step of zero (Ridders,
"Accurate computation of F'(x) and F'(x)F''(x)", 1982). Where there is no limit, the call raises.
Of nested derivatives, the outermost splits the ties for all.

A *sample* is a vector of the floats of the function's value, followed by those of the derivative.
"""

import math
from typing import Any

import numpy as np

from letrec.frontend.ops import Intrinsic
from letrec.host.custom import stop_gradient
from letrec.library.derivatives import count_floats, ravel, unravel
from letrec.library.intrinsics import allocate, load, pick, store
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.registry import outlined, takes_unions

variable = Intrinsic("ties.get")
"""`(name)`: see `primitives/ties.py`."""
assign = Intrinsic("ties.set")
"""`(name, value)`."""
split_step = Intrinsic("split_step")
"""`(order)`: the variable "step", but a constant zero under fewer derivatives than `order`."""
divides_by_gaps = Intrinsic("divides_by_gaps")
"""`()`: makes every derivative that reaches this place ready for ties."""
replay = Intrinsic("replay")
"""`(recording)`: a sample, which is empty if the function raised."""
refuse_tie = Intrinsic("refuse_tie")
"""`()`: ends the call."""

_FIRST_STEP = 0.25
_NO_STEP = 1e-300
_DEGREE = 6


def note_gap(gap: float) -> None:
    divides_by_gaps()
    if variable("step") < 0 and gap <= variable("gap"):
        refuse_tie()
    if variable("step") == 0 and gap < variable("gap"):
        assign("gap", gap)


def start_watching() -> float:
    """Gives what an enclosing derivative has noted."""
    outer = variable("gap")
    if variable("step") == 0:
        assign("gap", 1.0)
        assign("nested", 0.0)
    return outer


def met_tie(epsilon: float) -> bool:
    """Each order of derivative loses as many digits as the gap has zeros."""
    limit = epsilon ** (1 / 3) if variable("nested") else math.sqrt(epsilon)
    return bool(variable("step") == 0 and variable("gap") < limit)


def stop_watching(outer: float) -> None:
    assign("gap", min(outer, variable("gap")))
    assign("nested", 1.0)


@takes_unions
def as_sample(value: Any, derivative: Any) -> Any:
    return ravel((value, derivative))


@takes_unions
def at_the_limit(recording: Any, value: Any, derivative: Any, epsilon: float) -> Any:
    """`derivative` as it should have come out."""
    direct, count = as_sample(value, derivative), count_floats(value)
    limit = _limit(recording, _constant(direct, len(direct)), count, epsilon)
    found = allocate((len(direct) - count,), FLOAT)
    for index in range(len(found)):
        # If the gap is only small, an outer derivative may yet keep its own direct result.
        x = load(direct, count + index)
        zero = x - stop_gradient(x) if math.isfinite(x) else np.float64(0)
        store(found, index, load(limit, count + index) + zero)
    return unravel(derivative, found)


def _limit(recording: Any, direct: Any, count: int, epsilon: float) -> Any:
    # The second attempt asks for less. It also leaves values of zero where they are, since a
    # function may tell them from the rest.
    for attempt in range(2):
        assign("held", attempt * epsilon**0.625)
        accuracy = epsilon**0.3 if attempt else epsilon**0.4
        limit, error = _extrapolate(recording, direct, count, epsilon, accuracy)
        if error < math.inf:
            # The bound is a cautious one, so only a result well within it may be the better.
            return direct if _distances(limit, direct, count)[1] <= error / 16 else limit
    # Next to a tie there is a derivative, unless rounding has swamped it.
    noise = epsilon * _cancelling(recording, direct, count, _NO_STEP)
    if variable("gap") < 64 * epsilon or not noise <= epsilon**0.4 * _sizes(direct, count)[1]:
        _sample(recording, direct, -1.0, 0.0)
        refuse_tie()
    return direct


def _extrapolate(
    recording: Any, direct: Any, count: int, epsilon: float, accuracy: float
) -> tuple[Any, float]:
    """The limit of the samples, and a bound on its error, which is infinite if there is none."""
    table, steps = allocate((_DEGREE + 1, len(direct)), FLOAT), allocate((_DEGREE + 1,), FLOAT)
    best, least, terms = direct, math.inf, math.inf
    step, taken = _FIRST_STEP, 0.0
    while step > 1024 * epsilon:
        sample = _sample(recording, direct, step, 0.0)
        if taken % 4 == 0:
            terms = min(terms, _cancelling(recording, sample, count, step))
        value_size, size = _sizes(sample, count)
        tolerance = accuracy * size + (epsilon**0.7 * terms if terms < math.inf else 0.0)
        estimate, error = _add_row(table, steps, sample, step, count)
        # The value must have its limit too, or else the split has changed the path taken.
        slack = epsilon**0.3 * value_size + epsilon**0.2 * tolerance
        fits = error <= tolerance and _distances(estimate, direct, count)[0] <= slack
        goes_on = fits and epsilon**0.8 * size < error < least / 4
        if fits and error < least:
            best, least = estimate, error
        if least < math.inf and not goes_on:
            # A function can be flat at these steps and not closer to the tie, so look there too.
            near = max(step / 4096, 256 * epsilon)
            witness = _sample(recording, direct, near, 0.0)
            noise = 64 * epsilon * (size / near + 16 * _cancelling(recording, witness, count, near))
            allowed = tolerance + noise + _distances(sample, best, count)[1] / 16
            if _distances(witness, best, count)[1] <= allowed < math.inf:
                return best, 4 * least + 64 * epsilon * size
            least = math.inf
        is_far = taken > 2 and 64 * error * accuracy > tolerance
        step, taken = step / 8 if is_far else step / 2, taken + 1
    return direct, math.inf


@outlined
def _sample(recording: Any, like: Any, step: float, probing: float) -> Any:
    assign("step", step)
    assign("probing", probing)
    sample = replay(recording)
    assign("step", 0.0)
    assign("probing", 0.0)
    return _constant(sample, len(like))


def _cancelling(recording: Any, sample: Any, count: int, step: float) -> float:
    """The size of the terms that cancel in a sample. Its noise is a share of that."""
    return _distances(_sample(recording, sample, step, 1.0), sample, count)[1]


# These are loops rather than array operations because all programs that may meet a tie compile
# them, and few run them.


@outlined
def _constant(sample: Any, length: int) -> Any:
    """A copy without derivatives. A sample of another length is from another path, and is NaN."""
    copy = allocate((length,), FLOAT)
    for index in range(length):
        x = load(sample, index) if len(sample) == length else np.float64(math.nan)
        store(copy, index, stop_gradient(x))
    return copy


@outlined
def _add_row(table: Any, steps: Any, sample: Any, step: float, count: int) -> tuple[Any, float]:
    """A step of Neville's scheme. It gives the estimate that has changed least, and by how much.

    Row `j` of `table` is the limit of the polynomial through the latest `j + 1` samples.
    """
    best, least, row, later = sample, math.inf, sample, np.float64(step)
    for j in range(len(table)):
        before, earlier, higher = pick(table, 0, j), load(steps, j), allocate(row.shape, FLOAT)
        for i in range(len(row)):
            change = load(row, i) - load(before, i)
            store(higher, i, load(row, i) + change * step / (earlier - step))
        error = _distances(higher, before, count)[1]
        if earlier and error <= least and max(_distances(higher, sample, count)) < math.inf:
            best, least = higher, error
        for i in range(len(row)):
            store(before, i, load(row, i))
        store(steps, j, later)
        row, later = higher, earlier
    return best, least


@outlined
def _sizes(sample: Any, count: int) -> tuple[float, float]:
    """The largest finite elements, of the value and of the derivative."""
    first = second = 0.0
    for index in range(len(sample)):
        if (size := float(abs(load(sample, index)))) < math.inf:
            first, second = (
                (max(first, size), second) if index < count else (first, max(second, size))
            )
    return first, second


@outlined
def _distances(x: Any, y: Any, count: int) -> tuple[float, float]:
    """The largest differences, likewise. Elements that are finite in neither do not count."""
    first = second = 0.0
    for index in range(len(x)):
        a, b = float(load(x, index)), float(load(y, index))
        if math.isfinite(a) or math.isfinite(b):
            size = abs(a - b) if math.isfinite(a - b) else math.inf
            first, second = (
                (max(first, size), second) if index < count else (first, max(second, size))
            )
    return first, second
