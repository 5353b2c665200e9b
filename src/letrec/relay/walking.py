"""Recursion on a stack of our own, since a chain of graph bindings has any length."""

from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

S = TypeVar("S")
T = TypeVar("T")

Walk = Generator[Any, Any, T]
"""A recursive function that writes `(yield f(x))` for `f(x)`."""


def each(walk: Callable[[S], Walk[T]], items: Iterable[S]) -> Walk[list[T]]:
    """`map`, since a comprehension cannot yield."""
    results = []
    for item in items:
        results.append((yield walk(item)))
    return results


def finish(walk: Walk[T]) -> T:
    stack: list[Walk[Any]] = [walk]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as done:
            stack.pop()
            result = done.value
    return result  # type: ignore[no-any-return]
