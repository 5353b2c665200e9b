"""`jit`, `grad` and `value_and_grad`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from letrec.closures import Closure
from letrec.compiled import Compiled
from letrec.library.registry import takes_unions, when_compiling
from letrec.native import Target
from letrec.wrappers import Derivative, Request

P = ParamSpec("P")
R = TypeVar("R")


@overload
def jit(f: Callable[P, R], *, target: str | Target = ...) -> Compiled[P, R]: ...
@overload
def jit(*, target: str | Target = ...) -> Callable[[Callable[P, R]], Compiled[P, R]]: ...
def jit(f: Any = None, *, target: str | Target = "native") -> Any:
    """Compile `f`, and whatever it calls, on its first call with each combination of types.

    `target` is "native" for this machine, a `Target` for a named CPU, or "interpret" for the
    reference interpreter. Works as a decorator, with or without arguments.
    """
    return partial(Compiled, target=target) if f is None else Compiled(f, target)


def grad(
    f: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Compiled[P, Any]:
    """A compiled function that gives the gradient of the scalar that `f` returns.

    The gradient has the structure and classes of the argument at `argnums`, or is a tuple of
    gradients if that is a tuple. With `has_aux`, `f` returns `(scalar, aux)` and the result is
    `(gradient, aux)`.
    """
    return _derivative(f, argnums, has_aux, with_value=False)


def value_and_grad(
    f: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Compiled[P, tuple[Any, Any]]:
    """Like `grad`, but the result is `(value, gradient)`, or `((value, aux), gradient)`."""
    return _derivative(f, argnums, has_aux, with_value=True)


def _derivative(
    f: Callable[P, Any], argnums: Any, has_aux: bool, *, with_value: bool
) -> Compiled[P, Any]:
    request = Request(
        tuple(argnums) if isinstance(argnums, list) else argnums, bool(has_aux), with_value
    )
    return Compiled(Derivative(f, request), f._target if isinstance(f, Compiled) else "native")


Closure.call = Compiled(operator.call, may_disable=False)


@when_compiling
def _add_rules() -> None:
    from letrec.infer.calls import rule
    from letrec.infer.rules.derivatives import make_derivative

    rule(jit)(takes_unions(lambda e, f, *, target=None: f))
    rule(grad)(partial(make_derivative, False))
    rule(value_and_grad)(partial(make_derivative, True))
