"""What SciPy's solvers take and give: the user's function with its `args`, and result objects."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import optimize

from letrec.host.standins import StandIn
from letrec.library.intrinsics import is_complex, known, refuse

EPSILON = float(np.finfo(float).eps)


def as_arguments(args: Any) -> Any:
    return args if isinstance(args, tuple) else (args,)


def real(value: Any) -> Any:
    if is_complex(value):
        refuse("a complex value in this solver")
    return value


def number(value: Any) -> Any:
    """A result that is one number, perhaps in an array. As NumPy's, it may be divided by zero."""
    if isinstance(value, (np.ndarray, list, tuple)):
        return np.float64(real(np.asarray(value)).item())
    return np.float64(real(value))


def vector(value: Any) -> Any:
    """A new vector of `float64`, since the user's function may keep or change the one it has."""
    return real(np.asarray(value)).astype(np.float64).ravel()


def vector_of(f: Any, args: Any, x: Any) -> Any:
    return vector(f(x.copy(), *args))


def first_of(f: Any, *args: Any) -> Any:
    return f(*args)[0]


def second_of(f: Any, *args: Any) -> Any:
    return f(*args)[1]


def dense_matrix(value: Any, width: int) -> Any:
    matrix = value.toarray() if hasattr(value, "toarray") else np.asarray(value)
    return real(matrix if matrix.ndim == 2 else matrix.reshape(-1, width)).astype(np.float64)


def given(value: Any, default: Any) -> Any:
    return default if value is None else value


class SolverResult(StandIn):
    stands_for: ClassVar[type] = optimize.OptimizeResult
    is_plain = True

    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    @classmethod
    def read(cls, source: Any) -> Self:
        return cls(**source)

    def write(self, target: Any) -> None:
        target.update(vars(self))

    def __getitem__(self, key: str) -> Any:
        return getattr(self, known(key))

    def __contains__(self, key: str) -> bool:
        return hasattr(self, known(key))
