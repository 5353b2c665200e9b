"""Single library calls beside NumPy's own: `python benchmarks/numpy_speed.py`."""

import time

import numpy as np

import letrec


def sort(x):
    return np.sort(x)


def argsort(x):
    return np.argsort(x)


def median(x):
    return np.median(x)


def fft(z):
    return np.fft.fft(z)


def fft2(z):
    return np.fft.fft2(z)


def complex_arithmetic(z):
    return np.sum(np.abs(z * z + 0.5j * z.conj()) ** 2)


def complex_exp(z):
    return np.exp(1j * z.real) * z


def complex_matmul(z):
    return z @ z


def best_time(function, argument):
    """The least processor time that a call takes, over five rounds of about 20 ms."""
    function(argument)
    start = time.process_time()
    function(argument)
    repeats, times = int(0.02 / (time.process_time() - start + 1e-6)) + 1, []
    for _ in range(5):
        start = time.process_time()
        for _ in range(repeats):
            function(argument)
        times.append((time.process_time() - start) / repeats)
    return min(times)


def main():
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
    print("| Call | Shape | NumPy, µs | letrec ÷ NumPy |\n| --- | --- | --- | --- |")
    for function, dtype, shapes in runs:
        compiled = letrec.jit(function)
        for shape in shapes:
            x = random.normal(size=shape)
            x = x + 1j * random.normal(size=shape) if dtype is complex else x
            np.testing.assert_allclose(compiled(x), function(x), 1e-10, 1e-10)
            theirs, ours = best_time(function, x), best_time(compiled, x)
            print(f"| `{function.__name__}` | {shape} | {theirs * 1e6:.1f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
