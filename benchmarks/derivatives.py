"""What derivatives cost: time beside the value's at two sizes, and memory with checkpoints.

    python benchmarks/derivatives.py

Prints the two tables of docs/derivatives.md. Each time is the best of several interleaved rounds,
in process CPU time. Each memory figure is from a process of its own.
"""

import math
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import letrec

SIZE, WIDTH, STEPS = 10_000, 16, 1_000_000
ROUNDS, BURST_SECONDS = 5, 0.02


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


def seconds_per_call(call: Callable[[], object]) -> float:
    start, count = time.process_time(), 0
    while (elapsed := time.process_time() - start) < BURST_SECONDS:
        call()
        count += 1
    return elapsed / count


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
    rounds = [[seconds_per_call(call) for call in calls] for _ in range(ROUNDS)]
    plain, *others = map(min, zip(*rounds, strict=True))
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


def memory(program: Callable[..., Any], steps: int) -> tuple[float, float, Any]:
    """The growth of peak memory in MB, the seconds, and the gradient. It needs Linux."""
    gradient, rate = letrec.grad(program), vector(32)
    gradient(rate, 4)
    with open("/proc/self/clear_refs", "w") as counters:
        counters.write("5")  # forget the peak that compiling reached
    before, start = peak_kilobytes(), time.process_time()
    result = gradient(rate, steps)
    return (peak_kilobytes() - before) / 1024, time.process_time() - start, result


def peak_kilobytes() -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def main() -> None:
    print("| Program | `grad`, n | `grad`, 10n | `jvp`, n | `jvp`, 10n |")
    print("| --- | --: | --: | --: | --: |")
    for program, make in PROGRAMS.items():
        by_size = [ratios(program, make(n)) for n in (SIZE, 10 * SIZE)]
        cells = " | ".join(f"{ratio:.1f}" for mode in zip(*by_size, strict=True) for ratio in mode)
        print(f"| {program.__name__.replace('_', ' ').capitalize()} | {cells} |")

    print("\n| Steps | Plain, MB | Checkpoints, MB | Plain, s | Checkpoints, s |")
    print("| --: | --: | --: | --: | --: |")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for steps in (STEPS // 100, STEPS):
            plain, saving = pool.map(memory, (whole, in_segments), (steps, steps))
            if not np.allclose(plain[2], saving[2]):
                sys.exit("checkpoints changed the gradient")
            cells = [f"{plain[0]:.1f}", f"{saving[0]:.1f}", f"{plain[1]:.3f}", f"{saving[1]:.3f}"]
            print(f"| {steps:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
