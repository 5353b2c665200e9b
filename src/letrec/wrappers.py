"""Callables that stand for another function. Compiled code sees through them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class Transparent:
    """Means the same as `function`, wherever it is called."""

    function: Any


@dataclass(frozen=True)
class Request:
    """Which derivative is asked for, with JAX's meaning for `argnums` and `has_aux`."""

    argnums: int | tuple[int, ...]
    has_aux: bool
    with_value: bool

    def __post_init__(self) -> None:
        if not self.indices or not all(type(index) is int for index in self.indices):
            raise TypeError(f"argnums must be an int or a tuple of ints, not {self.argnums!r}")

    @property
    def name(self) -> str:
        return "value_and_grad" if self.with_value else "grad"

    @property
    def indices(self) -> tuple[int, ...]:
        return self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)


@dataclass(frozen=True, eq=False)
class Derivative:
    """The derivative of a Python callable."""

    function: Callable[..., Any]
    request: Request
