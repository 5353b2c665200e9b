"""The specializations of one function, which all that `jit` and `grad` make of it share."""

from __future__ import annotations

import weakref
from collections import deque
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from letrec.driver.specialization import CompiledCase, Job
from letrec.host.reflection import POOL
from letrec.host.wrappers import Lowered, Transparent

KEPT_SPECIALIZATIONS = 64
_KEPT_POOLS = 32


class Pool:
    """Held by the function itself, so that the two go together although they form a cycle."""

    def __init__(self, identity: object) -> None:
        self._identity = identity
        self._specializations: dict[Job, tuple[CompiledCase, ...]] = {}

    def __getitem__(self, task: Job) -> tuple[CompiledCase, ...]:
        """The oldest first."""
        return self._specializations.get(task, ())

    def add(self, task: Job, made: CompiledCase) -> None:
        self._specializations[task] = (*self[task], made)[-KEPT_SPECIALIZATIONS:]

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()  # a function that is pickled by value leaves its code behind


_pools: weakref.WeakValueDictionary[int, Pool] = weakref.WeakValueDictionary()
_definitions: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
"""The code of each function that has been given a pool, and for a `partial` its function's pool."""
_recent: deque[Pool] = deque(maxlen=_KEPT_POOLS)
"""Pools that no function can hold: those of builtins, and of a `lambda` in a loop."""


def pool_of(source: Any) -> Pool:
    """Functions with one definition share a pool. Each specialization checks which it serves."""
    if isinstance(source, MethodType):
        source = source.__func__
    elif isinstance(source, partial):
        return _shared(pool_of(source.func), source)
    elif isinstance(source, Transparent | Lowered):
        return _pool_for(source, holder=source)
    elif isinstance(method := type(source).__call__, FunctionType):
        source = method
    if isinstance(source, FunctionType):
        return _shared(source.__code__, source)
    is_builtin = type(source) in (BuiltinFunctionType, np.ufunc, type(np.sum))
    return _keep(_pool_for(source)) if is_builtin else Pool(source)


def _shared(definition: CodeType | Pool, holder: object) -> Pool:
    is_repeat = id(definition) in _definitions and POOL not in vars(holder)
    pool, _definitions[id(definition)] = _pool_for(definition, holder), definition
    return _keep(pool) if is_repeat else pool


def _pool_for(identity: object, holder: object = None) -> Pool:
    pool = _pools.get(id(identity)) or _pools.setdefault(id(identity), Pool(identity))
    if holder is not None:
        vars(holder)[POOL] = pool
    return pool


def _keep(pool: Pool) -> Pool:
    if pool not in _recent:
        _recent.append(pool)
    return pool
