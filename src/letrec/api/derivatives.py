"""The derivatives of a function. Each is compiled, for the target of the function if it has one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from types import FunctionType
from typing import Any, ParamSpec

import numpy as np

from letrec.driver.compiled import Compiled
from letrec.host.parts import children_of
from letrec.host.wrappers import Derivative, Request
from letrec.library.registry import takes_unions, when_compiling

P = ParamSpec("P")


def grad(
    fun: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Compiled[P, Any]:
    """A compiled function that gives the gradient of the scalar that `fun` returns.

    The gradient has the structure and classes of the argument at `argnums`, or is a tuple of
    gradients if that is a tuple. With `has_aux`, `fun` returns `(scalar, aux)` and the result is
    `(gradient, aux)`.

    An int that `argnums` names, or that is annotated `float`, gets its slope. Any other that `fun`
    only computes with is refused. With `allow_int`, every int comes back as it was.

    With `holomorphic`, the argument and the result are complex, and this gives the complex
    derivative. That `fun` has one is the caller's promise.
    """
    return _derivative("grad", fun, argnums, has_aux, allow_int, holomorphic)


def value_and_grad(
    fun: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Compiled[P, tuple[Any, Any]]:
    """Like `grad`, but the result is `(value, gradient)`, or `((value, aux), gradient)`."""
    return _derivative("grad", fun, argnums, has_aux, allow_int, holomorphic, with_value=True)


def jvp(
    fun: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: bool = False,
    *,
    allow_int: bool = False,
) -> tuple[Any, ...]:
    """`fun(*primals)` and its derivative in the direction of `tangents`, by forward mode.

    With `has_aux`, `fun` returns `(value, aux)` and the result is `(value, tangent, aux)`.
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("the primals and tangents must be tuples, as in `jvp(f, (x,), (dx,))`")
    if len(primals) != len(tangents):
        raise TypeError(f"there are {len(primals)} primals but {len(tangents)} tangents")
    return _at_once("jvp", fun, has_aux, allow_int)(*primals, *tangents)  # type: ignore[no-any-return]


def vjp(
    fun: Callable[..., Any], *primals: Any, has_aux: bool = False, allow_int: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)` and its pullback, which maps a cotangent to a tuple with one for each primal.

    The pullback may be called any number of times, and later writes do not change it. With
    `has_aux`, `fun` returns `(value, aux)` and the result is `(value, pullback, aux)`.
    """
    return _at_once("vjp", fun, has_aux, allow_int)(*primals)  # type: ignore[no-any-return]


def borrowing_vjp(fun: Callable[P, Any], argnums: Sequence[int]) -> Compiled[P, tuple[Any, Any]]:
    """Gives `fun`'s result and its pullback to some arguments. Keywords are numbered last.

    The pullback has no copy of a read-only array, so the caller must see that those do not change.
    """
    return _derivative("borrowing_vjp", fun, tuple(argnums), False, allow_int=True)


def jacfwd(
    fun: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Compiled[P, Any]:
    """The Jacobian of `fun`, by forward mode, which suits few inputs.

    It has the result's structure. In place of each leaf is the argument's structure, whose leaves
    have the axes of the result's leaf and then those of the argument's.
    """
    return _derivative("jacfwd", fun, argnums, has_aux, allow_int, holomorphic)


def jacrev(
    fun: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Compiled[P, Any]:
    """Like `jacfwd`, but by reverse mode, which suits few results."""
    return _derivative("jacrev", fun, argnums, has_aux, allow_int, holomorphic)


def hessian(
    fun: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Compiled[P, Any]:
    """`jacfwd(jacrev(fun))`."""
    return _derivative("hessian", fun, argnums, has_aux, allow_int, holomorphic)


def sparse_jacobian(
    fun: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    allow_int: bool = False,
) -> Compiled[P, Any]:
    """The Jacobian of `fun` as a `scipy.sparse.csr_array`, from one run.

    The result and the argument are flattened as by `ravel`. The pattern is found by the first call,
    and again by any that takes other branches or indices.
    """
    return _derivative("sparse_jacobian", fun, argnums, has_aux, allow_int)


def sparse_hessian(
    fun: Callable[P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    allow_int: bool = False,
) -> Compiled[P, Any]:
    """`sparse_jacobian(grad(fun))`."""
    return _derivative("sparse_hessian", fun, argnums, has_aux, allow_int)


def vmap(fun: Callable[P, Any], in_axes: Any = 0, out_axes: Any = 0) -> Compiled[P, Any]:
    """A compiled function that calls `fun` at each index along an axis, and stacks the results.

    `in_axes` has the axis of each positional argument, or None for one that is passed whole.
    Either may stand for all the arrays in a structure. `out_axes` places the result's new axis.
    """
    axes = {"in_axes": _frozen(in_axes), "out_axes": _frozen(out_axes)}
    return _compiled(fun, Request(0, False, False, "vmap", **axes))


def _frozen(axes: Any) -> Any:
    if axes is None or (isinstance(axes, int | np.integer) and not isinstance(axes, bool)):
        return axes if axes is None else int(axes)
    if isinstance(axes, complex) or (parts := children_of(axes)) is None:
        raise TypeError(f"the axes of `vmap` must be ints or None, not {axes!r}")
    return tuple((key, _frozen(part)) for key, part in parts.items())


def _derivative(
    mode: str,
    f: Callable[P, Any],
    argnums: Any,
    has_aux: bool,
    allow_int: bool,
    holomorphic: bool = False,
    *,
    with_value: bool = False,
) -> Compiled[P, Any]:
    argnums = tuple(argnums) if isinstance(argnums, list | range) else argnums
    request = Request(argnums, bool(has_aux), with_value, mode, bool(allow_int), bool(holomorphic))
    return _compiled(f, request)


_remembered = lru_cache(32)(_derivative)


def _at_once(mode: str, f: Any, has_aux: bool, allow_int: bool) -> Compiled[..., Any]:
    """Making one takes longer than a short call. To keep a closure's would keep its data alive."""
    is_lasting = type(f) is FunctionType and "<" not in f.__qualname__ and not f.__closure__
    return (_remembered if is_lasting else _derivative)(mode, f, 0, bool(has_aux), bool(allow_int))


def _compiled(f: Callable[P, Any], request: Request) -> Compiled[P, Any]:
    return Compiled(Derivative(f, request), f._target if isinstance(f, Compiled) else "native")


@when_compiling
def _add_rules() -> None:
    from letrec.infer.interface import rule
    from letrec.semantics import derivatives

    for function in (grad, jacfwd, jacrev, hessian, sparse_jacobian, sparse_hessian):
        rule(function)(partial(derivatives.make_derivative, function.__name__, False))
    rule(value_and_grad)(partial(derivatives.make_derivative, "grad", True))
    rule(vmap)(derivatives.vmap)
    rule(jvp)(derivatives.jvp)
    rule(vjp)(takes_unions(derivatives.vjp))
