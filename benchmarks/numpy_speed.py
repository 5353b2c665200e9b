"""Single library calls beside NumPy's and SciPy's own, small and large, with gradients."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import harness  # before NumPy
import numpy as np
from scipy import linalg, signal, special

import letrec

Call = Callable[..., Any]

SMALL, LARGE = 12, 400
CALLS: list[Call] = [
    lambda v: np.sort(v),
    lambda v: np.argsort(v),
    lambda v: np.partition(v, 50)[50],
    lambda v: np.median(v),
    lambda r, v: np.searchsorted(r, v),
    lambda i: np.unique(i),
    lambda v: np.histogram(v, 50)[0],
    lambda v: np.flatnonzero(v > 0),
    lambda i: i // 7,
    lambda m, k: np.take(m, k, axis=1),
    lambda v: np.concatenate([v, v]),
    lambda v: np.delete(v, 5),
    lambda m: np.pad(m, 2),
    lambda m: m.T.copy(),
    lambda m: m.std(axis=0),
    lambda m: m.max(axis=1),
    lambda m: m.argmax(axis=1),
    lambda v: np.cumsum(v),
    lambda v, r: np.interp(v, r, r),
    lambda v, r: np.convolve(v, r[:9]),
    lambda m: m @ m,
    lambda t: t @ t[:3],
    lambda s: s @ s,
    lambda s: np.einsum("bij,bj->bi", s, s[:, 0]),
    lambda z: z @ z,
    lambda m, r: np.linalg.solve(m, r),
    lambda p: np.linalg.cholesky(p),
    lambda p: np.linalg.eigvalsh(p),
    lambda v: np.fft.rfft(v),
    lambda z: np.fft.fft2(z),
    lambda z: np.exp(1j * z.real) * z,
    lambda m: special.logsumexp(m, axis=1),
    lambda r: linalg.toeplitz(r),
    lambda v, r: signal.convolve(v, r),
]
"""Each parameter names one of the `inputs`."""
HEAD = ["Call", "Small ÷ NumPy", "Large, µs", "Large ÷ NumPy", "Gradient ÷ value"]


def inputs(n: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    m = rng.normal(size=(n, n))
    return {
        "m": m,
        "p": m @ m.T + np.eye(n),
        "z": m + 1j * m.T,
        "v": m.ravel(),
        "t": rng.normal(size=(n * n // 3, 3)),
        "s": rng.normal(size=(n * n // 144, 12, 12)),
        "r": np.sort(rng.normal(size=n)),
        "i": rng.integers(n, size=n * n),
        "k": rng.integers(n, size=n),
    }


def energy(call: Call, *args: Any) -> Any:
    result = call(*args)
    return np.sum(result.real**2 + result.imag**2)


def measure(call: Call) -> list[float | None]:
    """The figures under `HEAD`."""
    compiled, names = letrec.jit(call), inspect.signature(call).parameters
    ratios = []
    for size in SMALL, LARGE:
        args = list(map(inputs(size).__getitem__, names))
        np.testing.assert_allclose(compiled(*args), result := call(*args), 1e-8, 1e-8)
        theirs, ours = harness.best_mean_seconds([partial(f, *args) for f in (call, compiled)])
        ratios.append(ours / theirs)
    cost = None
    if result.dtype.kind in "fc":
        varied = tuple(at for at, arg in enumerate(args) if arg.dtype.kind in "fc")
        gradient = partial(letrec.grad(partial(energy, call), varied), *args)
        gradient()
        cost = harness.best_mean_seconds([gradient])[0] / ours
    return [ratios[0], ours * 1e6, ratios[1], cost]


def summary(rows: dict[str, list[float | None]]) -> Iterator[str]:
    titles = {0: "A small call over NumPy's", 2: "A large one", 3: "A gradient over its value"}
    for column, title in titles.items():
        ratios = {name: ratio for name, row in rows.items() if (ratio := row[column])}
        worst, mean = max(ratios, key=ratios.__getitem__), geometric_mean(ratios.values())
        yield f"- {title} is {mean:.2f} in the mean, and {ratios[worst]:.2f} on {worst}."


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    harness.use_one_core()
    texts = (inspect.getsource(call).partition(":")[2].strip(" ,\n") for call in CALLS)
    rows = {f"`{text}`": measure(call) for text, call in zip(texts, CALLS, strict=True)}
    table = harness.table(HEAD, ([name, *map(harness.figure, row)] for name, row in rows.items()))
    harness.publish({"numpy": "\n".join([table, "", *summary(rows)])}, options.write)


if __name__ == "__main__":
    main()
