"""Three of GradBench's problems in JAX, by the same methods, for `gradbench_speed.py` to time."""

import math
import os
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp, multigammaln

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
jax.config.update("jax_enable_x64", True)


def llsq(x: Any, n: int) -> Any:
    t = -1 + 2 * jnp.arange(n) / (n - 1)
    return jnp.sum((jnp.sign(t) - jnp.polyval(x[::-1], t)) ** 2) / 2


def lse(x: Any) -> Any:
    peak = x.max()
    return peak + jnp.log(jnp.exp(x - peak).sum())


def gmm(p: dict[str, Any], x: Any, gamma: float, m: int) -> Any:
    (n, d), k, v = x.shape, len(p["alpha"]), x.shape[1] + m + 1
    columns, rows = jnp.triu_indices(d, 1)
    roots = jax.vmap(jnp.diag)(jnp.exp(p["q"])).at[:, rows, columns].set(p["l"])
    z = roots @ (x.T - p["mu"][:, :, None])
    b = (p["alpha"] + p["q"].sum(axis=1))[:, None] - (z * z).sum(axis=1) / 2
    normaliser = d / 2 * math.log(2 * math.pi) + logsumexp(p["alpha"])
    constant = k * (v * d * math.log(gamma / math.sqrt(2)) - multigammaln(v / 2, d))
    prior = constant - gamma**2 / 2 * jnp.sum(roots**2) + m * p["q"].sum()
    return logsumexp(b, axis=0).sum() - n * normaliser + prior


PROBLEMS = {"llsq": llsq, "lse": lse, "gmm": gmm}


def calls(name: str, args: tuple[Any, ...]) -> list[Any]:
    """Calls of the value and the gradient. Their arrays are on the device, their numbers static."""
    numbers = [at for at, arg in enumerate(args) if isinstance(arg, int | float)]
    placed = [arg if at in numbers else jax.device_put(arg) for at, arg in enumerate(args)]
    jitted = [
        jax.jit(f, static_argnums=numbers) for f in (PROBLEMS[name], jax.grad(PROBLEMS[name]))
    ]
    return [lambda f=f: jax.block_until_ready(f(*placed)) for f in jitted]
