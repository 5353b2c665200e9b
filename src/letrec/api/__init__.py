"""The transformations that users call: `jit` here, and the others in `derivatives`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from letrec.driver.compiled import Compiled
from letrec.host.closures import CompiledClosure
from letrec.library.registry import takes_unions, when_compiling
from letrec.native import Target

P = ParamSpec("P")
R = TypeVar("R")


@overload
def jit(f: Callable[P, R], *, target: str | Target = ..., batch: bool = ...) -> Compiled[P, R]: ...
@overload
def jit(
    *, target: str | Target = ..., batch: bool = ...
) -> Callable[[Callable[P, R]], Compiled[P, R]]: ...
def jit(f: Any = None, *, target: str | Target = "native", batch: bool = True) -> Any:
    """Compile `f`, and whatever it calls, on its first call with each combination of types.

    `target` is "native" for this machine, a `Target` for a named CPU, or "interpret" for the
    reference interpreter. `batch=False` turns automatic batching off. Works as a decorator, with or
    without arguments.
    """
    make: Any = partial(Compiled, target=target, batch=batch)
    return make if f is None else make(f)


CompiledClosure.call = Compiled(operator.call, may_disable=False)


@when_compiling
def _add_rules() -> None:
    from letrec.infer.interface import rule

    rule(jit)(takes_unions(lambda e, f, *, target=None, batch=None: f))
