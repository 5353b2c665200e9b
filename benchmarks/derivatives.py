"""What derivatives cost: time beside the value's at two sizes, and the memory of a long loop.

Each memory figure is from a process of its own.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import harness  # before NumPy
import numpy as np
from memory import kibibytes, reset_peak

import letrec

SIZE, WIDTH, STEPS = 10_000, 16, 1_000_000


def element_reads(x: Any) -> Any:
    total = 0.0
    for i in range(1, len(x)):
        total += math.sin(x[i] * x[i - 1])
    return total


def element_writes(x: Any) -> Any:
    y = x.copy()
    for i in range(1, len(y)):
        y[i] = math.sin(y[i] * y[i - 1]) + 1
    return y[-1]


def slice_reads(x: Any) -> Any:
    total = 0.0
    for i in range(len(x) - WIDTH):
        total += np.tanh(x[i : i + WIDTH]).sum()
    return total


def slice_writes(x: Any) -> Any:
    y = x.copy()
    for i in range(len(y) - WIDTH):
        y[i + 1 : i + 1 + WIDTH] = np.tanh(y[i : i + WIDTH] + 0.5)
    return y.sum()


def row_reads(a: Any) -> Any:
    total = 0.0
    for i in range(1, len(a)):
        total += np.tanh(a[i] * a[i - 1]).sum()
    return total


def row_writes(a: Any) -> Any:
    b = np.zeros_like(a)
    for i in range(1, len(a)):
        b[i] = np.tanh(b[i - 1] + a[i])
    return b.sum()


def list_appends(x: Any) -> Any:
    history = [0.0]
    for value in x:
        history.append(math.sin(history[-1] + value) * history[len(history) // 2] + 1)
    return sum(history)


def dict_of_parameters(parameters: Any) -> Any:
    total = 0.0
    for key in parameters:
        total += math.sin(parameters[key] * parameters[key // 2])
    return total


def recursive_closure(x: Any) -> Any:
    def fold(low: int, high: int) -> Any:
        if high - low == 1:
            return x[low]
        middle = (low + high) // 2
        return math.sin(fold(low, middle) + fold(middle, high))

    return fold(0, len(x))


def vector(n: int) -> Any:
    return np.random.default_rng(0).uniform(0.5, 1, n)


def matrix(n: int) -> Any:
    return vector(n * WIDTH).reshape(n, WIDTH)


PROGRAMS: dict[Callable[[Any], Any], Callable[[int], Any]] = {
    **dict.fromkeys([element_reads, element_writes, slice_reads, slice_writes], vector),
    **dict.fromkeys([row_reads, row_writes], matrix),
    list_appends: vector,
    dict_of_parameters: lambda n: dict(enumerate(vector(n).tolist())),
    recursive_closure: vector,
}


def ratios(program: Callable[[Any], Any], x: Any) -> list[float]:
    """The times of the gradient and of forward mode, over that of the value."""
    compiled = letrec.jit(program), letrec.grad(program)
    forward = letrec.jit(lambda x: letrec.jvp(program, (x,), (x,)))
    value, slope = forward(x)
    products = letrec.tree_map(lambda a, b: np.sum(a * b), compiled[1](x), x)
    total = sum(products.values()) if isinstance(products, dict) else products
    if not np.allclose([value, slope], [compiled[0](x), total]):
        sys.exit(f"{program.__name__}: the two modes disagree")
    calls = [partial(function, x) for function in (*compiled, forward)]
    plain, *others = harness.best_mean_seconds(calls)
    return [other / plain for other in others]


def diffuse(state: Any, rate: Any, steps: int) -> Any:
    for _ in range(steps):
        state = state + 1e-6 * np.tanh(rate * (np.roll(state, 1) - state))
    return state


def whole(rate: Any, steps: int) -> Any:
    return np.sum(diffuse(np.arange(len(rate), dtype=float), rate, steps) ** 2)


def in_segments(rate: Any, steps: int) -> Any:
    state, length = np.arange(len(rate), dtype=float), math.isqrt(steps)
    for _ in range(steps // length):
        state = letrec.checkpoint(diffuse)(state, rate, length)
    return np.sum(state**2)


WAYS = {
    "The whole tape": (whole, 1 << 40),
    "`tape_limit(2**26)`": (whole, 1 << 26),
    "Checkpoints by hand": (in_segments, 1 << 40),
}


def memory(way: str) -> tuple[float, float, Any]:
    """The growth of peak memory in MB, the seconds, and the gradient. It needs Linux."""
    program, limit = WAYS[way]
    gradient, rate = letrec.grad(program), vector(32)
    # A short call under a low limit compiles the code that recomputes, and leaves no large tape.
    letrec.tape_limit(limit if limit > 1 << 30 else 1 << 16)
    for _ in range(2):  # the second call optimises
        gradient(rate, 1000)
    letrec.tape_limit(limit)
    reset_peak()  # which compiling has raised
    before, start = kibibytes("VmHWM"), time.perf_counter()
    result = gradient(rate, STEPS)
    return (kibibytes("VmHWM") - before) / 1024, time.perf_counter() - start, result


def time_rows() -> Iterator[list[str]]:
    for program, make in PROGRAMS.items():
        by_size = [ratios(program, make(n)) for n in (SIZE, 10 * SIZE)]
        cells = [f"{ratio:.1f}" for mode in zip(*by_size, strict=True) for ratio in mode]
        yield [program.__name__.replace("_", " ").capitalize(), *cells]


def memory_rows() -> Iterator[list[str]]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        results = list(pool.map(memory, WAYS))
    for way, (megabytes, seconds, gradient) in zip(WAYS, results, strict=True):
        if not np.allclose(gradient, results[0][2]):
            sys.exit("recomputing changed the gradient")
        yield [way, harness.figure(megabytes), harness.figure(seconds)]


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    head = ["Program", "`grad`, n", "`grad`, 10n", "`jvp`, n", "`jvp`, 10n"]
    harness.publish({"derivatives": harness.table(head, time_rows())}, options.write)
    head = ["Way", "Memory, MB", "Time, s"]
    harness.publish({"tape": harness.table(head, memory_rows())}, options.write)


if __name__ == "__main__":
    main()
