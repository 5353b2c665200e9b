"""C with gradients derived by hand, built by the system's compiler. The sources are in `c`."""

import ctypes
import platform
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from checks import leaves

from letrec.host.routines import scipy_routine
from peers import Calls
from peers.flattening import by_level, instructions, postorder

_FLAGS = ["-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC"]
if platform.machine() == "x86_64":
    _FLAGS += ["-mprefer-vector-width=512", "-Wno-psabi"]
_REORDERING = ("-fopenmp-simd", "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math")


@cache
def _library(name: str, *flags: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).parent / "c" / f"{name}.c", f"{folder}/{name}.so"
        subprocess.run(["cc", *_FLAGS, *flags, source, "-lm", "-o", built], check=True)
        return ctypes.CDLL(built)


def _argument(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data_as(ctypes.c_void_p)
    return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value)


def _bound(function: Any, result: Any, *data: Any) -> Callable[..., Any]:
    """With the trailing arguments converted once."""
    function.restype, converted = result, list(map(_argument, data))
    return lambda *leading: function(*leading, *converted)


def _addresses(arrays: list[np.ndarray]) -> Any:
    table: Any = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
    table.owners = arrays
    return table


def _network(name: str, hidden: int, params: Any, *data: Any) -> Calls:
    library, arrays = _library(name, f"-DH={hidden}", *_REORDERING), leaves(params)
    for routine in ("sgemm", "sgemv", "sger"):
        ctypes.c_void_p.in_dll(library, f"blas_{routine}").value = scipy_routine(
            "cython_blas", routine
        )
    call = partial(_bound(library[name], ctypes.c_double, *data), _addresses(arrays))

    def gradient() -> tuple[float, Any]:
        result = [np.zeros(array.shape, array.dtype) for array in arrays]
        return call(_addresses(result)), result

    return Calls(partial(call, None), gradient)


def _scalar(name: str, params: Any, *data: Any) -> Calls:
    parts = [np.ravel(leaf) for leaf in leaves(params)]
    flat = np.concatenate(parts)
    call = partial(_bound(_library(name)[name], ctypes.c_double, *data), _argument(flat))
    out = np.zeros_like(flat)
    address, result = _argument(out), np.split(out, np.cumsum(list(map(len, parts)))[:-1])

    def gradient() -> tuple[float, Any]:
        out.fill(0)
        return call(address), result

    return Calls(partial(call, None), gradient)


def _integer(name: str, *args: int) -> Calls:
    return Calls(_bound(_library(name)[name], ctypes.c_int64, *args))


def tree_lstm(params: Any, trees: Any, batched: bool = False) -> Calls:
    rows, starts = by_level(trees)
    if not batched:
        rows, starts = postorder(trees), np.arange(len(rows) + 1)
    data = len(rows), rows, len(trees), len(starts) - 1, starts, batched
    return _network("tree_lstm", params.w_out.shape[1], params, *data)


def tree_rnn(params: Any, trees: Any) -> Calls:
    rows = postorder(trees)
    return _network("tree_rnn", len(params.b_node), params, len(rows), rows, len(trees))


def mlp(layers: Any, images: np.ndarray, labels: np.ndarray) -> Calls:
    sizes = np.array([images.shape[1], *(len(layer.b) for layer in layers)])
    return _network("mlp", sizes[1], layers, len(layers), sizes, len(labels), images, labels)


def adaptive_ode(params: Any, y0: np.ndarray, observed: np.ndarray, *limits: float) -> Calls:
    return _scalar("adaptive_ode", params, y0, len(observed), observed, *limits)


def soft_dtw(x: np.ndarray, y: np.ndarray, gamma: float) -> Calls:
    return _scalar("soft_dtw", x, len(x), len(y), y, gamma)


def expr_fit(constants: np.ndarray, expr: Any, xs: np.ndarray, ys: np.ndarray) -> Calls:
    ops = instructions(expr)
    return _scalar("expr_fit", constants, len(ops), ops, len(xs), xs, ys)


def ray_trace(scene: Any, target: np.ndarray) -> Calls:
    return _scalar("ray_trace", scene, len(scene.spheres), *target.shape[:2], target)


PROGRAMS = {
    **{
        f.__name__: f
        for f in (tree_lstm, tree_rnn, mlp, adaptive_ode, soft_dtw, expr_fit, ray_trace)
    },
    "adaptive_quad": partial(_scalar, "adaptive_quad"),
    "binary_trees": partial(_integer, "binary_trees"),
    "closures": partial(_integer, "closures"),
}
BY_LEVEL = {"tree_lstm": partial(tree_lstm, batched=True)}
