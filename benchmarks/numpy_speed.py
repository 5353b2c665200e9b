"""Single library calls beside NumPy's own."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import harness  # before NumPy
import numpy as np

import letrec


def sort(x: np.ndarray) -> Any:
    return np.sort(x)


def argsort(x: np.ndarray) -> Any:
    return np.argsort(x)


def median(x: np.ndarray) -> Any:
    return np.median(x)


def fft(z: np.ndarray) -> Any:
    return np.fft.fft(z)


def fft2(z: np.ndarray) -> Any:
    return np.fft.fft2(z)


def complex_arithmetic(z: np.ndarray) -> Any:
    return np.sum(np.abs(z * z + 0.5j * z.conj()) ** 2)


def complex_exp(z: np.ndarray) -> Any:
    return np.exp(1j * z.real) * z


def complex_matmul(z: np.ndarray) -> Any:
    return z @ z


def rows() -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    runs = [
        (sort, float, [100, 100_000]),
        (argsort, float, [100_000]),
        (median, float, [100_000]),
        (fft, complex, [64, 4096, 1000, 65_536]),
        (fft2, complex, [(128, 128)]),
        (complex_arithmetic, complex, [100, 100_000]),
        (complex_exp, complex, [100_000]),
        (complex_matmul, complex, [(4, 4), (200, 200)]),
    ]
    for function, dtype, shapes in runs:
        compiled = letrec.jit(function)
        for shape in shapes:
            x = random.normal(size=shape)
            x = x + 1j * random.normal(size=shape) if dtype is complex else x
            np.testing.assert_allclose(compiled(x), function(x), 1e-10, 1e-10)
            theirs, ours = harness.best_mean_seconds([partial(f, x) for f in (function, compiled)])
            yield [
                f"`{function.__name__}`",
                str(shape),
                f"{theirs * 1e6:.1f}",
                f"{ours / theirs:.2f}",
            ]


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    head = ["Call", "Shape", "NumPy, µs", "letrec ÷ NumPy"]
    harness.publish({"numpy": harness.table(head, rows())}, options.write)


if __name__ == "__main__":
    main()
