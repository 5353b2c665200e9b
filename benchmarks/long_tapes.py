"""Three gradients whose tapes take gigabytes, with and without a limit. It needs Linux."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import harness  # before NumPy
import numpy as np
from memory import kibibytes, reset_peak

import letrec

LIMIT, NO_LIMIT = 64 << 20, 1 << 40


def field(u: Any, steps: int, rng: Any) -> Any:
    for _ in range(steps):
        u = u + 0.01 * np.sin(np.roll(u, 1) - u) * u
    return np.sum(u * u)


def noisy_field_in_place(u: Any, steps: int, rng: Any) -> Any:
    u = u.copy()
    for _ in range(steps):
        u[1:] += 0.01 * rng.normal() * np.sin(u[:-1])
    return np.sum(u * u)


def oscillator(u: Any, steps: int, rng: Any) -> Any:
    x, v, t = u[-1], 0.0, 0.0
    while t < steps:
        step = 1e-4 / (1 + v * v)
        v -= step * (math.sin(x) + u[1] * v)
        x, t = x + step * v, t + step
    return x


STEPS: dict[Callable[..., Any], int] = {field: 6000, noisy_field_in_place: 8000, oscillator: 3000}


def measure(program: Callable[..., Any], limit: int) -> tuple[float, float, Any]:
    """The rise of memory in MB, the seconds, and the gradient."""
    gradient, u = letrec.grad(program), np.linspace(0, 1, 20_000)
    letrec.tape_limit(limit)
    for _ in range(2):  # the second call optimises
        gradient(u, 1, np.random.default_rng(0))
    reset_peak()  # which compiling has raised
    before, start = kibibytes("VmHWM"), time.perf_counter()
    result = gradient(u, STEPS[program], np.random.default_rng(0))
    return (kibibytes("VmHWM") - before) / 1024, time.perf_counter() - start, result


def rows() -> Iterator[list[str]]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for program in STEPS:
            whole, limited = pool.map(measure, [program] * 2, (NO_LIMIT, LIMIT))
            if not np.allclose(limited[2], whole[2], rtol=1e-9):
                sys.exit(f"recomputing changed the gradient of {program.__name__}")
            figures = whole[0], whole[1], limited[0], limited[1] / whole[1]
            yield [program.__name__.replace("_", " ").capitalize(), *map(harness.figure, figures)]


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    head = ["Loop", "Whole tape, MB", "Time, s", "Limit of 64 MB, MB", "Time ÷ the whole tape's"]
    harness.publish({"long-tapes": harness.table(head, rows())}, options.write)


if __name__ == "__main__":
    main()
