"""`vjp` from Python and a call of its pullback, beside JAX and PyTorch, on one core."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness  # before NumPy
import jax
import numpy as np
import torch

import letrec


def repeat(xp: Any, count: int, step: Callable[[Any], Any], state: Any) -> Any:
    if xp is jax.numpy:
        return jax.lax.fori_loop(0, count, lambda _, state: step(state), state)
    for _ in range(count):
        state = step(state)
    return state


def programs(xp: Any) -> dict[str, Callable[..., Any]]:
    def formula(x: Any) -> Any:
        return xp.sin(x) * xp.exp(-x * x) + xp.tanh(x)

    def network(a: Any, b: Any, x: Any) -> Any:
        return xp.tanh(xp.tanh(x @ a) @ b)

    def field(u: Any) -> Any:
        return repeat(xp, 200, lambda u: u + 0.01 * xp.sin(xp.roll(u, 1) - u), u)

    return {"Formula": formula, "Network": network, "Field": field}


CASES = [
    ("Formula", "10 floats", [(10,)]),
    ("Formula", "10⁶ floats", [(10**6,)]),
    ("Network", "16 wide", [(16, 16), (16, 16), (4, 16)]),
    ("Network", "512 wide", [(512, 512), (512, 512), (256, 512)]),
    ("Field", "200 steps on 16", [(16,)]),
    ("Field", "200 steps on 10⁴", [(10**4,)]),
]


def contenders(name: str, args: list[Any]) -> list[tuple[Callable[[], Any], Callable[..., Any]]]:
    """For each, what gives a value and a pullback, and what calls that on the value."""
    f, tensors = programs(np)[name], [torch.tensor(x, requires_grad=True) for x in args]
    arrays, in_torch = jax.device_put(args), programs(torch)[name]
    forward = jax.jit(partial(jax.vjp, programs(jax.numpy)[name]))
    backward = jax.jit(lambda value, pullback: pullback(value))

    def by_autograd(value: Any) -> Any:
        return torch.autograd.grad(value, tensors, value.detach(), retain_graph=True)

    return [
        (lambda: letrec.vjp(f, *args), lambda value, pullback: pullback(value)),
        (
            lambda: jax.block_until_ready(forward(*arrays)),
            lambda *both: jax.block_until_ready(backward(*both)),
        ),
        (lambda: (in_torch(*tensors),), by_autograd),
    ]


def rows() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    for name, size, shapes in CASES:
        pairs = contenders(name, [rng.normal(size=shape) / shape[-1] ** 0.25 for shape in shapes])
        made = [(forward(), forward())[1] for forward, _ in pairs]  # the second call optimises
        again = [partial(backward, *both) for (_, backward), both in zip(pairs, made, strict=True)]
        if not all(np.allclose(call()[0], again[0]()[0]) for call in again):
            sys.exit(f"the gradients of {name} differ")
        once = [partial(lambda f, b: b(*f()), *pair) for pair in pairs]
        times = harness.best_mean_seconds([*once, *again])
        yield [f"{name}, {size}", *(harness.figure(seconds * 1e6) for seconds in times)]


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    harness.use_one_core()
    jax.config.update("jax_enable_x64", True)
    torch.set_num_threads(1)
    letrec.threads(1)
    names = ["letrec", "JAX", "PyTorch"]
    head = ["Program, µs", *(f"Both, {x}" for x in names), *(f"Pullback, {x}" for x in names)]
    harness.publish({"pullbacks": harness.table(head, rows())}, options.write)


if __name__ == "__main__":
    main()
