"""Recursion on a stack of our own, since a chain of graph bindings has any length."""

from collections.abc import Generator
from typing import Any, TypeVar

T = TypeVar("T")

Walk = Generator[Any, Any, T]
"""A recursive function that writes `(yield f(x))` for `f(x)`."""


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
