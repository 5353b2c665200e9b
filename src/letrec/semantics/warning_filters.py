"""`warnings.catch_warnings` and the filters, which Python keeps."""

import warnings
from collections.abc import Callable
from typing import Any

from letrec.host.filters import SavedFilters
from letrec.infer.interface import Context, rule
from letrec.ir.nodes import Node
from letrec.ir.types import NONE, OBJECT
from letrec.library.python import contexts
from letrec.semantics.host import call_host


@rule(warnings.simplefilter, function=warnings.simplefilter)
@rule(warnings.filterwarnings, function=warnings.filterwarnings)
def _change(
    function: Callable[..., Any], e: Context, action: Node, *args: Node, **named: Node
) -> Node:
    if e.literal(action, "the action of a filter") == "error":
        e.unsupported(
            "turning warnings into errors is not supported, since NumPy's are not issued",
            'use `np.errstate` with "raise", or test the result',
        )
    return call_host(e, function, NONE, [action, *args], named)


@rule(contexts.save_filters)
def _save(e: Context) -> Node:
    return call_host(e, SavedFilters, OBJECT, [], raises=())


@rule(contexts.restore_filters)
def _restore(e: Context, saved: Node) -> Node:
    return call_host(e, SavedFilters.restore, NONE, [saved], raises=())
