"""The derivatives of a minimum in a box: its gradient stays zero, but where a bound holds it."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import optimize

from letrec.host.custom import stop_gradient
from letrec.host.standins import StandIn
from letrec.library.intrinsics import (
    carrier_call,
    derivative_order,
    frozen_call,
    surroundings,
    value_and_gradient,
    varies,
)
from letrec.library.registry import implements, outlined
from letrec.library.scipy.implicit import FAILED, grafted, root_carrier


class Bounds(StandIn):
    stands_for: ClassVar[type] = optimize.Bounds
    is_plain = True

    def __init__(self, lb: Any, ub: Any, keep_feasible: Any) -> None:
        self.lb, self.ub, self.keep_feasible = lb, ub, keep_feasible

    @classmethod
    def read(cls, source: Any) -> Self:
        return cls(source.lb, source.ub, source.keep_feasible)

    def write(self, target: Any) -> None:
        target.__init__(self.lb, self.ub, self.keep_feasible)


@implements(optimize.Bounds)
def _bounds(lb: Any = -np.inf, ub: Any = np.inf, keep_feasible: Any = False) -> Any:
    """Every method here stays inside its bounds."""
    return Bounds(*np.broadcast_arrays(*np.atleast_1d(lb, ub, keep_feasible)))


@outlined
def box_of(bounds: Any, n: int) -> Any:
    """From `Bounds`, or a pair of the lower and the upper ones."""
    lower, upper = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    lower, upper = np.zeros(n) + lower, np.zeros(n) + upper
    if len(lower) != n or len(upper) != n or np.any(lower > upper):
        raise ValueError("each variable needs one lower bound, no greater than its upper bound")
    return lower, upper


def _conditions(objective: Any, is_held: Any, bound: Any, x: Any) -> Any:
    return np.where(is_held, x - bound, value_and_gradient(objective, x)[1])


def _is_flat(conditions: Any, x: Any, value: Any) -> bool:
    return bool(np.max(abs(conditions(x))) <= 1e-4 * (1 + abs(value)))


def _carried(x: Any, value: Any, objective: Any, box: Any, success: Any, slack: Any) -> Any:
    is_low, is_high = x <= box[0] + slack, x >= box[1] - slack
    bound = np.where(is_low, box[0], np.where(is_high, box[1], x))
    conditions = partial(_conditions, objective, is_low | is_high, bound)
    start = stop_gradient(bound)
    moving, complaint = root_carrier(start, conditions, success, False)
    x = grafted(x, "the minimiser", complaint, moving)
    # The least value has a slope even where the place of the minimum has none.
    may_do_without = derivative_order() == 1 and complaint and complaint != FAILED
    if may_do_without and frozen_call(_is_flat, conditions, start, value):
        moving, complaint = bound, ""
    return x, grafted(value, "the minimum", complaint, objective(moving))


def minimum(x: Any, value: Any, objective: Any, box: Any, success: Any, slack: Any = 0.0) -> Any:
    """A point and its value, with their derivatives. Within `slack` of a bound it is on it."""
    if varies(surroundings(objective), box):
        fixed = stop_gradient(x), stop_gradient(value)
        return carrier_call(_carried, *fixed, objective, box, success, slack)
    return x, value
