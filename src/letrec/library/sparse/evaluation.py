"""What each call of a sparse derivative does with a plan."""

from typing import Any

import numpy as np

from letrec.library.derivatives import count_floats, stopped, unravel
from letrec.library.intrinsics import guarded_product, load, store, varies
from letrec.library.registry import outlined, takes_unions
from letrec.library.scipy.sparse import formats  # noqa: F401  (it registers the classes)
from letrec.library.scipy.sparse.matrices import class_for


@takes_unions
def numbered(like: Any) -> Any:
    """The cells of the inputs."""
    return unravel(like, np.arange(1.0, count_floats(like) + 1))


def sizes(inputs: int, plan: Any) -> Any:
    trace, _, weights, _ = plan[0]
    return inputs, len(trace), weights


def known(weights: Any) -> Any:
    return stopped(weights), varies(weights)


def fits(plan: Any, trace: Any, forms: Any) -> bool:
    old_trace, old_forms, _, is_general = plan[0]
    if not is_general or len(trace) != len(old_trace) or len(forms) != len(old_forms):
        return False
    return not ((trace != old_trace).any() or (forms != old_forms).any())


@outlined
def _run(target: Any, slots: Any, places: Any, coefficients: Any) -> None:
    for step in range(len(coefficients)):
        i, j, k = load(places, 3 * step), load(places, 3 * step + 1), load(places, 3 * step + 2)
        product = guarded_product(load(slots, int(j)), load(slots, int(k)))
        store(target, int(i), load(target, int(i)) + load(coefficients, step) * product)


def jacobian(plan: Any, weights: Any) -> Any:
    _, further, inner, outer, (constants, indices, indptr, columns) = plan
    slots, data = weights, constants.copy()
    if further:
        slots = np.concatenate((weights, np.zeros(further)))
        _run(slots, slots, *inner)
    _run(data, slots, *outer)
    shape = len(indptr) - 1, columns
    return class_for("csr", False)(data, indices.copy(), indptr.copy(), shape)
