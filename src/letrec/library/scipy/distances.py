"""`scipy.spatial.distance`: the distances between all pairs of points."""

from typing import Any

import numpy as np
from scipy.spatial import distance

from letrec.library.intrinsics import allocate
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.dtypes import FLOAT
from letrec.library.registry import compile_time

_METRICS = "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine"


@compile_time
def _metric(metric: Any) -> Any:
    if metric not in _METRICS:
        raise NotImplementedError(f"`metric={metric!r}` is not supported")
    return metric


def _points(x: Any, metric: str, p: Any) -> Any:
    if p is not None and _metric(metric) != "minkowski":
        raise TypeError("only the metric of Minkowski takes `p`")
    if p is not None and p <= 0:
        raise ValueError("p must be greater than 0")
    x = asarray(x, FLOAT)
    if x.ndim != 2:
        raise ValueError("the points must be the rows of a matrix")
    return x / np.linalg.norm(x, axis=1, keepdims=True) if _metric(metric) == "cosine" else x


def _between(rows: Any, columns: Any, metric: str, p: Any) -> Any:
    """The second points are columns, so that the inner loop is long however few their axes are."""
    if metric == "cosine":
        return 1 - np.clip(rows @ columns, -1, 1)
    steps = rows[:, :, None] - columns
    if metric == "sqeuclidean":
        return np.sum(steps * steps, 1)
    order = 1 if metric == "cityblock" else np.inf if metric == "chebyshev" else p
    return np.linalg.norm(steps, order, 1)


@implements(distance.cdist)
def cdist(XA: ArrayLike, XB: ArrayLike, metric: str = "euclidean", *, p: Any = None) -> Any:
    a, b = _points(XA, metric, p), _points(XB, metric, p)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns")
    return np.ascontiguousarray(_between(np.ascontiguousarray(a), array(b.T), metric, p))


@implements(distance.pdist)
def pdist(X: ArrayLike, metric: str = "euclidean", *, p: Any = None) -> Any:
    x = _points(X, metric, p)
    columns, n, done = array(x.T), len(x), 0
    found = allocate((n * (n - 1) // 2,), FLOAT)
    for i in range(1, n):
        found[done : done + n - i] = _between(x[i - 1 : i], columns[:, i:], metric, p)[0]
        done += n - i
    return found
