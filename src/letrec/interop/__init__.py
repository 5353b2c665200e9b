"""letrec beside SciPy, PyTorch and JAX. A library is imported when it is first asked for."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from letrec.host.snapshots import thawed
from letrec.library.registry import takes_unions, when_compiling

P = ParamSpec("P")
T = TypeVar("T")


def ravel(value: T) -> tuple[Any, Callable[[Any], T]]:
    """The floats in `value` as one new float64 vector, and the function that undoes this.

    The function gives a value with the structure, shapes and dtypes of this one. Both work in
    CPython and in compiled code, where they are differentiable.
    """
    from letrec.library.raveling import ravel_with_inverse

    return ravel_with_inverse(thawed(value))


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, compiled, as a differentiable operation of PyTorch. Works as a decorator.

    `f` gets a read-only array that shares the memory of each CPU tensor in the arguments, at any
    depth, and all else as it is. The arrays and floats in its result become tensors.
    """
    from letrec.interop.with_torch import TorchFunction

    return TorchFunction(f)


def to_jax(f: Callable[..., Any], result_like: Any = None) -> Callable[..., Any]:
    """The pure function `f`, compiled, for use under `jax.jit`, `jax.grad` and `jax.vmap`.

    `f` gets a read-only NumPy array for each JAX array in the arguments, and all else as it is.
    JAX must know the result's shapes and dtypes before `f` runs. They are those of `result_like`,
    or of what it returns for the same arguments if it is a function. The default is one float.
    """
    from letrec.interop.with_jax import JaxFunction

    return JaxFunction(f, result_like)


@when_compiling
def _add_rules() -> None:
    from letrec.infer.interface import rule
    from letrec.library.raveling import ravel_with_inverse

    rule(ravel)(takes_unions(lambda e, value: e.call(ravel_with_inverse, value)))
