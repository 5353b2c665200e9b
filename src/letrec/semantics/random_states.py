"""Making a `np.random.Generator`. Seeding is left to NumPy, and drawing is in the library."""

import warnings
from functools import partial
from typing import Any

from numpy import random

from letrec.infer.calls import Caller, rule
from letrec.ir.nodes import Node
from letrec.ir.types import ITEM, NONE, Handle, List
from letrec.library.numpy.random.multivariate import warn
from letrec.semantics.host import call_host

_BIT_GENERATORS = (random.MT19937, random.PCG64, random.PCG64DXSM, random.Philox, random.SFC64)


def _make(maker: Any, cls: type, e: Caller, /, *args: Node, **keywords: Node) -> Node:
    return call_host(e, maker, Handle(cls), args, keywords)


def _spawn(cls: Any, e: Caller, parent: Node, /, n_children: Node) -> Node:
    children = e.heap_type(List())
    e.lattice.widen(children, ITEM, parent.type)
    return call_host(e, cls.spawn, children, [parent, n_children], {})


@rule(random.default_rng)
def _default_rng(e: Caller, seed: Node | None = None) -> Node:
    if seed and seed.type is Handle(random.Generator):
        return seed
    return _make(random.default_rng, random.Generator, e, *filter(None, [seed]))


@rule(warn)
def _warn(e: Caller, message: Node) -> Node:
    return call_host(e, warnings.warn, NONE, [message, e.lift(RuntimeWarning)])


def _refuse_legacy(e: Caller, /, *args: Node, **keywords: Node) -> Node:
    e.unsupported(
        "NumPy's global random state and `RandomState` are not supported",
        "draw from a generator: `rng = np.random.default_rng(seed)`",
    )


_LEGACY = [method for name, method in vars(random.RandomState).items() if name in random.__all__]
rule(random.RandomState, random.seed, *_LEGACY)(_refuse_legacy)
for _cls in (random.Generator, random.SeedSequence, *_BIT_GENERATORS):
    rule(_cls)(partial(_make, _cls, _cls))
for _parent in (random.Generator, random.SeedSequence, random.BitGenerator):
    rule(_parent.spawn)(partial(_spawn, _parent))
