"""Systems of equations."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from letrec.library.intrinsics import frozen_call, one_of, refuse
from letrec.library.registry import compile_time, implements, outlined
from letrec.library.scipy.implicit import implicit
from letrec.library.scipy.optimize.trust_region import (
    EXHAUSTED,
    STUCK,
    Search,
    descend,
    differences,
)
from letrec.library.scipy.problems import (
    SolverResult,
    as_arguments,
    dense_matrix,
    first_of,
    given,
    number,
    second_of,
    vector,
    vector_of,
)

_XTOL = 1.49012e-8
_METHODS = "hybr", "lm", "broyden1", "broyden2", "anderson", "krylov", "df-sane"
_MESSAGES = (
    "The solution converged.",
    "The number of calls to function has reached maxfev.",
    "The iteration is not making good progress.",
)


def _square(f: Any, x: Any) -> Any:
    value = f(x)
    if len(value) != len(x):
        raise TypeError(f"the function gave {len(value)} values for {len(x)} unknowns")
    return value


def _given_jacobian(jac: Any, args: Any, by_columns: Any, x: Any, _: Any) -> Any:
    matrix = dense_matrix(jac(x.copy(), *args), len(x))
    return matrix.T if by_columns else matrix


def _solve(
    func: Any,
    x0: Any,
    args: Any,
    jac: Any,
    col_deriv: Any = 0,
    xtol: Any = _XTOL,
    maxfev: Any = 0,
    factor: Any = 100,
) -> Any:
    """The root, the residuals, MINPACK's status, its message and the number of calls."""
    x, f = vector(x0), partial(_square, partial(vector_of, func, args))
    box = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    if jac is None:
        derivative, each = partial(differences, f, box, 0.0), len(x)
    else:
        derivative, each = partial(_given_jacobian, jac, args, col_deriv), 0
    most = max(int(maxfev) // (each + 1), 1) if maxfev else 400
    search = Search(True, number(xtol), 0.0, 0.0, most, np.zeros(0), number(factor))
    found = frozen_call(descend, f, derivative, None, x, box, search)
    kind = 2 if found.status == STUCK else 1 if found.status == EXHAUSTED else 0
    x = implicit(found.x, f, "the root", kind == 0)
    calls = found.calls + each * found.jacobians
    return x, found.residuals, (1, 2, 5)[kind], _MESSAGES[kind], calls


@implements(optimize.fsolve)
def fsolve(
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    col_deriv: Any = 0,
    xtol: Any = _XTOL,
    maxfev: Any = 0,
    *,
    factor: Any = 100,
) -> Any:
    extra = as_arguments(args)
    x, value, status, message, calls = _solve(
        func, x0, extra, fprime, col_deriv, xtol, maxfev, factor
    )
    if full_output:
        return x, {"nfev": calls, "fvec": value}, status, message
    if status != 1:
        warnings.warn(message, RuntimeWarning, 1)
    return x


@compile_time
def _lowered(method: str) -> str:
    return method.lower()


@implements(optimize.root)
def root(
    fun: Any,
    x0: Any,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    tol: Any = None,
    *,
    options: Any = None,
) -> Any:
    name = one_of("method", _lowered(method), _METHODS)
    if name != "hybr" and name != "lm" and np.ndim(x0) > 1:
        refuse("an `x0` of several axes")
    if isinstance(jac, bool):
        fun, jac = (partial(first_of, fun), partial(second_of, fun)) if jac else (fun, None)
    problem, options = (fun, x0, as_arguments(args), jac), given(options, {"maxfev": 0})
    found = (
        _solve(*problem, **options)
        if "xtol" in options
        else _solve(*problem, xtol=given(tol, _XTOL), **options)
    )
    x, value, status, message, calls = found
    return SolverResult(
        message=message, success=status == 1, status=status, fun=value, x=x, method=name, nfev=calls
    )


@outlined
def _iterated(f: Any, x: Any, xtol: Any, maxiter: int, accelerates: Any) -> Any:
    for _ in range(maxiter):
        new = f(x)
        if accelerates:  # Aitken's extrapolation
            next_ = f(new)
            bend = next_ - 2 * new + x
            new = np.where(bend != 0, x - (new - x) ** 2 / bend, next_)
        if np.all(abs(np.where(x != 0, (new - x) / x, new)) < xtol):
            return new
        x = new
    raise RuntimeError(f"Failed to converge after {maxiter} iterations, value is {x}")


@implements(optimize.fixed_point)
def fixed_point(
    func: Any, x0: Any, args: Any = (), xtol: Any = 1e-8, maxiter: Any = 500, method: str = "del2"
) -> Any:
    shape, accelerates = np.shape(x0), one_of("method", method, ("del2", "iteration")) == "del2"

    def f(x: Any) -> Any:
        return vector(func(x.copy().reshape(shape)[()], *args))

    x = frozen_call(_iterated, f, vector(x0), number(xtol), int(maxiter), accelerates)
    return implicit(x, lambda x: f(x) - x, "the fixed point", True).reshape(shape)
