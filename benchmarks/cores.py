"""What one call gains from every core, for its value and for its gradient. It needs idle cores."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness  # before NumPy

CORES = os.cpu_count() or 1
os.environ["NUMBA_NUM_THREADS"] = str(CORES)
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"  # whose threads sleep while the others are timed

import jax  # noqa: E402
import numba  # noqa: E402
import numpy as np  # noqa: E402
from checks import require_close, require_slope  # noqa: E402
from core_programs import PROGRAMS, Program  # noqa: E402

import letrec  # noqa: E402

jax.config.update("jax_enable_x64", True)
ROUNDS, CALLS = 8, 10
Call = Callable[[], Any]


def arguments(program: Program) -> list[Any]:
    return list(map(partial(np.random.default_rng(0).uniform, 0.01, 0.1), program.shapes))


def call_on(threads: int, function: Callable[..., Any], args: list[Any]) -> Any:
    letrec.threads(threads)
    return function(*args)


def gain_of_processes(call: Call) -> float:
    """How much more work separate processes do than one: the most that threads could gain."""
    context = multiprocessing.get_context("fork")

    def slowest(count: int) -> float:
        barrier, times = context.Barrier(count), context.SimpleQueue()

        def child(place: int) -> None:
            if hasattr(os, "sched_setaffinity"):  # or the barrier draws them to one core
                usable = sorted(os.sched_getaffinity(0))
                os.sched_setaffinity(0, {usable[place % len(usable)]})
            best = float("inf")
            for _ in range(CALLS):
                barrier.wait()
                start = time.perf_counter()
                call()
                barrier.wait()
                best = min(best, time.perf_counter() - start)
            times.put(best)

        children = [context.Process(target=child, args=(i,)) for i in range(count)]
        for each in children:
            each.start()
        for each in children:
            each.join()
        return float(max(times.get() for _ in children))

    return CORES * slowest(1) / slowest(CORES)


def in_jax(function: Callable[..., Any], args: list[Any]) -> Call:
    compiled, placed = jax.jit(function), jax.device_put(args)
    return lambda: compiled(*placed).block_until_ready()


def rivals(program: Program, is_gradient: bool, args: list[Any]) -> dict[str, Call]:
    found: dict[str, Call] = {}
    if program.jax:
        found["JAX"] = in_jax(jax.grad(program.jax) if is_gradient else program.jax, args)
    if program.suits_numba and not is_gradient:
        found["Numba"] = partial(numba.njit(parallel=True)(program.written), *args)
    return found


def rows(programs: list[Program]) -> Iterator[list[str]]:
    cases = [
        (p, how(p.written), arguments(p)) for p in programs for how in (letrec.jit, letrec.grad)
    ]
    alone = [partial(call_on, 1, function, args) for _, function, args in cases]
    results = [call() for call in alone]
    limits = list(map(gain_of_processes, alone))  # before the rivals' threads, which cannot fork
    for index, (program, function, args) in enumerate(cases):
        name, is_gradient = program.written.__name__.replace("_", " ").capitalize(), index % 2 == 1
        others = rivals(program, is_gradient, args)
        if is_gradient:
            require_slope(name, results[index], cases[index - 1][1], *args)
        elif not others:
            require_close(name, results[index], program.written(*args))
        for who, call in others.items():
            require_close(f"{name} beside {who}", results[index], call())
        calls = {"one": alone[index], "all": partial(call_on, CORES, function, args), **others}
        if not np.array_equal(calls["all"](), results[index]):
            sys.exit(f"{name}: the result depends on the number of threads")
        times = harness.best_milliseconds(calls, ROUNDS)
        gains = (f"{gain:.2f}x" for gain in (times["one"] / times["all"], limits[index]))
        ratios = (times["all"] / times[who] if who in times else None for who in ("JAX", "Numba"))
        label = f"{name}, gradient" if is_gradient else name
        yield [label, harness.figure(times["one"]), *gains, *map(harness.figure, ratios)]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("names", nargs="*", help="the programs to run, by default all")
    options = parser.parse_args()
    chosen = [p for p in PROGRAMS if p.written.__name__ in options.names] or PROGRAMS
    gains = (f"Gain from {CORES} {what}" for what in ("threads", "processes"))
    head = ["Program", "One thread, ms", *gains, "÷ JAX", "÷ Numba"]
    harness.publish({"cores": harness.table(head, rows(chosen))}, options.write)


if __name__ == "__main__":
    main()
