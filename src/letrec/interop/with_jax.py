"""`to_jax`: a compiled call as a host callback with a reverse-mode rule.

A traced computation keeps nothing but arrays between its two passes, so there the backward pass
records the function again.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from letrec.interop.arguments import Exported, SplitCall, borrowed
from letrec.interop.places import Occurrences

_ARRAYS = (np.ndarray, np.generic, int, float, complex)


class JaxFunction(Exported):
    """What `to_jax` returns."""

    def __init__(self, function: Callable[..., Any], result_like: Any) -> None:
        super().__init__(function)
        self._result_like = result_like

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        call = SplitCall(self, args, keywords, jax.Array)
        like = self._result_like
        if callable(like):
            like = like(*args, **keywords)
        elif like is None:
            floats = [x for x in call.leaves if np.issubdtype(x.dtype, np.floating)]
            like = jax.ShapeDtypeStruct((), jax.numpy.result_type(float, *floats))
        operation = _Operation(call, like)
        function = jax.custom_vjp(operation.primal)
        function.defvjp(operation.forward, operation.backward, symbolic_zeros=True)
        leaves, call.leaves = call.leaves, []
        return operation.places.fill(like, function(*leaves))


class _Operation:
    """A call as a function from a list of arrays to a list of arrays."""

    def __init__(self, call: SplitCall, like: Any) -> None:
        self._call = call
        self._record: tuple[Any, Callable[[Any], dict[int, Any]]] | None = None
        """That of a forward pass which was not traced, and so is the only one."""
        self.places = Occurrences(like, (*_ARRAYS, jax.ShapeDtypeStruct, jax.Array))
        self._types = [_type_of(leaf) for leaf in self.places.take(like)]

    def primal(self, *arrays: Any) -> Any:
        return _on_host(lambda xs: self._declared(self._call.run(xs)), self._types, arrays)

    def forward(self, *primals: Any) -> tuple[list[Any], Any]:
        arrays = [primal.value for primal in primals]
        varied = [index for index, primal in enumerate(primals) if primal.perturbed]
        is_only = not _is_traced(arrays)

        def run(arrays: Any) -> list[Any]:
            # The code that the backward pass will run, so that the two results can be compared.
            record = self._call.record(arrays, varied)
            self._record = record if is_only else None
            return self._declared(record[0])

        results = _on_host(run, self._types, arrays)
        return results, (arrays, results, dict.fromkeys(varied))  # keys are not traced

    def backward(self, residuals: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        arrays, results, varied = residuals
        types = {index: _type_of(arrays[index]) for index in varied}

        def pull_back(operands: Any) -> dict[int, Any]:
            arrays, earlier, cotangents = operands
            result, pull = self._record or self._call.record(arrays, list(types))
            if not self._record:
                _require_same(self._declared(result), earlier)
            # JAX's complex cotangents are the conjugates of letrec's.
            leaves = (borrowed(np.conj(cotangent)) for cotangent in cotangents)
            found = pull(self.places.fill(result, leaves))
            return {index: np.conj(np.asarray(found[index], types[index].dtype)) for index in types}

        cotangents = [
            np.zeros(type_.shape, type_.dtype) if _is_zero(cotangent) else cotangent
            for cotangent, type_ in zip(cotangents, self._types, strict=True)
        ]
        gradients = _on_host(pull_back, types, (arrays, results, cotangents))
        return tuple(map(gradients.get, range(len(arrays))))

    def _declared(self, result: Any) -> list[Any]:
        """The leaves of a result, checked against `result_like` and in its dtypes."""
        try:
            leaves = self.places.take(result)
            if (count := len(Occurrences(result, _ARRAYS).take(result))) > len(leaves):
                raise TypeError(f"expected {len(leaves)} arrays or numbers, not {count}")
            return list(map(_converted, leaves, self._types))
        except TypeError as error:
            raise TypeError(
                f"the result is not like `result_like`, which is one float by default: {error}"
            ) from None


def _converted(leaf: Any, type_: Any) -> Any:
    if not isinstance(leaf, _ARRAYS):
        raise TypeError(f"expected an array or a number, not a {type(leaf).__name__}")
    array = np.asarray(leaf)
    if array.shape != type_.shape or not np.can_cast(array.dtype, type_.dtype, "same_kind"):
        raise TypeError(f"expected {type_.dtype}{type_.shape}, not {array.dtype}{array.shape}")
    converted = array.astype(type_.dtype)
    if converted.dtype.kind in "iu" and not np.array_equal(converted, array):
        raise OverflowError(f"an integer in the result does not fit {type_.dtype}")
    return converted


def _require_same(results: Sequence[Any], earlier: Sequence[Any]) -> None:
    for now, then in zip(results, earlier, strict=True):
        # BLAS may round otherwise on another thread or at another address.
        if not np.allclose(now, then, 1e-4, 1e-6 * np.abs(then).max(initial=0), equal_nan=True):
            raise RuntimeError(
                "a function for `letrec.to_jax` must be pure, but it gave another result in the "
                "backward pass: pass a seed or the random numbers, and leave its data unchanged"
            )


def _is_zero(cotangent: Any) -> bool:
    is_symbolic = isinstance(cotangent, jax.custom_derivatives.SymbolicZero)
    return is_symbolic or getattr(cotangent, "dtype", None) == jax.dtypes.float0


def _type_of(leaf: Any) -> Any:
    dtype = jax.dtypes.canonicalize_dtype(jax.numpy.result_type(leaf))
    return jax.ShapeDtypeStruct(np.shape(leaf), dtype)


def _is_traced(operands: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(operands))


def _as_numpy(leaf: Any) -> Any:
    """JAX passes some of Python's numbers on as they are."""
    return np.asarray(
        leaf, _type_of(leaf).dtype if isinstance(leaf, int | float | complex) else None
    )


def _on_host(function: Callable[[Any], Any], types: Any, operands: Any) -> Any:
    """`function` of NumPy's arrays. Untraced it is called at once, and XLA compiles nothing."""

    def run(operands: Any) -> Any:
        return function(jax.tree.map(_as_numpy, operands))

    if _is_traced(operands):
        return jax.pure_callback(run, types, operands, vmap_method="sequential")
    return jax.device_put(run(operands))
