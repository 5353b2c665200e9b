"""Mutually recursive local closures and continuation passing. No gradient."""

from collections.abc import Callable


def collatz_cost(start: int, odd_cost: int, even_cost: int) -> int:
    def from_even(n: int) -> int:
        half = n // 2
        return even_cost + (from_odd(half) if half % 2 else from_even(half))

    def from_odd(n: int) -> int:
        return 0 if n == 1 else odd_cost + from_even(3 * n + 1)

    return from_odd(start) if start % 2 else from_even(start)


def fib(n: int, then: Callable[[int], int]) -> int:
    if n < 2:
        return then(n)
    return fib(n - 1, lambda a: fib(n - 2, lambda b: then(a + b)))


def score(i: int) -> int:
    return fib(i % 11, lambda value: collatz_cost(i, value, i % 3))


def run(start: int, count: int) -> int:
    return sum(score(i) for i in range(start, start + count))


def inputs(seed: int, size: int, work: int = 1) -> tuple[int, int]:
    return seed + 1, (10 + 4 * size) * size**2 * work
