"""The untyped IR of the user's functions, kept for the next compilation that calls them."""

import sys
from operator import is_
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from letrec.errors import Position
from letrec.frontend.functions import lower
from letrec.frontend.ops import Function
from letrec.host.bindings import Binding
from letrec.transforms.passes import UNTYPED

_Entry = tuple[tuple[Any, ...], frozenset[Position], Function]
_kept: WeakKeyDictionary[ModuleType, WeakKeyDictionary[FunctionType, _Entry]] = WeakKeyDictionary()
"""By module first: the IR holds the function's globals, and so would keep the function alive."""


def parsed(function: FunctionType, resumable: frozenset[Position]) -> Function:
    """`lower`, which is only done again if the function has been given other code or defaults."""
    module = sys.modules.get(str(function.__globals__.get("__name__")))
    is_in_module = type(module) is ModuleType and vars(module) is function.__globals__
    if not (module and is_in_module) or function.__closure__ or function.__kwdefaults__:
        return lower(function, resumable)
    known = _kept.setdefault(module, WeakKeyDictionary())
    sources = (function.__code__, function.__defaults__, *UNTYPED.values())
    old, generators, lowered = known.get(function, ((), None, None))
    if (
        lowered
        and generators == resumable
        and len(old) == len(sources)
        and all(map(is_, old, sources))
    ):
        return lowered
    lowered = lower(function, resumable)
    # The binding of a default holds the function.
    if not any(isinstance(p.default, Binding) for p in lowered.signature.parameters.values()):
        known[function] = sources, resumable, lowered
    return lowered
