"""`np.errstate`, and quick tests of whether an operation may have met a floating-point error.

A test may say yes in vain, since NumPy has the last word. It must never miss an error.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from letrec.host.error_state import LOUD, QUIET
from letrec.library.registry import outlined

_SAFE_AS_INTEGER = 2.0**31


@outlined
def _is_loud(treatment: str) -> bool:
    return treatment in LOUD


@outlined
def _chosen(own: Any, common: Any, present: str) -> str:
    treatment = own if own is not None else common if common is not None else present
    if not (treatment in QUIET or _is_loud(treatment)):
        raise ValueError(f"invalid error mode {treatment!r}")
    return treatment


@outlined
def assign(state: Any, treatments: Any) -> None:
    state.treatments = treatments
    state.is_loud = any(_is_loud(each) for each in treatments)
    divide, over, under, invalid = treatments
    state.heeds_underflow = _is_loud(under)
    state.heeds_slopes = state.has_heeded or "raise" in (divide, over, invalid)
    state.switch[0] = state.heeds_slopes


def end_derivative(state: Any) -> None:
    state.has_heeded = False
    assign(state, state.treatments)


@outlined
def update(state: Any, in_derivative: bool, changes: Any) -> None:
    common, divide, over, under, invalid = changes
    a, b, c, d = state.treatments
    a, b = _chosen(divide, common, a), _chosen(over, common, b)
    assign(state, (a, b, _chosen(under, common, c), _chosen(invalid, common, d)))
    state.has_heeded |= in_derivative and state.heeds_slopes


def by_kind(state: Any) -> Any:
    divide, over, under, invalid = state.treatments
    return {"divide": divide, "over": over, "under": under, "invalid": invalid}


@dataclass(eq=False)
class ErrorBlock:
    state: Any
    in_derivative: bool
    changes: Any
    outer: Any = None

    def __enter__(self) -> None:
        if self.outer is not None:
            raise TypeError("Cannot enter `np.errstate` twice.")
        self.outer = self.state.treatments
        update(self.state, self.in_derivative, self.changes)
        self.state.depth += 1

    def __exit__(self, cls: Any, error: Any, traceback: Any) -> None:
        if (outer := self.outer) is not None:
            assign(self.state, outer)
        self.state.depth -= 1


def _tiny(x: Any) -> Any:
    return np.finfo(x.dtype).smallest_normal


@outlined
def elements_erred(state: Any, may_underflow: bool, result: Any, *operands: Any) -> bool:
    """A NaN from numbers, an infinity from finite ones, or a tiny value from nonzero ones."""
    invalid, infinite = np.isnan(result), np.isinf(result)
    tiny = (abs(result) <= _tiny(result)) & (may_underflow and state.heeds_underflow)
    for operand in operands:
        invalid = invalid & ~np.isnan(operand)
        infinite = infinite & np.isfinite(operand)
        tiny = tiny & np.not_equal(operand, 0)
    return bool(np.any(invalid | infinite | tiny))


@outlined
def steps_erred(state: Any, result: Any, *arrays: Any) -> bool:
    """For a function of several steps. The product of small operands may vanish in a sum."""
    found = not np.all(np.isfinite(result))
    if state.heeds_underflow:
        found |= bool(np.any((abs(result.real) <= _tiny(result)) | (abs(result) <= _tiny(result))))
        for array in arrays:
            found |= bool(np.any((abs(array) < _tiny(result) ** 0.25) & (array != 0)))
    return found


def division_erred(result: Any, divisor: Any) -> bool:
    least = np.iinfo(result.dtype).min
    return bool(np.any(np.equal(divisor, 0)) or (least < 0 and np.any(result == least)))


def scalar_wrapped(result: Any, rough: float) -> bool:
    """`rough` is the result of the same operator on floats."""
    return abs(rough - float(result)) > np.iinfo(result.dtype).max / 2


@outlined
def cast_erred(state: Any, source: Any, dtype: Any) -> bool:
    given = np.asarray(source)
    if given.dtype.kind not in "fc" or dtype.kind == "b" or np.can_cast(given.dtype, dtype):
        return False
    if dtype.kind in "iu":
        return not np.all(abs(given) < _SAFE_AS_INTEGER)
    size, limits = abs(given), np.finfo(dtype)
    is_tiny = (size < limits.smallest_normal) & (size != 0) & state.heeds_underflow
    return bool(np.any(is_tiny | ((size > limits.max) & np.isfinite(size))))
