"""The passes that follow inference, in order. Each edits the typed IR in place."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from letrec.autodiff import differentiate
from letrec.batching import batch
from letrec.ir.nodes import Graph
from letrec.ir.primitive import IRError
from letrec.transforms.checks import remove_checks
from letrec.transforms.memory_order import arrange
from letrec.transforms.short_vectors import shorten
from letrec.transforms.simplify import optimize, simplify
from letrec.transforms.tracebacks import note_callers
from letrec.vectorize.loops import vectorize

PASSES: dict[str, Callable[..., object]] = {
    "infer": lambda function: None,
    "arrange": arrange,
    "simplify": simplify,
    "shorten": shorten,
    "batch": batch,
    "ranges": remove_checks,
    "vectorize": vectorize,
    "differentiate": differentiate,
    "optimize": optimize,
}


def run_passes(
    function: Graph,
    until: str = "optimize",
    sample: Sequence[Any] | None = None,
    batching: bool = True,
) -> object:
    """Run the passes up to the one named, and give what that one reports.

    Given a `sample` of its arguments, the function may be tuned to their memory order and their
    short axes. It then raises `Mismatch` for others. With `LETREC_VERIFY` set, the verifier follows
    each pass.
    """
    passes = PASSES | {
        name: partial(PASSES[name], sample=sample) for name in ("arrange", "shorten")
    }
    for name, run in passes.items():
        report = run(function) if batching or name != "batch" else None
        if os.environ.get("LETREC_VERIFY"):
            from letrec.ir.verifier import verify

            try:
                verify(function)
            except IRError as error:
                raise IRError(f"after the pass '{name}': {error}") from error
        if name == until:
            break
    note_callers(function)
    return report
