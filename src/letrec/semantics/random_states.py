"""Making NumPy's random states. Seeding is left to NumPy, and drawing is in the library."""

import warnings
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from numpy import random

from letrec.infer.interface import Context, rule
from letrec.ir.nodes import Node
from letrec.ir.types import ITEM, NONE, Handle, List
from letrec.library.numpy.random import legacy
from letrec.library.numpy.random.multivariate import warn
from letrec.library.registry import takes_unions
from letrec.semantics.host import call_host

_BIT_GENERATORS = (random.MT19937, random.PCG64, random.PCG64DXSM, random.Philox, random.SFC64)


def _make(maker: Any, cls: type, e: Context, /, *args: Node, **keywords: Node) -> Node:
    return call_host(e, maker, Handle(cls), args, keywords)


def _spawn(cls: Any, e: Context, parent: Node, /, n_children: Node) -> Node:
    children = e.heap_type(List())
    e.lattice.widen(children, ITEM, parent.type)
    return call_host(e, cls.spawn, children, [parent, n_children], {})


@rule(random.default_rng)
def _default_rng(e: Context, seed: Node | None = None) -> Node:
    if seed and seed.type is Handle(random.Generator):
        return seed
    return _make(random.default_rng, random.Generator, e, *filter(None, [seed]))


@rule(warn)
def _warn(e: Context, message: Node) -> Node:
    return call_host(e, warnings.warn, NONE, [message, e.lift(RuntimeWarning)])


@rule(legacy.in_numpy)
@takes_unions
def _in_numpy(e: Context, name: Node, like: Node, *args: Node) -> Node:
    method = getattr(random.RandomState, e.literal(name, "a name"))
    return call_host(e, method, like.type, args, is_callback=True)


@rule(random.seed, function=random.seed)
@rule(random.RandomState.seed, function=random.RandomState.seed)
def _seed(function: Any, e: Context, /, *args: Node, **keywords: Node) -> Node:
    return call_host(e, function, NONE, args, keywords, is_callback=True)


def _draw(name: str, dtype: Any, e: Context, /, *args: Node, **keywords: Node) -> Node:
    """A distribution of `RandomState` that takes its parameters and then a size."""
    try:
        given = signature(getattr(random.RandomState, name)).bind(*args, **keywords)
    except TypeError as error:
        e.invalid(TypeError, f"{name}(): {error}", certain=True)
    given.apply_defaults()
    state, *parameters, size = given.args
    return e.call(legacy.drawn, name, dtype, state, size, *parameters)


for _names, _dtype in ((legacy.FLOATS, np.dtype(float)), (legacy.INTEGERS, np.dtype(int))):
    for _name in _names.split():
        rule(getattr(random.RandomState, _name))(partial(_draw, _name, _dtype))
for _cls in (random.Generator, random.RandomState, random.SeedSequence, *_BIT_GENERATORS):
    rule(_cls)(partial(_make, _cls, _cls))
for _parent in (random.Generator, random.SeedSequence, random.BitGenerator):
    rule(_parent.spawn)(partial(_spawn, _parent))
