"""`to_torch`: a compiled call as one node of PyTorch's autograd graph."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from letrec.interop.arguments import Call, Exported, borrowed
from letrec.interop.places import Places

_TENSORS_TO_BE = (np.ndarray, np.inexact, float, complex)


class TorchFunction(Exported):
    """What `to_torch` returns."""

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        call = Call(self, args, keywords, torch.Tensor)
        for tensor in call.leaves:
            if tensor.device.type != "cpu":
                raise ValueError(
                    f"letrec runs on the CPU, but a tensor is on the device '{tensor.device}': "
                    "move it with `.cpu()`"
                )
        varied = [
            i for i, t in enumerate(call.leaves) if t.requires_grad and torch.is_grad_enabled()
        ]
        results: list[tuple[Any, Places]] = []  # `apply` can return nothing but tensors
        # Even with nothing varied, so that PyTorch refuses a forward-mode tangent, not drops it.
        tensors = _Letrec.apply((call, varied, results), *call.leaves)
        ((result, places),) = results
        return places.fill(result, tensors)


class _Letrec(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, task: tuple[Call, list[int], list[Any]], *tensors: Any) -> Any:
        call, varied, results = task
        arrays = [tensor.numpy(force=True) for tensor in tensors]
        if varied:
            result, ctx.pull = call.record(arrays, varied)
            ctx.save_for_backward(*tensors)
        else:
            result = call.run(arrays)
        ctx.result, ctx.places = result, Places(result, _TENSORS_TO_BE)
        results.append((result, ctx.places))
        return _as_tensors(ctx.places.take(result))

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        # `once_differentiable` would let a gradient penalty count as a constant.
        if torch.is_grad_enabled():
            raise RuntimeError(
                "a function from `letrec.to_torch` does not support `create_graph=True`: "
                "take the inner derivative in letrec, as in `to_torch(letrec.grad(f))`"
            )
        count = len(ctx.saved_tensors)  # raises if one has been modified in place
        leaves = (borrowed(cotangent.numpy(force=True)) for cotangent in cotangents)
        found = ctx.pull(ctx.places.fill(ctx.result, leaves))
        gradients = dict(zip(found, _as_tensors(found.values()), strict=True))
        return None, *map(gradients.get, range(count))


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
