"""Every pass, in order. Each edits the IR in place, and may give a report."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from letrec.autodiff import bound_tapes, differentiate, fuse_sums, smooth
from letrec.batching import batch
from letrec.batching.mapping import stack
from letrec.host.progress import working_on
from letrec.ir.nodes import Graph
from letrec.ir.primitive import IRError
from letrec.parallel import parallelize
from letrec.transforms.checks import remove_checks
from letrec.transforms.closures import close
from letrec.transforms.kernel_sharing import share_kernels
from letrec.transforms.memory_order import arrange
from letrec.transforms.ownership import place_counts
from letrec.transforms.recursion import inline_recursions
from letrec.transforms.short_vectors import shorten
from letrec.transforms.simplify import optimize, simplify
from letrec.transforms.splitting import split_functions
from letrec.transforms.tracebacks import note_callers
from letrec.vectorize import prevectorize, vectorize

Passes = Mapping[str, Callable[..., Any]]

UNTYPED: Passes = {"close": close}
"""For each function that a front end has parsed. Inference follows."""

PASSES: dict[str, Callable[..., Any]] = {
    "infer": lambda function: None,
    "arrange": arrange,
    "simplify": simplify,
    "smooth": smooth,
    "shorten": shorten,
    "stack": stack,
    "batch": batch,
    "ranges": remove_checks,
    "sums": fuse_sums,
    "prevectorize": prevectorize,
    "segment": bound_tapes,
    "differentiate": differentiate,
    "optimize": optimize,
    "parallelize": parallelize,
    "vectorize": vectorize,
    "recursion": inline_recursions,
}
"""For the typed program. A pass of your own goes here."""

FINAL: Passes = {"tracebacks": note_callers}
"""Once no call will move again."""

NATIVE: Passes = {"share": share_kernels, "split": split_functions, "ownership": place_counts}
"""For machine code alone."""

_BUILT_IN = list(PASSES.items())


def is_extended() -> bool:
    """Whether the passes are no longer letrec's own, which are all that the disk cache knows."""
    return list(PASSES.items()) != _BUILT_IN


def run(passes: Passes, function: Graph, until: str | None = None) -> dict[str, Any]:
    """Run the passes up to the one named, and give their reports.

    With `LETREC_VERIFY` set, the verifier follows each.
    """
    reports = {}
    for name, each in passes.items():
        working_on(f"the pass '{name}'")
        reports[name] = each(function)
        if os.environ.get("LETREC_VERIFY"):
            from letrec.ir.verifier import verify

            try:
                verify(function)
            except IRError as error:
                raise IRError(f"after the pass '{name}': {error}") from error
        if name == until:
            break
    return reports


def typed_passes(
    sample: Sequence[Any] | None = None,
    batching: bool = True,
    is_native: bool = False,
    **tape: bool,
) -> Passes:
    """Those that both targets need after inference.

    Given a `sample` of its arguments, the function may be tuned to their memory order and their
    short axes. It then raises `Mismatch` for others. The keywords are those of `bound_tapes`.
    """
    tuned = {name: partial(PASSES[name], sample=sample) for name in ("arrange", "shorten")}
    tuned["segment"] = partial(PASSES["segment"], is_native=is_native, **tape)
    tuned |= {name: partial(PASSES[name], is_native=is_native) for name in ("sums", "parallelize")}
    return {**PASSES, **tuned, **({} if batching else {"batch": lambda function: None}), **FINAL}
