"""Forty scientific kernels beside NumPy, Numba and JAX: values, gradients and peak memory."""

import importlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import harness  # before NumPy
import jax
import memory
import numba
import numpy as np
from checks import require_close
from kernels import Function, Kernel

import letrec

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)

FIELDS = ("stencils", "factorisations", "tables", "particles", "images", "signals", "networks")
GROUPS = {"tuned": FIELDS, "unseen": ("unseen",)}
ROUNDS = 5
RIVALS = ("NumPy", "Numba", "JAX")
HEAD = [
    *("Kernel", "Value, ms", *(f"÷ {rival}" for rival in RIVALS)),
    *("Gradient ÷ value", "Gradient ÷ JAX's", "MB", "JAX's MB"),
]


def kernels_of(modules: Iterable[str]) -> dict[str, Kernel]:
    found = (k for name in modules for k in importlib.import_module(f"kernels.{name}").KERNELS)
    return {kernel.written.__name__: kernel for kernel in found}


def energy(function: Function) -> Function:
    """The scalar whose gradient is taken."""

    def total(*args: Any) -> Any:
        result = function(*args)
        return np.sum(result * result)

    return total


def in_jax(function: Function, args: tuple[Any, ...]) -> Callable[[], Any]:
    constants = [place for place, arg in enumerate(args) if type(arg) is int]
    compiled = jax.jit(function, static_argnums=constants).lower(*args).compile()
    placed = jax.device_put([arg for arg in args if type(arg) is not int])
    return lambda: compiled(*placed).block_until_ready()


def gradient_call(who: str, kernel: Kernel, size: int) -> Callable[[], Any]:
    args = kernel.inputs(np.random.default_rng(0), size)
    if who == "JAX":
        return in_jax(jax.grad(energy(kernel.jax)), args)
    gradient = letrec.grad(energy(kernel.written))
    gradient(*kernel.inputs(np.random.default_rng(0), kernel.sizes[0] // 4))  # only to compile
    return partial(gradient, *args)


def peak_megabytes(who: str, name: str, size: int) -> float:
    kernel = kernels_of([*FIELDS, *GROUPS["unseen"]])[name]
    return memory.rise(partial(gradient_call, who, kernel, size))


def measure(name: str, kernel: Kernel, size: int) -> list[float | None]:
    """The figures under `HEAD`, but for memory."""
    args = kernel.inputs(np.random.default_rng(0), size)
    forms = {
        "letrec": letrec.jit(kernel.written),
        "NumPy": kernel.numpy,
        "Numba": numba.njit(kernel.numba),
    }
    values = {who: partial(form, *args) for who, form in forms.items() if form}
    values["JAX"] = in_jax(kernel.jax, args)
    for who, call in values.items():
        require_close(f"{name}: {who}", call(), values["letrec"]())
    ours, theirs = (gradient_call(who, kernel, size) for who in ("letrec", "JAX"))
    require_close(f"{name}: JAX's gradient", theirs(), ours())
    times = harness.best_milliseconds(values | {"ours": ours, "theirs": theirs}, ROUNDS)
    value = times["letrec"]
    against = [value / times[who] if who in times else None for who in RIVALS]
    return [value, *against, times["ours"] / value, times["ours"] / times["theirs"]]


def summary(rows: dict[str, list[Any]]) -> Iterator[str]:
    columns = {
        "The value over the best rival's": lambda row: max(filter(None, row[1:4])),
        "The gradient over the value": lambda row: row[4],
        "The gradient over JAX's": lambda row: row[5],
    }
    for title, ratio in columns.items():
        ratios = {name: ratio(row) for name, row in rows.items()}
        worst, mean = max(ratios, key=ratios.__getitem__), geometric_mean(ratios.values())
        yield f"- {title} is {mean:.2f} in the mean, and {ratios[worst]:.2f} on `{worst}`."


def section(kernels: dict[str, Kernel], is_large: bool, has_memory: bool) -> str:
    rows = {}
    for name, kernel in kernels.items():
        size = kernel.sizes[is_large]
        rows[name] = measure(name, kernel, size)
        if has_memory:
            peak = partial(memory.in_fresh_process, peak_megabytes)
            rows[name] += [math.ceil(peak(who, name, size)) for who in ("letrec", "JAX")]
    cells = (
        [f"`{name}`", *map(harness.figure, row[:6]), *map("{:,}".format, row[6:])]
        for name, row in rows.items()
    )
    table = harness.table(HEAD if has_memory else HEAD[:-2], cells)
    return "\n".join([table, "", *summary(rows)])


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("names", nargs="*", help="the kernels to time, without their memory")
    options = parser.parse_args()
    harness.use_one_core()
    for group, modules in GROUPS.items():
        every = kernels_of(modules)
        chosen = {name: every[name] for name in options.names or every if name in every}
        for is_large in (False, True) if chosen else ():
            text = section(chosen, is_large, is_large and not options.names)
            harness.publish({f"{group}-{'large' if is_large else 'small'}": text}, options.write)


if __name__ == "__main__":
    main()
