"""Every pass, in order. Each edits the IR in place, and may give a report."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from letrec.autodiff import bound_tapes, differentiate, fuse_sums, smooth
from letrec.batching import batch
from letrec.parallel import parallelize
from letrec.transforms.checks import remove_checks
from letrec.transforms.kernel_sharing import share_kernels
from letrec.transforms.memory_order import arrange
from letrec.transforms.ownership import place_counts
from letrec.transforms.passes import UNTYPED, Passes, run
from letrec.transforms.recursion import inline_recursions
from letrec.transforms.short_vectors import shorten
from letrec.transforms.simplify import optimize, simplify
from letrec.transforms.splitting import split_functions
from letrec.transforms.tracebacks import note_callers
from letrec.vectorize import prevectorize, vectorize
from letrec.vectorize.blocks import stack
from letrec.vectorize.blocks.unasked import block_loops

__all__ = ["FINAL", "NATIVE", "PASSES", "UNTYPED", "Passes", "is_extended", "run", "typed_passes"]

PASSES: dict[str, Callable[..., Any]] = {
    "infer": lambda function: None,
    "arrange": arrange,
    "simplify": simplify,
    "smooth": smooth,
    "shorten": shorten,
    "blocks": block_loops,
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


def typed_passes(
    sample: Sequence[Any] | None = None,
    batching: bool = True,
    is_native: bool = False,
    **tape: Any,
) -> Passes:
    """Those that both targets need after inference.

    Given a `sample` of its arguments, the function may be tuned to their memory order and their
    short axes. It then raises `Mismatch` for others. The keywords are those of `bound_tapes`.
    """
    tuned = {name: partial(PASSES[name], sample=sample) for name in ("arrange", "shorten")}
    tuned["segment"] = partial(PASSES["segment"], is_native=is_native, **tape)
    tuned["parallelize"] = partial(PASSES["parallelize"], is_native=is_native)
    tuned["sums"] = share = partial(PASSES["sums"], is_native=is_native, verdicts={})
    tuned["differentiate"] = partial(PASSES["differentiate"], in_blocks=batching, share=share)
    if not batching:
        tuned |= {"blocks": partial(lambda function: {}), "batch": partial(lambda function: None)}
    return {**PASSES, **tuned, **FINAL}
