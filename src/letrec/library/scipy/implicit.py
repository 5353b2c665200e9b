"""How a solver's answer gets the derivative of the mathematical answer, and not of its iteration.

The iteration runs in a `frozen_call`, which no derivative enters. Then, only if something `varies`,
a `carrier_call` computes the answer again by a fixed, smooth formula, and `grafted` gives the
answer that carrier's derivatives. A carrier calls the user's function as any code does, so it
serves both modes and every order, and reaches whatever the function captures.
"""

from typing import Any, NamedTuple

import numpy as np

from letrec.host.custom import custom_jvp, custom_vjp, stop_gradient
from letrec.library.intrinsics import (
    anchor,
    carrier_call,
    derivative_order,
    frozen_call,
    surroundings,
    value_and_tangent,
    varies,
)
from letrec.library.numpy.linalg import lapack
from letrec.library.registry import outlined

FAILED = "it failed"
_SINGULAR = "the equations that define its answer are singular or not finite there"
_UNSETTLED = (
    "its answer is not near a simple root of smooth equations, as at a kink or a jump, or with a "
    "tolerance that is too loose"
)


def _complain(what: str, complaint: str) -> None:
    raise RuntimeError(f"cannot differentiate {what}: {complaint}")


def _with_rules(function: Any, tangent: Any, backward: Any) -> Any:
    """For a function whose last argument alone has a derivative, and that saves nothing."""
    fixed = tuple(range(function.__code__.co_argcount - 1))
    both = custom_jvp(reversible := custom_vjp(function, fixed), fixed)
    both.defjvp(tangent)
    reversible.defvjp(lambda *args: (both(*args), None), backward)
    return both


def _first(value: Any, what: str, complaint: str, carrier: Any) -> Any:
    return value


def _graft_tangent(value: Any, what: str, complaint: str, primals: Any, tangents: Any) -> Any:
    if complaint:
        _complain(what, complaint)
    return grafted(value, what, complaint, primals[0]), tangents[0]


def _graft_backward(value: Any, what: str, complaint: str, _: None, cotangent: Any) -> Any:
    if complaint and np.any(cotangent != 0):
        _complain(what, complaint)
    return (cotangent,)


grafted = _with_rules(_first, _graft_tangent, _graft_backward)
"""`(value, what, complaint, carrier)`: the value, with the derivatives of a carrier of its type.

If there is a complaint, they raise instead. Reverse mode does so only if the value is used.
"""


def _estimate(value: Any, what: str, answer: Any) -> Any:
    return value


def _by_product_tangent(value: Any, what: str, primals: Any, tangents: Any) -> Any:
    return by_product(value, what, primals[0]), value * np.nan


def _by_product_backward(value: Any, what: str, _: None, cotangent: Any) -> Any:
    if np.any(cotangent != 0):
        _complain(what, "it is the solver's own estimate, so compute it from the answer instead")
    return (None,)


by_product = _with_rules(_estimate, _by_product_tangent, _by_product_backward)
"""`(value, what, answer)`: what comes with an answer and has no derivative, such as a covariance.

Forward mode cannot tell whether it will be used, so there its tangent is NaN.
"""


def _solve(factors: Any, flipped: bool, b: Any) -> Any:
    return factors.solve(b, flipped) if np.any(b != 0) else np.zeros_like(b)


def _solved_tangent(factors: Any, flipped: bool, primals: Any, tangents: Any) -> Any:
    return solved(factors, flipped, primals[0]), solved(factors, flipped, tangents[0])


def _solved_backward(factors: Any, flipped: bool, _: None, cotangent: Any) -> Any:
    return (solved(factors, not flipped, cotangent),)


solved = _with_rules(_solve, _solved_tangent, _solved_backward)
"""`(factors, flipped, b)`: `factors.solve(b, flipped)`, which is linear in `b`.

The factors are constants, and `flipped` asks for the adjoint.
"""


class Dense(NamedTuple):
    factors: Any

    @outlined
    def solve(self, b: Any, flipped: bool) -> Any:
        return lapack.solve_by_lu(self.factors, b.reshape(-1, 1), flipped)[:, 0].copy()


def following(root: Any, residual: Any, inverse: Any) -> Any:
    """A root that moves with what `residual` captures: the implicit function theorem.

    `inverse` applies the inverse of the Jacobian at the root. A step of Newton's with that constant
    matrix makes one more order of derivatives exact. The steps themselves are zero.
    """
    x, zero = root, np.zeros_like(root) if isinstance(root, np.ndarray) else np.float64(0)
    for _ in range(derivative_order()):
        x = x - inverse(grafted(zero, "", "", residual(x)))
    return x


def linearised(f: Any, x: Any) -> Any:
    """The value and the Jacobian of a function from vectors to vectors."""
    value, columns, unit = np.zeros(0), np.zeros((len(x), 0)), np.zeros(len(x))
    for i in range(len(x)):
        unit[i] = 1
        value, column = value_and_tangent(f, x, unit)
        unit[i] = 0
        if i == 0:
            columns = np.zeros((len(x), len(value)))
        columns[i] = column
    return value, columns.T


def _newton_by_elements(residual: Any, x: Any) -> Any:
    value, slope = value_and_tangent(residual, x, x * 0 + 1)
    # Where the slope is infinite, the step would be zero wherever the root is.
    return slope, value / slope + 0 * slope


def _newton(residual: Any, x: Any) -> Any:
    value, jacobian = linearised(residual, x)
    factors = Dense(lapack.lu(jacobian)[0])
    pivots = np.diag(factors.factors[0])
    return factors, factors.solve(value, False) + 0 * pivots / pivots


def _settled(newton: Any, residual: Any, start: Any) -> Any:
    """The root to more digits than it was asked for, its Jacobian, and any complaint."""
    x, steps = start, 0
    while True:
        jacobian, step = newton(residual, x)
        size, scale = np.max(abs(step)), np.max(abs(x))
        steps += 1
        if not np.isfinite(size):
            return start, jacobian, _SINGULAR
        if size <= 1e-9 * scale + 1e-15 or (steps == 8 and size <= 1e-6 * (1 + scale)):
            return x, jacobian, ""
        x = x - step
        if steps == 8 or np.max(abs(x - start)) > 0.1 * (1 + scale):
            return start, jacobian, _UNSETTLED


def root_carrier(root: Any, residual: Any, success: Any, by_elements: bool) -> Any:
    """With any complaint."""
    newton = _newton_by_elements if by_elements else _newton
    exact, jacobian, complaint = frozen_call(_settled, newton, residual, root)
    if not success:
        complaint = FAILED

    def inverse(b: Any) -> Any:
        if complaint:
            return b
        return solved(jacobian, False, b) if isinstance(jacobian, Dense) else b / jacobian

    # A function that only jumps has no slope for a complaint to be about.
    return following(exact, residual, inverse) + anchor(surroundings(residual)), complaint


def _carried(root: Any, residual: Any, what: str, success: Any, by_elements: bool) -> Any:
    carrier, complaint = root_carrier(root, residual, success, by_elements)
    return grafted(root, what, complaint, carrier)


def implicit(root: Any, residual: Any, what: str, success: Any, by_elements: bool = False) -> Any:
    """A root that a frozen call has found, with its derivatives. It is a vector of `float64`.

    If each element of the residual depends on one of the root, they may have any shape.
    """
    if varies(surroundings(residual)):
        return carrier_call(
            _carried, stop_gradient(root), residual, what, bool(success), by_elements
        )
    return root
