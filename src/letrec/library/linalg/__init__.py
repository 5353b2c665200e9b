"""`np.linalg` on LAPACK. Importing this package registers it.

A factorisation is computed from a matrix without its derivative. A small function with a custom
rule then takes the matrix and the factors, and gives the factors with theirs. The rule calls that
function again, so it holds at every order, and LAPACK runs once however many are taken.
"""

from letrec.library.linalg import (
    determinants,
    eigenvalues,
    factors,
    least_squares,
    norms,
    singular_values,
    systems,
)
from letrec.library.registry import DEFERRED

DEFERRED["scipy.linalg"] = f"{__name__}.from_scipy"

__all__ = [
    "determinants",
    "eigenvalues",
    "factors",
    "least_squares",
    "norms",
    "singular_values",
    "systems",
]
