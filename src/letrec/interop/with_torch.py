"""`to_torch`: a compiled call as one node of PyTorch's autograd graph."""

import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import torch

from letrec.interop.arguments import Exported, SplitCall, borrowed
from letrec.interop.places import Occurrences

_TENSORS_TO_BE = (np.ndarray, np.inexact, float, complex)


_hidden_from_dynamo: dict[Callable[..., Any], Any] = {}


def _eager(function: Callable[..., Any]) -> Any:
    """The function, as one that `torch.compile` calls and does not trace."""
    # Importing Dynamo takes a second, and until then nothing can be compiling.
    if "torch._dynamo" in sys.modules and function not in _hidden_from_dynamo:
        _hidden_from_dynamo[function] = torch.compiler.disable(function)
    return _hidden_from_dynamo.get(function, function)


def _refuse_tracing() -> None:
    """A tracer would not see the work that is done outside PyTorch, and record a constant."""
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if torch.jit.is_tracing() or (proxies and proxies.get_proxy_mode()):
        raise RuntimeError(
            "a function from `letrec.to_torch` cannot be recorded in a graph, as by `make_fx`, "
            "`torch.jit.trace` or `torch.export`: call it eagerly, or under `torch.compile`"
        )


class TorchFunction(Exported):
    """What `to_torch` returns."""

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return _eager(TorchFunction._run)(self, args, keywords)

    def _run(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        call = SplitCall(self, args, keywords, torch.Tensor)
        if call.leaves:
            _refuse_tracing()
        for tensor in call.leaves:
            if tensor.device.type != "cpu":
                raise ValueError(
                    f"letrec runs on the CPU, but a tensor is on the device '{tensor.device}': "
                    "move it with `.cpu()`"
                )
        varied = [
            i for i, t in enumerate(call.leaves) if t.requires_grad and torch.is_grad_enabled()
        ]
        results: list[tuple[Any, Occurrences]] = []  # `apply` can return nothing but tensors
        # Even with nothing varied, so that PyTorch refuses a forward-mode tangent, not drops it.
        tensors = _Letrec.apply((call, varied, results), *call.leaves)
        ((result, places),) = results
        return places.fill(result, tensors)


class _Letrec(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, task: tuple[SplitCall, list[int], list[Any]], *tensors: Any) -> Any:
        call, varied, results = task
        arrays = [tensor.numpy(force=True) for tensor in tensors]
        for array in arrays:
            array.flags.writeable = False  # or it would be watched, as PyTorch does already
        if varied:
            result, ctx.pull = call.record(arrays, varied)
            ctx.save_for_backward(*tensors)
        else:
            result = call.run(arrays)
        ctx.result, ctx.places = result, Occurrences(result, _TENSORS_TO_BE)
        results.append((result, ctx.places))
        return _as_tensors(ctx.places.take(result))

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        return _eager(_Letrec._pull_back)(ctx, cotangents)

    @staticmethod
    def _pull_back(ctx: Any, cotangents: tuple[Any, ...]) -> Any:
        _refuse_tracing()
        tensors = ctx.saved_tensors  # raises if one has been modified in place
        if torch.is_grad_enabled():  # under `create_graph`
            cotangent = ctx.places.fill(ctx.result, cotangents)
            gradients = ctx.pull.as_function(_exported, tensors, cotangent)
        else:
            leaves = (borrowed(cotangent.numpy(force=True)) for cotangent in cotangents)
            found = ctx.pull(ctx.places.fill(ctx.result, leaves))
            gradients = dict(zip(found, _as_tensors(found.values()), strict=True))
        return None, *map(gradients.get, range(len(tensors)))


_exported = cache(TorchFunction)


def _as_tensors(leaves: Iterable[Any]) -> tuple[Any, ...]:
    """They share the arrays' memory, unless autograd would then miss that two tensors overlap."""
    tensors, owners = [], set()
    for array in map(np.asarray, leaves):
        owner = id(array if array.base is None else array.base)
        if owner in owners or not array.flags.writeable or min(array.strides, default=0) < 0:
            array = array.copy()
        else:
            owners.add(owner)
        tensors.append(torch.from_numpy(array))
    return tuple(tensors)
